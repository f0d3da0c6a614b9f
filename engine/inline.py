"""Runs the stages in the calling process, with the same result as the actors give for a file."""

from collections.abc import Iterable, Iterator
from functools import partial

from afss.engine.camera import Camera
from afss.engine.capture.batch import FrameBatch
from afss.engine.detectors.input_sizes import InputSizes
from afss.engine.interfaces import Detector
from afss.engine.pipeline import BatchOutcome, Checkpoint, Pipeline, Stages
from afss.engine.stages.detecting import detect
from afss.engine.stages.scheduling import schedule
from afss.engine.stages.tracking import track
from afss.engine.stages.warping import warp


def inline_stages(detector: Detector) -> Stages:
    return Stages(
        schedule,
        partial(detect, detector=detector),
        warp,
        track,
    )


def run_inline(
    camera: Camera, batches: Iterable[FrameBatch], detector: Detector, sizes: InputSizes
) -> Iterator[BatchOutcome]:
    pipeline = Pipeline(camera, sizes, inline_stages(detector), Checkpoint.initial(camera))
    yield from map(pipeline.process, batches)
    yield pipeline.flush()
