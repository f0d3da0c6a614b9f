"""Which detection belongs to which track, and which new track continues a lost one.

Every cue is a natural logarithm of odds, so cues add up. A pair is matched if its sum is above 0,
which means that it is likelier one object than a track that was missed and a stranger.
"""

from typing import NamedTuple

import lap
import numpy as np

from afss.engine.geometry import (
    Array,
    Size,
    areas,
    clipped,
    intersections,
    iou,
    sides_at_edge,
    to_corners,
)
from afss.engine.records import Detections
from afss.engine.tracking import kalman
from afss.engine.tracking.likeness import Likeness
from afss.engine.tracking.table import COASTING, WITH_FLOW, boxes_of, filters_of

# With this IoU to a matched box, a detection opens no track. Raise it to split more groups.
DUPLICATE_OVERLAP = 0.6

# Degrees of freedom of Student's t, for errors of position and of size. Raise them to refuse
# outliers more firmly.
_POSITION_FREEDOM, _SIZE_FREEDOM = 4.0, 2.0
# How far errors of width and of height go together, below 1. Raise it to forgive a box that is
# larger all round more than one of another shape.
_SIZE_CORRELATION = 0.4
# For matching the filter that coasted. Raise it to trust flow less.
_COASTING_ODDS = -0.3
# For a stranger who appears in the open, and what the picture's edge adds to that. Raise them for
# fewer swapped IDs and more broken tracks.
_STRANGER_ODDS, _EDGE_ODDS = 0.25, 1.5
# For a detection with a score of 0 being false, and its fall per unit of score. Raise the first,
# or lower the second, to let fewer weak detections continue a track.
_CLUTTER_ODDS, _CLUTTER_FALL = 6.5, 10.0
# Against a track for each miss in plain view, for being tentative, and for another class. Raise
# them to let such tracks compete less.
_MISS_PENALTY, _TENTATIVE_PENALTY, _OTHER_CLASS_PENALTY = 0.4, 1.3, 2.0
# Against a weak detection bringing back a lost track. Raise it to wait for a strong one.
_WEAK_RETURN_PENALTY = 0.4

# Likeness counts by this weight from this level. Raise the weight to trust appearance more, and
# the level to refuse more strangers, and more friends.
_LIKENESS_WEIGHT, _NEUTRAL_LIKENESS = 9.0, 0.27
# The share of that weight which a wholly hidden detection loses. Raise it to trust its look less.
_HIDDEN_DISCOUNT = 0.7
# A track's signature of this weight is half believed. Raise it to trust young tracks' looks less.
_HALF_TRUSTED_WEIGHT = 0.2

# For joining two tracks: the weight of their likeness, and the odds that they are strangers.
# Raise the second to join fewer.
_JOINING_LIKENESS_WEIGHT, _JOINING_STRANGER_ODDS = 7.0, 3.0
# A box that the picture's edge reshapes must share this much with the last or the expected one,
# within this time. Raise the share to split more objects there, and the time to join more.
_RESHAPED_SHARE, _RESHAPING_SECONDS = 0.5, 1.6
# With more tracks than this, one who leaves is too often met by another who comes.
_MAX_TRACKS_FOR_RESHAPING = 2
# What a stationary object needs to get its ID back. Raise them to take it for a stranger sooner.
_RETURNING_OVERLAP, _RETURNING_LIKENESS = 0.6, 0.5


class Sightings(NamedTuple):
    """One pass's detections, with what matching needs to know of each."""

    found: Detections
    centred: Array
    noise: Array
    occlusion: Array
    is_strong: Array
    is_at_edge: Array


def matching_odds(tracks: Array, seen: Sightings, likeness: Likeness) -> tuple[Array, Array]:
    """For each track and detection: the odds, and which of the track's filters fits better."""
    found, measured = seen.found, seen.centred
    position, _, position_variance, _, _ = filters_of(tracks)[:, :, :, None]
    scale, sizes = kalman.scales(position), position[..., 2:]
    variance = position_variance / (scale * scale) + seen.noise**2
    errors = measured - position
    errors[..., 2:] = np.log(measured[:, 2:] / sizes) * sizes
    errors /= scale * np.sqrt(variance)
    x, y, width, height = errors.transpose(3, 0, 1, 2)
    size_misfit = width * width + height * height - 2 * _SIZE_CORRELATION * width * height
    fits = (
        _student(x * x + y * y, _POSITION_FREEDOM, 2)
        + _student(size_misfit / (1 - _SIZE_CORRELATION**2), _SIZE_FREEDOM, 2)
        - np.log(variance.prod(axis=3)) / 2
    )
    flowing, coasting = fits[:, WITH_FLOW], fits[:, COASTING] + _COASTING_ODDS
    odds = np.maximum(flowing, coasting)

    stranger = _STRANGER_ODDS + _EDGE_ODDS * seen.is_at_edge
    odds -= np.logaddexp(stranger, _CLUTTER_ODDS - _CLUTTER_FALL * found.scores)
    odds -= (_MISS_PENALTY * tracks["miss_weight"] + _TENTATIVE_PENALTY * ~tracks["confirmed"])[
        :, None
    ]
    odds -= _OTHER_CLASS_PENALTY * (tracks["class"][:, None] != found.classes)
    odds -= _WEAK_RETURN_PENALTY * ((tracks["misses"] > 0)[:, None] & ~seen.is_strong)
    if found.appearance is not None:
        known = tracks["signature_weight"][:, None]
        trust = (1 - _HIDDEN_DISCOUNT * seen.occlusion) * known / (known + _HALF_TRUSTED_WEIGHT)
        alike = likeness.between(tracks["signature"], found.appearance)
        odds += _LIKENESS_WEIGHT * trust * (alike - _NEUTRAL_LIKENESS)
    return odds, (coasting > flowing).astype(np.intp)


