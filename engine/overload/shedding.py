"""Decides which live cameras give up frames, and how many."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean

from afss.engine.overload.load import LoadReport, Shedding, SheddingOrder

_LEVELS = (Shedding.NOTHING, Shedding.FRAMES, Shedding.DECODING)
# The budget reacts to a lag of 0.2 s, so detector time has gone before any frame does.
_STRETCH_LAG, _SHEDDING_LAG = 0.1, 0.5
_RETREAT_PER_SECOND, _MAX_ADVANCE_PER_SECOND = 0.05, 0.6
# One long stall, as when an actor restarts, is no overload.
_MAX_STEP_SECONDS = 0.5
_FORGET_SECONDS = 60.0
_MAX_UNSENT_LAGS = 100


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
    """It sheds one camera at a time, and no more than it must."""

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
        return self._stretch.value

    def level_of(self, name: str, priority: float) -> Shedding:
        """The lowest priority sheds first, and no camera is two levels worse off than another."""
        return _LEVELS[int(self._strain.value + 1 - self._place_of(name, priority))]

    def report(self, lag: float, now: float) -> None:
        with self._lock:
            seconds = min(max(now - self._updated_at, 0), _MAX_STEP_SECONDS)
            self._updated_at = now
            self._stretch.turn(lag, seconds)
            self._strain.turn(lag, seconds)

    def _place_of(self, name: str, priority: float) -> float:
        with self._lock:
            return (self._members.index((priority, name)) + 0.5) / len(self._members)


class NodeShedder(Shedder):
    """The one that decides, for the cameras of all processes. Silent ones lose their place."""

    def __init__(self) -> None:
        super().__init__()
        self._heard_at: dict[tuple[float, str], float] = {}
        self._listed_at = 0.0

    def order_after(self, load: LoadReport, now: float) -> SheddingOrder:
        member = load.priority, load.camera
        is_new = member not in self._heard_at
        self._heard_at[member] = now
        if is_new or now - self._listed_at > _FORGET_SECONDS:
            heard = self._heard_at.items()
            self._heard_at = {other: at for other, at in heard if now - at < _FORGET_SECONDS}
            self._members, self._listed_at = sorted(self._heard_at), now
        if load.process_lags:
            self.report(fmean(load.process_lags), now)
        place = self._place_of(load.camera, load.priority)
        return SheddingOrder(self._stretch.value, self._strain.value, place)


class ProcessShedder(Shedder):
    """Shared by a process's cameras. It follows the node's, and goes on alone between replies."""

    def __init__(self) -> None:
        super().__init__()
        self._unsent: deque[float] = deque(maxlen=_MAX_UNSENT_LAGS)
        self._places: dict[str, float] = {}

    @contextmanager
    def member(self, name: str, priority: float) -> Iterator[None]:
        try:
            with super().member(name, priority):
                yield
        finally:
            self._places.pop(name, None)

    def report(self, lag: float, now: float) -> None:
        super().report(lag, now)
        with self._lock:
            self._unsent.append(lag)

    def take_unsent_lags(self) -> list[float]:
        with self._lock:
            lags = list(self._unsent)
            self._unsent.clear()
        return lags

    def follow(self, name: str, order: SheddingOrder) -> None:
        with self._lock:
            self._stretch.value, self._strain.value, self._places[name] = order

    def _place_of(self, name: str, priority: float) -> float:
        return self._places.get(name) or super()._place_of(name, priority)
