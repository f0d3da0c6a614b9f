"""The camera's own motion: a pan, a zoom or a shake."""

from functools import cache

import cv2
import numpy as np

from afss.engine.geometry import Array

_MIN_AGREEING_SHARE = 0.35


@cache
def _grid_points(rows: int, columns: int) -> Array:
    x, y = np.meshgrid(np.linspace(0.08, 0.92, 7) * columns, np.linspace(0.1, 0.9, 5) * rows)
    return np.stack([x, y], axis=-1).reshape(-1, 2).astype(np.float32)


def camera_motion(before: Array, after: Array) -> Array | None:
    """The 2x3 transform that most of a grey picture underwent, or None if there is none."""
    points = _grid_points(*before.shape)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        before,
        after,
        points,
        points.copy(),
        winSize=(8, 8),
        maxLevel=2,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03),
    )
    good = found.ravel() > 0
    if good.sum() < 8:
        return None
    transform, agreeing = cv2.estimateAffinePartial2D(
        points[good], moved[good], ransacReprojThreshold=0.6, maxIters=40, refineIters=2
    )
    return transform if transform is not None and agreeing.mean() >= _MIN_AGREEING_SHARE else None


def aligned(before: Array, after: Array, transform: Array) -> Array:
    """`before` as the moved camera would see it. What it never saw is taken from `after`."""
    return cv2.warpAffine(
        before, transform, before.shape[::-1], after.copy(), borderMode=cv2.BORDER_TRANSPARENT
    )
