"""Where to detect, and at what zoom."""

import cv2
import numpy as np

from afss.engine.geometry import Array, Size, areas, clipped, extents, grown, intersections
from afss.engine.records import Region

# Detector pixels for the picture's long side. Raise it to see large objects in more detail.
MIN_ZOOM = 256.0
# With more regions the whole picture is used. Raise it to pack more of them into one input.
_MAX_REGIONS = 12
# The context around a region, as a share of the picture's long side, and around a patch of change,
# as a share of its own. Raise them to cut fewer objects in two, at more cost.
_LEAST_MARGIN_SHARE, _BLOB_MARGIN_SHARE = 0.02, 0.25


def zooms_for(boxes: Array, size: Size, object_pixels: float) -> Array:
    """For each box, the zoom at which it is `object_pixels` across."""
    return np.maximum(object_pixels * max(size) / np.sqrt(np.maximum(areas(boxes), 1)), MIN_ZOOM)


def blobs(change: Array, size: Size) -> Array:
    """A box around each patch of changed cells."""
    stats = cv2.connectedComponentsWithStats(change.view(np.uint8))[2][1:, :4].astype(float)
    stats[:, 2:] += stats[:, :2]
    return stats * ((size[0] / change.shape[1], size[1] / change.shape[0]) * 2)


def leapt_to(change: Array, before: Array) -> Array:
    """The changed cells that the change before did not touch, as behind a fast object."""
    if before.shape != change.shape:
        return change
    return change > cv2.dilate(before.astype(np.uint8), np.ones((3, 3), np.uint8))


def solid(cells: Array) -> Array:
    """Less the lone cells and thin lines, which are rain, noise or the rim of something slow."""
    return cv2.morphologyEx(cells.view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)) > 0


def around_blobs(boxes: Array) -> Array:
    """Room for the whole of an object of which only a part may have changed."""
    return grown(
        boxes, _BLOB_MARGIN_SHARE * extents(boxes).max(axis=1, keepdims=True).repeat(2, axis=1)
    )


def merged_regions(boxes: Array, zooms: Array, size: Size) -> tuple[Region, ...]:
    """Disjoint regions that hold the boxes. None if they are too many to be worth it."""
    boxes = clipped(
        grown(boxes, np.full((len(boxes), 2), _LEAST_MARGIN_SHARE * max(size))), size
    ).round()
    inside = (extents(boxes) > 0).all(axis=1)
    boxes, zooms = boxes[inside], zooms[inside]
    while len(boxes):
        touching = intersections(boxes, boxes) > 0
        group = touching.argmax(axis=1)
        if (group == np.arange(len(boxes))).all():
            break
        members = np.unique(group)[:, None] == group
        low = np.where(members[..., None], boxes[:, :2], np.inf).min(axis=1)
        high = np.where(members[..., None], boxes[:, 2:], 0).max(axis=1)
        boxes, zooms = np.concatenate([low, high], axis=1), (members * zooms).max(axis=1)
    if len(boxes) > _MAX_REGIONS:
        return ()
    return tuple(
        Region(tuple(box), z) for box, z in zip(boxes.tolist(), zooms.tolist(), strict=True)
    )
