"""Joins the canvases of one detection pass, and drops duplicate boxes."""

from collections.abc import Sequence

import numpy as np

from afss.engine.geometry import Array, iou
from afss.engine.records import MAX_DETECTIONS, Detections, Look

# Two boxes from different canvases with this IoU are one object. Raise it to keep more of both.
_SAME_OBJECT_OVERLAP = 0.5


def merged(parts: Sequence[Look | None]) -> Look | None:
    """None if any canvas went without detection, as the rest would pass for the whole."""
    looks = [look for look in parts if look]
    if len(looks) < len(parts):
        return None
    if len(looks) == 1:
        return looks[0]
    found = Detections.empty()
    for look in looks:
        overlap = iou(found.boxes, look.detections.boxes) > _SAME_OBJECT_OVERLAP
        is_weaker = found.scores[:, None] < look.detections.scores
        is_beaten: Array = (overlap & is_weaker).max(axis=1, initial=False)
        is_surplus: Array = (overlap & ~is_weaker).max(axis=0, initial=False)
        found = Detections.joined([found[~is_beaten], look.detections[~is_surplus]])
        found = found.strongest(MAX_DETECTIONS)
    return Look(found, np.concatenate([look.regions for look in looks]))
