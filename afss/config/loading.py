"""Reads a YAML config, and lays the caller's settings over it."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from afss.config.parsing import MAX_DEPTH, config_bytes, parse_yaml, pasting_hint
from afss.config.settings import Config
from afss.config.validation import validated
from afss.engine.detectors.store import is_download
from afss.engine.errors import UsageError
from afss.engine.video.sources import is_path, videos_in

VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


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
    listed = [file for source in sources for file in _files_of(source)]
    given = validated(Config, {**overrides, "sources": listed})
    changes = {key: getattr(given, key) for key in given.model_fields_set}
    for key in changes.keys() & {"output", "ray", "events", "web"}:
        section = changes[key]
        named = {name: getattr(section, name) for name in section.model_fields_set}
        changes[key] = getattr(config, key).model_copy(update=named)
    changes["sources"] = [*config.sources, *given.sources]
    changes["cameras"] = {**config.cameras, **given.cameras}
    return config.model_copy(update=changes)


def load_folders(path: Path) -> Config:
    """Only `output.dir` and `events.dir`, so that no variable of another key need be set."""
    document = parse_yaml(config_bytes(path), path)
    if isinstance(document, dict):
        sections = {key: document.get(key) for key in ("output", "events")}
        document = {
            key: {"dir": section.get("dir")} if isinstance(section, dict) else section
            for key, section in sections.items()
        }
    return _anchored(validated(Config, _expanded(document)), path)


def _files_of(source: str | Path | int) -> Sequence[str | Path | int]:
    """A folder of videos stands for them all, as a shell's `*` would."""
    return (isinstance(source, str | Path) and source and videos_in(str(source))) or [source]


def _read_config(path: Path) -> Config:
    data = config_bytes(path)
    try:
        config = validated(Config, _expanded(parse_yaml(data, path)))
    except UsageError as error:
        # Only now, as such a character may be meant, as in a file's name.
        raise UsageError(f"{error}{pasting_hint(data)}") from None
    return _anchored(config, path)


def _expanded(document: Any) -> Any:
    """Fill in `${NAME}` and `${NAME:-default}` after parsing, so that a value stays text."""

    def expand(node: Any, location: tuple[str, ...]) -> Any:
        # Aliases can nest deeper than the text does, or without end.
        if len(location) > MAX_DEPTH:
            raise UsageError(f"the config is over the limit of {MAX_DEPTH} levels")
        if isinstance(node, dict):
            return {str(key): expand(value, (*location, str(key))) for key, value in node.items()}
        if isinstance(node, list):
            return [expand(value, (*location, str(index))) for index, value in enumerate(node)]
        if isinstance(node, str):
            return VARIABLE.sub(lambda match: _value_of(match, location), node)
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


def _anchored(config: Config, path: Path) -> Config:
    """Paths in a file are relative to that file."""
    config._path, folder = path.absolute(), path.absolute().parent

    def anchored(text: str) -> str:
        return str(folder / Path(text).expanduser()) if is_path(text, folder) else text

    config.sources = list(map(anchored, config.sources))
    for camera in config.cameras.values():
        camera.source = anchored(camera.source)
    if not is_download(config.model, folder):
        config.model = anchored(config.model)
    if config.output.dir:
        config.output.dir = folder / config.output.dir.expanduser()
    return config
