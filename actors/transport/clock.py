"""The clock that actors are timed by."""

import threading
import time

_LONGEST_STEP_SECONDS = 1.0


class AwakeClock:
    """Counts only the time in which its reader ran, who must read it more than once a second.

    When a whole machine is suspended no actor answers, and yet none is frozen.
    """

    def __init__(self) -> None:
        self._elapsed, self._read_at = 0.0, time.monotonic()
        self._lock = threading.Lock()

    def now(self) -> float:
        with self._lock:
            before, self._read_at = self._read_at, time.monotonic()
            self._elapsed += min(self._read_at - before, _LONGEST_STEP_SECONDS)
            return self._elapsed
