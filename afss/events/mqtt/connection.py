"""One connection to a broker, on which each request waits for its answer."""

import ssl
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from paho.mqtt.client import Client, DisconnectFlags, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from afss.config.events import MqttConfig
from afss.events.destination import NotTakenError, UnreachableError

ANSWER_SECONDS = 10.0
_KEEPALIVE_SECONDS, _ECHO_SECONDS = 15, 2.0
_SLOWEST_BYTES_A_SECOND = 5000
_LARGEST_PACKET_BYTES = 1 << 28
V5, V311 = MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311
TOO_LARGE = ReasonCode(PacketTypes.DISCONNECT, "Packet too large")


class BrokerFeatures(NamedTuple):
    version: MQTTProtocolVersion = V5
    qos: int = 1
    retains: bool = True
    subscribes: bool = True


class BrokerLogin(NamedTuple):
    """Who connects, and what it says on `status_topic` at the start and as its will."""

    config: MqttConfig
    tls: ssl.SSLContext | None
    client_id: str
    status_topic: str
    greeting: bytes
    will: bytes
    subscriptions: Sequence[str] = ()
    on_message: Callable[[MQTTMessage], None] = lambda _: None


class ClosedError(NotTakenError):
    """The broker closed the connection, which is how MQTT 3.1.1 refuses anything."""


class ConnectRefusedError(UnreachableError):
    def __init__(self, reason: ReasonCode) -> None:
        super().__init__(f"it refused the connection: {reason}")
        self.reason = reason


class NoSubscribingError(ClosedError):
    """Some brokers close the connection of a client that may only publish."""


class NoGreetingError(ClosedError):
    """Or of one that publishes where, or how, it may not."""


