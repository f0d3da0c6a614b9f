"""Changes one key of a YAML config, and leaves every other line as the user wrote it.

Loading and dumping the whole file would restyle it, and would drop the comments that follow a
removed key. So the parser only finds the key's lines, and those alone are replaced.
"""

import io
import os
import re
import stat
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from textwrap import indent
from typing import Any, NamedTuple, Self

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.nodes import MappingNode

from afss.config.loading import VARIABLE
from afss.config.parsing import MAX_BYTES, config_bytes, parse_yaml, yaml_reader
from afss.engine.errors import UsageError
from afss.engine.system.files import replacing

Keys = tuple[str, ...]


class _Place(NamedTuple):
    """Whole lines of the text, and the entry that they hold. Empty where one is to be added."""

    keys: Keys
    start: int
    end: int
    column: int


class ConfigText:
    def __init__(self, text: str) -> None:
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self.text = text.replace("\r\n", "\n").removesuffix("\n") + "\n" if text else ""
        self.data: dict[str, Any] = _parsed(self.text)
        """As written: `${NAME}` is not filled in."""
        self.is_private = False
        """Whether to keep other users from reading the file."""

    @classmethod
    def read(cls, path: Path) -> Self:
        data = config_bytes(path)
        if not isinstance(parse_yaml(data, path), dict):
            raise UsageError(f"{path} is no longer a mapping of `key: value` lines")
        try:
            return cls(data.decode("utf-8-sig"))
        except UnicodeError:
            raise UsageError(f"cannot read {path} as UTF-8 text") from None

    def set(self, keys: Keys, value: Any) -> None:
        wanted = node = _plain(self.data)
        for key in keys[:-1]:
            if not isinstance(node.get(key), dict):
                node[key] = {}
            node = node[key]
        node[keys[-1]] = _plain(value)
        self._rewrite(keys, wanted)

    def remove(self, keys: Keys) -> None:
        wanted = _plain(self.data)
        parent = _at(wanted, keys[:-1])
        if isinstance(parent, dict) and keys[-1] in parent:
            del parent[keys[-1]]
            self._rewrite(keys if parent else keys[:-1], wanted)

    def write(self, path: Path) -> None:
        """Whole or not at all, keeping the file's owner, its permissions and links to it."""
        data, target = self.text.replace("\n", self._newline).encode(), path.resolve()
        if len(data) > MAX_BYTES:
            raise UsageError(f"{path} would be over the limit of 1 MiB for a config")
        try:
            before = target.stat() if target.exists() else None
            if before and not (before.st_mode & 0o222 and os.access(target, os.W_OK)):
                raise UsageError(f"{path} is read-only")
            mode = stat.S_IMODE(before.st_mode) if before else 0o600
            with replacing(target) as draft:
                draft.touch(0o600)
                draft.write_bytes(data)
                draft.chmod(mode & 0o700 if self.is_private else mode)
                if before:
                    with suppress(PermissionError):
                        os.chown(draft, before.st_uid, before.st_gid)
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None

    def _rewrite(self, keys: Keys, wanted: dict[str, Any]) -> None:
        """A key inherited through `<<` can only be removed by writing out its parent."""
        for depth in range(len(keys), 0, -1):
            text = self._spliced(keys[:depth], wanted)
            with suppress(YAMLError):
                if _parsed(text) == wanted:
                    self.text, self.data = text, wanted
                    return
            if depth <= 2:
                break
        raise UsageError(
            f"{'.'.join(keys)} cannot change alone, as a YAML anchor may tie it to other keys"
        )

    def _spliced(self, keys: Keys, wanted: dict[str, Any]) -> str:
        marks = ((token.start_mark, token.end_mark) for token in yaml_reader().scan(self.text))
        spans = [(start.index, end.index) for start, end in marks if end.index > start.index]
        place = self._find(keys, spans)
        if not place.keys:
            entry = wanted
        else:
            parent, key = _at(wanted, place.keys[:-1]), place.keys[-1]
            entry = {key: parent[key]} if key in parent else {}
        inside = [span for span in spans if place.start <= span[0] < place.end]
        edges = [(0, place.start), *inside, (place.end, 0)]
        gaps = (self.text[before[1] : after[0]] for before, after in pairwise(edges))
        comments = "".join(comment for gap in gaps for comment in re.findall("#.*\n", gap))
        lines = indent(comments + (_dumped(entry) if entry else ""), " " * place.column)
        return self.text[: place.start] + lines + self.text[place.end :]

    def _find(self, keys: Keys, spans: list[tuple[int, int]]) -> _Place:
        """The deepest entry on the way to `keys` that has lines of its own."""
        text, node = self.text, yaml_reader().compose(self.text)
        if node is None or not isinstance(node, MappingNode):
            return _Place((), len(text), len(text), 0)

        def line_end_before(limit: int) -> int:
            return text.index("\n", max(end for start, end in spans if start < limit) - 1) + 1

        place = _Place((), node.start_mark.index, line_end_before(node.end_mark.index), 0)
        for depth, key in enumerate(keys, start=1):
            # An alias has the marks of its anchor, which stands earlier.
            if (
                not isinstance(node, MappingNode)
                or node.flow_style
                or node.start_mark.index < place.start
            ):
                break
            column = node.value[0][0].start_mark.column
            starts = [name.start_mark.index - column for name, _ in node.value] + [place.end]
            names = [name.value for name, _ in node.value]
            if key not in names:
                return _Place(keys[:depth], place.end, place.end, column)
            row = names.index(key)
            place = _Place(keys[:depth], starts[row], line_end_before(starts[row + 1]), column)
            node = node.value[row][1]
        return place


def literal(value: Any) -> Any:
    """What to write so that loading gives `value` back, with no `${NAME}` filled in."""
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [literal(item) for item in value]
    return VARIABLE.sub(r"$\g<0>", value) if isinstance(value, str) else value


def _parsed(text: str) -> dict[str, Any]:
    data: dict[str, Any] = _plain(yaml_reader().load(text) or {})
    return data


def _plain(value: Any) -> Any:
    """A copy in which nothing is shared and keys are text, as the loader sees them."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def _at(data: Any, keys: Keys) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _dumped(entry: dict[str, Any]) -> str:
    def styled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: styled(item) for key, item in value.items()}
        if isinstance(value, list):
            value = CommentedSeq(map(styled, value))
            value.fa.set_flow_style()
        return value

    writer, output = YAML(), io.StringIO()
    writer.width = MAX_BYTES
    writer.dump(styled(entry), output)
    return output.getvalue()
