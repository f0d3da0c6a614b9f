"""Accuracy where there is no ground truth, on rows of `[frame, id, x1, y1, x2, y2]`."""

import numpy as np

from afss.engine.geometry import Array
from afss.evaluation.overlaps import MIN_OVERLAP, frame_overlaps

MIN_TRACK_SECONDS = 1.0


def found_tracks(wanted: Array, boxes: Array, fps: float) -> tuple[int, int]:
    """Of the tracks in `wanted` that last a second: how many `boxes` find, and how many there are.

    A track is found if a box covers it at IoU 0.5 in at least half of its frames.
    """
    covered = np.zeros(len(wanted), bool)
    for rows, _, overlap in frame_overlaps(wanted, boxes):
        covered[rows] = overlap.max(axis=1) >= MIN_OVERLAP
    tracks = [covered[wanted[:, 1] == track] for track in np.unique(wanted[:, 1])]
    lasting = [track for track in tracks if len(track) >= MIN_TRACK_SECONDS * fps]
    return sum(track.mean() >= 0.5 for track in lasting), len(lasting)
