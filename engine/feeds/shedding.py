"""Decides what live cameras give up when the box cannot keep pace."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from afss.engine.feeds.batch import Shedding

_LEVELS = (Shedding.NOTHING, Shedding.FRAMES, Shedding.DECODING)
# The budget reacts to a lag of 0.2 s, so detector time has gone before any frame does.
_STRETCH_LAG, _SHEDDING_LAG = 0.1, 0.5
_RETREAT_PER_SECOND, _MAX_ADVANCE_PER_SECOND = 0.05, 0.6
# One long stall, as when an actor restarts, is no overload.
_MAX_STEP_SECONDS = 0.5


@dataclass(slots=True)
class _Dial:
    """Turns up while the lag is above its target, and slowly down while it is below."""

    target_lag: float
    limit: float
    value: float = 0.0

    def turn(self, lag: float, seconds: float) -> None:
        excess = lag / self.target_lag - 1
        speed = min(_RETREAT_PER_SECOND * excess * (1 + max(excess, 0)), _MAX_ADVANCE_PER_SECOND)
        self.value = min(max(self.value + speed * seconds, 0), self.limit)


class Shedder:
    """Shared by a process's cameras. It sheds one camera at a time, and no more than it must."""

    def __init__(self) -> None:
        self._stretch = _Dial(_STRETCH_LAG, limit=1)
        self._strain = _Dial(_SHEDDING_LAG, limit=len(_LEVELS) - 1)
        self._members: list[tuple[float, str]] = []
        self._updated_at = 0.0
        self._lock = threading.Lock()

    @contextmanager
    def member(self, name: str, priority: float) -> Iterator[None]:
        with self._lock:
            self._members = sorted([*self._members, (priority, name)])
        try:
            yield
        finally:
            with self._lock:
                self._members.remove((priority, name))

    @property
    def stretch(self) -> float:
        """From 0 to 1: how far runs lengthen. Fewer runs cost less, and lose only hindsight."""
        return self._stretch.value

    def level_of(self, name: str, priority: float) -> Shedding:
        """The lowest priority sheds first, and no camera is two levels worse off than another."""
        with self._lock:
            place = (self._members.index((priority, name)) + 0.5) / len(self._members)
        return _LEVELS[int(self._strain.value + 1 - place)]

    def report(self, lag: float, now: float) -> None:
        with self._lock:
            seconds = min(max(now - self._updated_at, 0), _MAX_STEP_SECONDS)
            self._updated_at = now
            self._stretch.turn(lag, seconds)
            self._strain.turn(lag, seconds)
