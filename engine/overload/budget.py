"""One detector budget for all live cameras, shared out through the price of a detection pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from afss.engine.overload.load import Tariff
from afss.engine.records import Action, Decision

# However high the price, a camera that needs the detector gets it this often, if the box can.
FLOOR_SECONDS = 1.5
# A camera that needs a pass and waits longer than this for it no longer follows its objects.
_STARVING_SECONDS = 3.0
# Raise it to let the price cut detection further before frames are dropped.
_MAX_PRICE = 20.0
# Raise it to put up with later results before the price rises.
_TOLERATED_LAG_SECONDS = 0.2
# Lag alone takes the price no higher, as cameras then take turns. Raise it to keep more of them
# running, each less accurately.
_MAX_PRICE_FOR_LAG = 2.0
# Factors on the price in one review. Widen them to react sooner, and to overshoot more.
_LARGEST_RISE, _LARGEST_FALL = 3.0, 0.9
# The weights of the newest value in two moving averages. Raise them to forget sooner.
_PASS_COST_WEIGHT, _LOAD_WEIGHT = 0.2, 0.5


class Budget:
    """Raises the price while the detector is overspent or the cameras fall behind."""

    def __init__(self) -> None:
        self._price = 1.0
        self._spent_seconds = self._pass_seconds = 0.0
        self._usage = 0.0
        """The share of the budget that was lately used."""

    def note_passes(self, count: int, seconds: float) -> None:
        self._spent_seconds += seconds
        if count:
            self._pass_seconds += _PASS_COST_WEIGHT * (seconds / count - self._pass_seconds)

    def review(
        self, priorities: Sequence[float], lag: float, elapsed: float, cores: float
    ) -> Tariff:
        """`priorities` are those of the running cameras, and `cores` is the budget."""
        self._usage += _LOAD_WEIGHT * (self._spent_seconds / elapsed / cores - self._usage)
        self._spent_seconds = 0.0
        lateness = min(lag / _TOLERATED_LAG_SECONDS, _MAX_PRICE_FOR_LAG / self._price)
        step = min(max(max(self._usage, lateness) ** 0.5, _LARGEST_FALL), _LARGEST_RISE)
        self._price = min(max(self._price * step, 1.0), _MAX_PRICE)
        floor_seconds = max(FLOOR_SECONDS, len(priorities) * self._pass_seconds / cores)
        return Tariff(self._price, floor_seconds, min(priorities, default=1.0))


def price_for(tariff: Tariff, priority: float, seconds_since_pass: float) -> float:
    """Cameras of the lowest priority pay the full price, and the others in proportion."""
    if seconds_since_pass >= tariff.floor_seconds or tariff.price == 1:
        return 1.0
    return max(1.0, tariff.price * min(tariff.lowest_priority / priority, 1))


def starves(tariff: Tariff, decision: Decision, seconds_since_pass: float) -> bool:
    """Whether the decision withholds a pass that is long overdue."""
    return (
        min(tariff.floor_seconds, seconds_since_pass) > _STARVING_SECONDS
        and decision.action is not Action.FULL
        and (decision.need or 0) * seconds_since_pass > 1
    )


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
