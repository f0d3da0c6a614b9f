"""Takes a fixed camera's shake out of its pictures, so that the engine sees a still scene."""

from dataclasses import dataclass
from math import hypot, inf
from typing import NamedTuple

import cv2
import numpy as np

from afss.engine.estimators.ego_motion import Search, camera_motion, centre_shift
from afss.engine.geometry import Array
from afss.engine.system.backoff import Backoff
from afss.engine.video.picture import Picture

LONG_SIDE = 256
# As shares of the long side. Further than this, the camera is going somewhere.
_MAX_SHAKE, _LEAST_STEP = 0.035, 0.0004
# A quarter of a pixel of the estimator's picture. Less, or a slow drift, hardly shows as change.
_LEAST_JITTER, _TREND_SECONDS = 0.0015, 0.5
# With less, the frames between samples are not measured. Raise it to save that, as boxes wobble.
_VISIBLE_JITTER = 0.003
# Where the camera points on average may drift this far, plus this many times its jitter. Beyond
# that, the strip at the picture's edge that shows an old frame would hide newcomers.
_MAX_DRIFT, _DRIFT_PER_JITTER = 0.005, 1.5
_MAX_ZOOM = 0.006
# In a crowd, the background may be a small part of the picture. It alone agrees closely.
_SEARCH = Search(window=16, tolerance=0.25, least_share=0.15, attempts=200)
# Spread out, so that one richly textured object cannot outvote a plain background.
_MAX_CORNERS, _CORNER_SPACING = 80, 20
_MAX_BLIND_SECONDS = 0.3
_RENEW_SECONDS, _TRIAL_SECONDS, _CALM_SECONDS = 0.5, 1.0, 5.0
_FIRST_REST_SECONDS, _LONGEST_REST_SECONDS = 0.5, 16.0
NO_SHAKE = (0.0, 0.0)


class _Reference(NamedTuple):
    """The picture that frames are measured against."""

    luma: Array
    corners: Array
    shake: complex
    time: float

    @classmethod
    def of(cls, luma: Array, shake: complex, time: float) -> "_Reference":
        corners = cv2.goodFeaturesToTrack(luma, _MAX_CORNERS, 1e-4, _CORNER_SPACING, blockSize=5)
        points = np.empty((0, 2)) if corners is None else corners.reshape(-1, 2)
        return cls(luma, points, shake, time)

    def shake_of(self, luma: Array) -> complex | None:
        transform = camera_motion(self.luma, luma, self.corners, _SEARCH)
        if transform is None or abs(hypot(*transform[0, :2]) - 1) >= _MAX_ZOOM:
            return None
        return self.shake + complex(*centre_shift(transform, luma)) / LONG_SIDE


@dataclass(slots=True)
class _Lock:
    """One spell of stabilising. An offset is `x + yj`."""

    reference: _Reference
    began_at: float
    measured_at: float
    ends_at: float
    shake: complex = 0j
    trend: complex = 0j
    jitter: float = 0.0
    """How far the offset has lately been from its trend."""

    def follow(self, luma: Array, time: float) -> bool:
        """Returns whether there is still reason to."""
        if luma.shape != self.reference.luma.shape:
            return False
        if (shake := self.reference.shake_of(luma)) is not None:
            if abs(shake - self.shake) > _LEAST_STEP:
                self.shake = shake
            blend = min((time - self.measured_at) / _TREND_SECONDS, 1)
            self.jitter += blend * (abs(shake - self.trend) - self.jitter)
            self.trend += blend * (shake - self.trend)
            self.measured_at = time
            if self.jitter > _LEAST_JITTER:
                self.ends_at = time + _CALM_SECONDS
            if time - self.reference.time > _RENEW_SECONDS:
                self.reference = _Reference.of(luma, shake, time)
        is_near = max(abs(self.shake.real), abs(self.shake.imag)) <= _MAX_SHAKE
        is_near &= abs(self.trend) <= _MAX_DRIFT + _DRIFT_PER_JITTER * self.jitter
        return is_near and time <= min(self.ends_at, self.measured_at + _MAX_BLIND_SECONDS)


class Stabiliser:
    """Costs nothing until the camera has moved. It then measures pictures for as long as the camera
    shakes and does not travel.
    """

    def __init__(self) -> None:
        self._lock: _Lock | None = None
        self._rest, self._rests_until = Backoff(_FIRST_REST_SECONDS, _LONGEST_REST_SECONDS), -inf

    @property
    def is_active(self) -> bool:
        return self._lock is not None

    @property
    def needs_every_frame(self) -> bool:
        return self._lock is not None and self._lock.jitter > _VISIBLE_JITTER

    def lock_on(self, picture: Picture, time: float) -> None:
        """The camera has moved: keep later pictures where this one is."""
        if not self._lock and time >= self._rests_until:
            reference = _Reference.of(picture.luma(LONG_SIDE), 0j, time)
            self._lock = _Lock(reference, time, time, time + _TRIAL_SECONDS)

    def shake_of(self, picture: Picture, time: float) -> tuple[float, float]:
        """How far shake has moved this picture, in its displayed pixels."""
        lock = self._lock
        assert lock
        if lock.follow(picture.luma(LONG_SIDE), time):
            shake = lock.shake * max(picture.size)
            return shake.real, shake.imag
        # A camera that travels or drifts is tried less and less often.
        if time - lock.began_at < _CALM_SECONDS:
            self._rest.lengthen()
        else:
            self._rest.reset()
        self._lock, self._rests_until = None, time + self._rest.seconds
        return NO_SHAKE
