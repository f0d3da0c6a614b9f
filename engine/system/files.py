"""Writes files so that nothing is lost: whole or not at all, and never over another."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from uuid import uuid4


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft to write. It then replaces `path` in one step, even if the power fails."""
    draft = path.with_name(f".{path.name}.{uuid4().hex[:8]}")
    try:
        yield draft
        flush_to_disk(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(data)


def flush_to_disk(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def unused_path(stem: str, suffix: str = "") -> Path:
    """The first of `stem`, `stem-2` and so on that the working folder does not hold."""
    stems = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return next(path for each in stems if not (path := Path(each + suffix)).exists())
