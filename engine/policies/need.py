"""The default policy: spend the detector on what the tracks do not explain or cannot vouch for."""

from copy import copy
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from afss.engine.geometry import (
    Array,
    areas,
    cell_counts,
    cell_mask,
    extents,
    grown,
    iou,
    to_cells,
)
from afss.engine.policies.regions import around_blobs, blobs, merged_regions, zooms_for
from afss.engine.records import Action, Decision, Observation, Tracks

if TYPE_CHECKING:
    from afss.engine.detectors.model import Model

# Any change at all is looked at within this time, however often it has proved empty.
_CHANGE_SECONDS = 1.5
_STILL_SURVEY_FACTOR = 3.0
_HABIT_SECONDS = 2.0
_HABIT_FADE_SECONDS = 30.0
_NO_HINDSIGHT_EXTRA, _USEFUL_HINDSIGHT_SECONDS = 0.7, 0.5
# Where little changes, regions are small and a closer look costs little.
_SPARSE_SHARE, _SPARSE_ZOOM_FACTOR = 0.1, 1.4
_NOVEL_CELLS = 3.0
_TRACK_RATE = 0.5
_SPEED_WEIGHT = 0.1
_MAX_SPEED = 3.0
_DOUBT_WEIGHT = 0.4
# When most tracks are in doubt, the scene is too quick for the usual rate.
# The prior counts as so many usual tracks, so that one newcomer is no turmoil.
_USUAL_DOUBT, _TURMOIL_WEIGHT, _CALM_PRIOR = 0.55, 8.0, 4
_CROSSING_WEIGHT = 0.4
# Rain, shake or traffic of other classes is novel everywhere, and wears novelty down too.
_FREE_VAIN_LOOKS, _VAIN_LOOK_FACTOR = 4, 0.7
_CROSSING_SECONDS = 0.4
_ZOOM_QUANTILE = 0.75
_ZOOM_MEMORY_SECONDS = 3.0
_IDLE_ZOOM, _MAX_ZOOM = 448.0, 2560.0
_MARGIN = 0.1
_STALE = 0.3
# The nano YOLOs count as cheap. Thrift is capped, as no detector makes up for very rare looks.
_CHEAP_GFLOPS, _THRIFT_POWER, _MAX_THRIFT = 10.0, 0.25, 2.0


