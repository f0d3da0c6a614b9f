"""Boxes as arrays of rows `[x1, y1, x2, y2]`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Size = tuple[int, int]
"""Width and height in pixels."""

# Of the picture's long side. A detector's box stops a little short of an edge that cuts it.
_EDGE_SHARE = 0.015
_TO_CENTRED = np.array([[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]])
_TO_CORNERS = np.linalg.inv(_TO_CENTRED)


def to_centred(boxes: Array) -> Array:
    """Rows of `[cx, cy, width, height]`. Being linear, it converts velocities too."""
    return boxes @ _TO_CENTRED


def to_corners(centred: Array) -> Array:
    """The inverse of `to_centred`."""
    return centred @ _TO_CORNERS


def extents(boxes: Array) -> Array:
    """Rows of `[width, height]`."""
    return boxes[:, 2:] - boxes[:, :2]


def areas(boxes: Array) -> Array:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def grown(boxes: Array, margins: Array) -> Array:
    """Boxes widened on every side by rows of `[dx, dy]`."""
    return boxes + np.concatenate([-margins, margins], axis=1)


def clipped(boxes: Array, size: Size) -> Array:
    return np.minimum(np.maximum(boxes, 0), size * 2)


def intersections(first: Array, second: Array) -> Array:
    """The area that each box of `first` shares with each box of `second`."""
    low = np.maximum(first[:, None, :2], second[None, :, :2])
    high = np.minimum(first[:, None, 2:], second[None, :, 2:])
    sides = np.maximum(high - low, 0)
    return sides[..., 0] * sides[..., 1]


def iou(first: Array, second: Array) -> Array:
    """Intersection over union of each box of `first` with each box of `second`."""
    shared = intersections(first, second)
    return shared / (areas(first)[:, None] + areas(second) - shared + 1e-9)


def share_inside(boxes: Array, regions: Array) -> Array:
    """For each box, the largest share of its area that one region holds."""
    return intersections(boxes, regions).max(axis=1, initial=0) / (areas(boxes) + 1e-9)


def sides_at_edge(boxes: Array, size: Size) -> Array:
    """For each side of each box, whether it reaches the picture's edge."""
    margin = _EDGE_SHARE * max(size)
    return boxes * (-1, -1, 1, 1) > (-margin, -margin, size[0] - margin, size[1] - margin)


def seconds_to_leave(box: Array, velocity: Array, size: Size) -> float:
    """Until a box of this size is out of the picture. Very long for one that stays where it is."""
    (centre, extent), speed = to_centred(box).reshape(2, 2), to_centred(velocity)[:2]
    distances = np.where(speed > 0, size - centre, centre) + extent / 2
    return float((distances / (np.abs(speed) + 1e-9)).min())


def whole_frame(size: Size) -> Array:
    return np.array([[0.0, 0.0, *size]])


def to_cells(boxes: Array, size: Size, grid: Array) -> Array:
    """The cells of a grid over the picture that each box touches, as end-exclusive indices."""
    rows, columns = grid.shape
    scaled = boxes * ((columns / size[0], rows / size[1]) * 2) + (0, 0, 1, 1)
    return clipped(scaled.astype(np.intp), (columns, rows))


def cell_counts(cells: Array, grid: Array) -> Array:
    """How many cells of the grid are set within each rectangle from `to_cells`."""
    return np.array([np.count_nonzero(grid[y1:y2, x1:x2]) for x1, y1, x2, y2 in cells.tolist()])


def cell_mask(cells: Array, grid: Array) -> Array:
    """A grid of the same shape that is set within the rectangles from `to_cells`."""
    mask = np.zeros(grid.shape, bool)
    for x1, y1, x2, y2 in cells.tolist():
        mask[y1:y2, x1:x2] = True
    return mask
