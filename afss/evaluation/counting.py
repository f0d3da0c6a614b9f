"""Count error: AFSS's own counter on tracks and on the truth, over a fixed grid."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from afss.engine.counting.layout import Layout, Shape
from afss.engine.counting.zone_counter import ZoneCounter
from afss.engine.geometry import Array, Size, areas, clipped
from afss.engine.records import FrameInfo, TrackedFrames

_TENTHS = [step / 10 for step in range(1, 10)]
_CORNERS = ((0, 0), (1, 0), (1, 1), (0, 1))
GRID = Layout(
    lines=(
        *(Shape(f"x{at * 10:.0f}", ((at, 0), (at, 1))) for at in _TENTHS),
        *(Shape(f"y{at * 10:.0f}", ((0, at), (1, at))) for at in _TENTHS),
    ),
    zones=tuple(
        Shape(f"zone{column}{row}", tuple(((column + x) / 3, (row + y) / 3) for x, y in _CORNERS))
        for column in range(3)
        for row in range(3)
    ),
)
"""A line at each tenth of the width and the height, and nine zones that tile the picture."""

Counts = Counter[tuple[str | None, str | None]]
"""By shape and direction."""


class GridCounts(NamedTuple):
    crossings: Counts
    entries: Counts


def grid_counts(tracks: Array, size: Size, fps: float, first_frame: int = 1) -> GridCounts:
    """Of rows `[frame, id, x1, y1, x2, y2]`."""
    tracks = tracks[np.argsort(tracks[:, 0], kind="stable")]
    boxes = clipped(tracks[:, 2:6], size)
    tracks, boxes = tracks[areas(boxes) > 0], boxes[areas(boxes) > 0]
    numbers, counts = np.unique(tracks[:, 0].astype(np.int64), return_counts=True)
    # The counter takes its first frame for the start of the recording.
    frames = [FrameInfo(n, n / fps, n / fps, size) for n in (first_frame, *numbers.tolist())]
    tracked = TrackedFrames(frames, [], [0, *counts.tolist()], tracks[:, 1].astype(int).tolist())
    tracked.classes, tracked.boxes = [0] * len(tracks), boxes.tolist()
    events = ZoneCounter().watch(tracked, GRID).events
    crossings, entries = (
        Counts((event.shape, event.direction) for event in events if event.kind == kind)
        for kind in ("crossing", "zone_entry")
    )
    return GridCounts(crossings, entries)


def count_error(counts: Counts, truth: Counts) -> float | None:
    """The summed differences, as a share of the true counts. None if the truth counts nothing."""
    return ((counts - truth) + (truth - counts)).total() / truth.total() if truth else None
