"""Takes a fixed camera's shake out of its pictures, so that the engine sees a still scene."""

from math import hypot, inf

import cv2
import numpy as np

from afss.engine.estimators.ego_motion import Search, camera_motion, centre_shift
from afss.engine.geometry import Array
from afss.engine.video.picture import Picture

LONG_SIDE = 256
# As shares of the long side. Further than this, the camera is going somewhere.
_MAX_SWAY, _LEAST_SWAY = 0.035, 0.0004
_MAX_ZOOM = 0.006
# In a crowd, the background may be a small part of the picture. It alone agrees closely.
_SEARCH = Search(window=16, tolerance=0.25, least_share=0.15, attempts=200)
# Spread out, so that one richly textured object cannot outvote a plain background.
_MAX_CORNERS, _CORNER_SPACING = 80, 20
_MAX_BLIND_SECONDS = 0.3
_RENEW_SECONDS, _CALM_SECONDS = 0.5, 5.0
_FIRST_REST_SECONDS, _LONGEST_REST_SECONDS = 0.5, 16.0
NO_SWAY = (0.0, 0.0)


class Steadier:
    """Costs nothing until the camera has moved. It then measures every frame against one picture,
    until the camera is still again or proves to be travelling.
    """

    def __init__(self) -> None:
        self._reference: Array | None = None
        self._corners: Array = np.empty((0, 2))
        self._reference_sway = self._sway = NO_SWAY
        self._renewed_at = self._measured_at = self._shaken_at = self._held_at = -inf
        self._rest, self._rests_until = _FIRST_REST_SECONDS, -inf

    @property
    def is_holding(self) -> bool:
        return self._reference is not None

    def hold(self, picture: Picture, time: float) -> None:
        """The camera has moved: keep later pictures where this one is."""
        if not self.is_holding and time >= self._rests_until:
            self._sway, self._measured_at = NO_SWAY, time
            self._shaken_at = self._held_at = time
            self._renew(picture.luma(LONG_SIDE), NO_SWAY, time)

    def sway_of(self, picture: Picture, time: float) -> tuple[float, float]:
        """How far shake has moved this picture, in its displayed pixels."""
        luma, reference = picture.luma(LONG_SIDE), self._reference
        if reference is None or reference.shape != luma.shape:
            return self._let_go(time)
        transform = camera_motion(reference, luma, self._corners, _SEARCH)
        if transform is not None and abs(hypot(*transform[0, :2]) - 1) < _MAX_ZOOM:
            dx, dy = centre_shift(transform, luma)
            sway = (
                self._reference_sway[0] + dx / LONG_SIDE,
                self._reference_sway[1] + dy / LONG_SIDE,
            )
            if hypot(sway[0] - self._sway[0], sway[1] - self._sway[1]) > _LEAST_SWAY:
                self._sway, self._shaken_at = sway, time
            self._measured_at = time
            if time - self._renewed_at > _RENEW_SECONDS:
                self._renew(luma, sway, time)
        if (
            max(map(abs, self._sway)) > _MAX_SWAY
            or time - self._measured_at > _MAX_BLIND_SECONDS
            or time - self._shaken_at > _CALM_SECONDS
        ):
            return self._let_go(time)
        return self._sway[0] * max(picture.size), self._sway[1] * max(picture.size)

    def _renew(self, luma: Array, sway: tuple[float, float], time: float) -> None:
        self._reference, self._reference_sway, self._renewed_at = luma, sway, time
        corners = cv2.goodFeaturesToTrack(luma, _MAX_CORNERS, 1e-4, _CORNER_SPACING, blockSize=5)
        self._corners = np.empty((0, 2)) if corners is None else corners.reshape(-1, 2)

    def _let_go(self, time: float) -> tuple[float, float]:
        # A travelling camera is tried less and less often.
        was_brief = time - self._held_at < _CALM_SECONDS
        self._rest = (
            min(2 * self._rest, _LONGEST_REST_SECONDS) if was_brief else _FIRST_REST_SECONDS
        )
        self._reference, self._rests_until = None, time + self._rest
        return NO_SWAY
