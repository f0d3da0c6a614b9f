"""Runs the engine's pipeline in this process, remembering what the networks answered.

Many configurations see the same frames, so each answer is computed once. Every use of it is charged
the CPU time that it took then.
"""

import hashlib
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from afss.config.cameras import plan_cameras
from afss.config.loading import load_config
from afss.engine.capture.sampler import Sampler
from afss.engine.detectors.model import Model
from afss.engine.detectors.operations import gflops
from afss.engine.detectors.runtime import read_graph
from afss.engine.geometry import Size
from afss.engine.inline import inline_stages
from afss.engine.interfaces import ReadsFeatureMaps
from afss.engine.paper.feature_warp import read_features
from afss.engine.paper.head import head_of
from afss.engine.pipeline import Checkpoint, Pipeline
from afss.engine.records import Action
from afss.engine.stages.detecting import DetectReply, DetectRequest
from afss.engine.video.files import open_recording
from afss.evaluation.accuracy import Accuracy, track_rows
from afss.evaluation.labels import Labels, Role
from afss.results.frames import FrameResult, frame_results
from benchmarks.clips import Clip

Result = TypeVar("Result")
PAPER_GFLOPS = {Action.FULL: 165.7, Action.WARP: 3.5, Action.SKIP: 0.01}


def timed(work: Callable[..., Result], *arguments: Any) -> tuple[Result, float]:
    started = time.process_time()
    return work(*arguments), time.process_time() - started


def network_gflops(model: Model, size: Size) -> tuple[float, float]:
    """Of the whole network and of its head, at this input size."""
    assert model.network
    graph = read_graph(model.network, size)
    return gflops(graph), gflops(head_of(graph))


@dataclass
class Trial:
    """One configuration on one clip."""

    results: list[FrameResult]
    scores: list[float]
    seconds: dict[str, float]
    """CPU time by stage."""
    gflops: float
    """For each frame, of the networks that really ran."""
    accuracy: Accuracy = field(init=False)

    def share(self, action: Action) -> float:
        return Counter(result.action for result in self.results)[action] / len(self.results)

    @property
    def paper_gflops(self) -> float:
        return sum(self.share(action) * price for action, price in PAPER_GFLOPS.items())

    @property
    def latency(self) -> float:
        """CPU milliseconds a frame."""
        return 1000 * sum(self.seconds.values()) / len(self.results)


class Rig:
    """The first frames of one clip, ready for any configuration."""

    def __init__(self, clip: Clip, frames: int, classes: tuple[str, ...] | None) -> None:
        self.clip, self._classes = clip, classes
        self._frames, self._decoding = timed(
            lambda: list(islice(open_recording(clip.path).frames(), frames))
        )
        self._answers: dict[Any, tuple[DetectReply, float]] = {}
        self._gflops: tuple[float, float] | None = None
        self._labels = clip.labels.between(1, len(self._frames)) if clip.truth else None

    def run(self, settings: Mapping[str, Any], model: Model, detector: Any) -> Trial:
        """A clip without ground truth takes its first trial as the reference."""
        (plan,) = plan_cameras(
            load_config(None, [self.clip.path], classes=self._classes, **settings)
        )
        camera = plan.for_model(model)
        seconds: dict[str, float] = defaultdict(float, decode=self._decoding)
        stages, is_paper = inline_stages(detector), "preset" in settings

        def metered(name: str) -> Callable[[Any], Any]:
            def call(request: Any) -> Any:
                reply, spent = timed(getattr(stages, name), request)
                seconds[name] += spent
                return reply

            return call

        def detect(request: DetectRequest) -> DetectReply:
            looks = []
            for canvas in request.canvases:
                # Equal pixels may show different places.
                key = (
                    model.precision,
                    hashlib.sha1(canvas.pixels.data).digest(),
                    *canvas.tiles,
                    is_paper,
                )
                if key not in self._answers:
                    single = DetectRequest(
                        [canvas], request.classes, read_features if is_paper else None
                    )
                    self._answers[key] = timed(stages.detect, single)
                reply, spent = self._answers[key]
                seconds["detect"] += spent
                # The pipeline writes into a look.
                looks.append(copy(reply.looks[0]))
                if looks[-1] and not request.read_features:
                    looks[-1].features = None
            return DetectReply(looks, 0.0)

        pipeline = Pipeline(
            camera,
            model.sizes,
            type(stages)(metered("schedule"), detect, metered("warp"), metered("track")),
            Checkpoint.initial(camera),
        )
        runs, seconds["score"] = timed(lambda: list(Sampler(camera, 640).batches(self._frames)))
        outcomes = [*map(pipeline.process, runs), pipeline.flush()]
        results = [r for each in outcomes for r in frame_results("", each.tracked, model.classes)]

        size = model.sizes.for_picture(self.clip.size)[-1]
        whole, head = self._gflops = self._gflops or network_gflops(model, size)
        total = whole * sum(outcome.detector_pixels for outcome in outcomes) / (size[0] * size[1])
        if isinstance(camera.warper, ReadsFeatureMaps):
            total += head * sum(result.action is Action.WARP for result in results)
        scores = [sample.seen.score for run in runs for sample in run.samples]
        trial = Trial(results, scores, seconds, total / len(results))
        tracks = track_rows(results)
        # A clip without labels is scored against its first trial.
        self._labels = self._labels or Labels(
            np.insert(tracks, 6, Role.SCORED, 1), np.empty((0, 4))
        )
        trial.accuracy = self._labels.score(tracks)
        return trial
