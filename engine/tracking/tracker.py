"""The default tracker, for a detector that runs rarely and not always on the whole picture."""

import numpy as np

from afss.engine.geometry import (
    Array,
    Size,
    areas,
    cell_counts,
    iou,
    share_inside,
    sides_at_edge,
    to_cells,
    to_centred,
    to_corners,
    whole_frame,
)
from afss.engine.records import Detections, Evidence, Look, Motion, Observation, Revision, Tracks
from afss.engine.tracking import confirmation, kalman, lifetime, motion
from afss.engine.tracking.association import (
    Sightings,
    assign,
    joining_odds,
    matching_odds,
    may_reshape,
    reshaping_odds,
    returning_odds,
)
from afss.engine.tracking.clock import TrackerClock
from afss.engine.tracking.likeness import Likeness
from afss.engine.tracking.table import COASTING, TRACK, WITH_FLOW, boxes_of, filters_of
from afss.engine.tracking.thresholds import Thresholds
from afss.engine.tracking.voting import vote

# A track of up to this age may still turn out to be a lost one. Raise it to join more, later.
_JOINING_SECONDS = 2.0
# A box at the picture's edge is taken to show all but this share of its object. Raise it to trust
# its appearance less.
_EDGE_OCCLUSION = 0.5
# The IoU that a warped box needs. Raise it to let fewer of them move a track.
_MIN_WARPED_OVERLAP = 0.4
# Added to the odds of a track that was seen once, for a box that would start another. Raise it to
# follow faster objects, and to join more strangers.
_LEAP_ALLOWANCE = 3.4
# A box whose pixels have not changed for this long stops. Raise it to let boxes coast for longer.
_AT_REST_SECONDS = 0.4
# The newest score's weight in a track's usual one. Raise it to forget the past sooner.
_AVERAGING_WEIGHT = 0.3
# Only a new track has an uncertainty of 1, which asks for a pass by itself.
_MAX_UNCERTAINTY = 0.99


