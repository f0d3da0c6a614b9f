"""The `events` section of the config."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from afss.config.validation import Positive, Section, Text, as_list
from afss.engine.counting.layout import TrackEventType

EventType = Literal[TrackEventType, "camera_offline", "camera_online"]
EventTypes = Annotated[list[EventType], BeforeValidator(as_list)]


class DestinationConfig(Section):
    types: EventTypes = Field(default=list(get_args(EventType)))
    ca_file: Path | None = None


class MqttConfig(DestinationConfig):
    host: Text
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    username: Text | None = None
    password: SecretStr | None = None
    tls: bool = False
    cert_file: Path | None = None
    key_file: Path | None = None
    prefix: Text = "afss"
    client_id: Text | None = None

    @field_validator("host")
    @classmethod
    def _bare(cls, host: str) -> str:
        if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|([\da-fA-F.]*:){2,}[\w.%]*", host):
            raise ValueError("it should be a name or an address alone, with no scheme or port")
        return host

    @field_validator("prefix")
    @classmethod
    def _publishable(cls, prefix: str) -> str:
        if re.search(r"[+#]|^\$|/$", prefix) or not prefix.isprintable():
            raise ValueError("a topic cannot hold + or #, start with $ or end with /")
        return prefix

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.password and not self.username:
            raise ValueError("a password needs a username")
        if self.key_file and not self.cert_file:
            raise ValueError("a key_file needs a cert_file")
        self.tls = bool(self.tls or self.ca_file or self.cert_file)
        self.port = self.port or (8883 if self.tls else 1883)
        return self


class WebhookConfig(DestinationConfig):
    url: SecretStr
    headers: dict[str, SecretStr] = Field(default={}, max_length=32)
    timeout: Annotated[float, Field(gt=0, le=120)] = 10

    @model_validator(mode="before")
    @classmethod
    def _from_url_alone(cls, data: Any) -> Any:
        return {"url": data} if isinstance(data, str) else data

    @field_validator("url")
    @classmethod
    def _http(cls, url: SecretStr) -> SecretStr:
        try:
            parts = urlsplit(url.get_secret_value())
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                return url
        except ValueError:
            # Its message would show a part of the URL.
            pass
        raise ValueError("it should be an http:// or https:// URL")

    @field_validator("headers")
    @classmethod
    def _sendable(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name, value in headers.items():
            is_token = re.fullmatch(r"[\w-]+", name, re.ASCII)
            if not (is_token and re.fullmatch(r"[!-~][ -~]*", value.get_secret_value())):
                raise ValueError("each name and value should be one line of plain ASCII")
        return headers


def _snapshot_kinds(value: Any) -> Any:
    """`true` may come as text, from an environment variable."""
    switches = {"true": ["track_start", "crossing", "zone_entry"], "false": []}
    return switches.get(str(value).lower(), as_list(value))


class EventsConfig(Section):
    snapshots: Annotated[list[TrackEventType], BeforeValidator(_snapshot_kinds)] = Field(default=[])
    dir: Path | None = None
    keep_days: Positive | None = None
    queue_size: Annotated[int, Field(ge=1, le=100_000)] = 10_000
    queue_mb: Annotated[float, Field(gt=0, le=1000)] = 50
    mqtt: MqttConfig | None = None
    webhook: WebhookConfig | None = None

    def snapshot_kinds(self) -> frozenset[str]:
        return frozenset(self.snapshots)
