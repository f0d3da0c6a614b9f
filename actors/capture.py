"""Reads cameras, a thread each, and takes their runs through the other actors."""

import pickle
import threading
import time
from collections import defaultdict
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from afss.actors.estimator import WatchedEstimator
from afss.actors.link import Link, Meter, Stage
from afss.actors.pool import DetectorPool
from afss.actors.pool_client import PoolClient
from afss.actors.process import CrewSettings, settle_in
from afss.actors.reports import Outbox, Report
from afss.actors.scheduler import SchedulerCall
from afss.actors.stage import START_UP
from afss.actors.watchdog import LOAD_SECONDS, Watchdog
from afss.engine.camera import Camera
from afss.engine.cores import usable_cores
from afss.engine.detectors.canvas import InputSizes
from afss.engine.errors import describe
from afss.engine.feeds.batch import Batch, Condition, State
from afss.engine.feeds.live import live_batches
from afss.engine.feeds.recorded import recorded_batches
from afss.engine.feeds.shedding import ProcessShedder
from afss.engine.feeds.turns import Turns
from afss.engine.pipeline import Checkpoint, Pipeline, Stages
from afss.engine.stages.scheduling import Schedule, ScheduleRequest
from afss.engine.video.runs import Sampler

# Live cameras that may be at work besides one for each detector.
_SPARE_TURNS = 4
# An estimator that was taken for hung may be only slow, so each new try gets twice as long.
_MAX_DOUBLINGS = 2
_PAUSE_CHECK_SECONDS = 0.1
_LIVE_GATHER_SECONDS, _FILE_GATHER_SECONDS = 0.05, 0.3


class Shared(NamedTuple):
    """The actors that a node's cameras share, besides the detectors."""

    scheduler: Stage
    warp: Stage


class CaptureActor:
    def __init__(self, settings: CrewSettings, shared: Shared, sizes: InputSizes) -> None:
        self._forwarder, self._watchdog = settle_in(settings), Watchdog()
        self._sizes = sizes
        self._link = partial(Link, watchdog=self._watchdog, forwarder=self._forwarder)
        self._scheduler, self._warp = self._link(shared.scheduler), self._link(shared.warp)
        self._pool = DetectorPool(settings.folder / "detectors")
        self._detector_cores = 0.0
        self._outbox = Outbox()
        self._start_up = [time.process_time()]
        self._turns = Turns(_SPARE_TURNS)
        self._shedder = ProcessShedder()
        self._stops: dict[str, threading.Event] = {}
        self._updates: dict[str, Camera] = {}
        self._watched_until: dict[str, float] = {}
        self._are_recordings_paused = False

    def add_detectors(self, stages: list[Stage], detector_cores: float) -> None:
        """`detector_cores` is the live cameras' budget from now on."""
        self._pool.add([self._link(stage) for stage in stages])
        self._turns.add(len(stages))
        self._detector_cores = detector_cores

    def start(
        self, name: str, pickled: bytes, checkpoint: Checkpoint, tracker: Stage, crashes: int
    ) -> None:
        """`crashes` counts the capture actors that have ended since the camera made progress."""
        self._updates.pop(name, None)
        stop = self._stops[name] = threading.Event()
        arguments = name, pickled, checkpoint, self._link(tracker), crashes, stop
        threading.Thread(target=self._serve, args=arguments, name=name, daemon=True).start()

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
        """The reports so far. It always returns soon, so silence means that the actor is frozen.

        The notices are taken last, so that none comes later than the report that it explains.
        """
        return pickle.dumps((self._outbox.take(), self._forwarder.take()), protocol=5)

    def _serve(
        self,
        name: str,
        pickled: bytes,
        checkpoint: Checkpoint,
        tracker: Link,
        crashes: int,
        stop: threading.Event,
    ) -> None:
        # Had Ray unpickled the camera, nobody would hear of a part that cannot be imported here.
        try:
            camera: Camera = pickle.loads(pickled)
        except BaseException as error:
            cause = f"an actor cannot load its parts: {self._explain(name, error)}"
            last = Report(name, Condition(State.FAILED, cause))
        else:
            limit = LOAD_SECONDS * 2 ** min(crashes, _MAX_DOUBLINGS)
            estimator = WatchedEstimator(camera, limit, self._watchdog, self._forwarder)
            last = self._run(replace(camera, estimator=estimator), checkpoint, tracker, stop)
        del self._stops[name]
        self._outbox.put(last, may_wait=0)

    def _run(
        self, camera: Camera, checkpoint: Checkpoint, tracker: Link, stop: threading.Event
    ) -> Report:
        """Returns the camera's last report."""
        meter: Meter = defaultdict(float)
        with suppress(IndexError):
            meter[START_UP] = self._start_up.pop()
        stages = Stages(
            partial(self._schedule, meter=meter),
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
        # An estimator's `sys.exit` would end this thread with no last report.
        except BaseException as error:
            end = Condition(State.FAILED, self._explain(camera.name, error))
        try:
            outcome = pipeline.flush()
        except Exception as error:
            cause = self._explain(camera.name, error)
            end = Condition(State.FAILED, end.error or cause)
        return Report(camera.name, end, outcome)

    def _explain(self, camera: str, error: BaseException) -> str:
        """Returns one line, and sends the traceback on its own way."""
        self._forwarder.send_traceback(f"{camera}: an exception was raised in capture:", error)
        return describe(error)

    def _schedule(self, request: ScheduleRequest, meter: Meter) -> Schedule:
        usage = request.usage
        lateness = self._shedder.lateness(usage.camera, usage.priority) if usage else None
        call = SchedulerCall(request, self._detector_cores, lateness)
        schedule: Schedule
        schedule, standing = self._scheduler.call(call, meter)
        if usage:
            self._shedder.follow(usage.camera, standing)
        return schedule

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
