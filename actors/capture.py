"""Reads cameras, a thread each, and takes their runs through the other actors."""

import pickle
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from afss.actors.link import Link, Meter, Stage, Watchdog
from afss.actors.pool import DetectorPool, PoolClient
from afss.actors.stage import START_UP, settle_in
from afss.engine.camera import Camera
from afss.engine.cores import usable_cores
from afss.engine.detectors.canvas import InputSizes
from afss.engine.errors import describe
from afss.engine.feeds.batch import Batch, Condition, State
from afss.engine.feeds.live import live_batches
from afss.engine.feeds.recorded import recorded_batches
from afss.engine.feeds.shedding import Shedder
from afss.engine.feeds.turns import Turns
from afss.engine.pipeline import Checkpoint, Outcome, Pipeline, Stages
from afss.engine.video.runs import Sampler

# Live cameras that may be at work besides one for each detector.
_SPARE_TURNS = 4
_MAX_UNCOLLECTED = 32
_COLLECT_SECONDS = 0.25
_PAUSE_CHECK_SECONDS = 0.1
_LIVE_GATHER_SECONDS, _FILE_GATHER_SECONDS = 0.05, 0.3


class Shared(NamedTuple):
    """The actors that a node's cameras share."""

    scheduler: Stage
    detectors: list[Stage]
    warp: Stage


@dataclass(slots=True)
class Report:
    camera: str
    condition: Condition
    outcome: Outcome | None = None
    cpu_seconds: dict[str, float] = field(default_factory=dict)


class Outbox:
    """Reports wait here for the driver. A camera with too many waits too."""

    def __init__(self) -> None:
        self._reports: list[Report] = []
        self._counts: Counter[str] = Counter()
        self._due = 0.0
        self._changed = threading.Condition()

    def put(self, report: Report, may_wait: float) -> None:
        """Reports that may wait travel together, which saves calls."""
        with self._changed:
            self._changed.wait_for(lambda: self._counts[report.camera] < _MAX_UNCOLLECTED)
            self._counts[report.camera] += 1
            is_full = self._counts[report.camera] == _MAX_UNCOLLECTED
            due = time.monotonic() + (0 if is_full else may_wait)
            self._reports.append(report)
            if due < self._due or len(self._reports) == 1:
                self._due = due
                self._changed.notify_all()

    def take(self) -> list[Report]:
        with self._changed:
            self._changed.wait_for(lambda: self._reports, _COLLECT_SECONDS)
            while self._reports and (wait := self._due - time.monotonic()) > 0:
                self._changed.wait(wait)
            reports, self._reports = self._reports, []
            self._counts.clear()
            self._changed.notify_all()
        # Only a camera's latest checkpoint is of use, and they are most of the bytes.
        latest = {report.camera: report.outcome for report in reports if report.outcome}
        for report in reports:
            if report.outcome and report.outcome is not latest[report.camera]:
                report.outcome = replace(
                    report.outcome, checkpoint=latest[report.camera].checkpoint
                )
        return reports


