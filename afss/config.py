"""The settings of a run. docs/configuration.md describes each key."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from afss.engine.components import suggestion
from afss.engine.errors import UsageError
from afss.engine.video.sources import safe_name
from afss.presets import PRESETS

MAX_CAMERAS = 10_000
MAX_LIVE_CAMERAS = 256


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, int) else value


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


def _lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _known_preset(name: str) -> str:
    if name not in PRESETS:
        raise ValueError(f"{name!r} is unknown; {suggestion(name, PRESETS)}")
    return name


def _safe(name: str) -> str:
    if name != safe_name(name):
        raise ValueError(f"it must be safe as a folder name, such as {safe_name(name)!r}")
    return name


Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1, le=1024)]
Text = Annotated[
    str, BeforeValidator(_as_text), Field(min_length=1, max_length=4096, pattern="^[^\x00]*$")
]
CameraName = Annotated[str, AfterValidator(_safe)]
Format = Annotated[Literal["jsonl", "mot", "msgpack", "video"], BeforeValidator(_lowered)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        """A key with no value, as when all under it is commented out, has its default."""
        if isinstance(data, Mapping):
            return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}
        return data


class CameraSettings(Section):
    """These apply to all cameras at the top level, and to one in its own section."""

    preset: Annotated[str, BeforeValidator(_lowered), AfterValidator(_known_preset)] | None = None
    classes: Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1)] | None = None
    max_delay: Annotated[float, Field(ge=0, le=60)] | None = None
    max_fps: Positive | None = None
    priority: Annotated[float, Field(ge=0.01, le=100)] | None = None
    fps: Annotated[float, Field(gt=0, le=1000)] | None = None
    replay: bool | None = None
    loop: bool | None = None
    node: Text | None = None
    sample_interval: Annotated[float, Field(ge=0, le=1)] | None = None
    fast_decode: bool | None = None
    estimator: Any = None
    policy: Any = None
    warper: Any = None
    tracker: Any = None


class CameraConfig(CameraSettings):
    source: Text

    @model_validator(mode="before")
    @classmethod
    def _from_source_alone(cls, data: Any) -> Any:
        return {"source": data} if isinstance(data, str | int | Path) else data


class OutputConfig(Section):
    dir: Path | None = None
    formats: Annotated[list[Format], BeforeValidator(_as_list)] = ["jsonl", "mot"]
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
    precision: Annotated[Literal["auto", "fp32"], BeforeValidator(_lowered)] = "auto"
    input_size: Annotated[int, Field(ge=64, le=4096)] | None = None
    detector: Any = None
    duration: Positive | None = None
    sources: list[Text] = Field([], max_length=MAX_CAMERAS)
    cameras: dict[CameraName, CameraConfig] = Field({}, max_length=MAX_CAMERAS)
    output: OutputConfig = OutputConfig()
    ray: RayConfig = RayConfig()


SectionT = TypeVar("SectionT", bound=Section)


def validated(section: type[SectionT], data: Any) -> SectionT:
    """The error names the key, and never shows a value, which may be a secret."""
    try:
        return section.model_validate(data)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling says more.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    location = [str(part) for part in problem["loc"] if part != "[key]"]
    message = problem["msg"].removeprefix("Value error, ").replace("Input", "it")
    if problem["type"] == "extra_forbidden":
        message = f"unknown key; {suggestion(location[-1], _keys_at(section, location[:-1]))}"
    elif problem["type"] in ("model_type", "dict_type"):
        message = "it should be a mapping of `key: value` lines"
    raise UsageError(f"{'.'.join(location) or 'the config'}: {message}")


def _keys_at(section: type[Section], location: list[str]) -> list[str]:
    for key in location:
        if key in section.model_fields:
            section = _section_in(section.model_fields[key].annotation) or section
    return list(section.model_fields)


def _section_in(annotation: Any) -> type[Section] | None:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)
