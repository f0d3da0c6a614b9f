"""Runs the stages in the calling process, with the same result as the actors give for a file."""

from collections.abc import Iterable, Iterator
from functools import partial

from afss.engine.camera import Camera
from afss.engine.detectors.canvas import InputSizes
from afss.engine.interfaces import Detector
from afss.engine.pipeline import Checkpoint, Outcome, Pipeline, Stages
from afss.engine.policies.budget import Budget
from afss.engine.stages.detecting import detect
from afss.engine.stages.scheduling import schedule
from afss.engine.stages.tracking import track
from afss.engine.stages.warping import warp
from afss.engine.video.runs import Run


def inline_stages(detector: Detector) -> Stages:
    return Stages(
        partial(schedule, budget=Budget(1), now=0.0),
        partial(detect, detector=detector),
        warp,
        track,
    )


def run_inline(
    camera: Camera, runs: Iterable[Run], detector: Detector, sizes: InputSizes
) -> Iterator[Outcome]:
    pipeline = Pipeline(camera, sizes, inline_stages(detector), Checkpoint.initial(camera))
    yield from map(pipeline.process, runs)
    yield pipeline.flush()
