"""Order comes from the monotonic clock. The wall clock only labels it, and may be stepped."""

import time
from collections import deque

STEP_SECONDS = 1.0
"""A smaller correction is neither announced nor allowed to turn labels back."""
_READING_SECONDS = 0.005
_PROBATION_SECONDS = 86400.0


class WallClock:
    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()
        self._earlier: deque[tuple[float, float]] = deque(maxlen=100)
        """For each recent step: when it came, and the offset before it."""

    def update(self) -> float:
        """Follow the wall clock. Returns the seconds by which it was stepped, or 0."""
        before, wall, after = time.monotonic(), time.time(), time.monotonic()
        if after - before > _READING_SECONDS:
            # The thread was held up between the readings, which would pass for a step.
            return 0.0
        step = wall - after - self._offset
        if abs(step) >= STEP_SECONDS:
            self._earlier.append((after, self._offset))
        if abs(step) > _READING_SECONDS:
            self._offset += step
        return step if abs(step) >= STEP_SECONDS else 0.0

    def label(self, monotonic: float) -> float:
        """The Unix time of a moment on the monotonic clock."""
        return monotonic + self._offset

    def cautious_now(self) -> float:
        """The time for deleting old data. A step forward counts once it has held for a day."""
        self.update()
        now = time.monotonic()
        recent = [offset for at, offset in self._earlier if now - at < _PROBATION_SECONDS]
        return now + min([self._offset, *recent])
