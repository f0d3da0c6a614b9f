"""The retained topics of one run, and which of them to publish when.

Runs with one prefix share `status`, and the stop or the will of any sets it to `offline`. Each
run that hears this says its own statuses again. A camera for which nobody does so belonged to the
run that left, and is set to `offline`, as it would otherwise read as online for ever.
"""

import threading
from collections import deque
from math import inf
from time import monotonic

STATUS, ONLINE, OFFLINE = "status", b"online", b"offline"
OTHERS_TOPICS = "+/status", "+/totals"
_ANSWER_SECONDS, _REPEAT_SECONDS = 5.0, 30.0
_MAX_CHANGES, _MAX_OTHERS = 1000, 100_000


class States:
    """Topics are without the prefix. Any thread may call."""

    def __init__(self) -> None:
        self._own: dict[str, bytes] = {}
        self._changes: deque[tuple[str, bytes]] = deque()
        self._changed = threading.Condition()
        self._others: dict[str, bool] = {}
        """Whether each status is online, and whether each topic of totals holds any."""
        self._answered: set[str] = set()
        self._answers_due = inf
        self._repeated_at = monotonic()
        self._is_leaving = False

    def set(self, topic: str, payload: bytes) -> None:
        with self._changed:
            if self._own.get(topic) != payload:
                self._own[topic] = payload
                self._changes.append((topic, payload))
                if len(self._changes) > len(self._own) + _MAX_CHANGES:
                    self._changes.clear()
                    self._say_again(with_totals=True)
                self._changed.notify_all()

    def note_connecting(self) -> None:
        with self._changed:
            self._others, self._answers_due = {}, inf
            self._changes = deque(self._own.items())

    def note_published(self, topic: str, payload: bytes) -> None:
        with self._changed:
            if not payload and self._own.get(topic) == payload:
                del self._own[topic]

    def hear(self, topic: str, payload: bytes, is_stored: bool) -> None:
        with self._changed:
            if topic == STATUS:
                if payload == OFFLINE and not self._is_leaving:
                    self._answered.clear()
                    self._answers_due = monotonic() + _ANSWER_SECONDS
                    if not is_stored:
                        self._say_again(with_totals=False)
            elif topic.count("/") == 1 and len(self._others) < _MAX_OTHERS:
                self._others[topic] = payload == ONLINE if _is_status(topic) else bool(payload)
                if not is_stored:
                    self._answered.add(topic)

    def leave(self) -> None:
        with self._changed:
            self._is_leaving = True
            for topic, payload in list(self._own.items()):
                if payload and _is_status(topic):
                    self.set(topic, OFFLINE)
            self._changed.notify_all()

    def next(self, seconds: float, is_retained: bool, hears: bool) -> tuple[str, bytes] | None:
        """What to publish, if there is anything within this time."""
        with self._changed:
            now = monotonic()
            if now >= self._answers_due:
                self._answers_due = inf
                self._changes.extend((topic, OFFLINE) for topic in self._abandoned())
            is_due = now >= self._repeated_at + _REPEAT_SECONDS and not self._changes
            if is_due and not (is_retained and hears):
                self._repeated_at = now
                self._say_again(with_totals=not is_retained)
            self._changed.wait_for(lambda: self._changes or self._is_leaving, seconds)
            return self._changes.popleft() if self._changes else None

    def _say_again(self, with_totals: bool) -> None:
        states = [(STATUS, ONLINE), *self._own.items()]
        waiting = {topic for topic, _ in self._changes}
        self._changes.extend(
            (topic, payload)
            for topic, payload in states
            if topic not in waiting and (with_totals or _is_status(topic))
        )
        self._changed.notify_all()

    def _abandoned(self) -> list[str]:
        """Its totals tell a camera from any other device that has a status under this prefix."""
        return [
            topic
            for topic, is_online in self._others.items()
            if is_online and _is_status(topic)
            if topic not in self._own and topic not in self._answered
            if self._others.get(f"{topic.removesuffix(STATUS)}totals")
        ]


def _is_status(topic: str) -> bool:
    return topic.rpartition("/")[2] == STATUS
