"""ByteTrack as published: strong detections first, then weak ones, by overlap alone."""

from typing import Any

import numpy as np

from afss.engine.geometry import (
    Array,
    Size,
    iou,
    share_inside,
    to_centred,
    to_corners,
    whole_frame,
)
from afss.engine.records import Detections, Evidence, Look, Motion, Observation, Tracks
from afss.engine.tracking import kalman
from afss.engine.tracking.association import DUPLICATE_OVERLAP, assign
from afss.engine.tracking.clock import TrackerClock
from afss.engine.tracking.kalman import POSITION, POSITION_VARIANCE, VELOCITY
from afss.engine.tracking.lifetime import IN_PICTURE_SHARE, MISS_GRACE_SECONDS, is_covered
from afss.engine.tracking.voting import vote

_COLUMNS: list[Any] = [
    ("filter", float, (5, 4)),
    ("id", np.int64),
    ("tag", np.int64),
    ("class", np.intp),
    ("class_lead", float),
    ("score", float),
    ("confirmed", bool),
    ("misses", np.int64),
    ("seen_at", float),
    ("missed_at", float),
]
_TRACK = np.dtype(_COLUMNS, align=True)

# Standard deviations of `[cx, cy, width, height]`, in box sizes. Raise the noise of a detection or
# of flow to trust it less, and the others to follow faster and more erratic objects.
_DETECTION_NOISE = np.array([0.05, 0.05, 0.09, 0.09])
_FLOW_NOISE = np.array([0.8, 0.8, 1.5, 1.5])
_DRIFT = np.array([0.06, 0.04, 0.1, 0.08])
_ACCELERATION = np.array([0.22, 0.15, 0.07, 0.07]) * 3**0.5
_FIRST_SPEED = np.array([1.5, 1.0, 0.15, 0.15])
# A detection's noise is multiplied by the first less its score, and a warped box's by the second.
_NOISE_AT_NO_SCORE, _WARPED_BOX_NOISE = 1.7, 2.0
# The IoU that a strong box needs, and a weak or a warped one. Raise them to break more tracks.
_MIN_OVERLAP, _MIN_WEAK_OVERLAP = 0.1, 0.4
# Factors on the IoU of a tentative and of a lost track. Raise them to let those compete better.
_TENTATIVE_CLAIM, _LOST_CLAIM = 0.8, 0.85


