"""One run, from its config to its summary."""

import logging
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from importlib.metadata import version
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from afss.answers.events import Event
from afss.answers.hub import Answers
from afss.cameras import PlannedCamera, model_for, plan_cameras
from afss.collector import Collector
from afss.config import Config
from afss.controls import Controls
from afss.engine.camera import Camera
from afss.engine.detectors.store import Progress, no_progress
from afss.engine.errors import AfssError, SourceError, WriteError, describe
from afss.engine.feeds.batch import Condition, State
from afss.handover import Handover
from afss.outputs.folder import ResultsFolder
from afss.presets import DEFAULT_PRESET
from afss.results import FrameResult
from afss.status import FORMAT_VERSION, CameraStatus

if TYPE_CHECKING:
    from afss.actors.supervisor import Supervisor

# Up to here, a second detector takes longer to start than the first takes to do it all.
_FEW_FRAMES = 100
_FILES_PER_PROGRESS = 100
OPENING_FILES = "Opening the files"

Item = TypeVar("Item", FrameResult, Event)
log = logging.getLogger("afss")


class Session:
    """Checks its settings and prepares the model when made, and runs when iterated.

    Each camera's results come in frame order. If a source failed, `SourceError` is raised after
    the last result of the others. Leaving the loop stops the run and keeps what was done.
    """

    def __init__(
        self, config: Config, progress: Progress = no_progress, folder_for_files: Path | None = None
    ) -> None:
        """`folder_for_files` takes the results if the config names none and no camera is live."""
        self.config = config
        self.plans = {plan.camera.name: plan for plan in plan_cameras(config)}
        cameras = [plan.camera for plan in self.plans.values()]
        if {camera.source.is_live for camera in cameras} == {False}:
            config.output.dir = config.output.dir or folder_for_files
        self.folder = config.output.dir and ResultsFolder(config.output.dir, config.output, cameras)
        self.cameras: dict[str, CameraStatus] = {}
        for name, plan in self.plans.items():
            self.cameras[name] = _probed(plan)
            if not len(self.cameras) % _FILES_PER_PROGRESS:
                progress(OPENING_FILES, len(self.cameras) / len(self.plans))
        if self.cameras and all(status.has_failed for status in self.cameras.values()):
            self._raise_failures()
        for status in self.cameras.values():
            for error in status.errors:
                log.error("%s: %s", status.name, error)
        self.model = model_for(config, self.plans.values(), progress)
        if config.ray.address and self.model.is_checked_int8:
            in_fp32 = config.model_copy(update={"precision": "fp32"})
            self.model = self.model.or_else(model_for(in_fp32, self.plans.values(), progress))
        self.running: dict[str, Camera] = {
            name: plan.for_model(self.model)
            for name, plan in self.plans.items()
            if not self.cameras[name].has_failed
        }
        followed = [(camera, self.cameras[name].health) for name, camera in self.running.items()]
        self.answers = Answers(config, self.model.classes, followed)
        self.controls = Controls(self)
        # The page can add a camera to a run that has none.
        self.is_endless = config.web.enabled and all(camera.source.is_live for camera in cameras)
        self.event_sinks: list[Callable[[Event], None]] = []
        """Unlike a listener, each gets an event at once, in the thread that collects them."""
        self.listeners: list[Callable[[Event], None]] = []
        self.stop_requested = threading.Event()
        self._started_at: float | None = None
        self._elapsed = self.start_up_cpu_seconds = 0.0
        self._error: str | None = None
        self._iterator: weakref.ref[Generator[Any]] | None = None

    def __iter__(self) -> Iterator[FrameResult]:
        return self._start(FrameResult)

    def events(self) -> Iterator[Event]:
        """Run, yielding events in place of frames."""
        return self._start(Event)

    def on_event(self, listener: Callable[[Event], None]) -> None:
        """Have each event passed to `listener`, in the thread that iterates."""
        self.listeners.append(listener)

    def stop(self) -> None:
        """End the run soon. Safe from any thread, and from a signal handler."""
        self.stop_requested.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if iterator := self._iterator and self._iterator():
            iterator.close()

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of `summary.json`."""
        shared = {"classes", "max_delay", "duration", "output"}
        plans, cameras = self.plans, self.cameras
        return {
            "format_version": FORMAT_VERSION,
            "afss_version": version("afss"),
            "settings": {
                "model": self.model.name,
                "preset": self.config.preset or DEFAULT_PRESET,
                "precision": self.model.precision,
                "input_size": self.model.sizes.long_side,
                **self.config.model_dump(mode="json", include=shared),
            },
            "seconds": round(self._elapsed, 3),
            "actor_start_up_cpu_seconds": round(self.start_up_cpu_seconds, 3),
            "error": self._error,
            "cameras": {
                name: {
                    **status.to_record(),
                    **self.answers.totals(name),
                    "settings": plans[name].recorded_settings(),
                }
                for name, status in cameras.items()
                if name in plans
            },
        }

    @property
    def storage_error(self) -> str | None:
        """Why something that should be stored is not, at present."""
        ledger, files, folder = self.answers.ledger, self.answers.files, self.folder
        of_folder = folder and (folder.error or folder.summary_error)
        return ledger.error or of_folder or (files and files.error) or None

    def _start(self, kind: type[Item]) -> Iterator[Item]:
        if self._started_at is not None:
            raise AfssError("a run can be iterated only once")
        self._started_at = time.monotonic()
        iterator = self._run(kind, self._started_at + (self.config.duration or inf))
        # A strong reference would keep the run going after its loop was left.
        self._iterator = weakref.ref(iterator)
        return iterator

    def _run(self, kind: type[Item], deadline: float) -> Generator[Item]:
        with ExitStack() as cleanup:
            self._open_outputs(cleanup)
            try:
                supervisor, handover = self._start_cameras(cleanup), Handover()
                collector = Collector(self, supervisor, handover, kind is FrameResult)
                with collector.collecting(deadline):
                    for item in handover:
                        self._tell_listeners(item)
                        if isinstance(item, kind):
                            yield item
            except Exception as error:
                # A service manager signals Ray's processes together with this one.
                if isinstance(error, WriteError) or not self.stop_requested.wait(0.2):
                    self._error = describe(error)
                    raise
        self._raise_failures()

    def _tell_listeners(self, item: FrameResult | Event) -> None:
        if isinstance(item, Event):
            for listener in self.listeners:
                listener(item)

    def _open_outputs(self, cleanup: ExitStack) -> None:
        if self.config.web.enabled:
            from afss.web.server import serving

            cleanup.enter_context(serving(self))
        cleanup.callback(self.controls.close)
        if self.folder:
            self.folder.open()
            cleanup.callback(self.folder.close)
        with ExitStack() as if_failed:
            if_failed.callback(self.answers.close)
            self.running = self.answers.open()
            if_failed.pop_all()
        cleanup.callback(self._conclude)

    def _start_cameras(self, cleanup: ExitStack) -> "Supervisor":
        from afss.actors.cluster import Cluster
        from afss.actors.supervisor import Supervisor

        settings = self.config.ray
        cluster = cleanup.enter_context(Cluster.joined(settings.address))
        frames = sum(self.cameras[name].expected_frames or inf for name in self.running)
        detectors = settings.detectors or (1 if 0 < frames <= _FEW_FRAMES else None)
        supervisor = Supervisor(cluster, self.model, detectors, settings.parallel_files)
        cleanup.callback(supervisor.close)
        for camera in self.running.values():
            supervisor.add(camera, *(self.folder.begin(camera) if self.folder else ()))
        return supervisor

    def write_summary(self) -> None:
        self._elapsed = time.monotonic() - (self._started_at or 0)
        if self.folder:
            self.folder.write_summary(self.summary)

    def _conclude(self) -> None:
        """Store what is left, and say what could not be stored."""
        try:
            for name, status in self.cameras.items():
                if not status.state.is_final:
                    self.answers.take(name, status.note(Condition(State.STOPPED)), None)
            self.write_summary()
        finally:
            self.answers.close(self.stop_requested.is_set)
        if loss := self._loss():
            is_first_error, self._error = not self._error, self._error or loss
            self.write_summary()
            if is_first_error:
                raise WriteError(loss)
            log.error("%s", loss)

    def _loss(self) -> str | None:
        ledger, files = self.answers.ledger, self.answers.files
        numbers = {
            "counts": ledger.unsaved_counts,
            "frames' results": sum(status.unrecorded for status in self.cameras.values()),
            "lines of events.jsonl": files.unrecorded if files else 0,
        }
        lost = ", ".join(f"{number} {what}" for what, number in numbers.items() if number)
        if not (lost or self.storage_error) and (events := self.answers.lost_events):
            return f"{events} events were not delivered; give `out` or `events.dir` to keep them"
        if not lost:
            return self.storage_error
        return f"{lost} were not saved: {self.storage_error or 'the disk was full for a time'}"

    def _raise_failures(self) -> None:
        failed = [status for status in self.cameras.values() if status.has_failed]
        if failed:
            more = f" (and {len(failed) - 1} more sources failed)" if len(failed) > 1 else ""
            raise SourceError(f"{failed[0].errors[-1]}{more}")


def _probed(plan: PlannedCamera) -> CameraStatus:
    status = CameraStatus.of(plan.camera)
    try:
        if recording := plan.probe():
            status.expected_frames = None if status.is_live else recording.frame_count
            if recording.warning:
                status.warn(recording.warning)
    except SourceError as error:
        status.state, status.errors = State.FAILED, [str(error)]
        status.health.note(Condition(State.FAILED, str(error)), None, time.monotonic())
    return status
