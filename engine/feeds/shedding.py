"""Decides what a live camera gives up when the box cannot keep pace."""

import random
from math import exp, inf

from afss.engine.feeds.batch import Shedding

# The budget reacts to a lag of 0.2 s, so detector time has gone before these are reached.
_LAG_FOR = {Shedding.FRAMES: 0.55, Shedding.DECODING: 0.7}
_RECOVERED_LAG = 0.15
_MAX_COUNTED_LAG = 1.2
_SMOOTHING_SECONDS = 2.0
_FIRST_HOLD_SECONDS, _LONGEST_HOLD_SECONDS = 10.0, 240.0


class Shedder:
    def __init__(self) -> None:
        self.level = Shedding.NOTHING
        self._lag = 0.0
        self._held_until = self._updated_at = 0.0
        self._hold, self._worsened_at = _FIRST_HOLD_SECONDS, -inf

    def update(self, lag: float, now: float) -> None:
        elapsed, self._updated_at = now - self._updated_at, now
        # One long stall, as when an actor restarts, is no overload.
        weight = 1 - exp(-min(elapsed, 1) / _SMOOTHING_SECONDS)
        self._lag += weight * (min(lag, _MAX_COUNTED_LAG) - self._lag)
        if self.level is not Shedding.DECODING:
            worse = Shedding.DECODING if self.level is Shedding.FRAMES else Shedding.FRAMES
            if self._lag > _LAG_FOR[worse]:
                is_relapse = now - self._worsened_at < 3 * _LONGEST_HOLD_SECONDS
                longer = min(3 * self._hold, _LONGEST_HOLD_SECONDS)
                self._hold, self._worsened_at = longer if is_relapse else _FIRST_HOLD_SECONDS, now
                self._move_to(worse, now)
        if self.level is not Shedding.NOTHING and now > self._held_until:
            better = Shedding.FRAMES if self.level is Shedding.DECODING else Shedding.NOTHING
            self._move_to(better if self._lag < _RECOVERED_LAG else self.level, now)

    def _move_to(self, level: Shedding, now: float) -> None:
        # Cameras recover one by one, so that the load settles and does not swing.
        self.level, self._held_until = level, now + self._hold * random.uniform(0.5, 3)
