"""Events, availability and totals on an MQTT broker."""

import secrets
import ssl
import threading
from collections import deque
from contextlib import suppress
from time import monotonic

from paho.mqtt.client import MQTTMessage

from afss.config.events import MqttConfig
from afss.engine.system.backoff import Backoff
from afss.events.destination import RejectedError, TroubleLog, UnreachableError
from afss.events.messages import EventMessage
from afss.events.mqtt.connection import (
    ANSWER_SECONDS,
    BrokerConnection,
    BrokerFeatures,
    BrokerLogin,
)
from afss.events.mqtt.negotiation import connect, shortcomings
from afss.events.mqtt.publisher import Publisher, TooLargeError
from afss.events.mqtt.states import OFFLINE, ONLINE, OTHERS_TOPICS, STATUS, States

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 1.0, 10.0
_FAREWELL_SECONDS = 3.0
# A broker that is up and closes this many connections in this time gives them to another client.
_TAKEOVERS, _TAKEOVER_SECONDS = 2, 60.0


class Broker:
    """A thread of its own keeps the connection and publishes the states."""

    def __init__(self, config: MqttConfig, tls: ssl.SSLContext | None, client_id: str) -> None:
        self.label = f"the MQTT broker {config.host}:{config.port}"
        self._prefix, self._has_own_id = f"{config.prefix}/", bool(config.client_id)
        topics = [self._prefix + topic for topic in OTHERS_TOPICS]
        status = self._prefix + STATUS
        self._login = BrokerLogin(
            config, tls, client_id, status, ONLINE, OFFLINE, topics, self._hear
        )
        self._troubles, self._states = TroubleLog(), States()
        self._publisher = Publisher(self._report)
        self._changed, self._is_closing = threading.Condition(), threading.Event()
        self._connection: BrokerConnection | None = None
        self._problem: str | None = None
        self._closings: deque[float] = deque(maxlen=_TAKEOVERS)
        self._too_large: set[str] = set()
        self._thread = threading.Thread(target=self._stay_connected, name="mqtt", daemon=True)

    def open(self) -> None:
        self._thread.start()

    def retain(self, topic: str, payload: bytes) -> None:
        """Publish a state, now and at every reconnection, or clear it. It never waits."""
        self._states.set(topic, payload)

    def send(self, message: EventMessage, seconds: float) -> None:
        """It always waits in full, as giving up on an answer means giving up the connection."""
        with self._changed:
            self._changed.wait_for(lambda: self._live() or self._problem, ANSWER_SECONDS)
            if not (connection := self._live()):
                raise UnreachableError(self._problem or "it does not answer")
        topic = f"{self._prefix}{message.camera}/events/{message.type}"
        kind = "picture" if message.has_picture else None
        try:
            self._publisher.publish(connection, topic, message.body, kind, retain=False)
        except TooLargeError as error:
            # With nothing left to take off it, the event waits for a higher limit.
            raise (RejectedError(str(error)) if kind else error) from None

    def close(self) -> None:
        self._states.leave()
        self._is_closing.set()
        # A stop does not wait long for a connection that is still being made.
        if self._thread.is_alive():
            self._thread.join(_FAREWELL_SECONDS if self._live() else 1)

    def _live(self) -> BrokerConnection | None:
        connection = self._connection
        return None if not connection or connection.closed_because else connection

    def _stay_connected(self) -> None:
        retry, began = Backoff(_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS), monotonic()
        known: BrokerFeatures | None = None
        while True:
            self._states.note_connecting()
            try:
                connection = connect(self._login, known)
                self._note(connection, None)
                self._serve(connection)
                known = connection.features
                retry.reset()
            except Exception as error:
                is_expected = isinstance(error, UnreachableError)
                self._note(None, str(error) if is_expected else repr(error))
                self._publisher.forget()
                self._closings.clear()
                known = None
                retry.lengthen()
            if self._is_closing.wait(began + retry.seconds - monotonic()):
                return
            began = monotonic()

    def _serve(self, connection: BrokerConnection) -> None:
        if self._is_taken_over():
            self._report(
                "it keeps closing the connection, as it does when another client has the same ID; "
                "give each run its own events.mqtt.client_id, or none"
            )
        for note in shortcomings(connection):
            self._report(note)
        if refusal := connection.status_refusal:
            self._report(f"it refuses {self._login.status_topic}: {refusal}")
        while not connection.closed_because:
            is_closing = self._is_closing.is_set()
            retains, hears = connection.features.retains, connection.hears_itself
            if state := self._states.next(0.2, retains, hears):
                self._publish_state(connection, *state)
            elif is_closing:
                with suppress(UnreachableError):
                    self._publisher.say_farewell(connection)
                return
        if connection.was_closed_by_broker and not self._publisher.is_trying_new:
            self._closings.append(monotonic())
            if not self._has_own_id and self._is_taken_over():
                # As on two boxes that were made from one image.
                client_id = f"afss{secrets.token_hex(8)}"
                self._login = self._login._replace(client_id=client_id)
                self._closings.clear()
        self._publisher.is_trying_new = False

    def _is_taken_over(self) -> bool:
        closings = self._closings
        return len(closings) == _TAKEOVERS and monotonic() - closings[0] < _TAKEOVER_SECONDS

    def _publish_state(self, connection: BrokerConnection, topic: str, payload: bytes) -> None:
        kind, whole_topic = topic.rpartition("/")[2], self._prefix + topic
        try:
            self._publisher.publish(connection, whole_topic, payload, kind, retain=True)
            self._states.note_published(topic, payload)
            if payload:
                self._too_large.discard(topic)
        except UnreachableError as error:
            is_too_large = isinstance(error, TooLargeError)
            if is_too_large or not connection.closed_because:
                self._report(f"it does not take {whole_topic}: {error}")
            if is_too_large and topic not in self._too_large and not connection.closed_because:
                # What the topic holds would read as current.
                self._too_large.add(topic)
                self._publish_state(connection, topic, b"")

    def _hear(self, message: MQTTMessage) -> None:
        topic = message.topic.removeprefix(self._prefix)
        self._states.hear(topic, bytes(message.payload), message.retain)

    def _note(self, connection: BrokerConnection | None, problem: str | None) -> None:
        if problem and not self._is_closing.is_set():
            self._report(problem)
        with self._changed:
            self._connection, self._problem = connection, problem
            self._changed.notify_all()

    def _report(self, text: str) -> None:
        self._troubles.report(f"Trouble with {self.label}: {text}")
