"""Finds the JPEG images in a stream of bytes.

Cameras get the boundaries, types and lengths of multipart replies wrong in every way, so those are
ignored. An image's own markers say where it starts and ends.
"""

import re

from afss.engine.errors import SourceError

MAX_IMAGE_BYTES = 32 << 20
START = b"\xff\xd8\xff"
_START_OF_IMAGE, _END_OF_IMAGE = 0xD8, 0xD9
# Less stuffed bytes, restart markers and padding.
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")


class JpegSplitter:
    def __init__(self) -> None:
        self._unread = bytearray()
        self._scanned = 0
        """How much of the image at the front is known not to hold its end. 0 between images."""

    def feed(self, data: bytes) -> list[bytes]:
        self._unread += data
        images = []
        while size := self._size_of_next():
            images.append(bytes(self._unread[:size]))
            del self._unread[:size]
            self._scanned = 0
        if len(self._unread) > MAX_IMAGE_BYTES:
            raise SourceError(f"an image is over the limit of {MAX_IMAGE_BYTES >> 20} MiB")
        return images

    def _size_of_next(self) -> int | None:
        unread = self._unread
        if not self._scanned:
            start = unread.find(START)
            del unread[: start if start >= 0 else 1 - len(START)]
            if start < 0:
                return None
            self._scanned = 2
        while marker := _MARKER.search(unread, self._scanned):
            kind, end = unread[marker.start() + 1], marker.end()
            if kind == _END_OF_IMAGE:
                return end
            if kind == _START_OF_IMAGE:
                # Some cameras leave the end marker out.
                return marker.start()
            if end + 2 > len(unread):
                self._scanned = marker.start()
                return None
            # A segment is skipped whole, as it may hold a thumbnail with markers of its own.
            self._scanned = end + int.from_bytes(unread[end : end + 2])
        self._scanned = max(self._scanned, len(unread) - 1)
        return None