class OcclusionTracker:
    """Matches by motion, size, class and appearance, and keeps what other objects hide."""

    def __init__(self, thresholds: Thresholds, low: float, clock: TrackerClock) -> None:
        self._thresholds, self._low, self._clock = thresholds, low, clock
        self._tracks: Array = np.zeros(0, TRACK)
        self._likeness = Likeness()
        self._next_id = 1
        self._first_pass_at = np.inf
        self._size: Size = (1, 1)

    def step(self, evidence: Evidence) -> Tracks:
        seen = evidence.seen
        elapsed, is_after_outage = self._clock.advance(seen.time)
        if is_after_outage:
            is_recent = elapsed < lifetime.STATIONARY_MEMORY_SECONDS
            self._tracks = self._tracks[lifetime.is_stationary(self._tracks) & is_recent]
        if len(self._tracks):
            self._advance(seen, evidence.warped, elapsed)
        self._size = seen.size
        if evidence.look is not None:
            return self._take_look(evidence.look)
        return self._report() if len(self._tracks) else Tracks.empty(seen)

    def _advance(
        self, seen: Observation, warped: Motion | Detections | None, elapsed: float
    ) -> None:
        tracks = self._tracks
        if seen.size != self._size:
            self._rescale(np.divide(seen.size * 2, self._size * 2))
        stationary, is_found = lifetime.is_stationary(tracks), tracks["misses"] == 0
        at_edge = sides_at_edge(boxes_of(tracks), seen.size) & is_found[:, None]
        is_still = self._stillness(self._clock.before, stationary)
        motion.predict(tracks, elapsed, at_edge[:, :2] | at_edge[:, 2:], is_still)
        camera_step = np.array([*seen.shift, 0, 0])
        if seen.shift != (0, 0):
            motion.follow_camera(tracks, camera_step)
        boxes = boxes_of(tracks)
        tracks["occlusion"] = lifetime.occlusion(boxes, boxes[is_found & tracks["confirmed"]])
        lifetime.note_absence(tracks, elapsed, stationary)
        # Under a box that the detector missed, flow belongs to whatever hides the object.
        if isinstance(warped, Motion):
            rows, columns = np.nonzero((tracks["tag"][:, None] == warped.tags) & is_found[:, None])
            velocities, quality = to_centred(warped.velocities[columns]), warped.quality[columns]
            motion.take_flow(tracks, rows, velocities, quality, camera_step / elapsed)
        elif warped is not None:
            usable = warped.boxes[warped.scores >= self._low]
            match = assign(iou(boxes, usable) * is_found[:, None], _MIN_WARPED_OVERLAP)
            motion.take_warped_boxes(tracks, match >= 0, to_centred(usable[match[match >= 0]]))
        self._note_change(seen)
        if (is_still := self._stillness(seen.time, stationary)).any():
            motion.halt(tracks, is_still)

    def _rescale(self, factors: Array) -> None:
        tracks = self._tracks
        kalman.rescale(filters_of(tracks), factors)
        tracks["last_position"] *= factors
        tracks["lag_covariance"] *= factors**2
        tracks["resting_centre"] *= factors[:2]
        tracks["first_centre"] *= factors[:2]

    def _note_change(self, seen: Observation) -> None:
        tracks = self._tracks
        if seen.change is None:
            tracks["moved_at"], tracks["disturbance"] = seen.time, np.inf
            return
        cells = to_cells(boxes_of(tracks), seen.size, seen.change)
        changed = cell_counts(cells, seen.change)
        tracks["disturbance"] += np.inf if seen.cut else changed / np.maximum(areas(cells), 1)
        tracks["moved_at"][changed > 0] = seen.time

    def _stillness(self, now: float, stationary: Array) -> Array:
        """By track and filter. An object behind a pillar changes no pixels either, and moves on."""
        tracks = self._tracks
        is_calm, is_missing = now - tracks["moved_at"] > _AT_REST_SECONDS, tracks["misses"] > 0
        is_still = np.empty((len(tracks), 2), bool)
        is_still[:, COASTING] = stationary & (is_calm | is_missing)
        is_still[:, WITH_FLOW] = is_still[:, COASTING] | is_calm & ~is_missing
        return is_still

    def _take_look(self, look: Look) -> Tracks:
        self._first_pass_at = min(self._first_pass_at, self._clock.now)
        usable = look.detections.scores >= self._low
        seen, tags = self._sightings(look.detections[usable]), look.tags[usable]
        match, chosen = self._match(seen)
        is_hit, expected = match >= 0, boxes_of(self._tracks)
        revision = self._update(np.flatnonzero(is_hit), match[is_hit], chosen, seen, tags)
        boxes = boxes_of(self._tracks)
        self._note_misses(is_hit, boxes, look.regions)
        corrections = (boxes - expected)[is_hit]
        revision.joined = self._join(is_hit)
        self._start(confirmation.newcomers(seen, match[is_hit], self._thresholds.high), seen, tags)
        tracks = self._report()
        for young_id, lost_id in revision.joined.items():
            revision.ids[revision.ids == young_id] = lost_id
        tracks.revision = revision
        rows, columns = np.nonzero(tracks.ids[:, None] == revision.ids)
        tracks.corrections[rows] = corrections[columns]
        return tracks

    def _sightings(self, found: Detections) -> Sightings:
        is_strong = found.scores >= self._thresholds.high
        is_at_edge = sides_at_edge(found.boxes, self._size).max(axis=1)
        occlusion = lifetime.occlusion(found.boxes, found.boxes[is_strong])
        return Sightings(
            found,
            to_centred(found.boxes),
            motion.detection_noise(found.scores),
            np.maximum(occlusion, _EDGE_OCCLUSION * is_at_edge),
            is_strong,
            is_at_edge,
        )

    def _match(self, seen: Sightings) -> tuple[Array, Array]:
        """Each track's detection or -1, and for those that have one, the filter that fits it."""
        tracks, found = self._tracks, seen.found
        if not (len(tracks) and len(found)):
            return np.full(len(tracks), -1), np.empty(0, np.intp)
        odds, chosen = matching_odds(tracks, seen, self._likeness)
        seems_gone = self._seems_gone()
        odds[seems_gone] = -1
        match = assign(odds, 0)
        is_spare = seen.is_strong.copy()
        is_spare[match[match >= 0]] = False
        is_fresh = (match < 0) & (tracks["hits"] == 1) & (tracks["misses"] == 0)
        # Whoever comes to where a stationary object was arrives with a track of their own, and a
        # fast object's second box is far from its first. Both get only boxes that no track wants.
        if is_spare.any() and (is_fresh | seems_gone).any():
            odds = np.zeros_like(odds)
            if is_fresh.any():
                motion.allow_for_leap(tracks, is_fresh, self._clock.now)
                leaps, _ = matching_odds(tracks[is_fresh], seen, self._likeness)
                odds[is_fresh], chosen[is_fresh] = leaps + _LEAP_ALLOWANCE, COASTING
            odds[seems_gone] = returning_odds(tracks[seems_gone], found, self._likeness)
            match = np.maximum(match, assign(odds * is_spare, 1e-6))
        reshaped = self._match_reshaped(seen, match, (match < 0) & ~seems_gone)
        match, chosen[reshaped >= 0] = np.maximum(match, reshaped), COASTING
        return match, chosen[match >= 0, match[match >= 0]]

    def _match_reshaped(self, seen: Sightings, match: Array, is_left_over: Array) -> Array:
        """A last chance, with the detections that would otherwise open a track."""
        tracks, now = self._tracks, self._clock.now
        is_left_over &= tracks["confirmed"]
        if not (is_left_over.any() and may_reshape(tracks, now)):
            return np.full(len(tracks), -1)
        is_new = np.zeros(len(seen.found), bool)
        is_new[confirmation.newcomers(seen, match[match >= 0], self._thresholds.high)] = True
        odds = reshaping_odds(tracks, seen, is_new, now, self._size)
        reshaped = assign(odds * is_left_over[:, None], 1e-6)
        motion.allow_for_leap(tracks, reshaped >= 0, now)
        return reshaped

    def _seems_gone(self) -> Array:
        return lifetime.is_stationary(self._tracks) & (
            self._tracks["absence"] > self._clock.lost_seconds
        )

    def _update(
        self, rows: Array, columns: Array, chosen: Array, seen: Sightings, tags: Array
    ) -> Revision:
        tracks, scores, measured = (
            self._tracks[rows],
            seen.found.scores[columns],
            seen.centred[columns],
        )
        start, gap = tracks["last_position"].copy(), self._clock.now - tracks["seen_at"]
        gains, surprises = motion.take_detections(tracks, chosen, measured, seen.noise[columns])
        mean_velocities = to_corners(tracks["last_position"] - start) / (gap[:, None] + 1e-9)
        was_hidden = (chosen == COASTING) | (tracks["misses"] > 0)

        self._mark_seen(tracks, columns, seen, tags)
        # Two stray boxes may pass for a leap, so a third must bear it out.
        has_leapt = (tracks["hits"] == 2) & (chosen == COASTING) & (scores < self._thresholds.sure)
        is_convincing = confirmation.is_convincing(tracks, self._thresholds, self._first_pass_at)
        tracks["confirmed"] |= is_convincing & ~has_leapt
        tracks["usual_score"] += _AVERAGING_WEIGHT * (scores - tracks["usual_score"])
        is_moving = lifetime.is_disturbed(self._tracks)[rows]
        self._thresholds.note_moving(scores[tracks["confirmed"] & is_moving])
        self._tracks[rows] = tracks
        return Revision(tracks["id"], gains, surprises, was_hidden, mean_velocities)

    def _mark_seen(self, tracks: Array, columns: Array, seen: Sightings, tags: Array) -> None:
        found = seen.found[columns]
        tracks["tag"], tracks["score"], tracks["seen_at"] = (
            tags[columns],
            found.scores,
            self._clock.now,
        )
        tracks["hits"] += 1
        confirmation.note_scores(tracks, found.scores)
        tracks["misses"] = tracks["miss_weight"] = tracks["absence"] = tracks["disturbance"] = 0
        vote(tracks, found)
        lifetime.note_place(tracks, seen.centred[columns], self._clock.now)
        lifetime.note_score(tracks, found.scores, seen.occlusion[columns], self._thresholds.high)
        if found.appearance is not None:
            clarity = found.scores * (1 - seen.occlusion[columns]) ** 2
            self._likeness.blend(tracks, found.appearance, clarity + 1e-3)

    def _note_misses(self, is_hit: Array, boxes: Array, regions: Array) -> None:
        tracks = self._tracks
        tracks["occlusion"] = lifetime.occlusion(boxes, boxes[is_hit & tracks["confirmed"]])
        if is_hit.all():
            return
        missed = ~is_hit & lifetime.is_covered(boxes, self._size, regions)
        is_first = missed & (tracks["misses"] == 0)
        tracks["missed_at"][is_first] = self._clock.now
        # It went, on average, half way since it was seen.
        stationary = lifetime.is_stationary(tracks)
        left = is_first & ~stationary
        tracks["absence"][left] = (self._clock.now - tracks["seen_at"][left]) / 2
        tracks["misses"] += missed
        in_view = (missed & lifetime.may_have_left(tracks, stationary)) * (1 - tracks["occlusion"])
        tracks["miss_weight"] += in_view / np.maximum(tracks["misses"], 1)
        confirmation.note_misses(tracks, in_view)

    def _join(self, is_hit: Array) -> dict[int, int]:
        """Let young tracks go on as lost ones. Returns the ID that each takes."""
        tracks = self._tracks
        is_young = (
            is_hit & tracks["confirmed"] & (self._clock.now - tracks["born_at"] <= _JOINING_SECONDS)
        )
        if not is_young.any():
            return {}
        is_lost = tracks["confirmed"] & (tracks["misses"] > 0) & ~self._seems_gone()
        if not is_lost.any():
            return {}
        match = assign(joining_odds(tracks[is_lost], tracks[is_young], self._likeness), 0)
        lost_rows = np.flatnonzero(is_lost)[match >= 0]
        young_rows = np.flatnonzero(is_young)[match[match >= 0]]
        if not len(lost_rows):
            return {}
        lost, young = tracks[lost_rows], tracks[young_rows]
        joined = dict(zip(young["id"].tolist(), lost["id"].tolist(), strict=True))
        if lost["signature_weight"].all():
            self._likeness.blend(young, lost["signature"], lost["signature_weight"])
        young["id"], young["born_at"] = lost["id"], lost["born_at"]
        young["class"], young["class_lead"] = lost["class"], lost["class_lead"]
        young["hits"] += lost["hits"]
        tracks[lost_rows] = young
        self._tracks = np.delete(tracks, young_rows)
        return joined

    def _start(self, columns: Array, seen: Sightings, tags: Array) -> None:
        if not len(columns):
            return
        tracks, scores = np.zeros(len(columns), TRACK), seen.found.scores[columns]
        motion.start(tracks, seen.centred[columns], seen.noise[columns])
        tracks["id"] = self._next_id + np.arange(len(columns))
        self._next_id += len(columns)
        tracks["class"], tracks["usual_score"] = seen.found.classes[columns], scores
        tracks["first_centre"] = seen.centred[columns, :2]
        tracks["confirmed"] = scores >= self._thresholds.sure
        tracks["born_at"] = tracks["moved_at"] = tracks["resting_since"] = self._clock.now
        self._mark_seen(tracks, columns, seen, tags)
        if seen.found.appearance is not None:
            self._likeness.note_objects(tracks["signature"][seen.is_strong[columns]])
        self._tracks = np.concatenate([self._tracks, tracks], dtype=TRACK)

    def _report(self) -> Tracks:
        """End the tracks whose time is up, and describe the rest."""
        tracks, now = self._tracks, self._clock.now
        boxes = boxes_of(tracks)
        in_picture = share_inside(boxes, whole_frame(self._size))
        ended = lifetime.has_ended(tracks, now, in_picture, self._clock.lost_seconds)
        if ended.any():
            self._tracks = tracks = tracks[~ended]
            boxes, in_picture = boxes[~ended], in_picture[~ended]
        uncertainty = np.minimum(motion.uncertainty(tracks), _MAX_UNCERTAINTY)
        uncertainty *= tracks["confirmed"]
        is_pending = ~tracks["confirmed"] & (tracks["score"] >= self._thresholds.high)
        is_new = (is_pending | (tracks["hits"] < 2)) & (tracks["misses"] == 0)
        is_shown = lifetime.is_shown(tracks, now, in_picture, self._thresholds.high)
        return Tracks(
            now,
            self._size,
            tracks["id"].copy(),
            boxes,
            tracks["class"].copy(),
            tracks["score"].copy(),
            to_corners(filters_of(tracks)[kalman.VELOCITY, :, WITH_FLOW]),
            is_shown & ~self._seems_gone(),
            tracks["seen_at"].copy(),
            np.zeros_like(boxes),
            np.maximum(uncertainty, is_new),
        )