class ByteTracker:
    def __init__(self, high: float, low: float, sure: float, clock: TrackerClock) -> None:
        self._high, self._low, self._sure, self._clock = high, low, sure, clock
        self._tracks: Array = np.zeros(0, _TRACK)
        self._next_id = 1
        self._size: Size = (1, 1)

    def step(self, evidence: Evidence) -> Tracks:
        seen = evidence.seen
        elapsed, is_after_outage = self._clock.advance(seen.time)
        if is_after_outage:
            self._tracks = self._tracks[:0]
        self._advance(seen, evidence.warped, elapsed)
        self._size = seen.size
        expected = self._boxes()
        if evidence.look is not None:
            self._take_look(evidence.look)
        corrections = np.zeros((len(self._tracks), 4))
        corrections[: len(expected)] = self._boxes()[: len(expected)] - expected
        return self._report(seen, corrections)

    def _state(self) -> Array:
        return self._tracks["filter"].swapaxes(0, 1)

    def _boxes(self) -> Array:
        return to_corners(self._state()[POSITION])

    def _advance(
        self, seen: Observation, warped: Motion | Detections | None, elapsed: float
    ) -> None:
        state, is_found = self._state(), (self._tracks["misses"] == 0)[:, None]
        if seen.size != self._size:
            kalman.rescale(state, np.divide(seen.size * 2, self._size * 2))
        exposure = kalman.scales(state[POSITION]) ** 2 * elapsed
        kalman.predict(state, elapsed, _ACCELERATION**2 * exposure, _DRIFT**2 * exposure)
        camera_step = np.array([*seen.shift, 0, 0])
        state[POSITION] += camera_step
        if isinstance(warped, Motion):
            rows, columns = np.nonzero((self._tracks["tag"][:, None] == warped.tags) & is_found)
            followed = state[:, rows]
            measured = to_centred(warped.velocities[columns]) - camera_step / elapsed
            noise = _FLOW_NOISE * kalman.scales(followed[POSITION])
            kalman.measure_velocity(followed, measured, noise**2)
            state[:, rows] = followed
        elif warped is not None:
            boxes = warped.boxes[warped.scores >= self._low]
            match = assign(iou(self._boxes(), boxes) * is_found, _MIN_WEAK_OVERLAP)
            self._measure(match >= 0, boxes[match[match >= 0]], _WARPED_BOX_NOISE)

    def _measure(self, rows: Array, boxes: Array, noise_factor: Array | float) -> None:
        state = self._state()[:, rows]
        noise = _DETECTION_NOISE * noise_factor * kalman.scales(state[POSITION])
        kalman.measure_position(state, to_centred(boxes), noise**2)
        self._state()[:, rows] = state

    def _take_look(self, look: Look) -> None:
        tracks, usable = self._tracks, look.detections.scores >= self._low
        found, tags = look.detections[usable], look.tags[usable]
        overlap, strong = iou(self._boxes(), found.boxes), found.scores >= self._high
        claim = np.where(tracks["confirmed"], 1, _TENTATIVE_CLAIM)
        claim *= np.where(tracks["misses"], _LOST_CLAIM, 1)
        match = assign(overlap * strong * claim[:, None], _MIN_OVERLAP)
        left_over = (match < 0) & (tracks["misses"] <= 1)
        match = np.maximum(match, assign(overlap * ~strong * left_over[:, None], _MIN_WEAK_OVERLAP))
        is_hit, taken = match >= 0, match[match >= 0]
        self._measure(is_hit, found.boxes[taken], _NOISE_AT_NO_SCORE - found.scores[taken, None])
        tracks["confirmed"][is_hit] |= strong[taken]
        tracks[is_hit] = self._seen(tracks[is_hit], found[taken], tags[taken])

        covered = is_covered(self._boxes(), self._size, look.regions)
        tracks["missed_at"][~is_hit & covered & (tracks["misses"] == 0)] = self._clock.now
        tracks["misses"] += ~is_hit & covered

        is_new = strong & (overlap[is_hit].max(axis=0, initial=0) < DUPLICATE_OVERLAP)
        is_new[taken] = False
        self._start(found[is_new], tags[is_new])

    def _start(self, found: Detections, tags: Array) -> None:
        tracks = np.zeros(len(found), _TRACK)
        state = kalman.started(to_centred(found.boxes), _DETECTION_NOISE, _FIRST_SPEED)
        tracks["filter"], tracks["class"] = state.swapaxes(0, 1), found.classes
        tracks["id"] = self._next_id + np.arange(len(found))
        tracks["confirmed"] = found.scores >= self._sure
        self._next_id += len(found)
        self._tracks = np.concatenate([self._tracks, self._seen(tracks, found, tags)], dtype=_TRACK)

    def _seen(self, tracks: Array, found: Detections, tags: Array) -> Array:
        tracks["tag"], tracks["score"] = tags, found.scores
        tracks["seen_at"], tracks["misses"] = self._clock.now, 0
        vote(tracks, found)
        return tracks

    def _report(self, seen: Observation, corrections: Array) -> Tracks:
        tracks, in_picture = self._tracks, share_inside(self._boxes(), whole_frame(self._size))
        unseen, is_missing = seen.time - tracks["seen_at"], tracks["misses"] > 0
        visible = tracks["confirmed"] & (~is_missing | (unseen <= MISS_GRACE_SECONDS))
        ended = is_missing & (unseen > self._clock.lost_seconds) & (seen.time > tracks["missed_at"])
        ended |= ~tracks["confirmed"] & (tracks["misses"] > 1) | (in_picture <= 0)
        self._tracks = tracks = tracks[~ended]
        state = self._state()
        report = Tracks.of(seen, tracks["id"], self._boxes(), tracks["class"], tracks["score"])
        report.velocities, report.seen_at = to_corners(state[VELOCITY]), tracks["seen_at"].copy()
        report.visible = (visible & (in_picture > IN_PICTURE_SHARE))[~ended]
        report.corrections = corrections[~ended]
        spread = np.sqrt(state[POSITION_VARIANCE, :, 0]) / state[POSITION, :, 2]
        report.doubt = np.where(tracks["confirmed"], np.minimum(spread, 0.99), 1)
        return report
