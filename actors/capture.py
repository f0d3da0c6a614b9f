"""Reads cameras, a thread each, and takes their batches through the other actors."""

import pickle
import threading
import time
from collections import defaultdict
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from afss.actors.estimator import WatchedEstimator
from afss.actors.pool.client import PoolClient
from afss.actors.pool.detectors import DetectorPool
from afss.actors.process import ActorSettings, set_up_process
from afss.actors.reports import Report, ReportQueue
from afss.actors.transport.answer import START_UP
from afss.actors.transport.client import CpuMeter, StageClient, StageHandle
from afss.actors.transport.watchdog import LOAD_SECONDS, Watchdog
from afss.engine.camera import Camera
from afss.engine.capture.feed import FeedItem, FeedStatus
from afss.engine.capture.live import live_feed
from afss.engine.capture.recorded import recorded_feed
from afss.engine.capture.sampler import Sampler
from afss.engine.detectors.input_sizes import InputSizes
from afss.engine.errors import describe
from afss.engine.overload.controller import REVIEW_SECONDS
from afss.engine.overload.throttle import ProcessThrottle, Throttle
from afss.engine.pipeline import Checkpoint, Pipeline, Stages
from afss.engine.system.cores import usable_cores
from afss.engine.video.state import State

# An estimator that was taken for hung may be only slow, so each new try gets twice as long.
_MAX_DOUBLINGS = 2
_PAUSE_CHECK_SECONDS = 0.1
_LIVE_GATHER_SECONDS, _FILE_GATHER_SECONDS = 0.05, 0.3


class SharedStages(NamedTuple):
    """The actors that a node's cameras share, besides the detectors."""

    scheduler: StageHandle
    warp: StageHandle


