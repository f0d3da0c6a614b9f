"""How many detection passes the tracks ask for, as a share of the policy's rate."""

import numpy as np

from afss.engine.counting.boundaries import boundaries_of
from afss.engine.counting.layout import Layout
from afss.engine.geometry import Array, areas, iou
from afss.engine.records import Observation, Tracks

# The need of any moving track. Raise it to detect more often in every busy scene.
_MOVING_TRACK_NEED = 0.4
# Need per box size a second, up to that speed. Raise them to spend more on fast objects.
_SPEED_WEIGHT, _MAX_SPEED = 0.1, 3.0
# Need per unit of a track's uncertainty. Raise it to check on uncertain tracks sooner.
_UNCERTAINTY_WEIGHT = 0.4
# Need of tracks that will overlap by this IoU within this time. Raise the weight or the time, or
# lower the IoU, for fewer swapped IDs at more cost.
_OVERLAP_WEIGHT, _OVERLAP_IOU, _OVERLAP_HORIZON_SECONDS = 0.4, 0.1, 0.4
# Need of a hidden track where the picture changes, as it may be coming out, and of one that is
# about to pass a line or a zone's edge. Raise them to lose fewer counts, at more cost.
_EMERGING_WEIGHT, _BOUNDARY_WEIGHT = 0.2, 0.3
# When the tracks' mean uncertainty is above the usual, the scene is too quick for `rate`. Raise
# the weight, in need per unit of uncertainty, to spend more on it, and the usual to spend later.
_USUAL_UNCERTAINTY, _SCENE_UNCERTAINTY_WEIGHT = 0.55, 8.0
# That mean takes in this many calm tracks. Raise it so that a few newcomers count for less.
_CALM_PRIOR_TRACKS = 4


def track_need(seen: Observation, tracks: Tracks, active: Array, layout: Layout) -> float:
    """That of the neediest `active` track, which is one whose pixels change."""
    if not active.any():
        return 0.0
    soon = (tracks.boxes_at(seen) + tracks.velocities * _OVERLAP_HORIZON_SECONDS)[active]
    will_overlap = (iou(soon, soon) > _OVERLAP_IOU).sum(axis=1) > 1
    speed = np.abs(tracks.velocities[active, :2]).sum(axis=1) / np.sqrt(areas(tracks.boxes[active]))
    wants = (
        _SPEED_WEIGHT * np.minimum(speed, _MAX_SPEED) + _UNCERTAINTY_WEIGHT * tracks.doubt[active]
    )
    wants += _EMERGING_WEIGHT * (~tracks.visible & (tracks.seen_at < tracks.time))[active]
    if layout.lines or layout.zones:
        wants += _BOUNDARY_WEIGHT * _will_cross(tracks.boxes_at(seen)[active], soon, seen, layout)
    excess = tracks.doubt[active] - _USUAL_UNCERTAINTY
    scene_uncertainty = _SCENE_UNCERTAINTY_WEIGHT * max(
        float(excess.sum()) / (len(excess) + _CALM_PRIOR_TRACKS), 0
    )
    return (
        _MOVING_TRACK_NEED
        + float((wants + _OVERLAP_WEIGHT * will_overlap).max())
        + scene_uncertainty
    )


def _will_cross(now: Array, soon: Array, seen: Observation, layout: Layout) -> Array:
    """Whether each box is about to pass a line or a zone's edge."""
    boundaries = boundaries_of(layout)
    sides = boundaries.sides(boundaries.anchors(np.concatenate([now, soon])) / seen.size)
    return np.array([a != b for a, b in zip(sides, sides[len(now) :], strict=False)])
