"""Runs the stages in the calling process, with the same result as the actors give for a file."""

from collections.abc import Iterable, Iterator
from functools import partial

from afss.engine.camera import Camera
from afss.engine.capture.batch import FrameBatch
from afss.engine.capture.sampler import Sampler
from afss.engine.detectors.input_sizes import InputSizes
from afss.engine.interfaces import Detector
from afss.engine.pipeline import BatchOutcome, Checkpoint, Pipeline, Stages
from afss.engine.stages.detecting import detect
from afss.engine.stages.scheduling import schedule
from afss.engine.stages.tracking import track
from afss.engine.stages.warping import warp
from afss.engine.video.decoding import DecodedFrame
from afss.engine.video.frames import SourceFrame


def inline_stages(detector: Detector) -> Stages:
    return Stages(
        schedule,
        partial(detect, detector=detector),
        warp,
        track,
    )


def run_frames(
    camera: Camera,
    frames: Iterable[SourceFrame | DecodedFrame],
    detector: Detector,
    sizes: InputSizes,
) -> Iterator[BatchOutcome]:
    sampler = Sampler(camera, sizes.long_side)
    for outcome in run_inline(camera, sampler.batches(frames), detector, sizes):
        sampler.follow(camera, outcome.checkpoint.visits)
        yield outcome


def run_inline(
    camera: Camera, batches: Iterable[FrameBatch], detector: Detector, sizes: InputSizes
) -> Iterator[BatchOutcome]:
    pipeline = Pipeline(camera, sizes, inline_stages(detector), Checkpoint.initial(camera))
    yield from map(pipeline.process, batches)
    yield pipeline.flush()
