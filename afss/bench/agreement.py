"""Accuracy where there is no ground truth, on rows of `[frame, id, x1, y1, x2, y2]`."""

from typing import Protocol

import numpy as np

from afss.engine.geometry import Array, iou

MIN_TRACK_SECONDS = 1.0


class Footage(Protocol):
    @property
    def fps(self) -> float: ...


def found_tracks(wanted: Array, boxes: Array, fps: float) -> tuple[int, int]:
    """Of the tracks in `wanted` that last a second: how many `boxes` find, and how many there are.

    A track is found if a box covers it at IoU 0.5 in at least half of its frames.
    """
    covered = np.zeros(len(wanted), bool)
    for frame in np.unique(wanted[:, 0]):
        here = wanted[:, 0] == frame
        overlap = iou(wanted[here, 2:], boxes[boxes[:, 0] == frame, 2:])
        covered[here] = overlap.max(axis=1, initial=0) >= 0.5
    tracks = [covered[wanted[:, 1] == track] for track in np.unique(wanted[:, 1])]
    lasting = [track for track in tracks if len(track) >= MIN_TRACK_SECONDS * fps]
    return sum(track.mean() >= 0.5 for track in lasting), len(lasting)


def against_reference(tracks: Array, reference: Array, clip: Footage) -> dict[str, float]:
    """The two shares, in percent, whose lesser is the agreement."""
    recall, precision = (
        100 * found / total if total else 100.0
        for found, total in (
            found_tracks(reference, tracks, clip.fps),
            found_tracks(tracks, reference, clip.fps),
        )
    )
    return {"found": recall, "confirmed": precision, "agreement": min(recall, precision)}
