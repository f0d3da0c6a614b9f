"""Events, availability and totals on an MQTT broker."""

import socket
import ssl
import sys
import threading
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from afss.answers.config import MqttConfig
from afss.answers.destination import UnreachableError
from afss.answers.parcels import Parcel
from afss.engine.video.sources import short_hash

_KEEPALIVE_SECONDS = 15
_ANSWER_SECONDS = 5.0


def new_client(config: MqttConfig, tls: ssl.SSLContext | None, client_id: str) -> Client:
    client = Client(CallbackAPIVersion.VERSION2, client_id)
    if config.username:
        password = config.password.get_secret_value() if config.password else None
        client.username_pw_set(config.username, password)
    if tls:
        client.tls_set_context(tls)
    return client


class Broker:
    def __init__(self, config: MqttConfig, tls: ssl.SSLContext | None) -> None:
        self.label = f"the MQTT broker {config.host}:{config.port}"
        self._config = config
        self._retained: dict[str, bytes] = {"status": b"online"}
        self._changed = threading.Condition()
        self._is_connected = False
        self._problem: str | None = None
        self._in_flight: tuple[str, int] | None = None
        self._acknowledged: set[int] = set()
        # With the same ID after a reboot, the old connection's will cannot follow the new "online".
        client_id = config.client_id or f"afss{short_hash(socket.gethostname() + config.prefix)}"
        client = self._client = new_client(config, tls, client_id)
        client.will_set(f"{config.prefix}/status", b"offline", qos=1, retain=True)
        client.reconnect_delay_set(1, 10)
        client.on_connect, client.on_connect_fail = self._on_connect, self._on_connect_fail
        client.on_disconnect, client.on_publish = self._on_disconnect, self._on_publish

    def open(self) -> None:
        self._client.connect_async(self._config.host, self._config.port or 0, _KEEPALIVE_SECONDS)
        self._client.loop_start()

    def retain(self, topic: str, payload: bytes) -> None:
        """Publish a state, now and at every reconnection. It never waits."""
        with self._changed:
            if self._retained.get(topic) != payload:
                self._retained[topic] = payload
                if self._is_connected:
                    self._client.publish(f"{self._config.prefix}/{topic}", payload, retain=True)

    def send(self, parcel: Parcel, seconds: float) -> None:
        # The client itself sends an unacknowledged message again when it reconnects, so no other
        # is handed to it until then.
        self._await_acknowledgement()
        if self._in_flight and self._in_flight[0] == parcel.id:
            return
        with self._changed:
            self._changed.wait_for(lambda: self._is_connected or self._problem, _ANSWER_SECONDS)
            if not self._is_connected:
                raise UnreachableError(self._problem or "it does not answer")
            self._acknowledged.clear()
        topic = f"{self._config.prefix}/{parcel.camera}/events/{parcel.type}"
        self._in_flight = parcel.id, self._client.publish(topic, parcel.body, qos=1).mid
        self._await_acknowledgement()

    def close(self) -> None:
        if self._is_connected:
            # A broker discards the will of a client that leaves properly.
            topic = f"{self._config.prefix}/status"
            with suppress(RuntimeError, ValueError):
                self._client.publish(topic, b"offline", qos=1, retain=True).wait_for_publish(2)
        self._client.disconnect()
        # Its thread may be in the middle of connecting, which a stop does not wait for.
        stopping = threading.Thread(target=self._client.loop_stop, daemon=True)
        stopping.start()
        stopping.join(1)

    def _await_acknowledgement(self) -> None:
        if in_flight := self._in_flight:
            with self._changed:
                if not self._changed.wait_for(
                    lambda: in_flight[1] in self._acknowledged, _ANSWER_SECONDS
                ):
                    raise UnreachableError(self._problem or "it does not acknowledge")

    def _on_connect(self, client: Client, _: Any, __: Any, reason: ReasonCode, ___: Any) -> None:
        with self._changed:
            self._note(f"it refused the connection: {reason}" if reason.is_failure else None)
            if self._is_connected:
                for topic, payload in self._retained.items():
                    client.publish(f"{self._config.prefix}/{topic}", payload, retain=True)

    def _on_connect_fail(self, *_: Any) -> None:
        # The client passes no cause, but calls this while it handles one.
        error = sys.exception()
        self._note(f"cannot connect: {getattr(error, 'strerror', None) or error}")

    def _on_disconnect(self, *_: Any) -> None:
        self._note(self._problem or "it closed the connection")

    def _on_publish(self, _: Client, __: Any, message_id: int, *___: Any) -> None:
        with self._changed:
            self._acknowledged.add(message_id)
            self._changed.notify_all()

    def _note(self, problem: str | None) -> None:
        with self._changed:
            self._problem, self._is_connected = problem, problem is None
            self._changed.notify_all()
