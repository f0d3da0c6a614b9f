"""The default policy: detect where no track explains a change, and on uncertain tracks."""

from collections.abc import Sequence
from copy import copy
from math import inf, prod
from typing import TYPE_CHECKING

import numpy as np

from afss.engine.counting.layout import Layout
from afss.engine.geometry import (
    Array,
    Size,
    areas,
    cell_counts,
    cell_mask,
    extents,
    grown,
    iou,
    to_cells,
)
from afss.engine.policies.novelty import Novelty
from afss.engine.policies.regions import (
    around_blobs,
    blobs,
    merged_regions,
    zooms_for,
)
from afss.engine.policies.scale import ScaleTuner
from afss.engine.policies.track_need import track_need
from afss.engine.records import Action, Decision, Observation, PassRecord, Tracks

if TYPE_CHECKING:
    from afss.engine.detectors.model import Model

# When to detect. A need is a share of the policy's `rate` unless it says otherwise.

# Any change gets a pass within this time. Raise it to spend less on change that proves empty.
_CHANGE_DEADLINE_SECONDS = 1.5
# Rain, shake or traffic of other classes is new everywhere. After this many passes that find
# nothing, each multiplies the need by the factor. Raise either to keep trying for longer.
_FREE_EMPTY_PASSES, _EMPTY_PASS_FACTOR = 4, 0.7
# That count starts again after this much calm. Raise it to stay thrifty between showers.
_EMPTY_RESET_SECONDS = 3.0
# An idle camera goes unasked, and had its last sample about this long before the next decision.
_STEP_AFTER_IDLING = 0.15
# Full scans are this many times rarer in a still scene, and in one whose change is so sparse that
# each patch gets a close look of its own. Raise them to make quiet cameras cheaper.
_STILL_SCAN_FACTOR, _SPARSE_SCAN_FACTOR = 3.0, 2.0
# A full scan that is this share of the way to being due takes the place of a pass. Raise it to
# keep full scans more evenly spaced, at the cost of more passes.
_EARLY_SCAN_SHARE = 0.9
# With no time for smoothing, `rate` rises by this share, and with this much time not at all.
# Raise either to buy back more accuracy at a short `max_delay`.
_NO_SMOOTHING_EXTRA_RATE, _USEFUL_SMOOTHING_SECONDS = 0.7, 0.9

# Where to detect. A zoom is the picture's long side in detector pixels.

# The zoom with no objects in view, before the first are seen, and at most. Raise them to find
# smaller objects at more cost.
_IDLE_ZOOM, _FIRST_ZOOM, _MAX_ZOOM = 448.0, 560.0, 2560.0
# The zoom suits this share of the tracks. Raise it to see the smallest ones better.
_ZOOM_QUANTILE = 0.75
# The time over which the zoom follows the tracks. Raise it for a steadier zoom.
_ZOOM_MEMORY_SECONDS = 3.0
# With less than this share of the picture changed, regions are small and get this many times the
# zoom. Raise either to see small objects better at more cost.
_SPARSE_SHARE, _SPARSE_ZOOM_FACTOR = 0.1, 1.4
# A track is searched for this share of its size, and of its travel, around its predicted box.
# Raise them to lose fewer objects that swerve, with larger regions.
_SEARCH_MARGIN_SHARE, _SEARCH_TRAVEL_SHARE = 0.1, 0.3


