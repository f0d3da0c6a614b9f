"""Carries results and events from the thread that collects them to the caller's loop.

Counting, recording and health thus go on at the cameras' pace, however slow that loop is.
"""

import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Sequence

from afss.events.event import Event
from afss.health.status import CameraStatus
from afss.results.frames import FrameResult

_STALE_SECONDS = 2.0
# Recordings pause at these. What they have under way still arrives, and is bounded itself.
_MANY_RESULTS, _MANY_EVENTS = 1000, 500
# No event is dropped, so past this the collecting waits, and the live cameras drop frames.
_MAX_EVENTS = 5000


class OutputQueue:
    def __init__(self, wants_results: bool, wants_events: Callable[[], bool]) -> None:
        """The caller may begin to listen for events while the run goes on."""
        self._wants_results, self._wants_events = wants_results, wants_events
        self._events: deque[Event] = deque()
        self._results: OrderedDict[str, deque[tuple[float, FrameResult]]] = OrderedDict()
        self._statuses: dict[str, CameraStatus] = {}
        self._changed = threading.Condition()
        self._is_ended = self._is_abandoned = False

    @property
    def is_backed_up(self) -> bool:
        """Whether recordings should wait."""
        with self._changed:
            waiting = sum(
                len(results)
                for name, results in self._results.items()
                if not self._statuses[name].is_live
            )
            return waiting > _MANY_RESULTS or len(self._events) > _MANY_EVENTS

    def put(
        self, status: CameraStatus, results: Sequence[FrameResult], events: Sequence[Event]
    ) -> None:
        results = results if self._wants_results else ()
        events = events if self._wants_events() else ()
        with self._changed:
            self._changed.wait_for(lambda: len(self._events) < _MAX_EVENTS or self._is_abandoned)
            if self._is_abandoned:
                return
            self._events += events
            if results:
                now, self._statuses[status.name] = time.monotonic(), status
                self._results.setdefault(status.name, deque()).extend((now, r) for r in results)
                self._drop_stale(status.name)
            if results or events:
                self._changed.notify_all()

    def end(self) -> None:
        """Nothing more will be put."""
        with self._changed:
            self._is_ended = True
            self._changed.notify_all()

    def abandon(self) -> None:
        """Nothing more will be taken."""
        with self._changed:
            self._is_abandoned = True
            self._changed.notify_all()

    def __iter__(self) -> Iterator[FrameResult | Event]:
        while item := self._take():
            yield item

    def _take(self) -> FrameResult | Event | None:
        """Events first. Cameras take turns, so that a slow loop starves none of them."""
        with self._changed:
            self._changed.wait_for(lambda: self._events or self._results or self._is_ended)
            if self._events:
                self._changed.notify_all()
                return self._events.popleft()
            if not self._results:
                return None
            name = next(iter(self._results))
            self._drop_stale(name)
            _, result = self._results[name].popleft()
            if self._results[name]:
                self._results.move_to_end(name)
            else:
                del self._results[name]
            return result

    def _drop_stale(self, name: str) -> None:
        status, results = self._statuses[name], self._results[name]
        if status.is_live:
            oldest = time.monotonic() - _STALE_SECONDS
            while len(results) > 1 and results[0][0] < oldest:
                results.popleft()
                status.passed_over += 1
