"""What every section of the config shares: value types, strictness and error messages."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from afss.engine.errors import UsageError
from afss.engine.video.sources import safe_name
from afss.engine.wording import main_problem, message_of, suggestion


def as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, int) else value


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


def lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _safe(name: str) -> str:
    if name != safe_name(name):
        raise ValueError(f"it must be safe as a folder name, such as {safe_name(name)!r}")
    return name


Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1, le=1024)]
Text = Annotated[
    str, BeforeValidator(_as_text), Field(min_length=1, max_length=4096, pattern="^[^\x00]*$")
]
Name = Annotated[str, AfterValidator(_safe)]
Classes = Annotated[list[str], BeforeValidator(as_list), Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        """A key with no value, as when all under it is commented out, has its default."""
        if isinstance(data, Mapping):
            return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}
        return data


SectionT = TypeVar("SectionT", bound=Section)


def validated(section: type[SectionT], data: Any) -> SectionT:
    """The error names the key, and never shows a value, which may be a secret."""
    try:
        return section.model_validate(data)
    except ValidationError as error:
        problem = main_problem(error.errors())
    location = [str(part) for part in problem["loc"] if part != "[key]"]
    message = message_of(problem)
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
