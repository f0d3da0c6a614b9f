"""An event as it is queued, stored and sent, and the bounded queue that holds such events."""

from base64 import b64encode
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import orjson

from afss.events.event import Event

_KEPT, _SET_ASIDE = " kept", " aside"
_PICTURE_KEY = b',"snapshot_jpeg":"'
_NEARLY_FULL = 0.9


class EventMessage(NamedTuple):
    id: str
    """The event's ID, then words that say how it is queued, which are thus stored with it."""
    camera: str
    type: str
    body: bytes

    @classmethod
    def of(cls, event: Event, may_drop: bool = True) -> "EventMessage":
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

    def set_aside(self) -> "EventMessage":
        return self._replace(id=self.id + _SET_ASIDE)

    def without_picture(self) -> "EventMessage":
        fields, key, _ = self.body.partition(_PICTURE_KEY)  # The picture is the last field.
        return self._replace(body=fields + b"}") if key else self


class MessageQueue:
    """Drops its oldest when full. Messages that may not be dropped take no room from the others:
    whoever makes them must wait while it `is_nearly_full`."""

    def __init__(self, max_events: int, max_bytes: float) -> None:
        self._max_events, self._max_bytes = max_events, max_bytes
        self._messages: OrderedDict[str, EventMessage] = OrderedDict()
        self._droppable: OrderedDict[str, EventMessage] = OrderedDict()
        self._bytes = self._droppable_bytes = 0

    def __len__(self) -> int:
        return len(self._messages)

    def __iter__(self) -> Iterator[EventMessage]:
        return iter(self._messages.values())

    @property
    def is_nearly_full(self) -> bool:
        return max(len(self) / self._max_events, self._bytes / self._max_bytes) >= _NEARLY_FULL

    def is_too_small_for(self, message: EventMessage) -> bool:
        return message.may_drop and len(message.body) > self._max_bytes

    def add(self, messages: Sequence[EventMessage], are_older: bool = False) -> int:
        """Returns how many were dropped. The newest never is."""
        for message in reversed(messages) if are_older else messages:
            self.remove(message)
            self._messages[message.id] = message
            self._messages.move_to_end(message.id, last=not are_older)
            self._bytes += len(message.body)
            if message.may_drop:
                self._droppable[message.id] = message
                self._droppable.move_to_end(message.id, last=not are_older)
                self._droppable_bytes += len(message.body)
        before = len(self)
        while len(self._droppable) > self._max_events or (
            self._droppable_bytes > self._max_bytes and len(self._droppable) > 1
        ):
            self.remove(next(iter(self._droppable.values())))
        return before - len(self)

    def remove(self, message: EventMessage) -> bool:
        """Returns whether it was still there."""
        if held := self._droppable.pop(message.id, None):
            self._droppable_bytes -= len(held.body)
        if held := self._messages.pop(message.id, None):
            self._bytes -= len(held.body)
        return held is not None