class CaptureActor:
    def __init__(self, shared: Shared, sizes: InputSizes, start_seconds: float) -> None:
        settle_in()
        self._sizes = sizes
        self._link = partial(Link, watchdog=Watchdog(), start_seconds=start_seconds)
        self._scheduler = self._link("scheduler", shared.scheduler)
        self._warp = self._link("warp", shared.warp)
        self._pool = DetectorPool([self._link("detector", stage) for stage in shared.detectors])
        self._outbox = Outbox()
        self._start_up = [time.process_time()]
        self._turns = Turns(len(shared.detectors) + _SPARE_TURNS)
        self._shedder = Shedder()
        self._stops: dict[str, threading.Event] = {}
        self._updates: dict[str, Camera] = {}
        self._watched_until: dict[str, float] = {}
        self._are_recordings_paused = False

    def start(self, name: str, pickled: bytes, checkpoint: Checkpoint, tracker: Stage) -> None:
        # Had Ray unpickled the camera, nobody would hear of a part that cannot be imported here.
        try:
            camera: Camera = pickle.loads(pickled)
        except Exception as error:
            failure = Condition(State.FAILED, f"an actor cannot load its parts: {describe(error)}")
            self._outbox.put(Report(name, failure), may_wait=0)
            return
        self._updates.pop(camera.name, None)
        stop = self._stops[camera.name] = threading.Event()
        arguments = camera, checkpoint, self._link("tracker", tracker), stop
        threading.Thread(target=self._serve, args=arguments, name=camera.name, daemon=True).start()

    def stop(self, names: list[str]) -> None:
        for name in names:
            self._stops.get(name, threading.Event()).set()

    def update(self, camera: Camera) -> None:
        """Take up a running camera's new layout, from its next run."""
        self._updates[camera.name] = camera

    def watch(self, names: list[str], seconds: float) -> None:
        """Send previews of these cameras for a while."""
        self._watched_until.update(dict.fromkeys(names, time.monotonic() + seconds))

    def pause_recordings(self, is_paused: bool) -> None:
        self._are_recordings_paused = is_paused

    def collect(self) -> bytes:
        """The reports so far. It always returns soon, so silence means that the actor is frozen."""
        return pickle.dumps(self._outbox.take(), protocol=5)

    def _serve(
        self, camera: Camera, checkpoint: Checkpoint, tracker: Link, stop: threading.Event
    ) -> None:
        meter: Meter = defaultdict(float)
        with suppress(IndexError):
            meter[START_UP] = self._start_up.pop()
        stages = Stages(
            partial(self._scheduler.call, meter=meter),
            PoolClient(self._pool, meter, camera.source.is_live),
            partial(self._warp.call, meter=meter),
            partial(tracker.call, meter=meter),
        )
        pipeline = Pipeline(camera, self._sizes, stages, checkpoint)
        end, outcome = Condition(State.FINISHED), None
        try:
            if camera.source.is_live:
                # Frames that arrived before the others are up would only be dropped.
                for stage in (self._scheduler, self._warp, tracker, self._pool):
                    stage.wait_until_ready()
            self._follow(camera, self._batches(camera, checkpoint), pipeline, meter, stop)
            if stop.is_set():
                end.state = State.STOPPED
        except Exception as error:
            end = Condition(State.FAILED, describe(error))
        try:
            outcome = pipeline.flush()
        except Exception as error:
            end = Condition(State.FAILED, end.error or describe(error))
        del self._stops[camera.name]
        self._outbox.put(Report(camera.name, end, outcome), may_wait=0)

    def _batches(self, camera: Camera, checkpoint: Checkpoint) -> Generator[Batch]:
        sampler = Sampler(camera, self._sizes.long_side)
        if camera.source.is_live:
            return live_batches(
                camera, sampler, checkpoint.frame, checkpoint.time, self._turns, self._shedder
            )
        # Many files keep the cores busy by themselves, and reading ahead would only cost memory.
        most = 2 * usable_cores()
        return recorded_batches(camera, sampler, checkpoint.frame, lambda: len(self._stops) <= most)

    def _follow(
        self,
        camera: Camera,
        batches: Generator[Batch],
        pipeline: Pipeline,
        meter: Meter,
        stop: threading.Event,
    ) -> None:
        may_wait = _FILE_GATHER_SECONDS
        if camera.source.is_live:
            may_wait = min(_LIVE_GATHER_SECONDS, camera.max_delay / 10)
        reported, cpu_time = None, time.thread_time()
        with closing(batches):
            for batch in batches:
                while self._are_recordings_paused and not camera.source.is_live:
                    if stop.wait(_PAUSE_CHECK_SECONDS):
                        return
                pipeline.camera = self._updates.pop(camera.name, pipeline.camera)
                pipeline.is_watched = time.monotonic() < self._watched_until.get(camera.name, 0)
                outcome = None
                if batch.run:
                    outcome = pipeline.process(batch.run, batch.settle_before, batch.lag)
                    batch.detector_seconds = outcome.detector_seconds
                if outcome or batch.condition.dropped or batch.condition != reported:
                    cpu_before, cpu_time = cpu_time, time.thread_time()
                    meter["capture"] += batch.cpu_seconds + cpu_time - cpu_before
                    report = Report(camera.name, batch.condition, outcome, dict(meter))
                    self._outbox.put(report, may_wait)
                    meter.clear()
                    reported = batch.condition
                if stop.is_set():
                    return
