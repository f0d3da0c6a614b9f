"""Changes to a run while it goes on, and pictures from it, for use from other threads."""

import queue
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from afss.config.settings import CameraConfig
from afss.counts.identity import Renames
from afss.engine.capture.snapshots import Preview
from afss.engine.errors import AfssError, UsageError
from afss.engine.geometry import Size
from afss.results.frames import FrameResult
from afss.run.site import Site

if TYPE_CHECKING:
    from afss.actors.cluster.supervisor import Supervisor

_WATCH_SECONDS = 6.0

Command = Callable[["Supervisor"], str | None]
"""Returns the name of a camera that must be gone before the command counts as done."""


class View(NamedTuple):
    """A recent picture with its own result."""

    jpeg: bytes
    size: Size
    result: FrameResult


class Controls:
    """Commands run in the thread that collects results, within a fraction of a second."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._commands: queue.SimpleQueue[tuple[Command, Future[None]]] = queue.SimpleQueue()
        self._is_closed = False
        self._views: dict[str, View] = {}
        self._wanted: set[str] = set()
        self._renewed: set[str] = set()
        self._renewed_at = 0.0
        self._leaving: list[tuple[str, Future[None]]] = []

    def add_camera(self, name: str, section: CameraConfig) -> "Future[None]":
        return self._submit(
            lambda supervisor: supervisor.add(*self._site.add_camera(name, section))
        )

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
            self._require(name)
            supervisor.update(self._site.redraw(name, section, renames or {}))

        return self._submit(redraw)

    def view(self, name: str) -> View | None:
        """The camera's latest picture. Pictures are made only for a while after each call."""
        if name in self._site.cameras:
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
            if self._site.cameras[name].state.is_final:
                self._views.pop(name, None)
                self._site.remove_camera(name)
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
        if name not in self._site.cameras or name in dict(self._leaving):
            raise UsageError(f"there is no camera called {name!r}")
