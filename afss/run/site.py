"""The cameras of a run, with their model and the places that their results go to."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from afss.config.cameras import PlannedCamera, model_for, plan_camera, plan_cameras
from afss.config.presets import DEFAULT_PRESET
from afss.config.settings import MAX_LIVE_CAMERAS, CameraConfig, Config
from afss.counts.identity import Renames
from afss.engine.camera import Camera
from afss.engine.capture.feed import FeedStatus
from afss.engine.detectors.model import Model
from afss.engine.detectors.store import Progress
from afss.engine.errors import SourceError, UsageError, WriteError
from afss.engine.video.state import State
from afss.events.event import Event
from afss.health.status import CameraStatus
from afss.results.folder import ResultsFolder
from afss.run.answers import Answers

SUMMARY_VERSION = 1
OPENING_FILES = "Opening the files"
_FILES_PER_PROGRESS = 100

log = logging.getLogger("afss")


class Site:
    """Checks the settings and prepares the model when made. It knows nothing of Ray.

    `plans`, `running` and `cameras` are replaced and never changed in place, so that other threads
    may read them freely.
    """

    def __init__(self, config: Config, progress: Progress, folder_for_files: Path | None) -> None:
        self.config = config
        self.plans = {plan.camera.name: plan for plan in plan_cameras(config)}
        cameras = [plan.camera for plan in self.plans.values()]
        if {camera.source.is_live for camera in cameras} == {False}:
            config.output.dir = config.output.dir or folder_for_files
        self.folder = (
            ResultsFolder(config.output.dir, config.output, cameras) if config.output.dir else None
        )
        self.cameras: dict[str, CameraStatus] = {}
        self._probe_cameras(progress)
        self.model = self._prepare_model(progress)
        self.running: dict[str, Camera] = {
            name: plan.for_model(self.model)
            for name, plan in self.plans.items()
            if not self.cameras[name].has_failed
        }
        healths = [(camera, self.cameras[name].health) for name, camera in self.running.items()]
        self.answers = Answers(config, self.model.classes, healths)
        self.event_sinks: list[Callable[[Event], None]] = []
        """Each gets an event at once, in the thread that collects them."""
        self.started_at: float | None = None
        self.start_up_cpu_seconds = self._elapsed = 0.0
        self.error: str | None = None
        """Why the run failed."""
        self._last_numbers: dict[str, tuple[int, int]] = {}

    def _probe_cameras(self, progress: Progress) -> None:
        for name, plan in self.plans.items():
            self.cameras[name] = _probed(plan)
            if not len(self.cameras) % _FILES_PER_PROGRESS:
                progress(OPENING_FILES, len(self.cameras) / len(self.plans))
        if self.cameras and all(status.has_failed for status in self.cameras.values()):
            self.raise_failures()
        for status in self.cameras.values():
            for error in status.errors:
                log.error("%s: %s", status.name, error)

    def _prepare_model(self, progress: Progress) -> Model:
        model = model_for(self.config, self.plans.values(), progress)
        if self.config.ray.address and model.is_checked_int8:
            in_fp32 = self.config.model_copy(update={"precision": "fp32"})
            return model.or_else(model_for(in_fp32, self.plans.values(), progress))
        return model

    def add_camera(self, name: str, section: CameraConfig) -> tuple[Camera, int, int]:
        """Returns the camera to start, and the frame number and the ID that it goes on from."""
        if name.casefold() in map(str.casefold, self.cameras):
            raise UsageError(f"there is already a camera called {name!r}")
        if len(self.cameras) >= MAX_LIVE_CAMERAS:
            raise UsageError(f"one run takes at most {MAX_LIVE_CAMERAS} live cameras")
        plan = plan_camera(name, section, self.config)
        camera = plan.for_model(self.model)
        if not camera.source.is_live:
            raise UsageError("only a live camera can join a run")
        plan.probe()
        numbers = self.folder.begin(camera) if self.folder else self._last_numbers.get(name, (0, 0))
        status = CameraStatus.of(camera)
        camera = self.answers.add(camera, status.health)
        self._register(plan, camera)
        self.cameras = {**self.cameras, name: status}
        return camera, *numbers

    def redraw(self, name: str, section: CameraConfig, renames: Renames) -> Camera:
        if name not in self.running:
            raise UsageError(f"{name!r} cannot be read, so nothing can be drawn on it")
        plan = replace(self.plans[name], section=section)
        camera = self.answers.redraw(plan.for_model(self.model), renames)
        self._register(plan, camera)
        return camera

    def _register(self, plan: PlannedCamera, camera: Camera) -> None:
        self.plans = {**self.plans, camera.name: plan}
        self.running = {**self.running, camera.name: camera}

    def remove_camera(self, name: str) -> None:
        """Once it has stopped."""
        self.answers.remove(name)
        self._last_numbers[name] = self.cameras[name].last_numbers
        self.cameras = {key: value for key, value in self.cameras.items() if key != name}
        self.plans = {key: value for key, value in self.plans.items() if key != name}
        self.running = {key: value for key, value in self.running.items() if key != name}

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of `summary.json`."""
        shared = {"classes", "max_delay", "duration", "output"}
        plans, cameras = self.plans, self.cameras
        return {
            "format_version": SUMMARY_VERSION,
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
            "error": self.error,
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

    def write_summary(self) -> None:
        self._elapsed = time.monotonic() - (self.started_at or 0)
        if self.folder:
            self.folder.write_summary(self.summary)

    def conclude(self, is_stopped: Callable[[], bool]) -> None:
        """Store what is left, and say what could not be stored."""
        try:
            for name, status in self.cameras.items():
                if not status.state.is_final:
                    self.answers.take(name, status.note(FeedStatus(State.STOPPED)), None)
            self.write_summary()
        finally:
            self.answers.close(is_stopped)
        if loss := self._loss():
            is_first_error, self.error = not self.error, self.error or loss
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

    def raise_failures(self) -> None:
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
        status.health.note(FeedStatus(State.FAILED, str(error)), None, time.monotonic())
    return status