def joining_odds(lost: Array, young: Array, likeness: Likeness) -> Array:
    """For each pair. A few detections tell of velocity and appearance, which one could not."""
    before, after = (
        filters_of(lost)[:, :, WITH_FLOW, None],
        filters_of(young)[:, None, :, WITH_FLOW],
    )
    scale = kalman.scales(after[kalman.POSITION])
    offset, turn = (after[:2] - before[:2]) / scale
    position_variance, covariance, velocity_variance = (before[2:] + after[2:]) / (scale * scale)
    determinant = position_variance * velocity_variance - covariance * covariance
    misfit = (
        offset * (offset * velocity_variance - 2 * turn * covariance) + turn**2 * position_variance
    )
    size_misfit = (offset * offset / position_variance)[..., 2:].sum(axis=2)
    odds = (
        _student((misfit / determinant)[..., :2].sum(axis=2), _POSITION_FREEDOM, 4)
        + _student(size_misfit, _POSITION_FREEDOM, 2)
        - np.log(determinant[..., :2] * position_variance[..., 2:]).sum(axis=2) / 2
        - _JOINING_STRANGER_ODDS
        - _OTHER_CLASS_PENALTY * (lost["class"][:, None] != young["class"])
    )
    if lost["signature_weight"].any():
        alike = likeness.between(lost["signature"], young["signature"])
        odds += _JOINING_LIKENESS_WEIGHT * (alike - _NEUTRAL_LIKENESS)
    # Two that were seen at once are two objects.
    return np.where(lost["seen_at"][:, None] < young["born_at"], odds, -1)


def may_reshape(tracks: Array, now: float) -> bool:
    recent = np.count_nonzero(now - tracks["seen_at"] <= _RESHAPING_SECONDS)
    return bool(recent <= _MAX_TRACKS_FOR_RESHAPING)


def reshaping_odds(tracks: Array, seen: Sightings, is_new: Array, now: float, size: Size) -> Array:
    """Above 0 where only shape speaks against a detection, and the picture's edge explains it.

    An object that comes in or goes out close by may show a head in one pass and all in the next.
    """
    last, found = to_corners(tracks["last_position"]), seen.found
    shares = np.maximum(
        *(
            _share_of_smaller(boxes, found.boxes)
            for boxes in (clipped(boxes_of(tracks), size), last)
        )
    )
    is_recent = now - tracks["seen_at"] <= _RESHAPING_SECONDS
    is_pair = (shares * is_recent[:, None] > _RESHAPED_SHARE / 2) & is_new
    is_only_pair = is_pair & (is_pair.sum(axis=0) == 1) & (is_pair.sum(axis=1)[:, None] == 1)
    was_cut = sides_at_edge(last, size).max(axis=1)
    is_plausible = (was_cut[:, None] | seen.is_at_edge) & (
        tracks["class"][:, None] == found.classes
    )
    return (shares - _RESHAPED_SHARE) * (is_only_pair & is_plausible)


def returning_odds(gone: Array, found: Detections, likeness: Likeness) -> Array:
    """Above 0 where a stationary object that seemed gone is back, in its place and alike."""
    gains = iou(boxes_of(gone), found.boxes) - _RETURNING_OVERLAP
    if found.appearance is not None:
        gains *= likeness.between(gone["signature"], found.appearance) >= _RETURNING_LIKENESS
    return gains


def _share_of_smaller(first: Array, second: Array) -> Array:
    return intersections(first, second) / (np.minimum(areas(first)[:, None], areas(second)) + 1e-9)


def _student(misfit: Array, freedom: float, dimensions: int) -> Array:
    """The logarithm of Student's t density, less a constant, at a squared distance."""
    return -(freedom + dimensions) / 2 * np.log1p(misfit / freedom)


def assign(gains: Array, minimum: float) -> Array:
    """The Hungarian assignment: for each row its column, or -1. No pair is below `minimum`."""
    if not gains.size:
        return np.full(len(gains), -1)
    return lap.lapjv(1 - gains, extend_cost=True, cost_limit=1 - minimum)[1]
