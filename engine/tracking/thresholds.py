"""The scores that start and confirm a track, which follow what the camera's objects score."""

from afss.engine.geometry import Array
from afss.engine.tracking.running_mean import RunningMean

# The thresholds of a camera whose moving objects have the usual mean score. Raise them for fewer
# false tracks and more missed ones.
_HIGH, _SURE, _USUAL_SCORE = 0.4, 0.6, 0.7
# They scale with that mean, between these factors. Raise the first to track less of a dense crowd
# or a dim scene, and the second to be stricter with a detector that is sure of everything.
_LEAST_FACTOR, _GREATEST_FACTOR = 0.6, 1.0
# In detections. Raise them to adapt more slowly at the start, and later.
_PRIOR_COUNT, _MEMORY_COUNT = 10, 300


class Thresholds:
    """One that the user gave stays as it is."""

    def __init__(self, high: float | None, sure: float | None) -> None:
        self._given_high, self._given_sure = high, sure
        self._scores = RunningMean(_USUAL_SCORE, _PRIOR_COUNT, _MEMORY_COUNT)

    def note_moving(self, scores: Array) -> None:
        """Only moving objects count, or a poster that scores low would let in more of its kind."""
        self._scores.add(scores)

    @property
    def _factor(self) -> float:
        if self._given_high is not None:
            return 1.0
        return min(max(float(self._scores.value) / _USUAL_SCORE, _LEAST_FACTOR), _GREATEST_FACTOR)

    @property
    def high(self) -> float:
        return _HIGH * self._factor if self._given_high is None else self._given_high

    @property
    def sure(self) -> float:
        return _SURE * self._factor if self._given_sure is None else self._given_sure
