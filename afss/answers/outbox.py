"""Events on their way to one destination."""

import logging
import threading
from base64 import b64encode
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

import orjson

from afss.answers.events import Event
from afss.engine.errors import AfssError

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.25, 10.0

log = logging.getLogger("afss")


class Parcel(NamedTuple):
    id: str
    camera: str
    type: str
    body: bytes

    @classmethod
    def of(cls, event: Event) -> "Parcel":
        record = event.to_record()
        if event.snapshot:
            record["snapshot_jpeg"] = b64encode(event.snapshot).decode()
        return cls(event.id, event.camera, event.type, orjson.dumps(record))


class UnreachableError(AfssError):
    """The same event may get through later."""


class RejectedError(AfssError):
    """This event will never be taken, and must not hold up the rest."""


class Destination(Protocol):
    label: str
    """Without its secrets."""

    def open(self) -> None: ...

    def send(self, parcel: Parcel) -> None:
        """Returns once the event is acknowledged."""

    def close(self) -> None: ...


class Outbox:
    """A bounded queue that a thread of its own delivers in order. When full it drops its oldest.

    It is in memory, so that delivery goes on when the disk is full. The ledger keeps a copy.
    """

    def __init__(self, destination: Destination, max_events: int, max_bytes: float) -> None:
        self.destination, self._max_events, self._max_bytes = destination, max_events, max_bytes
        self.delivered = self.dropped = self._bytes = 0
        self.error: str | None = None
        self._parcels: deque[Parcel] = deque()
        self._changed = threading.Condition()
        self._is_closed = self._is_overflowing = False
        self._rejection: str | None = None

    def start(self, on_delivery: Callable[[], None]) -> None:
        self.destination.open()
        threading.Thread(target=self._deliver, args=[on_delivery], daemon=True).start()

    def waiting(self) -> list[Parcel]:
        with self._changed:
            return list(self._parcels)

    def put(self, parcels: list[Parcel], are_older: bool = False) -> None:
        with self._changed:
            if are_older:
                self._parcels.extendleft(reversed(parcels))
            else:
                self._parcels.extend(parcels)
            self._bytes += _size(parcels)
            while len(self._parcels) > self._max_events or self._bytes > self._max_bytes:
                self._bytes -= len(self._parcels.popleft().body)
                self.dropped += 1
                if not self._is_overflowing:
                    log.error("The queue for %s is full: its oldest events are dropped", self)
                self._is_overflowing = True
            self._changed.notify_all()

    def close(self, seconds: float) -> None:
        """Go on delivering for at most this long, unless the destination is down."""
        with self._changed:
            self._changed.wait_for(lambda: not self._parcels or self.error, seconds)
            self._is_closed = True
            self._changed.notify_all()
        self.destination.close()

    def __str__(self) -> str:
        return self.destination.label

    def _deliver(self, on_delivery: Callable[[], None]) -> None:
        pause = _FIRST_RETRY_SECONDS
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._parcels or self._is_closed)
                if self._is_closed:
                    return
                parcel = self._parcels[0]
            error = self._send(parcel)
            with self._changed:
                self._note(error)
                if not error and self._parcels and self._parcels[0] is parcel:
                    self._bytes -= len(self._parcels.popleft().body)
                    self._is_overflowing &= bool(self._parcels)
                    on_delivery()
                self._changed.notify_all()
                if error:
                    self._changed.wait_for(lambda: self._is_closed, pause)
            pause = min(2 * pause, _LAST_RETRY_SECONDS) if error else _FIRST_RETRY_SECONDS

    def _send(self, parcel: Parcel) -> str | None:
        """Returns why it must be sent again, if it must."""
        try:
            self.destination.send(parcel)
            self.delivered += 1
        except UnreachableError as error:
            return str(error)
        except RejectedError as error:
            self.dropped += 1
            if str(error) != self._rejection:
                log.error("%s rejects events, which are dropped: %s", self, error)
            self._rejection = str(error)
        return None

    def _note(self, error: str | None) -> None:
        if error != self.error and not self._is_closed:
            if error:
                log.error("Events for %s are waiting: %s", self, error)
            else:
                log.warning("Events reach %s again", self)
        self.error = error


def _size(parcels: Iterable[Parcel]) -> int:
    return sum(len(parcel.body) for parcel in parcels)
