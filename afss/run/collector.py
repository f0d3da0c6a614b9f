"""Passes each camera's reports to its status, the files, the totals and the caller."""

import atexit
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from afss.actors.transport.answer import START_UP
from afss.engine.errors import AfssError
from afss.engine.overload.notice import OverloadNotice
from afss.engine.system.clock import WallClock
from afss.engine.video.state import State
from afss.events.event import Event
from afss.health.status import CameraStatus
from afss.results.frames import FrameResult, frame_results
from afss.run.controls import Controls
from afss.run.output_queue import OutputQueue
from afss.run.site import Site

if TYPE_CHECKING:
    from afss.actors.cluster.supervisor import Supervisor
    from afss.actors.reports import Report

_STOP_SECONDS = 5.0
_SUMMARY_SECONDS = 10.0
_REVIEW_SECONDS = 0.5

log = logging.getLogger("afss")


class Collector:
    def __init__(
        self, site: Site, controls: Controls, supervisor: "Supervisor", outputs: OutputQueue
    ) -> None:
        self._site, self._supervisor = site, supervisor
        self._controls, self._outputs = controls, outputs
        self._clock, self._overload = WallClock(), OverloadNotice()
        self._summary_due = self._review_due = 0.0
        self._is_left = False
        self._failure: Exception | None = None

    @contextmanager
    def collecting(
        self, deadline: float, stop: threading.Event, is_endless: bool
    ) -> Iterator[None]:
        """Collect in a thread of its own. Leaving stops the cameras, and raises what failed."""
        thread = threading.Thread(
            target=self._collect, args=[deadline, stop, is_endless], name="collect", daemon=True
        )

        def leave() -> None:
            self._is_left = True
            self._outputs.abandon()
            thread.join()

        # A script may end with its loop half done. Ray stops then, and must not be called again.
        atexit.register(leave)
        thread.start()
        try:
            yield
        finally:
            atexit.unregister(leave)
            leave()
            if self._failure:
                raise self._failure

    def _collect(self, deadline: float, stop: threading.Event, is_endless: bool) -> None:
        site, supervisor = self._site, self._supervisor
        stuck = None
        try:
            while (
                (supervisor.is_busy or is_endless)
                and time.monotonic() < deadline
                and not (stop.is_set() or self._is_left or stuck)
            ):
                self._controls.apply(supervisor)
                dispatcher = site.answers.dispatcher
                supervisor.pause_recordings(dispatcher.is_backed_up or self._outputs.is_backed_up)
                self._step()
                if dispatcher.stuck and {s.is_live for s in site.cameras.values()} == {False}:
                    stuck = dispatcher.stuck
            self._wind_down()
            if stuck:
                raise AfssError(stuck)
        except Exception as error:
            self._failure = error
        finally:
            self._outputs.end()

    def _wind_down(self) -> None:
        """Collect the results that are under way, unless that takes too long."""
        self._supervisor.stop(list(self._site.cameras))
        deadline = time.monotonic() + _STOP_SECONDS
        while self._supervisor.is_busy and time.monotonic() < deadline:
            self._step()

    def _step(self) -> None:
        for report in self._supervisor.poll():
            self._take(report)
        if (now := time.monotonic()) >= self._review_due:
            self._review_due = now + _REVIEW_SECONDS
            self._review()
        if now >= self._summary_due:
            self._summary_due = now + _SUMMARY_SECONDS
            self._site.write_summary()

    def _review(self) -> None:
        """What no report tells of."""
        live = [status for status in self._site.cameras.values() if status.is_live]
        self._overload.review({status.shedding for status in live})
        for status in live:
            if status.state is State.RUNNING and (update := status.check()).transitions:
                self._pass_on(status, [], self._site.answers.take(status.name, update, None))
        if (step := self._clock.update()) and live:
            way = "forward" if step > 0 else "back"
            log.warning("The clock stepped %s by %.0f s, and times follow it", way, abs(step))

    def _take(self, report: "Report") -> None:
        """All is written before it is passed on, so that leaving the loop loses nothing."""
        site, outcome, started = self._site, report.outcome, time.thread_time()
        status, results = site.cameras[report.camera], []
        update = status.note(report.status, outcome)
        if outcome:
            results = list(frame_results(status.name, outcome.tracked, site.model.classes))
            if outcome.preview:
                self._controls.show(outcome.preview, results)
        if site.folder:
            if results and not site.folder.write(status.name, results):
                status.unrecorded += len(results)
            if status.state.is_final:
                site.folder.finish(status.name)
        events = site.answers.take(status.name, update, outcome)
        site.start_up_cpu_seconds += report.cpu_seconds.pop(START_UP, 0)
        for role, seconds in {**report.cpu_seconds, "output": time.thread_time() - started}.items():
            status.cpu_seconds[role] += seconds
        self._pass_on(status, results, events)

    def _pass_on(
        self, status: CameraStatus, results: Sequence[FrameResult], events: Sequence[Event]
    ) -> None:
        for sink in self._site.event_sinks:
            for event in events:
                sink(event)
        self._outputs.put(status, results, events)
