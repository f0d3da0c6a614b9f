"""Pairs the boxes of two sets of rows `[frame, id, x1, y1, x2, y2]`, frame by frame."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from afss.engine.geometry import Array, iou

# The slack keeps a box that overlaps by exactly half from being lost to rounding.
MIN_OVERLAP = 0.5 - 1e-9


class FrameOverlap(NamedTuple):
    truth_rows: Array
    track_rows: Array
    overlap: Array
    """The IoU of each of those true boxes with each of those tracked ones."""


def frame_overlaps(truth: Array, tracks: Array) -> Iterator[FrameOverlap]:
    """In order, for each frame in which both have boxes."""
    given = _rows_by_frame(tracks)
    for frame, rows in _rows_by_frame(truth).items():
        if frame in given:
            yield FrameOverlap(rows, given[frame], iou(truth[rows, 2:6], tracks[given[frame], 2:6]))


def _rows_by_frame(rows: Array) -> dict[float, Array]:
    order = np.argsort(rows[:, 0], kind="stable")
    frames, starts = np.unique(rows[order, 0], return_index=True)
    return dict(zip(frames.tolist(), np.split(order, starts)[1:], strict=True))


def best_pairs(gains: Array) -> tuple[Array, Array]:
    """The rows and columns of the one-to-one pairing that gains most. None of them gains 0."""
    rows, columns = linear_sum_assignment(gains, maximize=True)
    gaining = gains[rows, columns] > 0
    return rows[gaining], columns[gaining]