class NeedPolicy:
    """Measures need in looks per second, and looks once need times waiting reaches the price.

    - `rate`: looks per second at a busy scene. Raise it for accuracy, lower it for speed.
    - `object_pixels`: how large the detector should see objects. Raise it to see them better.
    - `survey_seconds`: how often the whole picture is seen at full zoom, which finds small
      newcomers. Three times as long while nothing changes.
    - `thrift`: how many times less often to look and survey. By default, the model's cost says.
    """

    def __init__(
        self,
        rate: float = 1.5,
        object_pixels: float = 26.0,
        survey_seconds: float = 6.0,
        thrift: float | None = None,
    ) -> None:
        if min(rate, object_pixels, survey_seconds) <= 0:
            raise ValueError("rate, object_pixels and survey_seconds must be positive")
        if thrift is not None and not 0 < thrift < inf:
            raise ValueError("thrift must be positive")
        self._thrift = thrift
        self._rate, self._object_pixels, self._survey_seconds = rate, object_pixels, survey_seconds
        self._time = self._looked_at = self._surveyed_at = self._changed_at = -inf
        self._need = 0.0
        self._zoom = 1.25 * _IDLE_ZOOM
        self._camera_moved = False
        self._vain_looks = 0
        self._unseen_change: Array = np.zeros((0, 0), bool)
        self._habit: Array = np.zeros((0, 0), np.float32)

    def for_delay(self, max_delay: float) -> "NeedPolicy":
        """A copy for a camera with this much hindsight. With none, it must look more often."""
        policy = copy(self)
        policy._rate *= 1 + _NO_HINDSIGHT_EXTRA * max(1 - max_delay / _USEFUL_HINDSIGHT_SECONDS, 0)
        return policy

    def for_model(self, model: "Model") -> "NeedPolicy":
        """A copy that spends a dear detector more sparingly. Change is still seen in time."""
        dearness = max(model.gflops / _CHEAP_GFLOPS, 1)
        thrift = self._thrift or min(dearness**_THRIFT_POWER, _MAX_THRIFT)
        policy = copy(self)
        policy._rate /= thrift
        policy._survey_seconds *= thrift
        return policy

    def decide(self, seen: Observation, tracks: Tracks, price: float) -> Decision:
        # An estimator that does not say where the change is leaves the whole picture in question.
        change = np.full((1, 1), seen.score > 0) if seen.change is None else seen.change
        elapsed, self._time = min(seen.time - self._time, 1.0), seen.time
        if seen.cut or change.shape != self._habit.shape:
            self._habit = np.zeros(change.shape, np.float32)
            self._unseen_change = np.zeros(change.shape, bool)
            return self._survey()

        if tracks.visible.any() or seen.time - self._changed_at > _CHANGE_SECONDS * 2:
            self._vain_looks = 0
        boxes = self._reach(seen, tracks)
        is_moving = False
        if change.any():
            self._changed_at = seen.time
            self._unseen_change |= change
            cells = to_cells(boxes, seen.size, change)
            active = cell_counts(cells, change) > 0
            is_moving = bool(active.any()) or self._looked_at > tracks.time
            novelty = self._novelty(change, cell_mask(cells, change), elapsed)
            novelty *= _VAIN_LOOK_FACTOR ** max(self._vain_looks - _FREE_VAIN_LOOKS, 0)
            need = self._rate * max(novelty, _track_need(seen, tracks, active))
            self._need = max(self._need, need, 1 / _CHANGE_SECONDS)
        elif (
            tracks.time >= self._looked_at
            and ((tracks.doubt >= 1) & (tracks.seen_at == self._looked_at)).any()
        ):
            self._need = max(self._need, 1 / _CHANGE_SECONDS)
        self._camera_moved |= seen.shift != (0, 0)

        patience = 1 if self._changed_at > self._surveyed_at else _STILL_SURVEY_FACTOR
        survey_wait = (seen.time - self._surveyed_at) / (self._survey_seconds * patience * price)
        # Half a step is added so that the nearest frame is chosen, not always the later one.
        is_due = self._need * (seen.time - self._looked_at + elapsed / 2) >= price
        if survey_wait >= (0.9 if is_due else 1):
            return self._survey()
        if is_due:
            return self._look(seen, tracks, boxes)
        warps = len(tracks) or self._looked_at > tracks.time
        return Decision(
            Action.WARP if is_moving or (warps and seen.shift != (0, 0)) else Action.SKIP,
            need=self._need,
        )

    def _reach(self, seen: Observation, tracks: Tracks) -> Array:
        """Where each tracked object may be by now."""
        if not len(tracks):
            return tracks.boxes
        boxes = tracks.boxes_at(seen)
        travel = np.abs(tracks.velocities[:, :2]) * (seen.time - tracks.time)
        return grown(boxes, _MARGIN * np.abs(extents(boxes)) + _STALE * travel)

    def _novelty(self, change: Array, explained: Array, elapsed: float) -> float:
        """From 0 to 1. Cells that keep changing with no object in them count less and less."""
        unexplained = change & ~explained
        habit = self._habit
        habit *= 1 - elapsed / _HABIT_FADE_SECONDS
        habit[explained] *= 1 - elapsed
        habit[unexplained] += elapsed / _HABIT_SECONDS
        np.minimum(habit, 1.5, out=habit)
        fresh = np.maximum(1 - 2 * habit[unexplained], 0).sum()
        return min(float(fresh) / min(_NOVEL_CELLS, change.size), 1.0)

    def _survey(self) -> Decision:
        self._surveyed_at = self._time
        return Decision(Action.FULL, need=self._spend())

    def _look(self, seen: Observation, tracks: Tracks, reach: Array) -> Decision:
        change, size = self._unseen_change, seen.size
        zooms = zooms_for(tracks.boxes, tracks.size, self._object_pixels)
        wanted = (
            np.sort(zooms)[round(_ZOOM_QUANTILE * (len(zooms) - 1))] if len(zooms) else _IDLE_ZOOM
        )
        blend = min((seen.time - self._looked_at) / _ZOOM_MEMORY_SECONDS, 1)
        self._zoom += blend * (min(float(wanted), _MAX_ZOOM) - self._zoom)
        if self._camera_moved:
            return Decision(Action.FULL, zoom=self._zoom, need=self._spend())

        cells = to_cells(reach, size, change)
        involved = (cell_counts(cells, change) > 0) | (tracks.doubt >= 1)
        worthwhile = change & (self._habit < 0.5)
        if not involved.any() and not worthwhile.any():
            worthwhile = change
        patches = blobs(worthwhile | (change & cell_mask(cells, change)), size)
        owners = iou(patches, reach) > 0
        unowned = ~owners.any(axis=1)
        patch_zooms = zooms_for(patches, size, self._object_pixels) * unowned
        patches[unowned] = around_blobs(patches[unowned])
        regions = merged_regions(
            np.concatenate([reach[involved], patches]),
            np.concatenate([zooms[involved], patch_zooms]),
            size,
        )
        closer = _SPARSE_ZOOM_FACTOR if change.mean() < _SPARSE_SHARE else 1
        regions = tuple(r._replace(zoom=closer * (r.zoom or self._zoom)) for r in regions)
        return Decision(Action.FULL, regions, closer * self._zoom, self._spend())

    def _spend(self) -> float:
        """Start afresh after a look. Returns the need that it met."""
        need, self._need = self._need, 0.0
        self._looked_at, self._camera_moved = self._time, False
        self._unseen_change[:] = False
        self._vain_looks += 1
        return need


def _track_need(seen: Observation, tracks: Tracks, active: Array) -> float:
    """What the neediest moving track asks for, as a share of the policy's rate."""
    if not active.any():
        return 0.0
    soon = (tracks.boxes_at(seen) + tracks.velocities * _CROSSING_SECONDS)[active]
    crossing = (iou(soon, soon) > 0.1).sum(axis=1) > 1
    speed = np.abs(tracks.velocities[active, :2]).sum(axis=1) / np.sqrt(areas(tracks.boxes[active]))
    wants = _SPEED_WEIGHT * np.minimum(speed, _MAX_SPEED) + _DOUBT_WEIGHT * tracks.doubt[active]
    excess = tracks.doubt[active] - _USUAL_DOUBT
    turmoil = _TURMOIL_WEIGHT * max(float(excess.sum()) / (len(excess) + _CALM_PRIOR), 0)
    return _TRACK_RATE + float((wants + _CROSSING_WEIGHT * crossing).max()) + turmoil
