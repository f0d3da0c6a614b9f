"""Runs every camera's policy, under one controller of the node's load."""

import time
from typing import Any

from afss.actors.stage import StageActor
from afss.engine.overload.controller import LoadController
from afss.engine.overload.load import Allowance, LoadReport
from afss.engine.stages.scheduling import ScheduleReply, ScheduleRequest, schedule


class SchedulerActor(StageActor):
    role = "scheduler"

    def _set_up(self, *setup: Any) -> None:
        self._controller = LoadController()

    def _work(self, request: ScheduleRequest | LoadReport) -> ScheduleReply | Allowance:
        if isinstance(request, LoadReport):
            return self._controller.answer(request, time.monotonic())
        return schedule(request)
