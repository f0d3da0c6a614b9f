"""An event as it is queued, stored and sent, and the bounded queue that holds such events."""

from base64 import b64encode
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import orjson

from afss.answers.events import Event

_KEPT, _SET_ASIDE = " kept", " aside"
_PICTURE_KEY = b',"snapshot_jpeg":"'
_NEARLY_FULL = 0.9


class Parcel(NamedTuple):
    id: str
    """The event's ID, then words that say how it is queued, which are thus stored with it."""
    camera: str
    type: str
    body: bytes

    @classmethod
    def of(cls, event: Event, may_drop: bool = True) -> "Parcel":
        record = event.to_record()
        if event.snapshot:
            record["snapshot_jpeg"] = b64encode(event.snapshot).decode()
        marks = "" if may_drop else _KEPT
        return cls(event.id + marks, event.camera, event.type, orjson.dumps(record))

    @property
    def event_id(self) -> str:
        return self.id.partition(" ")[0]

    @property
    def may_drop(self) -> bool:
        return _KEPT not in self.id

    @property
    def is_set_aside(self) -> bool:
        return _SET_ASIDE in self.id

    @property
    def has_picture(self) -> bool:
        return _PICTURE_KEY in self.body

    def set_aside(self) -> "Parcel":
        return self._replace(id=self.id + _SET_ASIDE)

    def without_picture(self) -> "Parcel":
        fields, key, _ = self.body.partition(_PICTURE_KEY)  # The picture is the last field.
        return self._replace(body=fields + b"}") if key else self


class ParcelQueue:
    """Drops its oldest when full. Parcels that may not be dropped take no room from the others:
    whoever makes them must wait while it `is_nearly_full`."""

    def __init__(self, max_events: int, max_bytes: float) -> None:
        self._max_events, self._max_bytes = max_events, max_bytes
        self._parcels: OrderedDict[str, Parcel] = OrderedDict()
        self._droppable: OrderedDict[str, Parcel] = OrderedDict()
        self._bytes = self._droppable_bytes = 0

    def __len__(self) -> int:
        return len(self._parcels)

    def __iter__(self) -> Iterator[Parcel]:
        return iter(self._parcels.values())

    @property
    def is_nearly_full(self) -> bool:
        return max(len(self) / self._max_events, self._bytes / self._max_bytes) >= _NEARLY_FULL

    def is_too_small_for(self, parcel: Parcel) -> bool:
        return parcel.may_drop and len(parcel.body) > self._max_bytes

    def add(self, parcels: Sequence[Parcel], are_older: bool = False) -> int:
        """Returns how many were dropped. The newest never is."""
        for parcel in reversed(parcels) if are_older else parcels:
            self.remove(parcel)
            self._parcels[parcel.id] = parcel
            self._parcels.move_to_end(parcel.id, last=not are_older)
            self._bytes += len(parcel.body)
            if parcel.may_drop:
                self._droppable[parcel.id] = parcel
                self._droppable.move_to_end(parcel.id, last=not are_older)
                self._droppable_bytes += len(parcel.body)
        before = len(self)
        while len(self._droppable) > self._max_events or (
            self._droppable_bytes > self._max_bytes and len(self._droppable) > 1
        ):
            self.remove(next(iter(self._droppable.values())))
        return before - len(self)

    def remove(self, parcel: Parcel) -> bool:
        """Returns whether it was still there."""
        if held := self._droppable.pop(parcel.id, None):
            self._droppable_bytes -= len(held.body)
        if held := self._parcels.pop(parcel.id, None):
            self._bytes -= len(held.body)
        return held is not None
