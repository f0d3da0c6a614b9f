"""Which detection belongs to which track."""

import lap
import numpy as np

from afss.engine.geometry import Array, iou, to_centred, to_corners
from afss.engine.records import Detections

# The factor on the affinity of a detection of another class. Raise it to let classes mix.
_OTHER_CLASS_FACTOR = 0.6
# The most affinity that nearness alone gives, and that overlap with the box that flow carried
# gives. Raise them to hold faster objects, and to swap more IDs.
_PROXIMITY_WEIGHT, _CARRIED_WEIGHT = 0.5, 0.8
# Added to the filter's uncertainty, in box sizes. One sighting says nothing of an object's speed,
# so a new track has more. Raise them to match detections that lie further off.
_SLACK, _UNKNOWN_SPEED_SLACK = 0.1, 0.5
# In standard deviations of that uncertainty. Raise it to the same end.
_DISTANCE_TOLERANCE = 2
# The natural logarithm of a ratio of sizes. Raise it to match boxes that differ more in size.
_SIZE_TOLERANCE = 0.3
# A distance between colour signatures. Raise it to match objects that look less alike.
_APPEARANCE_TOLERANCE = 0.25
# The share of its affinity that a wholly unlike detection keeps. Raise it to trust colour less.
_APPEARANCE_FLOOR = 0.2


def affinities(tracks: Array, found: Detections, by_overlap_alone: bool) -> tuple[Array, Array]:
    """For each track and detection: their IoU, and how likely they are one object, from 0 to 1."""
    position = tracks["position"]
    overlap = iou(to_corners(position), found.boxes)
    if by_overlap_alone:
        return overlap, overlap
    measured = to_centred(found.boxes)
    # Between rare passes a fast object leaves its old box, so distance in units of the filter's
    # own uncertainty stands in for overlap.
    slack = np.where(tracks["hits"] == 1, _UNKNOWN_SPEED_SLACK, _SLACK)[:, None] * position[:, 2:]
    variance = (tracks["position_variance"][:, :2] + slack**2)[:, None]
    distance = ((measured[:, :2] - position[:, None, :2]) ** 2 / variance).sum(axis=2)
    misfit = (np.log(measured[:, 2:] / position[:, None, 2:]) ** 2).sum(axis=2)
    proximity = np.exp(-distance / (2 * _DISTANCE_TOLERANCE**2) - misfit / (2 * _SIZE_TOLERANCE**2))
    affinity = np.maximum(overlap, _PROXIMITY_WEIGHT * proximity)
    # An object that swerved is where flow took it, far from where the filter expects it.
    carried = iou(to_corners(tracks["carried"]), found.boxes) * (tracks["misses"] == 0)[:, None]
    affinity = np.maximum(affinity, _CARRIED_WEIGHT * carried)
    affinity *= np.where(tracks["class"][:, None] == found.classes, 1, _OTHER_CLASS_FACTOR)
    if found.appearance is not None:
        unlike = ((tracks["appearance"][:, None] - found.appearance) ** 2).sum(axis=2)
        likeness = np.exp(-unlike / (2 * _APPEARANCE_TOLERANCE**2))
        affinity *= _APPEARANCE_FLOOR + (1 - _APPEARANCE_FLOOR) * likeness
    return overlap, affinity


def assign(affinity: Array, minimum: float) -> Array:
    """The Hungarian assignment: for each row its column, or -1. No pair is below `minimum`."""
    if not affinity.size:
        return np.full(len(affinity), -1)
    return lap.lapjv(1 - affinity, extend_cost=True, cost_limit=1 - minimum)[1]
