"""Publishes messages, and learns which are too large for a broker that does not say."""

import threading
from collections import Counter
from collections.abc import Callable
from time import monotonic

from afss.events.destination import NotTakenError
from afss.events.mqtt.connection import TOO_LARGE, BrokerConnection, ClosedError

_HEADER_BYTES = 10
_MAX_UNHEARD_TOPICS = 8
_GUESS_SECONDS = 3600.0


class TooLargeError(NotTakenError):
    def __init__(self) -> None:
        super().__init__("the message is over its size limit")


class Publisher:
    """It outlives a connection, as a broker may refuse a message by closing that.

    A message is *new* if it is the largest yet, or the first on its topic. Only a new one is
    blamed for a closed connection. Where the broker may acknowledge a message and discard it, a
    new one is also listened for.
    """

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._turn = threading.Lock()
        self.is_trying_new = False
        self.forget()

    def forget(self) -> None:
        """A broker that was down may come back with other limits."""
        self._largest = 0
        self._known_topics: set[str] = set()
        self._unheard_topics: set[str] = set()
        self._closings: Counter[str] = Counter()
        self._guessed_limits: dict[str, tuple[int, float]] = {}

    def publish(
        self,
        connection: BrokerConnection,
        topic: str,
        payload: bytes,
        kind: str | None,
        retain: bool,
    ) -> None:
        """`kind` groups messages that can be done without, and share a guess at their limit."""
        size = _HEADER_BYTES + len(topic.encode()) + len(payload)
        limit, until = self._guessed_limits.get(kind or "", (0, 0.0))
        if size > connection.max_packet_bytes or (size >= limit and monotonic() < until):
            raise TooLargeError
        with self._turn:
            if connection.closed_because:
                raise ClosedError(connection.closed_because)
            is_new = size > self._largest or topic not in self._known_topics
            if is_new and topic != connection.login.status_topic:
                self._publish_new(connection, topic, payload, kind, retain, size)
            elif retain and payload:
                # At QoS 1, states would crowd events out of an absent subscriber's queue.
                connection.publish(topic, payload, 0, connection.features.retains)
            else:
                _send(connection, topic, payload, retain)

    def say_farewell(self, connection: BrokerConnection) -> None:
        """A broker discards the will of a client that leaves properly."""
        with self._turn:
            connection.send(connection.login.status_topic, connection.login.will, retain=True)
            connection.leave()

    def _publish_new(
        self,
        connection: BrokerConnection,
        topic: str,
        payload: bytes,
        kind: str | None,
        retain: bool,
        size: int,
    ) -> None:
        unheard = self._unheard_topics
        listens = connection.hears_itself and not connection.tells_refusals
        listens &= topic not in unheard and len(unheard) < _MAX_UNHEARD_TOPICS
        self.is_trying_new = True
        try:
            if listens:
                connection.listen([topic])
            _send(connection, topic, payload, retain)
            is_passed_on = not listens or connection.await_echo()
            if listens:
                connection.stop_listening(topic)
        except ClosedError:
            if kind:
                self._closings[kind] += 1
                # Once may be chance.
                if self._closings[kind] > 1:
                    # It errs low, as each wrong guess costs a connection, and so a last will.
                    limit = min(size, max(self._largest + 1, size * 3 // 4))
                    raise self._guess_limit(kind, limit) from None
            raise
        finally:
            self.is_trying_new = bool(connection.closed_because)
        if not is_passed_on:
            if topic in self._known_topics:
                raise self._guess_limit(kind, size) if kind else TooLargeError()
            if kind == "picture":
                raise TooLargeError  # The event without it will show whether size was the cause.
            unheard.add(topic)
            self._report(f"it may discard {topic}, which does not come back; see its access rules")
        elif topic not in unheard:
            self._largest = max(self._largest, size)
            self._known_topics.add(topic)
            if kind and kind not in self._guessed_limits:
                del self._closings[kind]

    def _guess_limit(self, kind: str, limit: int) -> TooLargeError:
        self._guessed_limits[kind] = limit, monotonic() + _GUESS_SECONDS
        return TooLargeError()


def _send(connection: BrokerConnection, topic: str, payload: bytes, retain: bool) -> None:
    if refusal := connection.send(topic, payload, retain):
        raise TooLargeError() if refusal is TOO_LARGE else NotTakenError(f"it answered: {refusal}")
