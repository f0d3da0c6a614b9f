"""Scores tracks against a reference with motmetrics, as rows of `[frame, id, x1, y1, x2, y2]`."""

from collections.abc import Iterable
from typing import NamedTuple

import motmetrics
import numpy as np

from afss.engine.geometry import Array, iou
from afss.results.frames import FrameResult

MIN_OVERLAP = 0.5
_COUNTS = ("num_false_positives", "num_misses", "num_switches")


class Accuracy(NamedTuple):
    """MOTA, IDF1 and MOTP are shares, of which 1 is perfect."""

    mota: float
    idf1: float
    motp: float
    """The mean IoU of matched boxes."""
    false_positives: int
    misses: int
    switches: int


def track_rows(results: Iterable[FrameResult]) -> Array:
    """One camera's results as rows."""
    rows = [(result.frame, track.id, *track.box) for result in results for track in result.tracks]
    return np.array(rows, float).reshape(-1, 6)


def score(tracks: Array, truth: Array) -> Accuracy:
    """Boxes match at IoU 0.5, whatever their class. With no truth, only no tracks is perfect."""
    if not len(truth):
        perfect = float(not len(tracks))
        return Accuracy(perfect, perfect, perfect, len(tracks), 0, 0)
    accumulator = motmetrics.MOTAccumulator()
    for frame in np.union1d(tracks[:, 0], truth[:, 0]):
        wanted, given = truth[truth[:, 0] == frame], tracks[tracks[:, 0] == frame]
        # motmetrics' own `iou_matrix` does not work on NumPy 2.
        overlap = iou(wanted[:, 2:], given[:, 2:])
        distances = np.where(overlap >= MIN_OVERLAP, 1 - overlap, np.nan)
        accumulator.update(wanted[:, 1], given[:, 1], distances, frameid=int(frame))
    found = motmetrics.metrics.create().compute(
        accumulator, metrics=["mota", "idf1", "motp", *_COUNTS], return_dataframe=False
    )
    motp = float(np.nan_to_num(1 - found["motp"]))
    counts = (int(found[name]) for name in _COUNTS)
    return Accuracy(float(found["mota"]), float(found["idf1"]), motp, *counts)