class BrokerConnection(Client):
    """It is never reopened, so paho sends nothing again by itself. One thread asks at a time."""

    def __init__(self, login: BrokerLogin, features: BrokerFeatures) -> None:
        version = CallbackAPIVersion.VERSION2
        super().__init__(
            version, login.client_id, protocol=features.version, reconnect_on_failure=False
        )
        self.login, self.features = login, features
        self.max_packet_bytes = _LARGEST_PACKET_BYTES
        self.status_refusal: ReasonCode | None = None
        self.hears_itself = self.was_closed_by_broker = False
        self.closed_because: str | None = None
        self._news, self._has_ended = threading.Condition(), threading.Event()
        self._answers: dict[int, ReasonCode | None] = {}
        self._echo: tuple[str, bytes] | None = None
        # paho closes its sockets when it is freed, which a cycle of references would put off.
        own = weakref.proxy(self)
        self.on_connect = lambda _, __, ___, reason, limits: own._note_connect(reason, limits)
        self.on_disconnect = lambda _, __, flags, reason, ___: own._note_disconnect(flags, reason)
        self.on_publish = lambda _, __, mid, reason, ___: own._note_answer(mid, reason)
        self.on_subscribe = self.on_unsubscribe = lambda _, __, mid, *___: own._note_answer(mid)
        self.on_message = lambda _, __, message: own._note_message(message)

    @property
    def tells_refusals(self) -> bool:
        return self.features.version == V5 and self.features.qos > 0

    def open(self) -> None:
        login, config, features = self.login, self.login.config, self.features
        if config.username:
            password = config.password.get_secret_value() if config.password else None
            self.username_pw_set(config.username, password)
        if login.tls:
            self.tls_set_context(login.tls)
        self.will_set(login.status_topic, login.will, features.qos, features.retains)
        self.connect(config.host, config.port or 0, _KEEPALIVE_SECONDS)
        self.loop_start()
        if refusal := self._await_answer(0, ANSWER_SECONDS / 2):
            raise ConnectRefusedError(refusal)
        if features.subscribes:
            try:
                self.listen([login.status_topic], login.subscriptions)
            except NotTakenError as error:
                raise NoSubscribingError(str(error)) from None
        try:
            self.status_refusal = self.send(login.status_topic, login.greeting, retain=True)
        except NotTakenError as error:
            cause = f"it took no message on {login.status_topic}, as {error}; see its access rules"
            raise NoGreetingError(cause) from None
        if features.subscribes and not self.tells_refusals:
            self.await_echo()

    def listen(self, topics: Sequence[str], topics_of_others: Sequence[str] = ()) -> None:
        """MQTT 3.1.1 cannot leave out a client's own messages."""
        is_v5 = self.features.version == V5
        wanted: list[Any] = [
            (topic, SubscribeOptions(noLocal=topic not in topics) if is_v5 else 0)
            for topic in (*topics, *topics_of_others)
        ]
        self._ask(lambda: self.subscribe(wanted)[1])

    def stop_listening(self, topic: str) -> None:
        self._ask(lambda: self.unsubscribe(topic)[1])

    def send(self, topic: str, payload: bytes, retain: bool) -> ReasonCode | None:
        """Waits until the broker has read it. Returns the reason if it is refused."""
        qos, retain = self.features.qos, retain and self.features.retains
        seconds = ANSWER_SECONDS + len(payload) / _SLOWEST_BYTES_A_SECOND
        self._echo = topic, payload
        if qos:
            return self._ask(lambda: self.publish(topic, payload, qos, retain).mid, seconds)
        self.publish(topic, payload, qos, retain)
        # QoS 0 has no acknowledgement, but a broker answers packets in order.
        return self._ask(lambda: self.unsubscribe(f"{topic}/nothing")[1], seconds)

    def await_echo(self) -> bool:
        """Whether the latest message, on a topic that is listened to, was passed on."""
        with self._news:
            self._news.wait_for(lambda: not self._echo or self.closed_because, _ECHO_SECONDS)
            if self._echo and self.closed_because:
                raise ClosedError(self.closed_because)
            return not self._echo

    def leave(self, because: str = "it was closed") -> None:
        """The broker discards the will."""
        self._note_closed(because)
        self.disconnect()
        self._has_ended.wait(0.5)

    def loop_forever(self, *args: Any, **kwargs: Any) -> MQTTErrorCode:
        # paho raises all kinds of error at a packet that it cannot read.
        with suppress(Exception):
            super().loop_forever(*args, **kwargs)
        self._note_closed("its answer cannot be read")
        self._has_ended.set()
        return MQTTErrorCode.MQTT_ERR_SUCCESS

    def _handle_pubackcomp(self, cmd: Any) -> MQTTErrorCode:
        """Over its `message_size_limit`, mosquitto 2.0 acknowledges with a reason that MQTT
        allows only in other packets, at which paho would drop the connection."""
        packet = self._in_packet["packet"]
        if packet[2:3] != TOO_LARGE.pack():
            return super()._handle_pubackcomp(cmd)
        self._note_answer(int.from_bytes(packet[:2]), TOO_LARGE)
        del packet[2:]
        self._in_packet["remaining_length"] = len(packet)
        return super()._handle_pubackcomp(cmd)

    def _ask(
        self, request: Callable[[], int | None], seconds: float = ANSWER_SECONDS
    ) -> ReasonCode | None:
        with self._news:
            self._answers.clear()
        return self._await_answer(request(), seconds)

    def _await_answer(self, mid: int | None, seconds: float) -> ReasonCode | None:
        with self._news:
            self._news.wait_for(lambda: mid in self._answers or self.closed_because, seconds)
            if mid is not None and mid in self._answers:
                return self._answers[mid]
            if self.closed_because:
                raise ClosedError(self.closed_because)
        self.leave(cause := "it does not answer")
        raise NotTakenError(cause)

    def _note_answer(self, mid: int, reason: ReasonCode | None = None) -> None:
        with self._news:
            self._answers.setdefault(mid, reason if reason and reason.is_failure else None)
            self._news.notify_all()

    def _note_connect(self, reason: ReasonCode, limits: Any) -> None:
        self.max_packet_bytes = getattr(limits, "MaximumPacketSize", _LARGEST_PACKET_BYTES)
        self.features = self.features._replace(
            qos=min(self.features.qos, getattr(limits, "MaximumQoS", 1)),
            retains=self.features.retains and bool(getattr(limits, "RetainAvailable", True)),
        )
        self._note_answer(0, reason)

    def _note_disconnect(self, flags: DisconnectFlags, reason: ReasonCode) -> None:
        detail = f": {reason}" if flags.is_disconnect_packet_from_server else ""
        self.was_closed_by_broker |= not self.closed_because and reason != "Keep alive timeout"
        self._note_closed(f"it closed the connection{detail}")

    def _note_closed(self, cause: str) -> None:
        with self._news:
            self.closed_because = self.closed_because or cause
            self._news.notify_all()

    def _note_message(self, message: MQTTMessage) -> None:
        self.login.on_message(message)
        with self._news:
            self.hears_itself |= message.topic == self.login.status_topic
            if self._echo == (message.topic, message.payload):
                self._echo = None
                self._news.notify_all()
