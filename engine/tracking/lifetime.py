"""When a track of the default tracker is shown, and when it ends."""

import numpy as np

from afss.engine.geometry import Array, Size, areas, clipped, intersections, share_inside
from afss.engine.tracking import kalman
from afss.engine.tracking.table import WITH_FLOW, filters_of

# The share of a box that a pass must cover to count as a miss. Raise it to count fewer misses.
_COVERED_SHARE = 0.9
# A missed track is still shown for this long. Raise it for less flicker and more lingering.
MISS_GRACE_SECONDS = 0.1
# The share of a box that must be in the picture. Raise it to hide objects sooner at the edge.
IN_PICTURE_SHARE = 0.25
# A missed track with this many hits is shown while others hide this share of it and its position
# is known to within this many box sizes. Raise the last to show hidden objects for longer.
_HIDDEN_HITS, _HIDDEN_SHARE, _HIDDEN_SPREAD = 3, 0.8, 0.35
# Time behind other tracks counts by this factor. Raise it to forget hidden objects sooner.
_HIDDEN_ABSENCE_RATE = 0.4

# Each detection adds to a track's credit what it scores above `high`, or takes away. A track that
# lives on weak detections is hidden. It stays, or those would start others. These are the credit's
# limits, and the least that is shown. Raise the greatest to show a faded track for longer, and the
# least to show it again sooner.
_LEAST_CREDIT, _MAX_CREDIT, _SHOWN_CREDIT = -0.6, 0.5, -0.15
# The factor on a loss, for a track that moved within this time. Raise it to hide faint walkers.
_MOVING_LOSS_WEIGHT, _MOVING_SECONDS = 0.5, 1.0

# An object is stationary once it has stayed within this share of its size for this long. Raise
# the share, or lower the time, to count more objects as stationary.
_STATIONARY_RADIUS_SHARE, _STATIONARY_AFTER_SECONDS = 0.25, 5.0
# How long a stationary object may be hidden. Raise it to keep its ID for longer.
STATIONARY_MEMORY_SECONDS = 60.0
# A box is disturbed once this share of its pixels has changed. Raise it to show a stationary
# object while others pass in front, and for longer after it has left.
_DISTURBED_SHARE = 0.3


def occlusion(boxes: Array, others: Array) -> Array:
    """The share of each box that nearer ones hide. Of two, the nearer reaches lower."""
    hidden = (intersections(boxes, others) * (others[:, 3] > boxes[:, 3:])).sum(axis=1)
    return np.minimum(hidden / (areas(boxes) + 1e-9), 1)


def is_covered(boxes: Array, size: Size, regions: Array) -> Array:
    """Whether a pass over these regions could have seen each box."""
    return share_inside(clipped(boxes, size), regions) > _COVERED_SHARE


def is_disturbed(tracks: Array) -> Array:
    return tracks["disturbance"] >= _DISTURBED_SHARE


def is_stationary(tracks: Array) -> Array:
    rested = tracks["seen_at"] - tracks["resting_since"] >= _STATIONARY_AFTER_SECONDS
    return rested & tracks["confirmed"]


def note_place(tracks: Array, measured: Array, now: float) -> None:
    radius = measured[:, 2:] * _STATIONARY_RADIUS_SHARE
    strayed = (np.abs(measured[:, :2] - tracks["resting_centre"]) > radius).any(axis=1)
    tracks["resting_centre"][strayed] = measured[strayed, :2]
    tracks["resting_since"][strayed] = now


def may_have_left(tracks: Array, stationary: Array) -> Array:
    """If none of a stationary object's pixels changed, it is there and the detector faltered."""
    return ~stationary | is_disturbed(tracks)


def note_absence(tracks: Array, elapsed: float, stationary: Array) -> None:
    is_absent = (tracks["misses"] > 0) & may_have_left(tracks, stationary)
    tracks["absence"] += (
        elapsed * is_absent * (1 - (1 - _HIDDEN_ABSENCE_RATE) * tracks["occlusion"])
    )


def note_score(tracks: Array, scores: Array, occlusion: Array, high: float) -> None:
    """A partly hidden object scores low with good reason, and a moving one is likely real."""
    surplus = scores - high
    is_moving = tracks["seen_at"] - tracks["resting_since"] < _MOVING_SECONDS
    loss_weight = (1 - occlusion) * np.where(is_moving, _MOVING_LOSS_WEIGHT, 1)
    credit = tracks["credit"] + surplus * np.where(surplus > 0, 1, loss_weight)
    tracks["credit"] = np.minimum(np.maximum(credit, _LEAST_CREDIT), _MAX_CREDIT)


def is_shown(tracks: Array, now: float, in_picture: Array, high: float) -> Array:
    """`in_picture` is the share of each box that is."""
    shown = tracks["misses"] == 0
    if not shown.all():
        position, _, variance, _, _ = filters_of(tracks)[:, :, WITH_FLOW]
        is_placed = np.sqrt(variance[:, 0]) < _HIDDEN_SPREAD * kalman.scales(position)[:, 0]
        shown |= (
            is_placed & (tracks["occlusion"] > _HIDDEN_SHARE) & (tracks["hits"] >= _HIDDEN_HITS)
        )
        shown |= ~may_have_left(tracks, is_stationary(tracks)) & (tracks["usual_score"] >= high)
        shown |= now - tracks["seen_at"] <= MISS_GRACE_SECONDS
    return (
        shown
        & tracks["confirmed"]
        & (tracks["credit"] >= _SHOWN_CREDIT)
        & (in_picture > IN_PICTURE_SHARE)
    )


def has_ended(tracks: Array, now: float, in_picture: Array, lost_seconds: float) -> Array:
    ended, misses = in_picture <= 0, tracks["misses"]
    if misses.any():
        # With rare frames, one miss would otherwise be the end.
        is_lost = (tracks["absence"] > lost_seconds) & (now > tracks["missed_at"])
        is_forgotten = now - tracks["seen_at"] > STATIONARY_MEMORY_SECONDS
        ended |= (misses > 0) & np.where(is_stationary(tracks), is_forgotten, is_lost)
        ended |= ~tracks["confirmed"] & (misses > 1)
    return ended
