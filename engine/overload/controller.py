"""The node's side of overload control. It lives in the scheduler, which all cameras call."""

from collections.abc import Callable

from afss.engine.overload.budget import Budget, Ration
from afss.engine.overload.load import Allowance, LoadReport
from afss.engine.overload.shedding import NodeShedder
from afss.engine.records import Decision, Observation


class LoadController:
    def __init__(self) -> None:
        self._budget, self._shedder = Budget(), NodeShedder()

    def decide(
        self,
        load: LoadReport,
        now: float,
        ration: Ration,
        observations: list[Observation],
        policy: Callable[[Observation, float], Decision],
    ) -> tuple[list[Decision], Allowance]:
        """Run a live camera's policy at the price that the node's load calls for."""
        self._budget.report(load, now)
        decisions, is_starved = [], False
        for seen in observations:
            waited = seen.time - ration.last_pass_at
            price = self._budget.price_for(load.priority, waited)
            decisions.append(ration.enforce(policy(seen, price), seen.time, price))
            is_starved |= self._budget.starves(decisions[-1], waited)
        order = self._shedder.order_after(load, now)
        return decisions, Allowance(self._budget.price, order, is_starved)
