"""The scores that start and confirm a track, which follow what the camera's objects score."""

import numpy as np

from afss.engine.geometry import Array
from afss.engine.tracking.running_mean import RunningMean

# The usual thresholds. Raise them for fewer false tracks and more missed ones.
_HIGH, _SURE = 0.47, 0.68
_SURE_BESIDE_GIVEN_HIGH = 0.6
# Real objects score low in a dim scene and in a crowd. So the factor on the thresholds goes from 1
# to its least over these mean scores of moving objects, and over these numbers of them in a pass.
# Raise the factor to track less of such scenes.
_LEAST_FACTOR, _MEAN_SCORES, _OBJECT_COUNTS = 0.55, (0.62, 0.48), (8, 15)
# In detections. Raise them to adapt more slowly at the start, and later.
_PRIOR_COUNT, _MEMORY_COUNT = 10, 300
# The same, for the number of objects.
_MEMORY_PASSES = 6


class Thresholds:
    """One that the user gave stays as it is."""

    def __init__(self, high: float | None, sure: float | None, strictness: float) -> None:
        self._given_high, self._given_sure = high, sure
        self._scores = RunningMean(_MEAN_SCORES[0], _PRIOR_COUNT, _MEMORY_COUNT)
        self._counts = RunningMean(0.0, 0, _MEMORY_PASSES)
        self._factor = self._strictness = strictness

    def note_moving(self, scores: Array) -> None:
        """Only moving objects count, or a poster that scores low would let in more of its kind."""
        if self.is_given or not len(scores):
            return
        self._scores.add(scores)
        self._counts.add(np.array([len(scores)]))
        difficulty = max(
            _progress(self._scores.value, *_MEAN_SCORES),
            _progress(self._counts.value, *_OBJECT_COUNTS),
        )
        self._factor = self._strictness * (1 - (1 - _LEAST_FACTOR) * min(max(difficulty, 0), 1))

    @property
    def is_given(self) -> bool:
        return self._given_high is not None

    @property
    def high(self) -> float:
        return _HIGH * self._factor if self._given_high is None else self._given_high

    @property
    def sure(self) -> float:
        own = _SURE_BESIDE_GIVEN_HIGH if self.is_given else _SURE * self._factor
        return own if self._given_sure is None else self._given_sure


def _progress(value: float, start: float, end: float) -> float:
    return float(value - start) / (end - start)
