"""Reads a YAML config, and lays the caller's settings over it."""

import json
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import DuplicateKeyError

from afss.config import Config
from afss.config_base import validated
from afss.engine.detectors.store import is_official_name
from afss.engine.errors import UsageError
from afss.engine.video.sources import is_path

MAX_BYTES = 1 << 20
MAX_DEPTH = 16
MAX_VALUES = 200_000
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
# Web pages and chat tools put these where YAML needs a plain space, or nothing.
_FALSE_SPACE = re.compile(r"[^\S \t]|[\u200b-\u200f\u2060\ufeff]")


def load_config(
    config: str | Path | Mapping[str, Any] | Config | None = None,
    sources: Sequence[str | Path | int] = (),
    **overrides: Any,
) -> Config:
    """Overrides that are None are left out. Those for a section replace only the keys they name."""
    if isinstance(config, str | Path):
        config = _read_config(Path(config).expanduser())
    elif not isinstance(config, Config):
        config = validated(Config, config or {})
    given = validated(Config, {**overrides, "sources": list(sources)})
    changes = {key: getattr(given, key) for key in given.model_fields_set}
    for key in changes.keys() & {"output", "ray", "events", "web"}:
        section = changes[key]
        named = {name: getattr(section, name) for name in section.model_fields_set}
        changes[key] = getattr(config, key).model_copy(update=named)
    changes["sources"] = [*config.sources, *given.sources]
    changes["cameras"] = {**config.cameras, **given.cameras}
    return config.model_copy(update=changes)


def read_yaml(path: Path) -> Any:
    return _parsed(_contents(path), path)


def _contents(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read the config {path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is over the limit of 1 MiB for a config")
    return data


def _read_config(path: Path) -> Config:
    data = _contents(path)
    try:
        config = validated(Config, _expanded(_parsed(data, path)))
    except UsageError as error:
        # Only now, as such a character may be meant, as in a file's name.
        raise UsageError(f"{error}{_pasting_hint(data)}") from None
    config._path = path.absolute()
    return _anchored(config, path.absolute().parent)


def _parsed(data: bytes, path: Path) -> Any:
    reader = YAML(typ="safe", pure=True)
    reader.max_depth = MAX_DEPTH
    try:
        return reader.load(data) or {}
    except (YAMLError, ValueError) as error:
        raise UsageError(f"{path}{_yaml_problem(error)}") from None


def _pasting_hint(data: bytes) -> str:
    """What came along when the text was copied, and is hard to see or to suspect."""
    text = data.decode(json.detect_encoding(data), errors="ignore")
    if text.startswith(("{\\rtf", "PK\x03\x04")):
        return " (it is a word processor's document; save it as plain text)"
    for number, line in enumerate(text.splitlines(), start=1):
        if line.lstrip().startswith(("```", "~~~")):
            return f" (line {number} is a Markdown fence; delete it)"
        if found := _FALSE_SPACE.search(line.partition("#")[0]):
            name = unicodedata.name(found[0], "control character").lower()
            return f" (line {number}, column {found.end()} holds an unseen {name}; retype it)"
    return ""


def _yaml_problem(error: Exception) -> str:
    """Without the line's text, which may hold a password."""
    mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
    if mark is None or problem is None:
        is_encoding = hasattr(error, "encoding")
        return " is not UTF-8 text; save it as UTF-8" if is_encoding else f": {error}"
    if isinstance(error, DuplicateKeyError):
        problem = problem.partition(" with value")[0]
    elif "'\\t'" in problem:
        problem = "YAML is indented with spaces, not tabs"
    elif type(error).__name__ == "MaxDepthExceededError":
        problem = f"it is nested more than {MAX_DEPTH} deep"
    return f", line {mark.line + 1}: {problem}"


def _expanded(document: Any) -> Any:
    """Fill in `${NAME}` and `${NAME:-default}` after parsing, so that a value stays text."""
    values = count()

    def expand(node: Any, location: tuple[str, ...]) -> Any:
        # Aliases can make a small file huge, or endless.
        if next(values) > MAX_VALUES or len(location) > MAX_DEPTH:
            raise UsageError(f"the config is over {MAX_VALUES} values or {MAX_DEPTH} levels")
        if isinstance(node, dict):
            return {str(key): expand(value, (*location, str(key))) for key, value in node.items()}
        if isinstance(node, list):
            return [expand(value, (*location, str(index))) for index, value in enumerate(node)]
        if isinstance(node, str):
            return _VARIABLE.sub(lambda match: _value_of(match, location), node)
        return node

    return expand(document, ())


def _value_of(variable: re.Match[str], location: tuple[str, ...]) -> str:
    is_escaped, name, default = variable.groups()
    if is_escaped:
        return variable[0][1:]
    value = os.environ.get(name) if default is None else os.environ.get(name) or default
    if value is None:
        raise UsageError(f"{'.'.join(location)}: the environment variable {name} is not set")
    return value


def _anchored(config: Config, folder: Path) -> Config:
    """Paths in a file are relative to that file."""

    def anchored(text: str) -> str:
        return str(folder / Path(text).expanduser()) if is_path(text, folder) else text

    config.sources = list(map(anchored, config.sources))
    for camera in config.cameras.values():
        camera.source = anchored(camera.source)
    if (folder / config.model).is_file() or not is_official_name(config.model):
        config.model = anchored(config.model)
    if config.output.dir:
        config.output.dir = folder / config.output.dir.expanduser()
    return config