class NeedPolicy:
    """Works out how many detection passes a second the scene needs, and spaces them to match.

    - `rate`: passes a second at a busy scene. Raise it for accuracy, lower it for speed.
    - `object_pixels`: how large the detector should see objects. Raise it to see them better.
    - `survey_seconds`: the time between full scans, which see the whole picture at full zoom and
      find small newcomers. Raise it to save on them.
    - `thrift`: divides the rate of passes and of full scans. By default, the model's cost says.
    """

    def __init__(
        self,
        rate: float = 1.5,
        object_pixels: float = 31.0,
        survey_seconds: float = 6.0,
        thrift: float | None = None,
    ) -> None:
        if min(rate, object_pixels, survey_seconds) <= 0:
            raise ValueError("rate, object_pixels and survey_seconds must be positive")
        if thrift is not None and not 0 < thrift < inf:
            raise ValueError("thrift must be positive")
        self._thrift = thrift
        self._rate, self._object_pixels, self._scan_seconds = rate, object_pixels, survey_seconds
        self._time = self._last_pass_at = self._last_scan_at = self._changed_at = -inf
        self._need = 0.0
        self._coarse_pass_at = -inf
        """Of the last pass that took the whole picture, or left some change out."""
        self._zoom, self._scale = _FIRST_ZOOM, ScaleTuner()
        self._layout = Layout()
        self._size: Size | None = None
        self._camera_moved = self._is_idle = False
        self._empty_passes = 0
        self._unseen_change: Array = np.zeros((0, 0), bool)
        self._novelty = Novelty()

    def for_delay(self, max_delay: float) -> "NeedPolicy":
        """A copy that detects more often if results may not wait to be smoothed."""
        policy = copy(self)
        policy._rate *= 1 + _NO_SMOOTHING_EXTRA_RATE * max(
            1 - max_delay / _USEFUL_SMOOTHING_SECONDS, 0
        )
        return policy

    def for_model(self, model: "Model") -> "NeedPolicy":
        """A copy that spends an expensive detector more sparingly."""
        thrift = self._thrift or model.thrift
        policy = copy(self)
        policy._rate /= thrift
        policy._scan_seconds *= thrift
        policy._scale = ScaleTuner(model.sizes.long_side, bool(model.sizes.larger))
        return policy

    def begin_batch(self, passes: Sequence[PassRecord], layout: Layout) -> None:
        self._scale.learn(passes)
        for record in passes:
            if self._size and areas(record.regions).sum() >= prod(self._size):
                self._coarse_pass_at = record.time
        self._layout = layout

    def decide(self, seen: Observation, tracks: Tracks, price: float) -> Decision:
        # An estimator that does not say where the change is leaves the whole picture in question.
        change = np.full((1, 1), seen.score > 0) if seen.change is None else seen.change
        longest_step = _STEP_AFTER_IDLING if self._is_idle else 1.0
        elapsed, self._time = min(seen.time - self._time, longest_step), seen.time
        self._is_idle, self._size = False, seen.size
        if seen.cut or change.shape != self._unseen_change.shape:
            self._novelty = Novelty(change.shape)
            self._unseen_change = np.zeros(change.shape, bool)
            return self._full_scan(seen, tracks, price)

        if tracks.visible.any() or seen.time - self._changed_at > _EMPTY_RESET_SECONDS:
            self._empty_passes = 0
        boxes = self._search_boxes(seen, tracks)
        is_moving = False
        if change.any():
            self._changed_at = seen.time
            self._unseen_change |= change
            cells = to_cells(boxes, seen.size, change)
            active = cell_counts(cells, change) > 0
            is_moving = bool(active.any()) or self._last_pass_at > tracks.time
            novelty = self._novelty.need(seen, change, cell_mask(cells, change), elapsed)
            novelty *= _EMPTY_PASS_FACTOR ** max(self._empty_passes - _FREE_EMPTY_PASSES, 0)
            need = self._rate * max(novelty, track_need(seen, tracks, active, self._layout))
            self._need = max(self._need, need, 1 / _CHANGE_DEADLINE_SECONDS)
        else:
            self._novelty.note_stillness()
            is_fresh = (tracks.doubt >= 1) & (tracks.seen_at == self._last_pass_at)
            if tracks.time >= self._last_pass_at and is_fresh.any():
                self._need = max(self._need, 1 / _CHANGE_DEADLINE_SECONDS)
        self._camera_moved |= seen.shift != (0, 0)

        scan_seconds = self._scan_seconds * self._scan_factor * price
        scan_wait = (seen.time - self._last_scan_at) / scan_seconds
        # Half a step is added so that the nearest frame is chosen, not always the later one.
        is_due = self._need * (seen.time - self._last_pass_at + elapsed / 2) >= price
        if scan_wait >= (_EARLY_SCAN_SHARE if is_due else 1) or (is_due and self._scale.wants_scan):
            return self._full_scan(seen, tracks, price)
        if is_due:
            return self._region_pass(seen, tracks, boxes)
        if not self._need and tracks.time >= self._last_pass_at and seen.shift == (0, 0):
            self._is_idle = True
            return Decision(Action.SKIP, need=0.0, idle_until=self._last_scan_at + scan_seconds)
        warps = len(tracks) or self._last_pass_at > tracks.time
        return Decision(
            Action.WARP if is_moving or (warps and seen.shift != (0, 0)) else Action.SKIP,
            need=self._need,
        )

    @property
    def _scan_factor(self) -> float:
        if self._coarse_pass_at > self._last_scan_at:
            return 1.0
        return _SPARSE_SCAN_FACTOR if self._changed_at > self._last_scan_at else _STILL_SCAN_FACTOR

    def _search_boxes(self, seen: Observation, tracks: Tracks) -> Array:
        """Where each tracked object may be by now."""
        if not len(tracks):
            return tracks.boxes
        boxes = tracks.boxes_at(seen)
        travel = np.abs(tracks.velocities[:, :2]) * (seen.time - tracks.time)
        return grown(
            boxes, _SEARCH_MARGIN_SHARE * np.abs(extents(boxes)) + _SEARCH_TRAVEL_SHARE * travel
        )

    def _full_scan(self, seen: Observation, tracks: Tracks, price: float) -> Decision:
        self._last_scan_at = self._time
        zooms = zooms_for(tracks.boxes[tracks.visible], tracks.size, self._object_pixels)
        zoom = self._scale.start_scan(seen.time, seen.size, zooms.max(initial=0), price > 1)
        return Decision(Action.FULL, zoom=zoom, need=self._note_pass(), max_zoom=zoom)

    def _region_pass(self, seen: Observation, tracks: Tracks, search_boxes: Array) -> Decision:
        change, size = self._unseen_change, seen.size
        zooms = zooms_for(tracks.boxes, tracks.size, self._object_pixels)
        wanted = (
            np.sort(zooms)[round(_ZOOM_QUANTILE * (len(zooms) - 1))] if len(zooms) else _IDLE_ZOOM
        )
        blend = min((seen.time - self._last_pass_at) / _ZOOM_MEMORY_SECONDS, 1)
        self._zoom += blend * (min(float(wanted), _MAX_ZOOM) - self._zoom)
        least, most = self._scale.least_zoom, self._scale.max_zoom(size)
        if self._camera_moved:
            return Decision(Action.FULL, (), max(self._zoom, least), self._note_pass(), most)

        cells = to_cells(search_boxes, size, change)
        involved = (cell_counts(cells, change) > 0) | (tracks.doubt >= 1)
        worthwhile = change & ~self._novelty.is_background()
        if not involved.any() and not worthwhile.any():
            worthwhile = change
        examined = worthwhile | (change & cell_mask(cells, change))
        if np.count_nonzero(examined) < np.count_nonzero(change):
            self._coarse_pass_at = seen.time
        patches = blobs(examined, size)
        owners = iou(patches, search_boxes) > 0
        unowned = ~owners.any(axis=1)
        patch_zooms = zooms_for(patches, size, self._object_pixels) * unowned
        patches[unowned] = around_blobs(patches[unowned])
        regions = merged_regions(
            np.concatenate([search_boxes[involved], patches]),
            np.concatenate([zooms[involved], patch_zooms]),
            size,
        )
        closer = _SPARSE_ZOOM_FACTOR if change.mean() < _SPARSE_SHARE else 1
        regions = tuple(
            r._replace(zoom=max(closer * (r.zoom or self._zoom), least)) for r in regions
        )
        whole_zoom = max(closer * self._zoom, least)
        return Decision(Action.FULL, regions, whole_zoom, self._note_pass(), most)

    def _note_pass(self) -> float:
        """Start afresh after a pass. Returns the need that it met."""
        need, self._need = self._need, 0.0
        self._last_pass_at, self._camera_moved = self._time, False
        self._unseen_change[:] = False
        self._empty_passes += 1
        return need
