"""Passes each camera's reports to its status, the files, the totals and the caller."""

import atexit
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from afss.actors.stage import START_UP
from afss.answers.events import Event
from afss.engine.clock import WallClock
from afss.engine.errors import AfssError
from afss.engine.feeds.batch import State
from afss.handover import Handover
from afss.results import FrameResult, frame_results
from afss.status import CameraStatus, OverloadNotice

if TYPE_CHECKING:
    from afss.actors.reports import Report
    from afss.actors.supervisor import Supervisor
    from afss.session import Session

_STOP_SECONDS = 5.0
_SUMMARY_SECONDS = 10.0
_REVIEW_SECONDS = 0.5

log = logging.getLogger("afss")


class Collector:
    def __init__(
        self, session: "Session", supervisor: "Supervisor", handover: Handover, wants_results: bool
    ) -> None:
        self._session, self._supervisor = session, supervisor
        self._handover, self._wants_results = handover, wants_results
        self._clock, self._overload = WallClock(), OverloadNotice()
        self._summary_due = self._review_due = 0.0
        self._is_left = False
        self._failure: Exception | None = None

    @contextmanager
    def collecting(self, deadline: float) -> Iterator[None]:
        """Collect in a thread of its own. Leaving stops the cameras, and raises what failed."""
        thread = threading.Thread(
            target=self._collect, args=[deadline], name="collect", daemon=True
        )

        def leave() -> None:
            self._is_left = True
            self._handover.abandon()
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

    def _collect(self, deadline: float) -> None:
        session, supervisor = self._session, self._supervisor
        stuck = None
        try:
            while (
                (supervisor.is_busy or session.is_endless)
                and time.monotonic() < deadline
                and not (session.stop_requested.is_set() or self._is_left or stuck)
            ):
                session.controls.apply(supervisor)
                delivery = session.answers.delivery
                supervisor.pause_recordings(delivery.is_backed_up or self._handover.is_backed_up)
                self._step()
                if delivery.stuck and {s.is_live for s in session.cameras.values()} == {False}:
                    stuck = delivery.stuck
            self._wind_down()
            if stuck:
                raise AfssError(stuck)
        except Exception as error:
            self._failure = error
        finally:
            self._handover.end()

    def _wind_down(self) -> None:
        """Collect the results that are under way, unless that takes too long."""
        self._supervisor.stop(list(self._session.cameras))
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
            self._session.write_summary()

    def _review(self) -> None:
        """What no report tells of."""
        live = [status for status in self._session.cameras.values() if status.is_live]
        self._overload.review(live)
        for status in live:
            if status.state is State.RUNNING and (update := status.check()).transitions:
                self._pass_on(status, [], self._session.answers.take(status.name, update, None))
        if (step := self._clock.update()) and live:
            way = "forward" if step > 0 else "back"
            log.warning("The clock stepped %s by %.0f s, and times follow it", way, abs(step))

    def _take(self, report: "Report") -> None:
        """All is written before it is passed on, so that leaving the loop loses nothing."""
        session, outcome, started = self._session, report.outcome, time.thread_time()
        status, results = session.cameras[report.camera], []
        update = status.note(report.condition, outcome)
        if outcome:
            results = list(frame_results(status.name, outcome.settled, session.model.classes))
            if outcome.preview:
                session.controls.show(outcome.preview, results)
        if session.folder:
            if results and not session.folder.write(status.name, results):
                status.unrecorded += len(results)
            if status.state.is_final:
                session.folder.finish(status.name)
        events = session.answers.take(status.name, update, outcome)
        session.start_up_cpu_seconds += report.cpu_seconds.pop(START_UP, 0)
        for role, seconds in {**report.cpu_seconds, "output": time.thread_time() - started}.items():
            status.cpu_seconds[role] += seconds
        self._pass_on(status, results, events)

    def _pass_on(
        self, status: CameraStatus, results: Sequence[FrameResult], events: Sequence[Event]
    ) -> None:
        for sink in self._session.event_sinks:
            for event in events:
                sink(event)
        wants_events = self._session.listeners or not self._wants_results
        self._handover.put(
            status, results if self._wants_results else (), events if wants_events else ()
        )
