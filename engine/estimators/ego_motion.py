"""The camera's own motion: a pan, a zoom or a shake."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from afss.engine.geometry import Array

_LEAST_POINTS = 8


class Search(NamedTuple):
    """How hard to look."""

    window: int = 8
    tolerance: float = 0.6
    """In pixels, within which a point agrees with a transform."""
    least_share: float = 0.35
    attempts: int = 40


QUICK = Search()


@cache
def _grid_points(rows: int, columns: int) -> Array:
    x, y = np.meshgrid(np.linspace(0.08, 0.92, 7) * columns, np.linspace(0.1, 0.9, 5) * rows)
    return np.stack([x, y], axis=-1).reshape(-1, 2).astype(np.float32)


def camera_motion(
    before: Array, after: Array, points: Array, search: Search = QUICK
) -> Array | None:
    """The 2x3 transform that most points of a grey picture underwent, or None if there is none."""
    if len(points) < _LEAST_POINTS:
        return None
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        before,
        after,
        points,
        points.copy(),
        winSize=(search.window, search.window),
        maxLevel=2,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03),
    )
    good = found.ravel() > 0
    if good.sum() < _LEAST_POINTS:
        return None
    transform, agreeing = cv2.estimateAffinePartial2D(
        points[good],
        moved[good],
        ransacReprojThreshold=search.tolerance,
        maxIters=search.attempts,
        refineIters=2,
    )
    return transform if transform is not None and agreeing.mean() >= search.least_share else None


def centre_shift(transform: Array, image: Array) -> tuple[float, float]:
    centre = np.array([image.shape[1] / 2, image.shape[0] / 2, 1])
    dx, dy = (transform @ centre - centre[:2]).tolist()
    return dx, dy


def without_camera_motion(before: Array, after: Array) -> tuple[Array, tuple[float, float]] | None:
    """`before` as the moved camera would see it, and that motion as a share of the long side.

    None if no motion of the camera explains the difference.
    """
    transform = camera_motion(before, after, _grid_points(*before.shape))
    if transform is None:
        return None
    # What the camera did not see before is taken from `after`.
    aligned = cv2.warpAffine(
        before, transform, before.shape[::-1], after.copy(), borderMode=cv2.BORDER_TRANSPARENT
    )
    if cv2.norm(after, aligned, cv2.NORM_L1) > 0.9 * cv2.norm(after, before, cv2.NORM_L1):
        return None
    dx, dy = centre_shift(transform, after)
    return aligned, (dx / max(after.shape), dy / max(after.shape))
