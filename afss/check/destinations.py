"""Tries the broker and the webhook in ways that no subscriber or receiver acts on."""

import secrets
import socket
import ssl
import time
from pathlib import Path
from urllib.parse import urlsplit

import requests
from paho.mqtt.reasoncodes import ReasonCode

from afss.answers.config import MqttConfig, WebhookConfig
from afss.answers.delivery import broker_tls
from afss.answers.mqtt import new_client
from afss.answers.places import beside
from afss.check.findings import DoubtError
from afss.config import Config
from afss.engine.errors import AfssError

_ANSWER_SECONDS = 5.0


def try_broker(config: Config, mqtt: MqttConfig) -> str:
    """The run's own client would say "online", leave a will, and push a running service off."""
    address, replies = f"{mqtt.host}:{mqtt.port}", list[ReasonCode]()
    client = new_client(mqtt, broker_tls(config, mqtt), f"afsscheck{secrets.token_hex(4)}")
    client.on_connect = lambda _, __, ___, reason, ____: replies.append(reason)
    try:
        client.connect(mqtt.host, mqtt.port or 0, keepalive=int(_ANSWER_SECONDS))
        deadline = time.monotonic() + _ANSWER_SECONDS
        while not replies and time.monotonic() < deadline and not client.loop(0.2):
            pass
        client.disconnect()
    except OSError as error:
        raise AfssError(f"cannot connect to {address}: {error.strerror or error}") from None
    if not replies:
        raise AfssError(f"{address} does not answer as a broker; check the port and `tls`")
    if replies[0].is_failure:
        raise AfssError(f"{address} refused the connection: {replies[0]}")
    return f"{address} accepted the connection; nothing was published"


def try_webhook(config: Config, webhook: WebhookConfig) -> str:
    """It only connects, as some receivers act on any request, even HEAD."""
    url = webhook.url.get_secret_value()
    parts = urlsplit(url)
    address, is_secure = parts.netloc.rpartition("@")[2], parts.scheme == "https"
    verify = str(beside(config, webhook.ca_file)) if webhook.ca_file else True
    settings = requests.Session().merge_environment_settings(url, {}, None, verify, None)
    if requests.utils.select_proxy(url, settings["proxies"]):
        raise DoubtError(f"{address} was not tried, as it is reached through a proxy")
    trusted = settings["verify"]
    ca = trusted if isinstance(trusted, str) else requests.utils.DEFAULT_CA_BUNDLE_PATH
    try:
        port = parts.port or (443 if is_secure else 80)
        with socket.create_connection((parts.hostname, port), webhook.timeout) as connection:
            if is_secure:
                file, folder = (None, ca) if Path(ca).is_dir() else (ca, None)
                context = ssl.create_default_context(cafile=file, capath=folder)
                context.wrap_socket(connection, server_hostname=parts.hostname).close()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise AfssError(f"cannot connect to {address}: {cause}") from None
    return f"{address} accepts connections; no request was sent, so its path and login are untried"
