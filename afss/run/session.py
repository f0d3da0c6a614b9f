"""The run as its caller sees it: a loop over results or events."""

import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING, Any, Self, TypeVar

from afss.engine.errors import AfssError, WriteError, describe
from afss.events.event import Event
from afss.health.status import CameraStatus
from afss.results.frames import FrameResult
from afss.run.collector import Collector
from afss.run.controls import Controls
from afss.run.output_queue import OutputQueue
from afss.run.site import Site

if TYPE_CHECKING:
    from afss.actors.cluster.supervisor import Supervisor

# Up to here, a second detector, or warming up every input size, takes longer than the whole job.
_FEW_FRAMES = 100

Item = TypeVar("Item", FrameResult, Event)
Frontend = Callable[[Site, Controls], AbstractContextManager[None]]
"""Something that shows and changes a run for as long as that lasts, such as the live page."""


class Session:
    """Runs when iterated.

    Each camera's results come in frame order. If a source failed, `SourceError` is raised after
    the last result of the others. Leaving the loop stops the run and keeps what was done.
    """

    def __init__(self, site: Site, frontend: Frontend | None = None) -> None:
        self.site, self._frontend = site, frontend
        self.config, self.model, self.answers = site.config, site.model, site.answers
        self.controls = Controls(site)
        self._listeners: list[Callable[[Event], None]] = []
        self._stop_requested = threading.Event()
        self._iterator: weakref.ref[Generator[Any]] | None = None

    @property
    def cameras(self) -> dict[str, CameraStatus]:
        return self.site.cameras

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of `summary.json`."""
        return self.site.summary

    def __iter__(self) -> Iterator[FrameResult]:
        return self._start(FrameResult)

    def events(self) -> Iterator[Event]:
        """Run, yielding events in place of frames."""
        return self._start(Event)

    def on_event(self, listener: Callable[[Event], None]) -> None:
        """Have each event passed to `listener`, in the thread that iterates."""
        self._listeners.append(listener)

    def stop(self) -> None:
        """End the run soon. Safe from any thread, and from a signal handler."""
        self._stop_requested.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if iterator := self._iterator and self._iterator():
            iterator.close()

    def _start(self, kind: type[Item]) -> Iterator[Item]:
        if self.site.started_at is not None:
            raise AfssError("a run can be iterated only once")
        self.site.started_at = time.monotonic()
        iterator = self._run(kind, self.site.started_at + (self.config.duration or inf))
        # A strong reference would keep the run going after its loop was left.
        self._iterator = weakref.ref(iterator)
        return iterator

    def _run(self, kind: type[Item], deadline: float) -> Generator[Item]:
        # A frontend can add a camera to a run that has none.
        is_endless = bool(self._frontend) and all(s.is_live for s in self.cameras.values())
        outputs = OutputQueue(kind is FrameResult, lambda: kind is Event or bool(self._listeners))
        with ExitStack() as cleanup:
            self._open_outputs(cleanup)
            try:
                collector = Collector(
                    self.site, self.controls, self._start_cameras(cleanup), outputs
                )
                with collector.collecting(deadline, self._stop_requested, is_endless):
                    for item in outputs:
                        self._tell_listeners(item)
                        if isinstance(item, kind):
                            yield item
            except Exception as error:
                # A service manager signals Ray's processes together with this one.
                if isinstance(error, WriteError) or not self._stop_requested.wait(0.2):
                    self.site.error = describe(error)
                    raise
        self.site.raise_failures()

    def _tell_listeners(self, item: FrameResult | Event) -> None:
        if isinstance(item, Event):
            for listener in self._listeners:
                listener(item)

    def _open_outputs(self, cleanup: ExitStack) -> None:
        site = self.site
        if self._frontend:
            cleanup.enter_context(self._frontend(site, self.controls))
        cleanup.callback(self.controls.close)
        if site.folder:
            site.folder.open()
            cleanup.callback(site.folder.close)
        with ExitStack() as if_failed:
            if_failed.callback(site.answers.close)
            site.running = site.answers.open()
            if_failed.pop_all()
        cleanup.callback(site.conclude, self._stop_requested.is_set)

    def _start_cameras(self, cleanup: ExitStack) -> "Supervisor":
        from afss.actors.cluster.connection import Cluster
        from afss.actors.cluster.supervisor import Supervisor

        site, settings = self.site, self.config.ray
        cluster = cleanup.enter_context(Cluster.joined(settings.address))
        frames = sum(self.cameras[name].expected_frames or inf for name in site.running)
        is_brief = 0 < frames <= _FEW_FRAMES
        detectors = settings.detectors or (1 if is_brief else None)
        model = replace(self.model, is_warmed_up=not is_brief)
        supervisor = Supervisor(cluster, model, detectors, settings.parallel_files)
        cleanup.callback(supervisor.close)
        for camera in site.running.values():
            supervisor.add(camera, *(site.folder.begin(camera) if site.folder else ()))
        return supervisor
