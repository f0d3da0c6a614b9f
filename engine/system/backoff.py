"""Exponential back-off."""


class Backoff:
    """A wait that doubles after each failure, up to a limit."""

    def __init__(self, first_seconds: float, longest_seconds: float) -> None:
        self._first_seconds, self._longest_seconds = first_seconds, longest_seconds
        self.seconds = first_seconds

    def lengthen(self) -> None:
        self.seconds = min(2 * self.seconds, self._longest_seconds)

    def reset(self) -> None:
        self.seconds = self._first_seconds
