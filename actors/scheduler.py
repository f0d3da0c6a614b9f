"""Runs every camera's policy, within one detector budget."""

import time
from typing import Any

from afss.actors.stage import StageActor
from afss.engine.policies.budget import Budget
from afss.engine.stages.scheduling import Schedule, ScheduleRequest, schedule


class SchedulerActor(StageActor):
    def _set_up(self, *setup: Any) -> None:
        (detector_cores,) = setup
        self._budget = Budget(detector_cores)

    def _work(self, request: ScheduleRequest) -> Schedule:
        return schedule(request, self._budget, time.monotonic())
