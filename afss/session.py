"""One run, from its config to its summary."""

import logging
import threading
import time
import weakref
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from importlib.metadata import version
from math import inf
from typing import TYPE_CHECKING, Any, Self

from afss.cameras import PlannedCamera, plan_cameras
from afss.config import Config
from afss.engine.components import build
from afss.engine.detectors.model import Model
from afss.engine.detectors.store import Progress, no_progress, prepare_model
from afss.engine.errors import AfssError, SourceError, describe
from afss.engine.feeds.batch import Condition, State
from afss.outputs.folder import ResultsFolder
from afss.presets import DEFAULT_PRESET
from afss.results import FrameResult, frame_results
from afss.status import FORMAT_VERSION, CameraStatus, OverloadNotice

if TYPE_CHECKING:
    from afss.actors.capture import Report
    from afss.actors.supervisor import Supervisor

_STOP_SECONDS = 5.0
_SUMMARY_SECONDS = 10.0

log = logging.getLogger("afss")


class Session:
    """Checks its settings and prepares the model when made, and runs when iterated.

    Each camera's results come in frame order. If a source failed, `SourceError` is raised after
    the last result of the others. Leaving the loop stops the run and keeps what was done.
    """

    def __init__(self, config: Config, progress: Progress = no_progress) -> None:
        self.config = config
        self.cameras: dict[str, CameraStatus] = {}
        self._plans = {plan.camera.name: plan for plan in plan_cameras(config)}
        cameras = [plan.camera for plan in self._plans.values()]
        self.folder = config.output.dir and ResultsFolder(config.output.dir, config.output, cameras)
        for plan in self._plans.values():
            self._probe(plan)
        if all(status.has_failed for status in self.cameras.values()):
            self._raise_failures()
        for status in self.cameras.values():
            for error in status.errors:
                log.error("%s: %s", status.name, error)
        self.model = self._prepare_model(progress)
        self._ready = [
            plan.for_classes(self.model.classes)
            for name, plan in self._plans.items()
            if not self.cameras[name].has_failed
        ]
        self._stop_requested = threading.Event()
        self._started_at: float | None = None
        self._elapsed = 0.0
        self._error: str | None = None
        self._summary_due = 0.0
        self._overload = OverloadNotice()
        self._results: weakref.ref[Generator[FrameResult]] | None = None

    def __iter__(self) -> Iterator[FrameResult]:
        if self._started_at is not None:
            raise AfssError("a run can be iterated only once")
        self._started_at = time.monotonic()
        results = self._run(self._started_at + (self.config.duration or inf))
        # A strong reference would keep the run going after its loop was left.
        self._results = weakref.ref(results)
        return results

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if results := self._results and self._results():
            results.close()

    def stop(self) -> None:
        """End the run soon. Safe from any thread, and from a signal handler."""
        self._stop_requested.set()

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of `summary.json`."""
        shared = self.config.model_dump(
            mode="json", include={"classes", "max_delay", "duration", "output"}
        )
        return {
            "format_version": FORMAT_VERSION,
            "afss_version": version("afss"),
            "settings": {
                "model": self.model.name,
                "preset": self.config.preset or DEFAULT_PRESET,
                "precision": self.model.precision,
                "input_size": self.model.sizes.long_side,
                **shared,
            },
            "seconds": round(self._elapsed, 3),
            "error": self._error,
            "cameras": {
                name: {**status.to_record(), "settings": self._plans[name].recorded_settings()}
                for name, status in self.cameras.items()
            },
        }

    def _probe(self, plan: PlannedCamera) -> None:
        name, source = plan.camera.name, plan.camera.source
        status = self.cameras[name] = CameraStatus(name, source.label, source.is_live)
        try:
            status.expected_frames = plan.probe()
        except SourceError as error:
            status.state, status.errors = State.FAILED, [str(error)]

    def _prepare_model(self, progress: Progress) -> Model:
        config = self.config
        if config.detector is not None:
            return Model.of(build("detector", config.detector), config.input_size)
        wanted = {name for plan in self._plans.values() for name in plan.settings.classes or ()}
        return prepare_model(
            config.model, config.precision, config.input_size, sorted(wanted), progress
        )

    def _run(self, deadline: float) -> Generator[FrameResult]:
        from afss.actors.cluster import Cluster
        from afss.actors.supervisor import Supervisor

        settings = self.config.ray
        with ExitStack() as cleanup:
            if self.folder:
                self.folder.open()
                cleanup.callback(self.folder.close)
            cleanup.callback(self._conclude)
            try:
                cluster = cleanup.enter_context(Cluster.joined(settings.address))
                supervisor = Supervisor(
                    cluster, self.model, settings.detectors, settings.parallel_files
                )
                cleanup.callback(supervisor.close)
                for camera in self._ready:
                    supervisor.add(camera, *(self.folder.begin(camera) if self.folder else ()))
                try:
                    while (
                        supervisor.is_busy
                        and time.monotonic() < deadline
                        and not self._stop_requested.is_set()
                    ):
                        yield from self._step(supervisor)
                except (GeneratorExit, KeyboardInterrupt):
                    self._wind_down(supervisor)
                    raise
                yield from self._wind_down(supervisor)
            except Exception as error:
                # A service manager signals Ray's processes together with this one.
                if not self._stop_requested.wait(0.2):
                    self._error = describe(error)
                    raise
        self._raise_failures()

    def _wind_down(self, supervisor: "Supervisor") -> list[FrameResult]:
        """Collect the results that are under way, unless that takes too long."""
        supervisor.stop(list(self.cameras))
        results, deadline = [], time.monotonic() + _STOP_SECONDS
        while supervisor.is_busy and time.monotonic() < deadline:
            results += self._step(supervisor)
        return results

    def _step(self, supervisor: "Supervisor") -> list[FrameResult]:
        """All is written before any is yielded, so that leaving the loop loses nothing."""
        results = [result for report in supervisor.poll() for result in self._take(report)]
        self._overload.review(self.cameras.values())
        if time.monotonic() >= self._summary_due:
            self._write_summary()
        return results

    def _take(self, report: "Report") -> list[FrameResult]:
        started, status = time.thread_time(), self.cameras[report.camera]
        status.note_condition(report.condition)
        results = []
        if report.outcome:
            status.note_outcome(report.outcome)
            results = list(frame_results(status.name, report.outcome.settled, self.model.classes))
        if self.folder:
            if results and not self.folder.write(status.name, results):
                status.unrecorded += len(results)
            if status.state.is_final:
                self.folder.finish(status.name)
        for role, seconds in {**report.cpu_seconds, "output": time.thread_time() - started}.items():
            status.cpu_seconds[role] += seconds
        return results

    def _write_summary(self) -> None:
        self._elapsed = time.monotonic() - (self._started_at or 0)
        self._summary_due = time.monotonic() + _SUMMARY_SECONDS
        if self.folder:
            self.folder.write_summary(self.summary)

    def _conclude(self) -> None:
        for status in self.cameras.values():
            if not status.state.is_final:
                status.note_condition(Condition(State.STOPPED))
        self._write_summary()

    def _raise_failures(self) -> None:
        failed = [status for status in self.cameras.values() if status.has_failed]
        if failed:
            more = f" (and {len(failed) - 1} more sources failed)" if len(failed) > 1 else ""
            raise SourceError(f"{failed[0].errors[-1]}{more}")
