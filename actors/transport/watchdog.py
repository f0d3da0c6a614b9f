"""Tells an actor that hangs from one that is slow."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from afss.actors.transport.clock import AwakeClock

FREEZE_SECONDS = 12.0
LOAD_SECONDS = 60.0
"""For a process's first call, in which a part may load a model."""

_WATCH_SECONDS = 0.5
_MARGIN = 4
_LONGEST_LIMIT_SECONDS = 960.0


class AdaptiveTimeout:
    """How long a call may take. Only time tells a slow part from a hung one, so this learns."""

    def __init__(self, start_seconds: float) -> None:
        self._start_seconds = start_seconds
        self._least = FREEZE_SECONDS
        self._first_call = 0.0
        self._slowest: float | None = None

    def limit(self, is_first: bool) -> float:
        usual = self._first_call if self._slowest is None else self._slowest
        limit = max(self._least, _MARGIN * usual)
        return max(limit, self._start_seconds, _MARGIN * self._first_call) if is_first else limit

    def note_answer(self, seconds: float, is_first: bool) -> None:
        if is_first:
            self._first_call = seconds
        else:
            self._slowest = max(self._slowest or 0, seconds)
        # Some of what kills have added stays, for a part that is slow only now and then.
        self._least = min(self._least, _MARGIN * FREEZE_SECONDS)

    def note_kill(self, limit: float) -> None:
        """It may have been only slow, so the next try gets twice as long."""
        self._least = min(2 * limit, _LONGEST_LIMIT_SECONDS)


class Watchdog:
    """Calls block without a deadline. Killing a frozen actor is what ends them."""

    def __init__(self) -> None:
        self.clock = AwakeClock()
        self._checks: dict[int, Callable[[float], None]] = {}
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    @contextmanager
    def watching(self, check: Callable[[float], None]) -> Iterator[None]:
        """Meanwhile, `check` is often called with the time on `clock`."""
        self._checks[threading.get_ident()] = check
        try:
            yield
        finally:
            del self._checks[threading.get_ident()]

    def _watch(self) -> None:
        while True:
            time.sleep(_WATCH_SECONDS)
            now = self.clock.now()
            for check in self._checks.copy().values():
                check(now)
