"""Each camera's `events.jsonl` and snapshots."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

import orjson

from afss.config.settings import OutputConfig
from afss.engine.camera import Camera
from afss.engine.errors import WriteError
from afss.events.event import Event
from afss.results.disk import (
    append_whole,
    ends_with_newline,
    hour_stamp,
    is_due_to_rotate,
    require_room,
    rotate,
)

EVENTS_FILE, SNAPSHOTS_FOLDER = "events.jsonl", "snapshots"

log = logging.getLogger("afss")


class EventFiles:
    """A recording's events are all written or the run fails. A live camera's yield to the disk."""

    def __init__(self, path: Path, config: OutputConfig) -> None:
        self._path, self._config = path.expanduser(), config
        self._begun_at: dict[str, float] = {}
        self.error: str | None = None
        """Why live events are not being written."""
        self.unrecorded = 0

    def write(self, camera: Camera, events: Sequence[Event]) -> None:
        folder, is_live = self._path / camera.name, camera.source.is_live
        # A live camera's snapshots go by the hour, which is what retention deletes.
        snapshots = f"{SNAPSHOTS_FOLDER}-{hour_stamp()}" if is_live else SNAPSHOTS_FOLDER
        try:
            folder.mkdir(exist_ok=True)
            if is_live:
                require_room(folder, self._config, bool(self.error))
                self._rotate_if_due(camera.name, folder / EVENTS_FILE)
            lines = [_line(event, folder, snapshots) for event in events]
            append_whole({folder / EVENTS_FILE: b"".join(lines)})
        except OSError as error:
            failure = f"cannot write events to {self._path}: {error.strerror}"
            if not is_live:
                raise WriteError(failure) from None
            if not self.error:
                log.error("Counting and delivery go on, but AFSS %s", failure)
            self.error, self.unrecorded = failure, self.unrecorded + len(events)
        else:
            self.error = None if is_live else self.error

    def _rotate_if_due(self, name: str, path: Path) -> None:
        size = path.stat().st_size if path.exists() else 0
        if name not in self._begun_at:
            self._begun_at[name] = _first_time(path) if size else time.time()
        if is_due_to_rotate(self._begun_at[name], size, self._config):
            rotate([path])
            self._begun_at[name] = time.time()


def _first_time(path: Path) -> float:
    """When an earlier run began the file. One that a power cut tore counts as long ago."""
    try:
        with path.open("rb") as file:
            return float(orjson.loads(file.readline())["time"]) if ends_with_newline(path) else 0
    except (ValueError, KeyError, TypeError):
        return 0


def _line(event: Event, folder: Path, snapshots: str) -> bytes:
    record = event.to_record()
    if event.snapshot:
        record["snapshot"] = f"{snapshots}/{event.id}.jpg"
        (folder / snapshots).mkdir(exist_ok=True)
        (folder / record["snapshot"]).write_bytes(event.snapshot)
    return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)