class CaptureActor:
    def __init__(self, settings: ActorSettings, shared: SharedStages, sizes: InputSizes) -> None:
        self._forwarder, self._watchdog = set_up_process(settings), Watchdog()
        self._sizes = sizes
        self._client = partial(StageClient, watchdog=self._watchdog, forwarder=self._forwarder)
        self._scheduler, self._warp = self._client(shared.scheduler), self._client(shared.warp)
        self._pool = DetectorPool(settings.folder / "detectors")
        self._reports = ReportQueue()
        self._start_up = [time.process_time()]
        self._throttle = ProcessThrottle()
        self._stops: dict[str, threading.Event] = {}
        self._updates: dict[str, Camera] = {}
        self._watched_until: dict[str, float] = {}
        self._are_recordings_paused = False
        threading.Thread(target=self._report_load, name="load", daemon=True).start()

    def add_detectors(self, stages: list[StageHandle], detector_cores: float) -> None:
        """`detector_cores` is the live cameras' budget from now on."""
        self._pool.add([self._client(stage) for stage in stages])
        self._throttle.add_detectors(len(stages), detector_cores)

    def start(
        self, name: str, pickled: bytes, checkpoint: Checkpoint, tracker: StageHandle, crashes: int
    ) -> None:
        """`crashes` counts the capture actors that have ended since the camera made progress."""
        self._updates.pop(name, None)
        stop = self._stops[name] = threading.Event()
        arguments = name, pickled, checkpoint, self._client(tracker), crashes, stop
        threading.Thread(target=self._serve, args=arguments, name=name, daemon=True).start()

    def stop(self, names: list[str]) -> None:
        for name in names:
            self._stops.get(name, threading.Event()).set()

    def update(self, camera: Camera) -> None:
        """Take up a running camera's new layout, from its next batch."""
        self._updates[camera.name] = camera

    def watch(self, names: list[str], seconds: float) -> None:
        """Send previews of these cameras for a while."""
        self._watched_until.update(dict.fromkeys(names, time.monotonic() + seconds))

    def pause_recordings(self, is_paused: bool) -> None:
        self._are_recordings_paused = is_paused

    def collect(self) -> bytes:
        """The reports so far. It always returns soon, so silence means that the actor is frozen.

        Log messages are taken last, so that none comes later than the report that it explains.
        """
        return pickle.dumps((self._reports.take(), self._forwarder.take()), protocol=5)

    def _report_load(self) -> None:
        """For all live cameras at once, as one that is idle or paused calls nobody."""
        while True:
            time.sleep(REVIEW_SECONDS)
            report = self._throttle.take_report()
            if report.priorities and (answer := self._scheduler.ask(report)):
                self._throttle.allowance = answer.reply or self._throttle.allowance
                self._start_up += [answer.cpu_seconds] if answer.is_first else []

    def _serve(
        self,
        name: str,
        pickled: bytes,
        checkpoint: Checkpoint,
        tracker: StageClient,
        crashes: int,
        stop: threading.Event,
    ) -> None:
        # Had Ray unpickled the camera, nobody would hear of a part that cannot be imported here.
        try:
            camera: Camera = pickle.loads(pickled)
        except BaseException as error:
            cause = f"an actor cannot load its parts: {self._explain(name, error)}"
            last = Report(name, FeedStatus(State.FAILED, cause))
        else:
            limit = LOAD_SECONDS * 2 ** min(crashes, _MAX_DOUBLINGS)
            estimator = WatchedEstimator(camera, limit, self._watchdog, self._forwarder)
            camera = replace(camera, estimator=estimator)
            with ExitStack() as cleanup:
                throttle = None
                if camera.source.is_live:
                    throttle = cleanup.enter_context(
                        self._throttle.for_camera(name, camera.priority)
                    )
                last = self._run(camera, checkpoint, tracker, throttle, stop)
        del self._stops[name]
        self._reports.put(last, may_wait=0)

    def _run(
        self,
        camera: Camera,
        checkpoint: Checkpoint,
        tracker: StageClient,
        throttle: Throttle | None,
        stop: threading.Event,
    ) -> Report:
        """Returns the camera's last report."""
        meter: CpuMeter = defaultdict(float)
        detectors = PoolClient(self._pool, meter, camera.source.is_live)
        stages = Stages(
            partial(self._scheduler.call, meter=meter),
            detectors,
            partial(self._warp.call, meter=meter),
            partial(tracker.call, meter=meter),
        )
        pipeline = Pipeline(camera, self._sizes, stages, checkpoint, throttle)
        end, outcome = FeedStatus(State.FINISHED), None
        try:
            if camera.source.is_live:
                # Frames that arrived before the others are up would only be dropped.
                for stage in (self._scheduler, self._warp, tracker, self._pool):
                    stage.wait_until_ready()
            sampler = Sampler(camera, self._sizes.long_side)
            sampler.follow(camera, checkpoint.visits)
            feed = self._feed(camera, sampler, checkpoint, throttle)
            self._follow(feed, sampler, pipeline, detectors, meter, stop)
            if stop.is_set():
                end.state = State.STOPPED
        # An estimator's `sys.exit` would end this thread with no last report.
        except BaseException as error:
            end = FeedStatus(State.FAILED, self._explain(camera.name, error))
        try:
            outcome = pipeline.flush()
        except Exception as error:
            cause = self._explain(camera.name, error)
            end = FeedStatus(State.FAILED, end.error or cause)
        return Report(camera.name, end, outcome)

    def _explain(self, camera: str, error: BaseException) -> str:
        """Returns one line, and sends the traceback on its own way."""
        self._forwarder.send_traceback(f"{camera}: an exception was raised in capture:", error)
        return describe(error)

    def _feed(
        self, camera: Camera, sampler: Sampler, checkpoint: Checkpoint, throttle: Throttle | None
    ) -> Generator[FeedItem]:
        if throttle:
            return live_feed(camera, sampler, checkpoint.frame, checkpoint.time, throttle)
        # Many files keep the cores busy by themselves, and reading ahead would only cost memory.
        most = 2 * usable_cores()
        return recorded_feed(camera, sampler, checkpoint.frame, lambda: len(self._stops) <= most)

    def _follow(
        self,
        feed: Generator[FeedItem],
        sampler: Sampler,
        pipeline: Pipeline,
        detectors: PoolClient,
        meter: CpuMeter,
        stop: threading.Event,
    ) -> None:
        camera, may_wait = pipeline.camera, _FILE_GATHER_SECONDS
        if camera.source.is_live:
            may_wait = min(_LIVE_GATHER_SECONDS, camera.max_delay / 10)
        reported, cpu_time = None, time.thread_time()
        with closing(feed):
            for item in feed:
                while self._are_recordings_paused and not camera.source.is_live:
                    if stop.wait(_PAUSE_CHECK_SECONDS):
                        return
                pipeline.camera = self._updates.pop(camera.name, pipeline.camera)
                pipeline.is_watched = time.monotonic() < self._watched_until.get(camera.name, 0)
                detectors.has_idle_cores = item.is_read_ahead and len(self._stops) == 1
                outcome = None
                if item.batch:
                    outcome = pipeline.process(item.batch, item.finalise_before)
                    sampler.follow(pipeline.camera, outcome.checkpoint.visits)
                if outcome or item.status.dropped or item.status != reported:
                    cpu_before, cpu_time = cpu_time, time.thread_time()
                    meter["capture"] += item.cpu_seconds + cpu_time - cpu_before
                    with suppress(IndexError):
                        meter[START_UP] += self._start_up.pop()
                    report = Report(camera.name, item.status, outcome, dict(meter))
                    self._reports.put(report, may_wait)
                    meter.clear()
                    reported = item.status
                if stop.is_set():
                    return
