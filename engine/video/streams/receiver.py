"""Keeps a live source connected, and queues its packets as they arrive.

It does not decode, so it never falls behind the socket and arrival times are true.
"""

import random
import threading
import time
from collections import deque
from contextlib import closing
from math import inf
from typing import NamedTuple

import av

from afss.engine.errors import SourceError
from afss.engine.system.backoff import Backoff
from afss.engine.video.sources import Source, SourceKind
from afss.engine.video.state import State
from afss.engine.video.streams.causes import explain
from afss.engine.video.streams.pacing import paced
from afss.engine.video.streams.packets import Connection, Packets, no_picture
from afss.engine.video.streams.reader import reader_of

_FIRST_RETRY_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 5.0
# Most cameras send a key frame sooner, and then the wait is not worth a word.
_USUAL_KEY_FRAME_SECONDS = 2.0
_MAX_QUEUE_SECONDS = 4.0
_MAX_QUEUE_BYTES = 64 << 20
_MAX_QUEUE_PACKETS = 2000


class Arrival(NamedTuple):
    packet: av.Packet
    connection: Connection
    at: float
    """On the monotonic clock."""
    lost_before: int
    """Packets that the queue had no room for, just before this one."""


class Receiver:
    def __init__(self, source: Source, fast_decode: bool | None) -> None:
        self._source, self._fast_decode = source, fast_decode
        self._is_file = source.kind in (SourceKind.REPLAY, SourceKind.LOOP)
        self._state = State.CONNECTING
        self._error: str | None = None
        self.waiting_for: str | None = None
        """What it lacks while it is connected and has nothing to give."""
        self._heard_at, self._silence_limit = 0.0, inf
        self._queue: deque[Arrival] = deque()
        self._queued_bytes = 0
        self._changed = threading.Condition()
        self._closed = threading.Event()
        threading.Thread(target=self._stay_connected, name="receive", daemon=True).start()

    @property
    def state(self) -> State:
        return State.OFFLINE if self._is_silent() else self._state

    @property
    def error(self) -> str | None:
        """The cause of the latest outage."""
        if self._is_silent():
            self._error = f"{self._source.label}: {no_picture(self._silence_limit)}"
        return self._error

    def _is_silent(self) -> bool:
        """Judged here and by the clock, as the thread that reads may be stuck in a read."""
        is_overdue = time.monotonic() - self._heard_at > self._silence_limit
        return self._state is State.RUNNING and is_overdue

    def close(self) -> None:
        """Returns at once. A blocked read ends at its deadline."""
        self._closed.set()

    def wait(self, seconds: float) -> bool:
        """Whether a packet is there, or comes in this time."""
        with self._changed:
            return bool(self._changed.wait_for(lambda: self._queue, seconds))

    def take(self) -> list[Arrival]:
        with self._changed:
            arrivals = list(self._queue)
            self._queue.clear()
            self._queued_bytes = 0
        return arrivals

    def _stay_connected(self) -> None:
        connect = reader_of(self._source, self._fast_decode, self._closed, self._announce)
        retry = Backoff(_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS)
        while not self._closed.is_set():
            started = time.monotonic()
            try:
                with closing(paced(connect(), self._closed)) as packets:
                    is_recording = self._receive(packets)
                if self._source.kind is SourceKind.LOOP:
                    continue
                if is_recording:
                    self._state = State.FINISHED
                    return
                cause = "the stream ended"
            except Exception as error:
                cause = explain(error)
            if self._state is State.RUNNING and time.monotonic() - started > _LONGEST_RETRY_SECONDS:
                retry.reset()
            self.waiting_for = None
            self._error, self._state = f"{self._source.label}: {cause}", State.OFFLINE
            # The jitter keeps cameras that failed together from all returning at once.
            self._closed.wait(retry.seconds * random.uniform(0.8, 1))
            retry.lengthen()

    def _announce(self, waiting_for: str) -> None:
        """After an outage its cause says more, until there is a sign of video."""
        if self._state is State.CONNECTING:
            self.waiting_for = waiting_for

    def _receive(self, packets: Packets) -> bool:
        """Queue packets until the stream ends. Returns whether it was a recording."""
        current: Connection | None = None
        has_key_frame, joined_at = False, 0.0
        for packet, connection in packets:
            now = time.monotonic()
            if self._closed.is_set():
                break
            if connection is not current:
                current, has_key_frame, joined_at = connection, False, now
            has_key_frame = has_key_frame or packet.is_keyframe
            if has_key_frame:
                self._heard_at, self.waiting_for = now, None
                self._silence_limit = inf if self._is_file else connection.silence_limit
                self._push(packet, connection, now)
            elif now - joined_at > _USUAL_KEY_FRAME_SECONDS:
                self.waiting_for = "Waiting for a key frame"
        is_recording = current.is_recording if current else self._is_file
        if is_recording and not has_key_frame:
            raise SourceError("it holds no picture")
        return is_recording

    def _push(self, packet: av.Packet, connection: Connection, now: float) -> None:
        with self._changed:
            queue, lost = self._queue, 0
            # Age counts only at a key frame, as what follows a gap elsewhere cannot be decoded.
            if queue and (
                (packet.is_keyframe and now - queue[0].at > _MAX_QUEUE_SECONDS)
                or self._queued_bytes > _MAX_QUEUE_BYTES
                or len(queue) > _MAX_QUEUE_PACKETS
            ):
                lost = sum(1 + arrival.lost_before for arrival in queue)
                queue.clear()
                self._queued_bytes = 0
            queue.append(Arrival(packet, connection, now, lost))
            self._queued_bytes += packet.size
            self._state = State.RUNNING
            self._changed.notify()
