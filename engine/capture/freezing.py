"""Tells a frozen picture from a still scene, by the sensor noise that only the still scene has.

A codec may hide that noise between key frames, and a drawn scene never had any. So a picture is
only called frozen on evidence that this same camera showed noise before.
"""

from collections import deque
from math import inf
from statistics import median
from typing import NamedTuple

import av
import cv2
import numpy as np

from afss.engine.capture.clock_overlay import BAND_SHARE
from afss.engine.geometry import Array
from afss.engine.records import Coverage

FROZEN_SECONDS = 5.0
LONG_SIDE = 160
_GRID = (8, 5)

# Between samples, in grey levels of the small picture. Below this it is noise or the codec.
_MOTION_LEVELS = 16
_MIN_MOVING_PIXELS = 2
_SCENE_CHANGE_SHARE = 0.4
_RECENT_SAMPLES = 8
_STILL_THERE_SHARE = 0.25
_MIN_NOISE_SHARE, _PLAIN_NOISE_SHARE = 0.02, 0.06
_NOISE_GONE_FACTOR = 8

# Between key frames, in grey levels of the typical part of the full-size picture.
_SAME_LEVEL, _CLEAN_LEVEL, _NOISY_LEVEL = 0.05, 0.5, 0.8
_QUIETER_FACTOR, _SETTLING_FACTOR = 0.6, 0.9
_KEY_FRAME_SECONDS = 0.9
_PAIRS_THAT_PROVE_NOISE, _PAIRS_TO_CLEAR, _PAIRS_TO_THAW = 3, 2, 5


class _Difference(NamedTuple):
    """Between one sample and the one before."""

    moving_pixels: int
    noise: float
    """The share of the pixels that differ at all, in the typical part of the picture."""


