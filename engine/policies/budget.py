"""One detector budget for all live cameras, shared out through a price."""

from statistics import median
from typing import NamedTuple

FLOOR_SECONDS = 1.5
"""However high the price, a camera that needs the detector gets it this often, if the box can."""

_MAX_PRICE = 20.0
_REVIEW_SECONDS = 0.5
_TOLERATED_LAG = 0.2
_FORGET_SECONDS = 10.0


class Usage(NamedTuple):
    """A live camera's report on its last run."""

    camera: str
    priority: float
    looks: int
    detector_seconds: float
    lag: float
    """How late the camera is, beyond its normal wait."""


class Budget:
    """Raises the price of a look while the detector is overspent or the cameras fall behind."""

    def __init__(self, detector_cores: float) -> None:
        self.cores = detector_cores
        self.price = 1.0
        self.floor_seconds = FLOOR_SECONDS
        self._reports: dict[str, tuple[float, Usage]] = {}
        self._reviewed_at: float | None = None
        self._spent = 0.0
        self._load = 0.0
        self._look_seconds = 0.0

    def report(self, usage: Usage, now: float) -> None:
        self._reports[usage.camera] = now, usage
        self._spent += usage.detector_seconds
        if usage.looks:
            self._look_seconds += 0.1 * (usage.detector_seconds / usage.looks - self._look_seconds)
        if self._reviewed_at is None:
            self._reviewed_at = now
        elif now - self._reviewed_at >= _REVIEW_SECONDS:
            self._review(now, now - self._reviewed_at)

    def price_for(self, priority: float, since_look: float) -> float:
        if since_look >= self.floor_seconds or self.price == 1:
            return 1.0
        # Cameras of the lowest priority pay the full price, and the others in proportion.
        lowest = min(usage.priority for _, usage in self._reports.values())
        return max(1.0, self.price * lowest / priority)

    def _review(self, now: float, elapsed: float) -> None:
        self._reports = {
            name: report
            for name, report in self._reports.items()
            if now - report[0] < _FORGET_SECONDS
        }
        self._load += 0.5 * (self._spent / elapsed / self.cores - self._load)
        self._spent, self._reviewed_at = 0.0, now
        lag = median(usage.lag for _, usage in self._reports.values())
        pressure = max(self._load, lag / _TOLERATED_LAG)
        step = min(pressure**0.5, 3.0) if pressure > 1 else max(pressure**0.5, 0.9)
        self.price = min(max(self.price * step, 1.0), _MAX_PRICE)
        self.floor_seconds = max(
            FLOOR_SECONDS, len(self._reports) * self._look_seconds / self.cores
        )
