"""The destinations that a config names, each behind its outbox."""

import hashlib
import re
import socket
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from afss.config.events import MqttConfig, WebhookConfig
from afss.config.settings import Config
from afss.engine.errors import UsageError
from afss.events.destination import Destination
from afss.events.event import Event
from afss.events.messages import EventMessage
from afss.events.outbox import Outbox

if TYPE_CHECKING:
    from afss.events.mqtt.broker import Broker


class EventDispatcher:
    """Checks its settings when made, and connects to nothing."""

    def __init__(self, config: Config) -> None:
        self._config, events = config, config.events
        self.broker: Broker | None = None
        destinations: dict[str, Destination] = {}
        if mqtt := events.mqtt:
            from afss.events.mqtt import broker as client

            tls, client_id = broker_tls(config, mqtt), mqtt.client_id or default_client_id(config)
            destinations["mqtt"] = self.broker = client.Broker(mqtt, tls, client_id)
        if webhook := events.webhook:
            from afss.events.webhook import Webhook

            ca_file = webhook.ca_file and config.beside(webhook.ca_file)
            destinations["webhook"] = Webhook(webhook, ca_file, webhook_tls(config, webhook))
        self.outboxes = {
            name: Outbox(destination, events.queue_size, events.queue_mb * 1e6)
            for name, destination in destinations.items()
        }

    @property
    def is_backed_up(self) -> bool:
        """Whether recordings should wait."""
        return any(outbox.is_backed_up for outbox in self.outboxes.values())

    @property
    def stuck(self) -> str | None:
        """Why recordings would wait in vain."""
        return next(filter(None, (outbox.stuck for outbox in self.outboxes.values())), None)

    def post(self, events: Sequence[Event], may_drop: bool = True) -> None:
        for name, outbox in self.outboxes.items():
            types = getattr(self._config.events, name).types
            outbox.put(
                [EventMessage.of(event, may_drop) for event in events if event.type in types]
            )


def default_client_id(config: Config) -> str:
    """Each site has its own, as a broker keeps one connection for an ID. It is the same after a
    reboot, so that the old connection's will cannot follow the new "online"."""
    sources = list(config.sources)
    if not config.path:
        sources += [f"{name}={camera.source}" for name, camera in config.cameras.items()]
    without_logins = sorted(re.sub(r"//.*@", "//", source) for source in sources)
    place, events = (config.path or Path()).resolve(), config.events
    site = (
        socket.gethostname(),
        place,
        without_logins,
        events.dir,
        events.mqtt and events.mqtt.prefix,
    )
    # Every broker must take an ID of up to 23 letters and digits.
    return f"afss{hashlib.sha256(ascii(list(map(str, site))).encode()).hexdigest()[:16]}"


def tls_context(
    config: Config, section: str, ca: Path | None, cert: Path | None = None, key: Path | None = None
) -> ssl.SSLContext:
    ca, cert, key = (path and config.beside(path) for path in (ca, cert, key))
    files = f"{ca}"
    try:
        context = ssl.create_default_context(cafile=ca)
        if ca:
            # From Python 3.13 on, this flag refuses an authority that lists no key usage, as do
            # those made by the commands in mosquitto's manual.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if cert:
            files = f"{cert} with {key or 'its own key'}"
            # An encrypted key is an error, where it would be a prompt.
            context.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise UsageError(f"events.{section}: cannot use {files}: {error.strerror}") from None
    return context


def broker_tls(config: Config, mqtt: MqttConfig) -> ssl.SSLContext | None:
    files = mqtt.ca_file, mqtt.cert_file, mqtt.key_file
    return tls_context(config, "mqtt", *files) if mqtt.tls else None


def webhook_tls(config: Config, webhook: WebhookConfig) -> ssl.SSLContext | None:
    """None leaves it to requests."""
    return tls_context(config, "webhook", webhook.ca_file) if webhook.ca_file else None
