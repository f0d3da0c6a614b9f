"""The latest events and their pictures, for the page and for streams."""

import asyncio
import threading
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable
from itertools import islice
from typing import Any, NamedTuple

import orjson

from afss.events.event import Event
from afss.run.controls import View

MAX_EVENTS = 2000
MAX_PICTURES = 300
_CHECK_SECONDS = 0.1
_KEEP_ALIVE_SECONDS = 15.0
_NEAR_SECONDS = 1.0

Record = dict[str, Any]


class _Crop(NamedTuple):
    """Stands in for a snapshot. It is cut only if somebody asks for it."""

    view: View
    box: tuple[float, ...]

    def jpeg(self) -> bytes:
        import cv2
        import numpy as np

        image = cv2.imdecode(np.frombuffer(self.view.jpeg, np.uint8), cv2.IMREAD_COLOR)
        assert image is not None
        size = np.array(image.shape[1::-1])
        corners = np.reshape(self.box, (2, 2)) * size / self.view.size
        side = int(min(max(1.6 * np.ptp(corners, axis=0).max(), 64), *size))
        left, top = np.clip(corners.mean(axis=0) - side / 2, 0, size - side).astype(int)
        return cv2.imencode(".jpg", image[top : top + side, left : left + side])[1].tobytes()


class EventLog:
    def __init__(self, last_view: Callable[[str], View | None]) -> None:
        self.is_closed = False
        self._last_view = last_view
        self._lock = threading.Lock()
        self._records: deque[Record] = deque(maxlen=MAX_EVENTS)
        self._pictures: dict[str, bytes | _Crop] = {}
        self._counts: Counter[str] = Counter()

    def add(self, event: Event) -> None:
        picture = event.snapshot or self._crop_for(event)
        with self._lock:
            self._records.append(event.to_record())
            self._counts[event.type] += 1
            if picture:
                self._pictures[event.id] = picture
                if len(self._pictures) > MAX_PICTURES:
                    del self._pictures[next(iter(self._pictures))]

    def counts(self) -> dict[str, int]:
        with self._lock:
            return dict(self._counts)

    def latest(self, limit: int, wanted: Callable[[Record], bool]) -> list[Record]:
        """Newest first."""
        with self._lock:
            found = islice(filter(wanted, reversed(self._records)), limit)
            return [{**record, "has_picture": record["id"] in self._pictures} for record in found]

    def picture(self, event_id: str) -> bytes | None:
        picture = self._pictures.get(event_id)
        return picture.jpeg() if isinstance(picture, _Crop) else picture

    async def stream(
        self, last_id: str | None, wanted: Callable[[Record], bool]
    ) -> AsyncIterator[bytes]:
        """Server-sent events. A reader keeps only a position, so a slow one costs nothing."""
        with self._lock:
            position, ids = self._counts.total(), [record["id"] for record in self._records]
        yield b"retry: 2000\n\n"
        if last_id in ids:
            position -= len(ids) - 1 - ids.index(last_id)
        elif last_id:
            position -= len(ids)
            yield _gap(None)
        quiet = 0.0
        while True:
            is_last = self.is_closed
            with self._lock:
                due = self._counts.total() - position
                records = list(islice(reversed(self._records), due))[::-1]
            position += due
            if due > len(records):
                yield _gap(due - len(records))
            if messages := b"".join(map(_message, filter(wanted, records))):
                yield messages
            if is_last:
                return
            await asyncio.sleep(_CHECK_SECONDS)
            quiet += _CHECK_SECONDS
            if quiet > _KEEP_ALIVE_SECONDS:
                quiet = 0.0
                yield b":\n\n"

    def _crop_for(self, event: Event) -> _Crop | None:
        view = self._last_view(event.camera)
        if view is None or abs(view.result.time - event.time) > _NEAR_SECONDS:
            return None
        boxes = (track.box for track in view.result.tracks if track.id == event.track_id)
        box = next(boxes, event.box)
        return _Crop(view, box) if box else None


def _message(record: Record) -> bytes:
    return b"id: %b\ndata: %b\n\n" % (record["id"].encode(), orjson.dumps(record))


def _gap(missed: int | None) -> bytes:
    return b"event: gap\ndata: %b\n\n" % orjson.dumps({"missed": missed})
