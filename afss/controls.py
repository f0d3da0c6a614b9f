"""Changes to a run while it goes on, and pictures from it, for use from other threads."""

import queue
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from afss.answers.identity import Renames
from afss.cameras import plan_camera
from afss.config import MAX_LIVE_CAMERAS, CameraConfig
from afss.engine.errors import AfssError, UsageError
from afss.engine.geometry import Size
from afss.engine.video.album import Preview
from afss.results import FrameResult
from afss.status import CameraStatus

if TYPE_CHECKING:
    from afss.actors.supervisor import Supervisor
    from afss.session import Session

_WATCH_SECONDS = 6.0

Command = Callable[["Supervisor"], str | None]
"""Returns the name of a camera that must be gone before the command counts as done."""


class View(NamedTuple):
    """A recent picture with its own result."""

    jpeg: bytes
    size: Size
    result: FrameResult


class Controls:
    """Commands run in the thread that collects results, within a fraction of a second.

    They replace the session's `cameras`, `plans` and `running` and never change them in place, so
    other threads may read those freely.
    """

    def __init__(self, session: "Session") -> None:
        self._session = session
        self._commands: queue.SimpleQueue[tuple[Command, Future[None]]] = queue.SimpleQueue()
        self._is_closed = False
        self._views: dict[str, View] = {}
        self._wanted: set[str] = set()
        self._renewed: set[str] = set()
        self._renewed_at = 0.0
        self._leaving: list[tuple[str, Future[None]]] = []
        self._last_numbers: dict[str, tuple[int, int]] = {}

    def add_camera(self, name: str, section: CameraConfig) -> "Future[None]":
        def add(supervisor: "Supervisor") -> None:
            session = self._session
            if name.casefold() in map(str.casefold, session.cameras):
                raise UsageError(f"there is already a camera called {name!r}")
            if len(session.cameras) >= MAX_LIVE_CAMERAS:
                raise UsageError(f"one run takes at most {MAX_LIVE_CAMERAS} live cameras")
            plan = plan_camera(name, section, session.config)
            camera, source = plan.for_model(session.model), plan.camera.source
            if not source.is_live:
                raise UsageError("only a live camera can join a run")
            plan.probe()
            numbers = self._last_numbers.get(name, (0, 0))
            numbers = session.folder.begin(camera) if session.folder else numbers
            status = CameraStatus.of(camera)
            camera = session.answers.add(camera, status.health)
            supervisor.add(camera, *numbers)
            session.plans = {**session.plans, name: plan}
            session.running = {**session.running, name: camera}
            session.cameras = {**session.cameras, name: status}

        return self._submit(add)

    def remove_camera(self, name: str) -> "Future[None]":
        """Done once its last results are in and its name is free again. Its files stay."""

        def remove(supervisor: "Supervisor") -> str:
            self._require(name)
            supervisor.stop([name])
            return name

        return self._submit(remove)

    def set_layout(
        self, name: str, section: CameraConfig, renames: Renames | None = None
    ) -> "Future[None]":
        """Take up the section's lines, zones and masks. Those that it lacks are deleted."""

        def redraw(supervisor: "Supervisor") -> None:
            session = self._session
            self._require(name)
            plan = replace(session.plans[name], section=section)
            if name not in session.running:
                raise UsageError(f"{name!r} cannot be read, so nothing can be drawn on it")
            camera = session.answers.redraw(plan.for_model(session.model), renames or {})
            supervisor.update(camera)
            session.plans = {**session.plans, name: plan}
            session.running = {**session.running, name: camera}

        return self._submit(redraw)

    def view(self, name: str) -> View | None:
        """The camera's latest picture. Pictures are made only for a while after each call."""
        if name in self._session.cameras:
            self._wanted.add(name)
        return self.last_view(name)

    def last_view(self, name: str) -> View | None:
        """The same, of whatever age, without asking for more."""
        return self._views.get(name)

    def show(self, preview: Preview, results: list[FrameResult]) -> None:
        result = next(result for result in results if result.frame == preview.frame)
        self._views[result.camera] = View(preview.jpeg, preview.size, result)

    def apply(self, supervisor: "Supervisor") -> None:
        while not self._commands.empty():
            command, outcome = self._commands.get()
            if outcome.set_running_or_notify_cancel():
                try:
                    leaver = command(supervisor)
                except Exception as error:
                    # The caller must hear of it, and the other cameras must go on.
                    outcome.set_exception(error)
                    continue
                if leaver is None:
                    outcome.set_result(None)
                else:
                    self._leaving.append((leaver, outcome))
        if time.monotonic() - self._renewed_at > _WATCH_SECONDS / 3:
            self._renewed, self._renewed_at = set(), time.monotonic()
        wanted, self._wanted = self._wanted, set()
        if newly := wanted - self._renewed:
            self._renewed |= newly
            supervisor.watch(newly, _WATCH_SECONDS)
        for name, outcome in list(self._leaving):
            if self._session.cameras[name].state.is_final:
                self._forget(name)
                self._leaving.remove((name, outcome))
                outcome.set_result(None)

    def close(self) -> None:
        self._is_closed = True
        while self._leaving:
            self._leaving.pop()[1].set_result(None)
        self._refuse_waiting()

    def _refuse_waiting(self) -> None:
        """Several threads may be here at once."""
        with suppress(queue.Empty):
            while True:
                _, outcome = self._commands.get_nowait()
                if outcome.set_running_or_notify_cancel():
                    outcome.set_exception(AfssError("the run has ended"))

    def _submit(self, command: Command) -> "Future[None]":
        outcome: Future[None] = Future()
        self._commands.put((command, outcome))
        if self._is_closed:
            self._refuse_waiting()
        return outcome

    def _require(self, name: str) -> None:
        if name not in self._session.cameras or name in dict(self._leaving):
            raise UsageError(f"there is no camera called {name!r}")

    def _forget(self, name: str) -> None:
        session = self._session
        self._views.pop(name, None)
        session.answers.remove(name)
        self._last_numbers[name] = session.cameras[name].last_numbers
        session.cameras = {key: value for key, value in session.cameras.items() if key != name}
        session.plans = {key: value for key, value in session.plans.items() if key != name}
        session.running = {key: value for key, value in session.running.items() if key != name}
