"""How often a scene must be sampled, which its own changes say."""

from math import inf

import numpy as np

from afss.engine.geometry import Array
from afss.engine.policies.regions import leapt_to
from afss.engine.records import Observation

# After this long with no change a camera is at rest.
_REST_AFTER_SECONDS = 1.0
# A scene is quick if the camera moves, or if change leaps to cells that the last sample's did not
# touch: this many of them, or this share of all. Raise them to sample fast objects less often.
_LEAPING_CELLS, _LEAPING_SHARE = 8, 0.25
# Fewer cells than this only flicker.
_FLICKERING_CELLS = 3
# It stays quick for this long.
_QUICK_SECONDS = 1.0
# The factor on the interval of a scene that is not quick. Raise it to follow walkers less closely.
_SLOW_FACTOR = 1.42
# With less time than this to smooth them, rarer samples let boxes stray over lines and back.
_SMOOTHING_SECONDS = 1.0


class Tempo:
    def __init__(self, quick_interval: float, rest_interval: float, max_delay: float) -> None:
        self._slow_factor = _SLOW_FACTOR if max_delay >= _SMOOTHING_SECONDS else 1
        self._quick_interval, self._rest_interval = quick_interval, rest_interval
        self._changed_at = self._quick_at = inf
        self._change: Array = np.empty((0, 0), bool)

    def note(self, seen: Observation) -> None:
        before, change = self._change, seen.change
        self._change = before if change is None else change
        if seen.is_still and self._changed_at < inf:
            return
        self._changed_at = seen.time
        if change is None or seen.shift != (0, 0) or seen.cut or _leaps(change, before):
            self._quick_at = seen.time

    def still_seconds(self, time: float) -> float:
        return time - self._changed_at

    def interval_at(self, time: float) -> float:
        if self.still_seconds(time) >= _REST_AFTER_SECONDS:
            return self._rest_interval
        if time - self._quick_at < _QUICK_SECONDS:
            return self._quick_interval
        return min(self._slow_factor * self._quick_interval, self._rest_interval)


def _leaps(change: Array, before: Array) -> bool:
    limit = _LEAPING_SHARE * np.count_nonzero(change) + _FLICKERING_CELLS
    return bool(np.count_nonzero(leapt_to(change, before)) > min(limit, _LEAPING_CELLS))
