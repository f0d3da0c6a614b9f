"""The scores that start and confirm a track, which follow what the camera's objects score."""

import numpy as np

from afss.engine.geometry import Array
from afss.engine.tracking.running_mean import RunningMean

# The usual thresholds. Raise them for fewer false tracks and more missed ones.
_HIGH, _SURE = 0.43, 0.65
# As the mean score of a camera's moving objects falls from the second to the first, so does the
# factor on them. Raise the factor to track less of a dense crowd or a dim scene.
_MEAN_SCORES, _FACTORS = (0.5, 0.62), (0.65, 1.0)
# In detections. Raise them to adapt more slowly at the start, and later.
_PRIOR_COUNT, _MEMORY_COUNT = 10, 300


class Thresholds:
    """One that the user gave stays as it is."""

    def __init__(self, high: float | None, sure: float | None) -> None:
        self._given_high, self._given_sure = high, sure
        self._scores = RunningMean(_MEAN_SCORES[1], _PRIOR_COUNT, _MEMORY_COUNT)

    def note_moving(self, scores: Array) -> None:
        """Only moving objects count, or a poster that scores low would let in more of its kind."""
        self._scores.add(scores)

    @property
    def is_given(self) -> bool:
        return self._given_high is not None

    @property
    def _factor(self) -> float:
        if self.is_given:
            return 1.0
        return float(np.interp(self._scores.value, _MEAN_SCORES, _FACTORS))

    @property
    def high(self) -> float:
        return _HIGH * self._factor if self._given_high is None else self._given_high

    @property
    def sure(self) -> float:
        return _SURE * self._factor if self._given_sure is None else self._given_sure
