"""Thins a stream of times to a steady rate."""

from math import inf


class RateLimiter:
    """Picks frames at least `interval` seconds apart."""

    def __init__(self, interval: float) -> None:
        self.interval = interval
        self._due = -inf

    def is_due(self, time: float) -> bool:
        if not self.interval:
            return True
        # The slack absorbs timestamps rounded to a millisecond.
        if time < self._due - 0.002:
            return False
        on_schedule = time < self._due + self.interval
        self._due = (self._due if on_schedule else time) + self.interval
        return True
