"""One detector budget for all live cameras, shared out through the price of a detection pass."""

from dataclasses import dataclass
from math import inf
from statistics import median

from afss.engine.overload.load import LoadReport
from afss.engine.records import Action, Decision

# However high the price, a camera that needs the detector gets it this often, if the box can.
FLOOR_SECONDS = 1.5
# A camera that needs a pass and waits longer than this for it no longer follows its objects.
_STARVING_SECONDS = 3.0
# Raise it to let the price cut detection further before frames are dropped.
_MAX_PRICE = 20.0
# Raise it to adjust the price less often.
_REVIEW_SECONDS = 0.5
# Raise it to put up with later results before the price rises.
_TOLERATED_LAG_SECONDS = 0.2
# Factors on the price in one review. Widen them to react sooner, and to overshoot more.
_LARGEST_RISE, _LARGEST_FALL = 3.0, 0.9
# The weights of the newest value in two moving averages. Raise them to forget sooner.
_PASS_COST_WEIGHT, _LOAD_WEIGHT = 0.1, 0.5
# A camera that is silent for this long no longer counts.
_FORGET_SECONDS = 10.0


class Budget:
    """Raises the price while the detector is overspent or the cameras fall behind."""

    def __init__(self) -> None:
        self.price = 1.0
        self.floor_seconds = FLOOR_SECONDS
        self._reports: dict[str, tuple[float, LoadReport]] = {}
        self._reviewed_at: float | None = None
        self._spent_seconds = 0.0
        self._usage = 0.0
        """The share of the budget that was lately used."""
        self._pass_seconds = 0.0

    def report(self, load: LoadReport, now: float) -> None:
        self._reports[load.camera] = now, load
        self._spent_seconds += load.detector_seconds
        if load.passes:
            latest = load.detector_seconds / load.passes
            self._pass_seconds += _PASS_COST_WEIGHT * (latest - self._pass_seconds)
        if self._reviewed_at is None:
            self._reviewed_at = now
        elif now - self._reviewed_at >= _REVIEW_SECONDS:
            self._review(now, now - self._reviewed_at, load.detector_cores)

    def price_for(self, priority: float, seconds_since_pass: float) -> float:
        if seconds_since_pass >= self.floor_seconds or self.price == 1:
            return 1.0
        # Cameras of the lowest priority pay the full price, and the others in proportion.
        lowest = min(load.priority for _, load in self._reports.values())
        return max(1.0, self.price * lowest / priority)

    def starves(self, decision: Decision, seconds_since_pass: float) -> bool:
        """Whether the decision withholds a pass that is long overdue."""
        return (
            min(self.floor_seconds, seconds_since_pass) > _STARVING_SECONDS
            and decision.action is not Action.FULL
            and (decision.need or 0) * seconds_since_pass > 1
        )

    def _review(self, now: float, elapsed: float, cores: float) -> None:
        self._reports = {
            name: report
            for name, report in self._reports.items()
            if now - report[0] < _FORGET_SECONDS
        }
        self._usage += _LOAD_WEIGHT * (self._spent_seconds / elapsed / cores - self._usage)
        self._spent_seconds, self._reviewed_at = 0.0, now
        lag = median(load.lag for _, load in self._reports.values())
        pressure = max(self._usage, lag / _TOLERATED_LAG_SECONDS)
        step = min(max(pressure**0.5, _LARGEST_FALL), _LARGEST_RISE)
        self.price = min(max(self.price * step, 1.0), _MAX_PRICE)
        self.floor_seconds = max(FLOOR_SECONDS, len(self._reports) * self._pass_seconds / cores)


@dataclass(slots=True)
class Ration:
    """One camera's use of the detector."""

    last_pass_at: float = -inf
    credit: float = 0.0

    def enforce(self, decision: Decision, time: float, price: float) -> Decision:
        """A policy that does not know of the price gets one pass in every `price` it asks for."""
        if decision.action is not Action.FULL:
            return decision
        if decision.need is None:
            self.credit += 1
            if self.credit < price:
                return Decision(Action.WARP)
        self.last_pass_at, self.credit = time, max(min(self.credit - price, 1), 0)
        return decision
