"""A video in one HTTP reply: a file, or a live stream in MP4, MPEG-TS, FLV or the like."""

import os
from dataclasses import replace
from itertools import islice

import av

from afss.engine.video.streams.http_client import HttpClient, Reply, skip
from afss.engine.video.streams.packets import (
    TIMEOUT_SECONDS,
    Packets,
    connection_of,
    demuxed,
    open_bytes,
)

_HEAD_BYTES = 256
_OPENING_BYTES = 1 << 16
_LONGEST_SKIP_BYTES = 1 << 20
_MATROSKA_START = b"\x1a\x45\xdf\xa3"
# A fragment is sent when it is whole. The receiver still finds a silence after its usual time.
_LONGEST_FRAGMENT_SECONDS = 30.0


class HttpVideo:
    """Remembers how far a file has played, so that a reconnect does not count its start twice."""

    def __init__(self, fast_decode: bool | None, fps: float | None) -> None:
        self._fast_decode, self._fps = fast_decode, fps
        self._file: object = None
        self._played = 0

    def packets(self, client: HttpClient, reply: Reply) -> Packets:
        body = _Body(client, reply)
        client.set_timeout(body.timeout)
        try:
            with open_bytes(body) as container:
                yield from self._packets(container, body, reply)
        except av.FFmpegError:
            if not body.failure:
                raise
        if body.failure:
            raise body.failure

    def _packets(
        self, container: av.container.InputContainer, body: "_Body", reply: Reply
    ) -> Packets:
        # A fragmented MP4 declares the length of its first fragment as its own.
        duration = None if b"mvex" in body.opening else container.duration
        is_recording = bool(body.length or duration)
        is_bursty = not is_recording and body.has_fragments
        connection = replace(
            connection_of(container, self._fast_decode, self._fps),
            is_recording=is_recording,
            burst_seconds=0 if is_bursty else None,
        )
        marks = duration, reply.header("ETag"), reply.header("Last-Modified")
        if not (is_recording and any(marks) and self._file == (body.length, marks)):
            self._file, self._played = (body.length, marks), 0
        for video in islice(demuxed(container, connection, body.timeout), self._played, None):
            if body.failure:
                # What FFmpeg held when the link failed is neither whole nor fresh.
                return
            self._played += 1
            yield video


class _Body:
    """The reply as a file. It keeps its error for later, as PyAV would print it."""

    def __init__(self, client: HttpClient, reply: Reply) -> None:
        self._client, self._reply = client, reply
        self.length = reply.length
        head = reply.peek(_HEAD_BYTES)[:_HEAD_BYTES]
        is_mp4 = head[4:8] == b"ftyp"
        self.has_fragments = not self.length and (is_mp4 or head.startswith(_MATROSKA_START))
        self.timeout = _LONGEST_FRAGMENT_SECONDS if self.has_fragments else TIMEOUT_SECONDS
        is_index_last = is_mp4 and b"moov" not in head
        has_ranges = reply.header("Accept-Ranges") == "bytes"
        self._is_seekable = bool(self.length) and (has_ranges or is_index_last)
        self._position = self._received = 0
        self.opening = b""
        self.failure: Exception | None = None

    def seekable(self) -> bool:
        return self._is_seekable

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int) -> int:
        origin = {os.SEEK_CUR: self._position, os.SEEK_END: self.length or 0}.get(whence, 0)
        self._position = origin + offset
        return self._position

    def read(self, size: int) -> bytes:
        if self.failure or (self.length and self._position >= self.length):
            return b""
        try:
            ahead = self._position - self._received
            if 0 <= ahead <= _LONGEST_SKIP_BYTES:
                skip(self._reply, ahead)
            else:
                self._reply = self._client.get(self._reply.url, self._position)
            data = self._reply.read(size)
        except Exception as error:
            self.failure = error
            return b""
        self._position = self._received = self._position + len(data)
        if len(self.opening) < _OPENING_BYTES:
            self.opening += data
        return data
