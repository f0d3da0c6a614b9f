"""Cameras that send whole images: MJPEG in one reply, or a snapshot in each."""

import http.client
import io
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from afss.engine.errors import SourceError
from afss.engine.video.streams.causes import RefusedError
from afss.engine.video.streams.http_client import HttpClient, Reply
from afss.engine.video.streams.jpeg import MAX_IMAGE_BYTES, JpegSplitter
from afss.engine.video.streams.packets import (
    TIMEOUT_SECONDS,
    Packets,
    Video,
    connection_of,
    no_picture,
    open_bytes,
    packet_of,
)
from afss.engine.video.urls import Url

PNG_START = b"\x89PNG"
SNAPSHOT_FPS = 5.0
_MAX_SNAPSHOT_FPS = 30.0
# Small cameras turn a request down now and then, or serve a file that is half written.
_FAILURES_BEFORE_OUTAGE = 3


class ImageCamera:
    def __init__(
        self, url: Url, fast_decode: bool | None, fps: float | None, stopped: threading.Event
    ) -> None:
        self._url, self._fast_decode, self._stopped = url, fast_decode, stopped
        self._fps = min(fps or SNAPSHOT_FPS, _MAX_SNAPSHOT_FPS)

    def packets(self, client: HttpClient, reply: Reply) -> Packets:
        images = self._images(client, reply)
        if (first := next(images, None)) is None:
            return
        with open_bytes(io.BytesIO(first)) as container:
            connection = replace(
                connection_of(container, self._fast_decode),
                fps=self._fps,
                has_timestamps=False,
                silence_limit=max(TIMEOUT_SECONDS, 2 / self._fps),
            )
            for image in chain([first], images):
                yield Video(packet_of(image, container.streams.video[0]), connection)

    def _images(self, client: HttpClient, reply: Reply) -> Iterator[bytes]:
        """A reply that ends after one image is a snapshot, whatever its name or type."""
        due, count = time.monotonic(), 0
        for image in _images_in(reply):
            count += 1
            yield image
        if count > 1:
            return
        failures = 0
        while True:
            due = max(due + 1 / self._fps, time.monotonic())
            if self._stopped.wait(due - time.monotonic()):
                return
            try:
                yield from _images_in(client.get(self._url))
                failures = 0
            except RefusedError:
                raise
            except (SourceError, ConnectionError, http.client.HTTPException):
                failures += 1
                if failures == _FAILURES_BEFORE_OUTAGE:
                    raise


def _images_in(reply: Reply) -> Iterator[bytes]:
    """At least one."""
    if reply.peek(len(PNG_START)).startswith(PNG_START):
        yield reply.read_all(MAX_IMAGE_BYTES)
        return
    is_snapshot = 0 < (reply.length or 0) <= MAX_IMAGE_BYTES and not is_multipart(reply)
    splitter, count, deadline = JpegSplitter(), 0, time.monotonic() + TIMEOUT_SECONDS
    while data := reply.read():
        if time.monotonic() > deadline:
            raise no_picture() if count else _no_image()
        for image in splitter.feed(data):
            # A snapshot's file may go on with a preview of itself.
            if not (is_snapshot and count):
                yield image
            count, deadline = count + 1, time.monotonic() + TIMEOUT_SECONDS
    if not count:
        raise _no_image()


def is_multipart(reply: Reply) -> bool:
    is_declared = reply.header("Content-Type").lower().startswith("multipart/")
    return is_declared or reply.peek(2).lstrip().lower().startswith((b"--", b"content-"))


def _no_image() -> SourceError:
    return SourceError("its reply holds no whole JPEG image; set it to MJPEG, or use its RTSP URL")