class FreezeDetector:
    """A motionless picture is frozen if its key frames repeat, or if it stopped in mid-motion
    and its noise stopped with it. Key frames that differ by noise again clear both.
    """

    def __init__(self) -> None:
        nothing: Array = np.empty((0, 0), np.uint8)
        self._sample = self._background = self._last_moved = self._key_frame = nothing
        self._recent: deque[_Difference] = deque(maxlen=_RECENT_SAMPLES)
        self._key_time = self._moved_at = self._alive_at = -inf
        self._noisy_pairs = self._repeats = self._fresh_pairs = 0
        self._level = 0.0
        """How much the last two key frames differed."""
        self._levels_at_rest: deque[float] = deque(maxlen=4)
        self._noise_before_stop = 0.0
        """Above zero while the picture stands where it stopped in mid-motion."""
        self._is_frozen = False

    def coverage(self, time: float) -> Coverage:
        """Of the frame at this time, once it has been added."""
        if self._is_frozen:
            return Coverage.FROZEN
        may_freeze = self._noise_before_stop or self._noisy_pairs >= _PAIRS_THAT_PROVE_NOISE
        return Coverage.MOTIONLESS if may_freeze and time > self._alive_at else Coverage.SEEN

    @property
    def needs_samples(self) -> bool:
        """Whether key frames alone would not do: it suspects a freeze, or is proving the noise."""
        is_proving = (
            self._noisy_pairs < _PAIRS_THAT_PROVE_NOISE and self._noise() >= _PLAIN_NOISE_SHARE
        )
        return bool(self._is_frozen or self._noise_before_stop or self._repeats or is_proving)

    def add_lone_key_frame(self, frame: av.VideoFrame, time: float) -> None:
        """The frames before it were not decoded, so their noise is unknown."""
        self._recent.clear()
        self.add_key_frame(frame, time)

    def add_sample(self, luma: Array, time: float) -> None:
        before, self._sample = self._sample, _without_clock(luma)
        if before.shape != self._sample.shape:
            self._background = self._sample.copy()
            self._recent.clear()
            self._note_motion(time)
            return
        # A level at a time toward the picture makes it the median of the last seconds.
        self._background += self._sample > self._background
        self._background -= self._sample < self._background
        difference = cv2.absdiff(self._sample, before)
        is_moving = difference > _MOTION_LEVELS
        moving = int(np.count_nonzero(is_moving))
        if moving >= _MIN_MOVING_PIXELS:
            self._last_moved = is_moving
            self._note_motion(time)
            if moving > _SCENE_CHANGE_SHARE * difference.size:
                # Other light brings other noise.
                self._levels_at_rest.clear()
        elif self._stopped_in_mid_motion():
            self._noise_before_stop = self._noise()
        differs = cv2.compare(self._sample, before, cv2.CMP_NE)
        self._recent.append(_Difference(moving, _typical(differs) / 255))
        if time - self._alive_at >= FROZEN_SECONDS and not self._is_frozen:
            has_stopped_dead = self._noise() * _NOISE_GONE_FACTOR < self._noise_before_stop
            self._is_frozen = has_stopped_dead or self._repeats >= 2

    def add_key_frame(self, frame: av.VideoFrame, time: float) -> None:
        if time - self._key_time < _KEY_FRAME_SECONDS:
            return
        plane = frame.planes[0]
        pixels = np.frombuffer(memoryview(plane), np.uint8, plane.height * plane.line_size)
        pixels = _without_clock(pixels.reshape(plane.height, -1)[:, : plane.width])[::8].copy()
        before, self._key_frame = self._key_frame, pixels
        is_at_rest, self._key_time = self._key_time >= self._moved_at, time
        if before.shape != pixels.shape:
            return
        level = _typical(cv2.absdiff(pixels, before))
        if is_at_rest:
            self._compare_at_rest(level, time)
        self._level = level
        if level >= _NOISY_LEVEL or self._noise() >= _PLAIN_NOISE_SHARE:
            self._noisy_pairs += 1
        elif level < _CLEAN_LEVEL and self._noisy_pairs < _PAIRS_THAT_PROVE_NOISE:
            # Encoders make a drawn scene's key frames differ too, but only now and then.
            self._noisy_pairs = 0

    def _compare_at_rest(self, level: float, time: float) -> None:
        usual = min(self._levels_at_rest, default=None)
        is_noiseless = self._noise() < _MIN_NOISE_SHARE
        floor = usual or _NOISY_LEVEL
        has_noise = self._noisy_pairs >= _PAIRS_THAT_PROVE_NOISE
        if has_noise and level < _SAME_LEVEL:
            self._repeats, self._fresh_pairs = self._repeats + 2, 0
        elif has_noise and usual and level < _QUIETER_FACTOR * usual and is_noiseless:
            # At a constant bit rate, the same picture is encoded a little differently each time.
            self._repeats, self._fresh_pairs = self._repeats + 1, 0
        elif self._noise_before_stop and level < _SETTLING_FACTOR * max(floor, self._level):
            # An encoder short of bits takes several key frames to settle on a frozen picture.
            self._fresh_pairs = 0
        else:
            self._fresh_pairs += 1
            is_suspect = self._noise_before_stop or self._repeats
            needed = _PAIRS_TO_THAW if self._is_frozen else _PAIRS_TO_CLEAR if is_suspect else 1
            if self._fresh_pairs >= needed:
                self._levels_at_rest.append(level)
                self._note_life(time)

    def _noise(self) -> float:
        return median([sample.noise for sample in self._recent] or [0])

    def _stopped_in_mid_motion(self) -> bool:
        """A real object slows down before it stops, and one that left is no longer there."""
        moving = [sample.moving_pixels for sample in self._recent]
        if len(moving) < _RECENT_SAMPLES or min(moving[-3:]) < _MIN_MOVING_PIXELS:
            return False
        stands_out = cv2.absdiff(self._sample, self._background) > _MOTION_LEVELS
        is_still_there = (
            stands_out[self._last_moved].mean() > _STILL_THERE_SHARE + stands_out.mean()
        )
        # The last sample may cover only a moment of motion.
        was_steady = max(moving[-2:]) >= median(moving) / 2
        # A codec's own residue comes and goes, and a sensor's noise lasts to the end.
        last_noise = median(sample.noise for sample in list(self._recent)[-3:])
        had_noise = min(self._noise(), last_noise) >= _MIN_NOISE_SHARE
        return bool(is_still_there) and was_steady and had_noise

    def _note_motion(self, time: float) -> None:
        self._moved_at = time
        self._note_life(time)

    def _note_life(self, time: float) -> None:
        self._alive_at, self._is_frozen = time, False
        self._repeats = self._fresh_pairs = 0
        self._noise_before_stop = 0.0


def _without_clock(image: Array) -> Array:
    """A recorder goes on drawing its clock over a frozen picture."""
    band = int(len(image) * BAND_SHARE)
    return image[band : len(image) - band]


def _typical(difference: Array) -> float:
    """The median over the parts of the picture, which a few moving objects do not change."""
    parts = cv2.resize(difference.astype(np.float32), _GRID, interpolation=cv2.INTER_AREA).ravel()
    parts.sort()
    return float(parts[len(parts) // 2])
