"""Decides what a live camera gives up when the box cannot keep pace."""

import random
from math import exp

from afss.engine.feeds.batch import Shedding

# The budget reacts to a lag of 0.2 s, so detector time has gone before these are reached.
_LAG_FOR = {Shedding.FRAMES: 0.6, Shedding.DECODING: 0.9}
_RECOVERED_LAG = 0.25
_SMOOTHING_SECONDS = 2.0
_HOLD_SECONDS = (5.0, 30.0)


class Shedder:
    def __init__(self) -> None:
        self.level = Shedding.NOTHING
        self._lag = 0.0
        self._held_until = 0.0

    def update(self, lag: float, elapsed: float, now: float) -> None:
        # One long stall, as when an actor restarts, is no overload.
        weight = 1 - exp(-min(elapsed, 1) / _SMOOTHING_SECONDS)
        self._lag += weight * (min(lag, 1.4) - self._lag)
        if self.level is not Shedding.DECODING:
            worse = Shedding.DECODING if self.level is Shedding.FRAMES else Shedding.FRAMES
            if self._lag > _LAG_FOR[worse]:
                self._move_to(worse, now)
        if self.level is not Shedding.NOTHING and now > self._held_until:
            better = Shedding.FRAMES if self.level is Shedding.DECODING else Shedding.NOTHING
            self._move_to(better if self._lag < _RECOVERED_LAG else self.level, now)

    def _move_to(self, level: Shedding, now: float) -> None:
        # Cameras recover one by one, so that the load settles and does not swing.
        self.level, self._held_until = level, now + random.uniform(*_HOLD_SECONDS)
