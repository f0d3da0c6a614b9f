"""ByteTrack for a detector that runs rarely, and not always on the whole picture."""

from typing import Any

import numpy as np

from afss.engine.coverage import is_outage
from afss.engine.geometry import (
    Array,
    Size,
    areas,
    cell_counts,
    clipped,
    share_inside,
    to_cells,
    to_centred,
    to_corners,
    whole_frame,
)
from afss.engine.records import Detections, Evidence, Look, Motion, Observation, Tracks
from afss.engine.tracking import kalman
from afss.engine.tracking.association import affinities, assign

APPEARANCE_LENGTH = 18
_COLUMNS: list[Any] = [
    *kalman.FIELDS,
    ("id", np.int64),
    ("tag", np.int64),  # the detection that the warper follows for it
    ("class", np.intp),
    ("class_lead", float),  # how far its class is ahead in the vote
    ("score", float),
    ("usual_score", float),
    ("appearance", np.float32, APPEARANCE_LENGTH),
    ("hits", np.int64),
    ("confirmed", bool),
    ("misses", np.int64),  # passes over it since it was last seen
    ("seen_at", float),
    ("missed_at", float),  # the first of those passes
    ("moved_at", float),  # when its pixels last changed
    ("disturbance", float),  # how many times over they changed since it was last seen
    ("flow_uncertainty", float),
    ("carried", float, 4),  # where flow alone would put it
    ("resting_since", float),
    ("resting_centre", float, 2),
]
_TRACK = np.dtype(_COLUMNS, align=True)

# Matching.

# From 0 to 1, for a strong detection. Raise it for fewer swapped IDs and more broken tracks.
_MIN_AFFINITY = 0.1
# The IoU that a weak or a warped box needs. Raise it to let fewer of them continue a track.
_MIN_WEAK_OVERLAP = 0.4
# Factors on the affinity of a tentative and of a lost track. Raise them to let those compete
# better with a track that was in view a moment ago.
_TENTATIVE_CLAIM, _LOST_CLAIM = 0.8, 0.85

# Starting and ending.

# A detection with this share of `high` opens a track, which a stronger one must then confirm.
# Raise it for fewer tentative tracks, and later starts.
_CANDIDATE_SHARE = 0.7
# With this IoU to a matched track, a detection opens none. Raise it to split more groups.
_DUPLICATE_OVERLAP = 0.6
# The share of a box that a pass must cover to count as a miss. Raise it to count fewer misses.
_COVERED_SHARE = 0.9
# A missed track is still shown for this long. Raise it for less flicker and more lingering.
_MISS_GRACE_SECONDS = 0.1
# The share of a box that must be in the picture. Raise it to hide objects sooner at the edge.
_IN_PICTURE_SHARE = 0.25

# Objects that stand still.

# A box whose pixels have not changed for this long stops. Raise it to let boxes coast for longer.
_AT_REST_SECONDS = 0.4
# An object is stationary once it has stayed within this share of its size for this long. Raise
# the share, or lower the time, to count more objects as stationary.
_STATIONARY_RADIUS_SHARE, _STATIONARY_AFTER_SECONDS = 0.25, 5.0
# How long a stationary object may be hidden. Raise it to keep its ID for longer.
_STATIONARY_MEMORY_SECONDS = 60.0
# It stays shown through misses until this share of its pixels has changed. Raise it to show it
# while others pass in front, and for longer after it has left.
_MAX_STATIONARY_DISTURBANCE = 0.3

# Updating.

# A detection's noise is multiplied by this less its score. Raise it for smoother boxes.
_NOISE_AT_NO_SCORE = 1.7
# A warped box has this many times a detection's noise. Raise it to trust the warper less.
_WARPED_BOX_NOISE = 2.0
# Flow's trust is its quality squared plus the first, over one plus the second for each miss.
# Raise the first to heed poor flow more, and the second to heed flow under a lost box less.
_LEAST_FLOW_TRUST, _FLOW_DISTRUST_PER_MISS = 0.01, 3
# The newest value's weight in a track's moving averages. Raise it to forget the past sooner.
_AVERAGING_WEIGHT = 0.3
# In summed scores. Raise it to make an old track slower to change its class.
_MAX_CLASS_LEAD = 20.0
# Only a track that was seen once has an uncertainty of 1, which asks for a pass by itself.
_MAX_UNCERTAINTY = 0.99


