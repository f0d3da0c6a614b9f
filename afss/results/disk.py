"""The rules that every file in a results folder follows: whole records, rotation and retention."""

import logging
import os
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from math import inf
from pathlib import Path

from afss.config.settings import OutputConfig
from afss.engine.system.clock import WallClock

_STAMP_FORMAT, _STAMP_PATTERN = "%Y%m%dT%H%M%S.%fZ", "????????T??????.??????Z"
_ROTATED = ("tracks", "events", "snapshots")
_RETENTION_SECONDS = 30.0

log = logging.getLogger("afss")


def append_whole(data: Mapping[Path, bytes]) -> int:
    """Returns the largest file's size. If the disk fills, all the files stay as they were."""
    ends = {}
    try:
        for path, addition in data.items():
            with path.open("ab") as file:
                ends[path] = file.tell()
                file.write(addition)
    except OSError:
        for path, end in ends.items():
            with suppress(OSError):
                os.truncate(path, end)
        raise
    return max((end + len(data[path]) for path, end in ends.items()), default=0)


def ends_with_newline(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, 2)
        return file.read() == b"\n"


def is_due_to_rotate(begun_at: float, size: int, config: OutputConfig) -> bool:
    return time.time() - begun_at > config.rotate_hours * 3600 or size > config.rotate_mb * 1e6


def rotate(paths: Sequence[Path]) -> None:
    """Move files aside, under one name that sorts by time."""
    stamp = datetime.now(UTC).strftime(_STAMP_FORMAT)
    for path in paths:
        if path.exists():
            path.rename(path.with_stem(f"{path.stem}-{stamp}"))


def hour_stamp() -> str:
    return datetime.now(UTC).replace(minute=0, second=0, microsecond=0).strftime(_STAMP_FORMAT)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()


def require_room(folder: Path, config: OutputConfig, is_paused: bool) -> None:
    # Some room to spare keeps a writer from starting and stopping with every write.
    floor = config.min_free_mb * (1.1 if is_paused else 1)
    if shutil.disk_usage(folder).free < floor * 1e6:
        raise OSError(0, f"less than {config.min_free_mb:g} MB is free")


class Retention:
    """Deletes the oldest rotated files and snapshots, but only under limits that the user set."""

    def __init__(self, folder: Path, config: OutputConfig) -> None:
        self._folder = folder
        self._seconds = (config.keep_days or inf) * 86400
        self._bytes = (config.keep_gb or inf) * 1e9
        self._due = -inf if config.keep_days or config.keep_gb else inf
        self._measured: dict[Path, tuple[int, float]] = {}
        self._failure: str | None = None
        self._clock = WallClock()

    def apply(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due, kept_bytes = time.monotonic() + _RETENTION_SECONDS, 0
        rotated = (f"*/{stem}-{_STAMP_PATTERN}*" for stem in _ROTATED)
        patterns = [*rotated, f"summary-{_STAMP_PATTERN}.json"]
        paths = [path for pattern in patterns for path in self._folder.glob(pattern)]
        known, self._measured, in_use = (
            self._measured,
            {},
            f"snapshots-{hour_stamp()}",
        )
        failure, now = None, self._clock.cautious_now()
        for path in sorted(paths, key=lambda path: path.name.partition("-")[2], reverse=True):
            if path.name == in_use:
                continue
            try:
                # What is rotated no longer changes, and there may be a great many snapshots.
                size, changed_at = self._measured[path] = known.get(path) or _size_and_time(path)
                kept_bytes += size
                if now - changed_at > self._seconds or kept_bytes > self._bytes:
                    remove(path)
            except FileNotFoundError:
                # An archiver of the user's took it first.
                continue
            except OSError as error:
                failure = f"cannot delete {path}: {error.strerror}"
        if failure and failure != self._failure:
            log.error("%s", failure)
        self._failure = failure


def _size_and_time(path: Path) -> tuple[int, float]:
    files = path.iterdir() if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files), path.stat().st_mtime
