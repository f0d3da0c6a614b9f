"""Decides which live cameras stay whole when the box cannot keep pace with all of them."""

from collections import deque
from collections.abc import Mapping
from math import ceil, inf

from afss.engine.overload.load import SheddingOrder

TURN_SECONDS = 30.0
"""Among cameras of one priority, none waits longer while another has run for longer."""
# From this lag on batches lengthen, over this many seconds. They shorten over that many.
_STRETCH_LAG, _STRETCH_SECONDS, _UNSTRETCH_SECONDS = 0.1, 1.0, 20.0
# Cameras are given up above the first lag, and taken back below the second. The budget reacts to a
# lag of 0.2 s, so detector time has gone before any frame does.
_SHEDDING_LAG, _RECOVERY_LAG = 0.55, 0.35
# Shares of the running cameras in a second: for each multiple of that lag, at most, and back with
# no lag. Coming back is slow, as a camera's load shows only after its next key frame.
_ADVANCE, _MAX_ADVANCE, _RETREAT = 0.15, 0.4, 0.08
# However few are running, the steps are those for this share.
_LEAST_RUNNING_SHARE = 0.1
# This much strain only puts cameras at rest to sleep. They go on doing so for this long after it.
_SLEEPING_STRAIN, _SLEEPING_SECONDS = 0.03, 20.0
# The lag must last for so many reviews, as one stall, when an actor restarts, is no overload.
_REVIEWS_OF_LAG = 3
_MAX_STEP_SECONDS = 1.0


class Shedder:
    """Pauses no more cameras than it must: the least important, and equals in turns."""

    def __init__(self) -> None:
        self._stretch = 0.0
        self._strain = 0.0
        """About the share of the cameras that wait."""
        self._lags: deque[float] = deque([0.0], maxlen=_REVIEWS_OF_LAG)
        self._reviewed_at = self._strained_at = -inf
        self._paused: set[str] = set()
        self._since: dict[str, float] = {}
        """When each camera last began to run or to wait."""

    def review(
        self, priorities: Mapping[str, float], lag: float | None, now: float
    ) -> SheddingOrder:
        """`lag` is None if no batch was finished."""
        seconds, self._reviewed_at = min(now - self._reviewed_at, _MAX_STEP_SECONDS), now
        if lag is not None:
            self._lags.append(lag)
            self._turn_dials(min(self._lags), seconds)
        self._since = {name: self._since.get(name, now) for name in priorities}
        self._paused &= priorities.keys()
        count = ceil(max(self._strain - _SLEEPING_STRAIN, 0) * len(priorities))
        self._share_out(priorities, min(count, max(len(priorities) - 1, 0)), now)
        self._strained_at = now if self._strain else self._strained_at
        running = [priority for name, priority in priorities.items() if name not in self._paused]
        is_strained = now - self._strained_at < _SLEEPING_SECONDS
        sleeping = min(running, default=0.0) if is_strained else 0.0
        return SheddingOrder(self._stretch, sleeping, frozenset(self._paused))

    def _turn_dials(self, lag: float, seconds: float) -> None:
        is_late = lag > _STRETCH_LAG
        stretching = 1 / _STRETCH_SECONDS if is_late else -1 / _UNSTRETCH_SECONDS
        self._stretch = min(max(self._stretch + stretching * seconds, 0), 1)
        if lag > _SHEDDING_LAG:
            speed = min(_ADVANCE * (lag / _SHEDDING_LAG - 1), _MAX_ADVANCE)
        else:
            speed = _RETREAT * min(max(self._lags) / _RECOVERY_LAG - 1, 0)
        speed *= max(1 - self._strain, _LEAST_RUNNING_SHARE)
        self._strain = min(max(self._strain + speed * seconds, 0), 1)

    def _share_out(self, priorities: Mapping[str, float], count: int, now: float) -> None:
        paused, since = self._paused, self._since

        def next_to_wait() -> str:
            running = (name for name in priorities if name not in paused)
            return min(running, key=lambda name: (priorities[name], since[name], name))

        def next_to_run() -> str:
            return min(paused, key=lambda name: (-priorities[name], since[name], name))

        def switch(*names: str) -> None:
            paused.symmetric_difference_update(names)
            since.update(dict.fromkeys(names, now))

        while len(paused) != count:
            switch(next_to_wait() if len(paused) < count else next_to_run())
        if paused:
            # One pair at a review, so that the turns of many cameras are spread out.
            waiting, running = next_to_run(), next_to_wait()
            is_turn_over = now - max(since[waiting], since[running]) >= TURN_SECONDS
            if priorities[waiting] > priorities[running] or (
                priorities[waiting] == priorities[running] and is_turn_over
            ):
                switch(waiting, running)