class ByteTracker:
    """Matches strong detections first, then lets weak ones keep the remaining tracks alive.

    - `high`: the least score that starts a track. Raise it for fewer false tracks.
    - `low`: the least score that continues one.
    - `sure`: a detection this strong is reported at once; a weaker one must be seen twice.
    - `lost_seconds`: how long an object may go unseen and keep its ID.
    - `lost_frames`: counts that time in sampled frames instead.
    - `plain`: ByteTrack as published, by IoU alone and with no care for stationary objects.
    """

    def __init__(
        self,
        high: float = 0.4,
        low: float = 0.1,
        sure: float = 0.6,
        lost_seconds: float = 2.5,
        lost_frames: int | None = None,
        plain: bool = False,
    ) -> None:
        if not (0 <= low <= 1 and 0 <= high <= 1):
            raise ValueError("high and low are scores, from 0 to 1")
        if min(lost_seconds, lost_frames or 0) < 0:
            raise ValueError("lost_seconds and lost_frames cannot be negative")
        self._high, self._low, self._sure = high, low, sure
        self._lost_seconds, self._lost_frames, self._plain = lost_seconds, lost_frames, plain
        self._tracks: Array = np.zeros(0, _TRACK)
        self._next_id = 1
        self._time = self._last_step = 0.0
        self._size: Size = (1, 1)

    def step(self, evidence: Evidence) -> Tracks:
        seen = evidence.seen
        elapsed = seen.time - self._time
        if elapsed > self._lost_seconds and is_outage(elapsed, self._last_step):
            # After an outage, whoever stands where a track was is someone else.
            self._tracks = self._tracks[
                self._is_stationary() & (elapsed < _STATIONARY_MEMORY_SECONDS)
            ]
        self._last_step = elapsed
        if self._lost_frames is not None:
            self._lost_seconds = self._lost_frames * min(elapsed, 1.0)
        if len(self._tracks):
            self._advance(seen, evidence.warped)
        self._time, self._size = seen.time, seen.size
        corrections = np.zeros((len(self._tracks), 4))
        if evidence.look is not None:
            corrections = self._take_look(evidence.look)
        return self._report(corrections)

    def _advance(self, seen: Observation, warped: Motion | Detections | None) -> None:
        tracks, elapsed = self._tracks, max(seen.time - self._time, 1e-6)
        if seen.size != self._size:
            factors = np.divide(seen.size * 2, self._size * 2)
            kalman.rescale(tracks, factors)
            tracks["carried"] *= factors
            tracks["resting_centre"] *= factors[:2]
        kalman.predict(tracks, elapsed)
        camera_step = np.array([*seen.shift, 0, 0])
        tracks["position"] += camera_step
        tracks["carried"] += camera_step
        if isinstance(warped, Motion):
            self._take_motion(warped, camera_step / elapsed, elapsed)
        elif warped is not None:
            self._take_warped_boxes(warped)
        if seen.change is None:
            tracks["moved_at"], tracks["disturbance"] = seen.time, np.inf
            return
        cells = to_cells(to_corners(tracks["position"]), seen.size, seen.change)
        changed = cell_counts(cells, seen.change)
        tracks["disturbance"] += np.inf if seen.cut else changed / np.maximum(areas(cells), 1)
        tracks["moved_at"][changed > 0] = seen.time
        at_rest = seen.time - tracks["moved_at"] > _AT_REST_SECONDS
        if at_rest.any():
            # A hidden object changes no pixels either, and may well be moving.
            kalman.halt(tracks, at_rest & ((tracks["misses"] == 0) | self._is_stationary()))

    def _take_motion(self, motion: Motion, camera_velocity: Array, elapsed: float) -> None:
        rows, columns = np.nonzero(self._tracks["tag"][:, None] == motion.tags)
        followed, quality = self._tracks[rows], motion.quality[columns]
        measured = to_centred(motion.velocities[columns]) - camera_velocity
        # Flow under a box that the detector missed may belong to whatever hides the object.
        trust = (quality**2 + _LEAST_FLOW_TRUST) / (
            1 + _FLOW_DISTRUST_PER_MISS * followed["misses"]
        )
        kalman.measure_velocity(followed, measured, kalman.FLOW_NOISE / trust[:, None])
        followed["carried"] += measured * elapsed
        followed["flow_uncertainty"] += _AVERAGING_WEIGHT * (
            1 - quality - followed["flow_uncertainty"]
        )
        self._tracks[rows] = followed

    def _take_warped_boxes(self, warped: Detections) -> None:
        warped = warped[warped.scores >= self._low]
        overlap, _ = affinities(self._tracks, warped, by_overlap_alone=True)
        match = assign(overlap * (self._tracks["misses"] == 0)[:, None], _MIN_WEAK_OVERLAP)
        followed = self._tracks[match >= 0]
        measured = to_centred(warped.boxes[match[match >= 0]])
        kalman.measure_position(followed, measured, kalman.DETECTION_NOISE * _WARPED_BOX_NOISE)
        self._tracks[match >= 0] = followed

    def _take_look(self, look: Look) -> Array:
        """Update, age and start tracks. Returns how far each box was corrected."""
        tracks, usable = self._tracks, look.detections.scores >= self._low
        found, tags = look.detections[usable], look.tags[usable]
        expected = tracks["position"].copy()
        overlap, affinity = affinities(tracks, found, self._plain)
        strong = found.scores >= self._high

        claim = np.where(tracks["confirmed"], 1, _TENTATIVE_CLAIM)
        claim *= np.where(tracks["misses"], _LOST_CLAIM, 1)
        match = assign(affinity * strong * claim[:, None], _MIN_AFFINITY)
        left_over = (match < 0) & ((tracks["misses"] <= 1) | self._is_stationary())
        weak_match = assign(overlap * ~strong * left_over[:, None], _MIN_WEAK_OVERLAP)
        match = np.maximum(match, weak_match)
        hit = match >= 0
        self._update(hit, found[match[hit]], tags[match[hit]])

        boxes = clipped(to_corners(tracks["position"]), self._size)
        missed = ~hit & (share_inside(boxes, look.regions) > _COVERED_SHARE)
        tracks["missed_at"][missed & (tracks["misses"] == 0)] = self._time
        tracks["misses"] += missed

        candidates = found.scores >= (self._high if self._plain else _CANDIDATE_SHARE * self._high)
        fresh = candidates & (overlap[hit].max(axis=0, initial=0) < _DUPLICATE_OVERLAP)
        fresh[match[hit]] = False
        corrections = to_corners(tracks["position"] - expected)
        if fresh.any():
            self._start(found[fresh], tags[fresh])
        return np.concatenate([corrections, np.zeros((np.count_nonzero(fresh), 4))])

    def _update(self, rows: Array, found: Detections, tags: Array) -> None:
        tracks, measured = self._tracks[rows], to_centred(found.boxes)
        noise = kalman.DETECTION_NOISE * (_NOISE_AT_NO_SCORE - found.scores[:, None])
        if not self._plain:
            kalman.adapt_process_noise(tracks, measured)
        kalman.measure_position(tracks, measured, noise)
        tracks["confirmed"] |= found.scores >= self._high
        tracks["usual_score"] += _AVERAGING_WEIGHT * (found.scores - tracks["usual_score"])
        if found.appearance is not None:
            rate = np.maximum(_AVERAGING_WEIGHT * found.scores, 1 / (tracks["hits"] + 1))[:, None]
            tracks["appearance"] += rate * (found.appearance - tracks["appearance"])
        # Boyer-Moore's majority vote, weighted by score, needs no count per class.
        lead = (
            tracks["class_lead"] + np.where(tracks["class"] == found.classes, 1, -1) * found.scores
        )
        tracks["class"] = np.where(lead < 0, found.classes, tracks["class"])
        tracks["class_lead"] = np.minimum(np.abs(lead), _MAX_CLASS_LEAD)
        radius = measured[:, 2:] * _STATIONARY_RADIUS_SHARE
        strayed = (np.abs(measured[:, :2] - tracks["resting_centre"]) > radius).any(1)
        tracks["resting_centre"][strayed] = measured[strayed, :2]
        tracks["resting_since"][strayed] = self._time
        self._mark_seen(tracks, found, tags)
        self._tracks[rows] = tracks

    def _start(self, found: Detections, tags: Array) -> None:
        tracks = np.zeros(len(found), _TRACK)
        kalman.start(tracks, to_centred(found.boxes))
        tracks["id"] = self._next_id + np.arange(len(found))
        self._next_id += len(found)
        tracks["class"] = found.classes
        tracks["class_lead"] = tracks["usual_score"] = found.scores
        tracks["confirmed"] = found.scores >= self._sure
        tracks["moved_at"] = tracks["resting_since"] = self._time
        tracks["resting_centre"] = tracks["position"][:, :2]
        if found.appearance is not None:
            tracks["appearance"] = found.appearance
        self._mark_seen(tracks, found, tags)
        self._tracks = np.concatenate([self._tracks, tracks], dtype=_TRACK)

    def _mark_seen(self, tracks: Array, found: Detections, tags: Array) -> None:
        tracks["tag"], tracks["score"], tracks["seen_at"] = tags, found.scores, self._time
        tracks["carried"] = to_centred(found.boxes)
        tracks["hits"] += 1
        tracks["misses"] = tracks["disturbance"] = 0

    def _is_stationary(self) -> Array:
        tracks = self._tracks
        rested = tracks["seen_at"] - tracks["resting_since"] >= _STATIONARY_AFTER_SECONDS
        return rested & tracks["confirmed"] & (not self._plain)

    def _report(self, corrections: Array) -> Tracks:
        """End the tracks whose time is up, and describe the rest."""
        tracks, now = self._tracks, self._time
        boxes = to_corners(tracks["position"])
        unseen, is_missing, stationary = (
            now - tracks["seen_at"],
            tracks["misses"] > 0,
            self._is_stationary(),
        )
        # If none of its pixels changed, the detector faltered and the object is still there.
        untouched = tracks["disturbance"] < _MAX_STATIONARY_DISTURBANCE
        held = stationary & untouched & (tracks["usual_score"] >= self._high)
        in_grace = unseen <= _MISS_GRACE_SECONDS
        in_picture = share_inside(boxes, whole_frame(self._size))
        visible = (
            tracks["confirmed"] & (~is_missing | held | in_grace) & (in_picture > _IN_PICTURE_SHARE)
        )

        lost = is_missing & (unseen > self._lost_seconds) & (now > tracks["missed_at"])
        ended = np.where(stationary, is_missing & (unseen > _STATIONARY_MEMORY_SECONDS), lost)
        ended |= ~tracks["confirmed"] & (tracks["misses"] > 1) | (in_picture <= 0)
        drift = np.sqrt(tracks["position_variance"][:, 0]) / tracks["position"][:, 2]
        swerving = np.log(tracks["noise_scale"][:, 0]) / np.log(kalman.MAX_NOISE_SCALE)
        uncertainty = np.maximum.reduce([tracks["flow_uncertainty"], drift, swerving])
        uncertainty = np.maximum(np.minimum(uncertainty, _MAX_UNCERTAINTY), tracks["hits"] < 2)
        alive = ~ended
        self._tracks = tracks = tracks[alive] if ended.any() else tracks
        return Tracks(
            now,
            self._size,
            tracks["id"].copy(),
            boxes[alive],
            tracks["class"].copy(),
            tracks["score"].copy(),
            to_corners(tracks["velocity"]),
            visible[alive],
            tracks["seen_at"].copy(),
            corrections[alive],
            uncertainty[alive],
        )
