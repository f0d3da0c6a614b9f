"""Runs every camera's policy, within one detector budget and one order of shedding."""

import time
from typing import Any, NamedTuple

from afss.actors.stage import StageActor
from afss.engine.feeds.shedding import Lateness, NodeShedder, Standing
from afss.engine.policies.budget import Budget
from afss.engine.stages.scheduling import Schedule, ScheduleRequest, schedule


class SchedulerCall(NamedTuple):
    """What concerns the whole node travels with a camera's request, and so costs no call."""

    request: ScheduleRequest
    detector_cores: float
    lateness: Lateness | None
    """None for a file."""


class SchedulerActor(StageActor):
    role = "scheduler"

    def _set_up(self, *setup: Any) -> None:
        self._budget, self._shedder = Budget(detector_cores=1), NodeShedder()

    def _work(self, call: SchedulerCall) -> tuple[Schedule, Standing | None]:
        now, self._budget.cores = time.monotonic(), call.detector_cores
        standing = self._shedder.standing_after(call.lateness, now) if call.lateness else None
        return schedule(call.request, self._budget, now), standing
