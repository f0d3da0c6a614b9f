"""Which detections open a track of the default tracker, and when such a track is believed."""

import numpy as np

from afss.engine.geometry import Array, iou, share_inside
from afss.engine.tracking import kalman
from afss.engine.tracking.association import DUPLICATE_OVERLAP, Sightings
from afss.engine.tracking.thresholds import Thresholds

# A detection with this share of `high` opens a tentative track. Raise it for later starts.
_CANDIDATE_SHARE = 0.7
# A weak one opens none if it has this share of itself inside a matched one. Raise it to track more
# parts of one object.
_PART_SHARE = 0.9
# Weak detections confirm a moving track together: each adds its score above the first number, each
# miss in plain view takes away the second, and the third is enough. Raise any for fewer tracks.
_SUPPORTING_SCORE, _SUPPORT_PER_MISS, _ENOUGH_SUPPORT = 0.2, 0.1, 0.8
# How far a newcomer must get to have moved. Raise it for fewer false tracks in waving trees.
_MOVED_SIZES = 0.5
# What a newcomer that has not moved needs besides a strong detection. Raise it to the same end.
_STILL_SUPPORT = 2.4


def newcomers(seen: Sightings, matched: Array, high: float) -> Array:
    """The detections that open a track."""
    found = seen.found
    is_new = found.scores >= _CANDIDATE_SHARE * high
    is_new[matched] = False
    if is_new.any():
        taken = found.boxes[matched]
        is_new &= iou(taken, found.boxes).max(axis=0, initial=0) < DUPLICATE_OVERLAP
        is_new &= seen.is_strong | (share_inside(found.boxes, taken) < _PART_SHARE)
    return np.flatnonzero(is_new)


def note_scores(tracks: Array, scores: Array) -> None:
    tracks["support"] += scores - _SUPPORTING_SCORE


def note_misses(tracks: Array, in_view: Array) -> None:
    """`in_view` is the share of each missed box that nothing hides."""
    tracks["support"] -= _SUPPORT_PER_MISS * in_view


def is_convincing(tracks: Array, thresholds: Thresholds, first_pass_at: float) -> Array:
    """What turns up without moving is mostly scenery, of which the detector is unsure."""
    support, position, scores = tracks["support"], tracks["last_position"], tracks["score"]
    travel = np.abs(position[:, :2] - tracks["first_centre"]) / kalman.scales(position)
    has_moved = travel.max(axis=1) > _MOVED_SIZES
    is_expected = has_moved | (tracks["born_at"] == first_pass_at) | thresholds.is_given
    is_persistent = (scores >= thresholds.sure) | (support >= _STILL_SUPPORT)
    is_strong = scores >= thresholds.high
    return is_strong & (is_expected | is_persistent) | has_moved & (support >= _ENOUGH_SUPPORT)
