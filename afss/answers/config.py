"""The parts of the config that describe lines, zones, masks and events."""

import re
from collections.abc import Sequence
from math import dist
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from afss.config_base import Classes, Name, Positive, Section, Text, as_list, lowered
from afss.engine.analytics.boundaries import enclosed_area
from afss.engine.analytics.layout import Kind, Layout, Point, Shape
from afss.engine.detectors.model import class_indices

MAX_SHAPES = 100
MAX_POINTS = 100


def _share(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError("points are shares of the picture from 0 to 1, not pixels")
    return value


def _spelled(anchor: Any) -> Any:
    return "centre" if lowered(anchor) == "center" else lowered(anchor)


Share = Annotated[float, AfterValidator(_share)]
EventType = Literal[Kind, "camera_offline", "camera_online"]
EventTypes = Annotated[list[EventType], BeforeValidator(as_list)]


class ShapeConfig(Section):
    points: list[tuple[Share, Share]]
    classes: Classes | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_points_alone(cls, data: Any) -> Any:
        return {"points": data} if isinstance(data, list) else data


class LineConfig(ShapeConfig):
    points: list[tuple[Share, Share]] = Field(min_length=2, max_length=2)

    @field_validator("points")
    @classmethod
    def _apart(cls, points: list[Point]) -> list[Point]:
        if dist(*points) < 1e-6:
            raise ValueError("a line needs two different points")
        return points


class AreaConfig(ShapeConfig):
    points: list[tuple[Share, Share]] = Field(min_length=3, max_length=MAX_POINTS)

    @field_validator("points")
    @classmethod
    def _enclosing(cls, points: list[Point]) -> list[Point]:
        if enclosed_area(tuple(points)) < 1e-9:
            raise ValueError("they enclose no area; list the corners in order around it")
        return points


class LayoutConfig(Section):
    """Keys of a camera's own section."""

    lines: dict[Name, LineConfig] = Field(default={}, max_length=MAX_SHAPES)
    zones: dict[Name, AreaConfig] = Field(default={}, max_length=MAX_SHAPES)
    masks: dict[Name, AreaConfig] = Field(default={}, max_length=MAX_SHAPES)
    anchor: Annotated[Literal["bottom", "centre"], BeforeValidator(_spelled)] = "bottom"

    def layout(self, classes: Sequence[str]) -> Layout:
        def shape(name: str, config: ShapeConfig) -> Shape:
            indices = class_indices(config.classes, classes) if config.classes else None
            return Shape(name, tuple(config.points), indices)

        lines, zones, masks = (
            tuple(shape(*item) for item in shapes.items())
            for shapes in (self.lines, self.zones, self.masks)
        )
        return Layout(lines, zones, masks, self.anchor)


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
    snapshots: Annotated[list[Kind], BeforeValidator(_snapshot_kinds)] = Field(default=[])
    dir: Path | None = None
    keep_days: Positive | None = None
    queue_size: Annotated[int, Field(ge=1, le=100_000)] = 10_000
    queue_mb: Annotated[float, Field(gt=0, le=1000)] = 50
    mqtt: MqttConfig | None = None
    webhook: WebhookConfig | None = None

    def snapshot_kinds(self) -> frozenset[str]:
        return frozenset(self.snapshots)
