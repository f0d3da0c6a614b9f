"""A policy that pays no heed to the picture."""

from math import inf

from afss.engine.rate_limiter import RateLimiter
from afss.engine.records import Action, Decision, Observation, Tracks


class FixedRatePolicy:
    """FULL on the whole picture `rate` times a second, or on every frame, and WARP between."""

    def __init__(self, rate: float = inf, zoom: float = inf) -> None:
        if rate <= 0 or zoom <= 0:
            raise ValueError("rate and zoom must be positive")
        self._pace, self._zoom = RateLimiter(1 / rate), zoom

    def decide(self, seen: Observation, tracks: Tracks, price: float) -> Decision:
        return Decision(
            Action.FULL if self._pace.is_due(seen.time) else Action.WARP, zoom=self._zoom
        )
