"""Keeps a live source connected, and queues its packets as they arrive.

It does not decode, so it never falls behind the socket and arrival times are true.
"""

import random
import threading
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import av

from afss.engine.errors import SourceError, describe
from afss.engine.feeds.batch import State
from afss.engine.video.decoding import nominal_fps, pixel_aspect, video_stream
from afss.engine.video.files import open_file
from afss.engine.video.sources import Kind, Source

TIMEOUT_SECONDS = 10.0
_FIRST_RETRY_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 5.0
# Cameras lock out a client that keeps sending a wrong password.
_LOGIN_RETRY_SECONDS = 30.0
_MAX_QUEUE_SECONDS = 4.0
_MAX_QUEUE_BYTES = 64 << 20
_MAX_QUEUE_PACKETS = 2000
# These carry no timestamps, and FFmpeg makes some up.
_UNTIMED_FORMATS = ("mpjpeg", "mjpeg", "jpeg_pipe", "image2", "image2pipe", "h264", "hevc")
_QUICK_START = {"analyzeduration": "500000", "fpsprobesize": "0"}
_LOGIN_ERRORS = (av.HTTPUnauthorizedError, av.HTTPForbiddenError)


@dataclass(frozen=True, eq=False)
class Connection:
    """What decoding needs. None of it touches the container, which only its reader may do."""

    decoder: av.VideoCodecContext
    fps: float
    pixel_aspect: float
    has_timestamps: bool


class Arrival(NamedTuple):
    packet: av.Packet
    connection: Connection
    at: float
    """On the monotonic clock."""
    lost_before: int
    """Packets that the queue had no room for, just before this one."""


def open_live(source: Source) -> av.container.InputContainer:
    if source.kind in (Kind.REPLAY, Kind.LOOP):
        return open_file(Path(source.address))
    options = _QUICK_START
    if source.address.startswith("rtsp"):
        options = {**options, "rtsp_transport": "tcp", "allowed_media_types": "video"}
    return av.open(
        source.address,
        format="v4l2" if source.kind is Kind.WEBCAM else None,
        options=options,
        timeout=TIMEOUT_SECONDS,
        metadata_errors="replace",
    )


def explain(error: Exception) -> str:
    """The cause in a user's words. PyAV's own message holds the URL, password included."""
    if isinstance(error, _LOGIN_ERRORS):
        return "the user name or password was refused"
    if isinstance(error, av.HTTPNotFoundError):
        return "the server has no stream at this path"
    if isinstance(error, TimeoutError | av.ExitError):
        return f"no answer for {TIMEOUT_SECONDS:g} s"
    if isinstance(error, av.FFmpegError):
        return str(error.strerror)
    return describe(error)


class Receiver:
    def __init__(self, source: Source, fast_decode: bool | None) -> None:
        self._source, self._fast_decode = source, fast_decode
        self.state = State.CONNECTING
        self.error: str | None = None
        self.waiting_for: str | None = None
        """What it lacks while it is connected and has nothing to give."""
        self._queue: deque[Arrival] = deque()
        self._queued_bytes = 0
        self._changed = threading.Condition()
        self._closed = threading.Event()
        threading.Thread(target=self._stay_connected, name="receive", daemon=True).start()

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
        retry = _FIRST_RETRY_SECONDS
        while not self._closed.is_set():
            started, longest = time.monotonic(), _LONGEST_RETRY_SECONDS
            try:
                with open_live(self._source) as container:
                    is_recording = self._receive(container)
                if self._source.kind is Kind.LOOP:
                    continue
                if is_recording:
                    self.state = State.FINISHED
                    return
                cause = "the stream ended"
            except Exception as error:
                # FFmpeg blames the data when a deadline ends an RTSP handshake.
                never_opened = self.state is not State.RUNNING
                is_mute = never_opened and time.monotonic() - started >= TIMEOUT_SECONDS
                cause = explain(
                    TimeoutError() if is_mute and isinstance(error, av.FFmpegError) else error
                )
                if isinstance(error, _LOGIN_ERRORS):
                    longest = _LOGIN_RETRY_SECONDS
            if self.state is State.RUNNING and time.monotonic() - started > longest:
                retry = _FIRST_RETRY_SECONDS
            self.waiting_for = None
            self.error, self.state = f"{self._source.label}: {cause}", State.OFFLINE
            # The jitter keeps cameras that failed together from all returning at once.
            self._closed.wait(retry * random.uniform(0.8, 1))
            retry = min(retry * 2, longest)

    def _receive(self, container: av.container.InputContainer) -> bool:
        """Queue packets until the stream ends. Returns whether it was a recording."""
        stream = video_stream(container, self._fast_decode)
        source, fps = self._source, nominal_fps(stream)
        is_recording = source.kind in (Kind.REPLAY, Kind.LOOP) or (
            source.address.startswith("http") and bool(container.duration)
        )
        has_timestamps = container.format.name not in _UNTIMED_FORMATS
        connection = Connection(stream.codec_context, fps, pixel_aspect(stream), has_timestamps)
        last_picture = due = time.monotonic()
        has_key_frame = False
        # Every stream is read, since sound would keep the read timeout from ever firing.
        for packet in container.demux():
            now = time.monotonic()
            if self._closed.is_set():
                break
            if packet.stream_index != stream.index or not packet.size:
                if now - last_picture > TIMEOUT_SECONDS:
                    raise SourceError(f"no picture for {TIMEOUT_SECONDS:g} s")
                continue
            if is_recording:
                self._closed.wait(due - now)
                due += float(packet.duration * packet.time_base) if packet.duration else 1 / fps
            last_picture = time.monotonic()
            has_key_frame = has_key_frame or packet.is_keyframe
            self.waiting_for = None if has_key_frame else "Waiting for a key frame"
            if has_key_frame:
                self._push(packet, connection, last_picture)
        if is_recording:
            if not has_key_frame:
                raise SourceError("it holds no picture")
            self._closed.wait(due - time.monotonic())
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
            self.state = State.RUNNING
            self._changed.notify()
