"""Runs every camera's policy, within one detector budget."""

import time

from afss.actors.stage import StageActor
from afss.engine.policies.budget import Budget
from afss.engine.stages.scheduling import Schedule, ScheduleRequest, schedule


class SchedulerActor(StageActor):
    def __init__(self, detector_cores: float) -> None:
        super().__init__()
        self._budget = Budget(detector_cores)

    def _work(self, request: ScheduleRequest) -> Schedule:
        return schedule(request, self._budget, time.monotonic())
