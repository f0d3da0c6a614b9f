"""Tries the broker and the webhook in ways that no subscriber or receiver acts on."""

import secrets
import socket
from pathlib import Path
from urllib.parse import urlsplit

import requests
from urllib3.util import create_urllib3_context

from afss.check.findings import MinorProblemError
from afss.config.events import MqttConfig, WebhookConfig
from afss.config.settings import Config
from afss.engine.errors import AfssError
from afss.events.destination import UnreachableError
from afss.events.dispatcher import broker_tls, webhook_tls
from afss.events.mqtt.connection import BrokerLogin
from afss.events.mqtt.negotiation import connect, shortcomings

# About that of an event with a picture.
_LARGE_EVENT_BYTES = 100_000


def try_broker(config: Config, mqtt: MqttConfig) -> str:
    """It connects as the run does, but says nothing, on a topic and under an ID of its own. The
    run's would tell subscribers "online", and push a running service off."""
    address, topic = f"{mqtt.host}:{mqtt.port}", f"{mqtt.prefix}/check"
    client_id = f"afsscheck{secrets.token_hex(4)}"
    try:
        connection = connect(
            BrokerLogin(mqtt, broker_tls(config, mqtt), client_id, topic, b"", b"")
        )
    except UnreachableError as error:
        raise AfssError(f"{address}: {error}") from None
    connection.leave()
    if refusal := connection.status_refusal:
        cure = f"let this login publish to all of {mqtt.prefix}/#"
        raise AfssError(f"{address} refused a message on {topic}: {refusal}; {cure}")
    notes = shortcomings(connection)
    if not (connection.tells_refusals or connection.hears_itself):
        notes.append(f"it did not pass back a message on {topic}, so it may discard events too")
    if config.events.snapshots and (limit := connection.max_packet_bytes) < _LARGE_EVENT_BYTES:
        notes.append(f"an event of over {limit} bytes goes without its picture")
    if notes:
        raise MinorProblemError(f"{address} can be used, but {'; '.join(notes)}")
    return f"{address} accepted the connection, and an empty message on {topic}"


def try_webhook(config: Config, webhook: WebhookConfig) -> str:
    """It only connects, as some receivers act on any request, even HEAD."""
    url = webhook.url.get_secret_value()
    parts = urlsplit(url)
    address, is_secure = parts.netloc.rpartition("@")[2], parts.scheme == "https"
    settings = requests.Session().merge_environment_settings(url, {}, None, True, None)
    if requests.utils.select_proxy(url, settings["proxies"]):
        raise MinorProblemError(f"{address} was not tried, as it is reached through a proxy")
    trusted = settings["verify"]
    ca = trusted if isinstance(trusted, str) else requests.utils.DEFAULT_CA_BUNDLE_PATH
    try:
        port = parts.port or (443 if is_secure else 80)
        with socket.create_connection((parts.hostname, port), webhook.timeout) as connection:
            if is_secure:
                if not (context := webhook_tls(config, webhook)):
                    context = create_urllib3_context()
                    context.load_verify_locations(*((None, ca) if Path(ca).is_dir() else (ca,)))
                context.wrap_socket(connection, server_hostname=parts.hostname).close()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise AfssError(f"cannot connect to {address}: {cause}") from None
    return f"{address} accepts connections; no request was sent, so its path and login are untried"
