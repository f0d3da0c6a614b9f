"""Carries every camera's detections forward."""

from afss.actors.stage import StageActor
from afss.engine.stages.warping import WarpReply, WarpRequest, warp


class WarpActor(StageActor):
    role = "warp"

    def _work(self, request: WarpRequest) -> WarpReply:
        return warp(request)
