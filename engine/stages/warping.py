"""The warp stage: carries detections through the WARP and FULL frames of a batch."""

import pickle
from typing import NamedTuple

from afss.engine.geometry import Array
from afss.engine.interfaces import ReadsFeatureMaps, Warper
from afss.engine.records import Detections, Look, Motion, Observation
from afss.engine.stages.state import packed


class WarpStep(NamedTuple):
    luma: Array
    seen: Observation
    look: Look | None


class WarpRequest(NamedTuple):
    state: bytes
    steps: list[WarpStep]


class WarpReply(NamedTuple):
    state: bytes
    results: list[Motion | Detections | None]


def warp(request: WarpRequest) -> WarpReply:
    warper: Warper = pickle.loads(request.state)
    results = []
    runs_the_head = isinstance(warper, ReadsFeatureMaps)
    for luma, seen, look in request.steps:
        result = None if look is not None and runs_the_head else warper.warp(luma, seen)
        if look is not None:
            warper.anchor(luma, seen, look)
        # Warped boxes add nothing to fresh ones, but motion says which track each belongs to.
        results.append(None if look is not None and isinstance(result, Detections) else result)
    return WarpReply(packed(warper), results)
