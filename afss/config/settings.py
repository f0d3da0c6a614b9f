"""The settings of a run. docs/configuration.md describes each key."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    model_validator,
)

from afss.config.events import EventsConfig
from afss.config.layout import LayoutConfig
from afss.config.presets import PRESETS
from afss.config.validation import Classes, Count, Name, Positive, Section, Text, as_list, lowered
from afss.config.web import WebConfig
from afss.engine.wording import suggestion

MAX_CAMERAS = 10_000
MAX_LIVE_CAMERAS = 256


def _known_preset(name: str) -> str:
    if name not in PRESETS:
        raise ValueError(f"{name!r} is unknown; {suggestion(name, PRESETS)}")
    return name


def _listed(sources: Any) -> Any:
    """One alone is not split at commas, which a path may hold."""
    return [sources] if isinstance(sources, str) else sources


Format = Annotated[Literal["jsonl", "mot", "msgpack", "video"], BeforeValidator(lowered)]


class CameraSettings(Section):
    """These apply to all cameras at the top level, and to one in its own section."""

    preset: Annotated[str, BeforeValidator(lowered), AfterValidator(_known_preset)] | None = None
    classes: Classes | None = None
    max_delay: Annotated[float, Field(ge=0, le=60)] | None = None
    max_fps: Positive | None = None
    priority: Annotated[float, Field(ge=0.01, le=100)] | None = None
    fps: Annotated[float, Field(gt=0, le=1000)] | None = None
    replay: bool | None = None
    loop: bool | None = None
    node: Text | None = None
    ca_file: Path | None = None
    verify_certificate: bool | None = None
    sample_interval: Annotated[float, Field(ge=0, le=1)] | None = None
    shortest_visit: Annotated[float, Field(ge=0, le=10)] | None = None
    fast_decode: bool | None = None
    estimator: Any = None
    policy: Any = None
    warper: Any = None
    tracker: Any = None


class CameraConfig(CameraSettings, LayoutConfig):
    source: Text

    @model_validator(mode="before")
    @classmethod
    def _from_source_alone(cls, data: Any) -> Any:
        return {"source": data} if isinstance(data, str | int | Path) else data


class OutputConfig(Section):
    dir: Path | None = None
    formats: Annotated[list[Format], BeforeValidator(as_list)] = Field(default=["jsonl", "mot"])
    overwrite: bool = False
    rotate_mb: Positive = 256
    rotate_hours: Positive = 24
    keep_days: Positive | None = None
    keep_gb: Positive | None = None
    min_free_mb: Annotated[float, Field(ge=0)] = 500


class RayConfig(Section):
    address: Text | None = None
    detectors: Count | None = None
    parallel_files: Count | None = None


class Config(CameraSettings):
    version: Annotated[int, Field(ge=1, le=1)] = 1
    model: Text = "yolov8n"
    precision: Annotated[Literal["auto", "fp32"], BeforeValidator(lowered)] | None = None
    input_size: Annotated[int, Field(ge=64, le=4096)] | None = None
    detector: Any = None
    duration: Positive | None = None
    sources: Annotated[list[Text], BeforeValidator(_listed)] = Field([], max_length=MAX_CAMERAS)
    cameras: dict[Name, CameraConfig] = Field({}, max_length=MAX_CAMERAS)
    output: OutputConfig = OutputConfig()
    ray: RayConfig = RayConfig()
    events: EventsConfig = EventsConfig()
    web: WebConfig = WebConfig()
    _path: Path | None = None

    @property
    def path(self) -> Path | None:
        """The file that it was read from."""
        return self._path

    def beside(self, path: Path) -> Path:
        """Paths in a config file are relative to that file."""
        return (self._path.parent if self._path else Path()) / path.expanduser()
