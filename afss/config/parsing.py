"""Parses a config's YAML within limits, and says what is wrong in the writer's terms."""

import json
import re
import unicodedata
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.composer import Composer, MaxDepthExceededError
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from afss.engine.errors import UsageError

MAX_BYTES = 1 << 20
MAX_DEPTH = 16
MAX_VALUES = 200_000

_TAG = "tag:yaml.org,2002:"
_NUMERIC_TAGS = {f"{_TAG}{kind}" for kind in ("int", "float", "timestamp")}
_TEXT_KEYS = {"source", "dir", "node", "username", "password", "token", "prefix", "client_id"}
# Web pages and chat tools put these where YAML needs a plain space, or nothing.
_FALSE_SPACE = re.compile(r"[^\S \t]|[\u200b-\u200f\u2060\ufeff]")


class _Composer(Composer):
    """Counts values as they are read, since aliases and `<<` can make a small file huge."""

    def __init__(self, loader: YAML) -> None:
        super().__init__(loader)
        self._values = 0
        self._anchored_values: dict[Node, int] = {}

    def compose_node(self, parent: Node | None, index: Node | int | None) -> Node:
        before, is_key = self._values, isinstance(parent, MappingNode) and index is None
        node: Node = super().compose_node(parent, index)
        self._values += self._anchored_values.get(node, not is_key)
        if self._values > MAX_VALUES:
            raise UsageError(f"the config is over the limit of {MAX_VALUES} values")
        if node.anchor:
            self._anchored_values.setdefault(node, self._values - before)
        if node.tag in _NUMERIC_TAGS and isinstance(node, ScalarNode):
            # As numbers, the folder 0001 and the password 1e5 would be read as 1 and 100000.0.
            is_text = isinstance(index, ScalarNode) and index.value in _TEXT_KEYS
            if is_key or is_text or re.match("0[0-9]", node.value):
                node.tag = f"{_TAG}str"
        return node


def yaml_reader() -> YAML:
    reader = YAML(typ="safe", pure=True)
    reader.max_depth = MAX_DEPTH
    reader.Composer = _Composer  # type: ignore[assignment]
    return reader


def config_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read the config {path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is over the limit of 1 MiB for a config")
    return data


def parse_yaml(data: bytes, path: Path) -> Any:
    try:
        return yaml_reader().load(data) or {}
    except (YAMLError, ValueError, TypeError) as error:
        raise UsageError(f"{path}{_problem(error)}") from None


def _problem(error: Exception) -> str:
    """Without the line's text, which may hold a password."""
    mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
    if mark is None or problem is None:
        is_encoding = hasattr(error, "encoding")
        return " is not UTF-8 text; save it as UTF-8" if is_encoding else f": {error}"
    if isinstance(error, DuplicateKeyError):
        problem = problem.partition(" with value")[0]
    elif isinstance(error, MaxDepthExceededError):
        problem = f"it is nested more than {MAX_DEPTH} deep"
    elif "'\\t'" in problem:
        problem = "YAML is indented with spaces, not tabs"
    elif "escape" in problem:
        problem = "a backslash is special between double quotes; use single quotes"
    elif "another document" in problem:
        problem = "`---` starts a second document; a config is one"
    elif "but got '{'" in problem:
        problem += "; within [ ] or { }, put quotes around ${NAME}"
    return f", line {mark.line + 1}: {problem}"


def pasting_hint(data: bytes) -> str:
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
