"""Hands packets on at the pace at which they were filmed, however they came."""

import queue
import threading
import time
from collections import deque
from contextlib import closing, suppress
from itertools import chain

from afss.engine.video.streams.packets import TIMEOUT_SECONDS, Packets, Video

_MAX_HELD_PACKETS = 4000
_REMEMBERED_SECONDS = 60.0
_POLL_SECONDS = 0.25


def paced(packets: Packets, stopped: threading.Event) -> Packets:
    """Ends early once `stopped` is set."""
    started = time.monotonic()
    first = next(packets, None)
    if first is None:
        return
    if first.connection.burst_seconds is not None:
        yield from _spread(first, packets, started, stopped)
        return
    due = time.monotonic()
    with closing(packets):
        for video in chain([first], packets):
            yield video
            if video.connection.is_recording:
                due += video.seconds
                stopped.wait(due - time.monotonic())


def _spread(first: Video, rest: Packets, started: float, stopped: threading.Event) -> Packets:
    """A thread reads on meanwhile, so that the next burst is there when this one runs out."""
    held: queue.Queue[tuple[float, Video] | Exception | None] = queue.Queue(_MAX_HELD_PACKETS)
    abandoned = threading.Event()

    def hold(item: tuple[float, Video] | Exception | None) -> bool:
        while not abandoned.is_set():
            with suppress(queue.Full):
                held.put(item, timeout=_POLL_SECONDS)
                return True
        return False

    def read() -> None:
        schedule = BurstSchedule(started)
        try:
            with closing(rest):
                for video in chain([first], rest):
                    if not hold((schedule.due(video, time.monotonic()), video)):
                        return
            hold(None)
        except Exception as error:
            hold(error)

    threading.Thread(target=read, name="read ahead", daemon=True).start()
    try:
        while (item := held.get()) is not None:
            if isinstance(item, Exception):
                raise item
            due, video = item
            if stopped.wait(due - time.monotonic()):
                return
            yield video
    finally:
        abandoned.set()


class BurstSchedule:
    """When each packet of a source that sends in bursts is due."""

    def __init__(self, started: float) -> None:
        self._due = self._read_at = started
        self._last: Video | None = None
        self._pauses: deque[tuple[float, float]] = deque()

    def due(self, video: Video, now: float) -> float:
        # The limit bounds the delay when a camera's timestamps run faster than time does.
        limit = max(video.connection.burst_seconds or 0, 2 * self._longest_pause(now))
        self._due = min(max(self._due + self._step(video), now), now + limit)
        self._last = video
        return self._due

    def _step(self, video: Video) -> float:
        if (last := self._last) is None:
            return 0
        before, packet = last.packet.dts, video.packet
        if last.connection is video.connection and before is not None and packet.dts is not None:
            step = float((packet.dts - before) * packet.time_base)
            if 0 <= step <= TIMEOUT_SECONDS:
                return step
        return last.seconds

    def _longest_pause(self, now: float) -> float:
        """Between two reads, of late. Each pause that is kept is longer than all after it."""
        pause, pauses, self._read_at = now - self._read_at, self._pauses, now
        while pauses and pauses[-1][1] <= pause:
            pauses.pop()
        pauses.append((now, pause))
        while pauses[0][0] < now - _REMEMBERED_SECONDS:
            pauses.popleft()
        return pauses[0][1]
