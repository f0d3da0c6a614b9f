"""The default estimator: where the picture changed, less noise, light and the camera's motion."""

import cv2
import numpy as np

from afss.engine.estimators.ego_motion import without_camera_motion
from afss.engine.geometry import Array
from afss.engine.records import Observation
from afss.engine.video.picture import Picture

LONG_SIDE = 160
CELL = 4
_CHANGED_PIXELS_PER_CELL = 2
_NOISE_MULTIPLE = 6.0
# With less of the picture changed, the camera has not moved enough to matter.
_CAMERA_MOTION_SHARE = 0.04
_SEARCH_SECONDS = 0.7
_FORGETTING_SECONDS = 4.0


class ChangeEstimator:
    """Compares fine detail with a reference that each pixel renews when it changes.

    Dropping the coarse shapes drops flicker, exposure and moving light. Holding the reference lets
    slow movement add up until it shows, and renewing it leaves no trail behind a fast one.

    Raise `contrast`, in grey levels, to ignore fainter objects.
    """

    def __init__(self, contrast: float = 9.0) -> None:
        self._contrast = contrast
        nothing: Array = np.empty((0, 0), np.uint8)
        self._reference = self._light = self._previous = nothing
        self._usual_difference = 0.0
        self._faded_at = self._searched_at = self._searched_share = 0.0

    def observe(self, picture: Picture, time: float) -> Observation:
        luma = picture.overview(LONG_SIDE)
        light = cv2.blur(luma, (9, 9))
        detail = cv2.addWeighted(luma, 1, light, -1, 128)
        grid_size = (-(-luma.shape[1] // CELL), -(-luma.shape[0] // CELL))
        previous, self._previous = self._previous, detail
        if previous.shape != detail.shape:
            self._reference, self._light = detail.copy(), light
            return Observation(time, picture.size, 1.0, np.ones(grid_size[::-1], bool), cut=True)

        difference = cv2.absdiff(detail, self._reference)
        shift = (0.0, 0.0)
        if self._may_have_moved(difference, time) and (
            moved := without_camera_motion(previous, detail)
        ):
            self._searched_share = 0.0
            aligned, (dx, dy) = moved
            difference = cv2.absdiff(detail, aligned)
            shift = (dx * max(picture.size), dy * max(picture.size))
            # Resampling softens edges, so that strong ones differ even when they are aligned.
            softening = cv2.morphologyEx(detail, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
            changed = self._beyond_noise(cv2.addWeighted(difference, 1, softening, -0.2, 0))
            self._reference, self._light = detail.copy(), light
        else:
            changed = self._beyond_noise(cv2.subtract(difference, self._relit(detail, light)))
            self._renew_reference(detail, light, changed, time)

        cells = cv2.resize(changed, grid_size, interpolation=cv2.INTER_AREA)
        change = cells >= 255 * (_CHANGED_PIXELS_PER_CELL - 0.5) / CELL**2
        score = np.count_nonzero(change) / change.size
        return Observation(
            time, picture.size, score, change, shift, self._is_cut(previous, detail, difference)
        )

    def _may_have_moved(self, difference: Array, time: float) -> bool:
        """The search is expensive, so after a fruitless one it waits until the change has grown."""
        share = np.count_nonzero(difference > self._contrast) / difference.size
        if time - self._searched_at > _SEARCH_SECONDS:
            self._searched_share = 0.0
        if share < max(_CAMERA_MOTION_SHARE, 1.4 * self._searched_share):
            return False
        self._searched_at, self._searched_share = time, share
        return True

    def _relit(self, detail: Array, light: Array) -> Array:
        """How much of the difference more or less light on the same texture accounts for."""
        texture = cv2.max(
            *(cv2.convertScaleAbs(image, beta=-128) for image in (detail, self._reference))
        )
        share = cv2.divide(cv2.absdiff(light, self._light), cv2.max(light, self._light), scale=255)
        return cv2.multiply(texture, share, scale=1 / 255)

    def _beyond_noise(self, difference: Array) -> Array:
        # Most of a picture is at rest, so the median difference is the noise.
        sample = difference[1::5, 1::5].flatten() if min(difference.shape) > 1 else difference[0]
        noise = float(np.partition(sample, len(sample) // 2)[len(sample) // 2])
        limit = max(self._contrast, _NOISE_MULTIPLE * (noise + 0.5))
        return cv2.threshold(difference, limit, 255, cv2.THRESH_BINARY)[1]

    def _renew_reference(self, detail: Array, light: Array, changed: Array, time: float) -> None:
        if time - self._faded_at >= _FORGETTING_SECONDS:
            # Otherwise the slow drift of daylight would add up too.
            self._reference = cv2.addWeighted(self._reference, 0.5, detail, 0.5, 0)
            self._light = cv2.addWeighted(self._light, 0.5, light, 0.5, 0)
            self._faded_at = time
        cv2.copyTo(detail, changed, self._reference)
        cv2.copyTo(light, changed, self._light)

    def _is_cut(self, previous: Array, detail: Array, difference: Array) -> bool:
        """A leap in the difference to what two unrelated pictures would give."""
        level = cv2.mean(difference)[0]
        usual, self._usual_difference = self._usual_difference, (self._usual_difference + level) / 2
        if level < max(1.5, 1.8 * usual):
            return False
        return bool(
            level > 0.55 * sum(np.abs(image - 128.0).mean() for image in (previous, detail))
        )
