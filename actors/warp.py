"""Carries every camera's detections forward."""

from afss.actors.stage import StageActor
from afss.engine.stages.warping import Warped, WarpRequest, warp


class WarpActor(StageActor):
    role = "warp"

    def _work(self, request: WarpRequest) -> Warped:
        return warp(request)
