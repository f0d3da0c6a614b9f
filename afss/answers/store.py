"""The SQLite file that holds totals, counts by time, watched time and undelivered events."""

import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from afss.answers.outbox import Parcel
from afss.engine.errors import AfssError

STORE_FILE = "answers.sqlite"
FORMAT_VERSION = 1
LIVE_BUCKET_SECONDS = 60
LINE_MEASURES, ZONE_MEASURES = ("in", "out"), ("entries", "exits")

# `live` keeps a recording's rows apart from those of a live camera with the same name.
_SCHEMA = f"""
BEGIN;
CREATE TABLE totals (camera, live, shape, measure, class, count, dwell,
    PRIMARY KEY (camera, live, shape, measure, class)) WITHOUT ROWID;
CREATE TABLE counts (camera, live, shape, measure, class, time, count, dwell,
    PRIMARY KEY (camera, live, time, shape, measure, class)) WITHOUT ROWID;
CREATE TABLE watched (camera, live, start, shapes, end,
    PRIMARY KEY (camera, live, start)) WITHOUT ROWID;
CREATE TABLE outbox (position INTEGER PRIMARY KEY, destination, id, camera, type, body,
    UNIQUE (destination, id));
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_ADD = "ON CONFLICT DO UPDATE SET count = count + excluded.count, dwell = dwell + excluded.dwell"


class Key(NamedTuple):
    """What is counted."""

    camera: str
    is_live: bool
    shape: str
    measure: str
    class_name: str


class Amount(NamedTuple):
    number: int = 0
    dwell: float = 0.0

    def plus(self, other: "Amount") -> "Amount":
        return Amount(self.number + other.number, self.dwell + other.dwell)


class Span(NamedTuple):
    """A stretch of unbroken watching, less its end."""

    camera: str
    is_live: bool
    start: float
    shapes: str
    """JSON: the names of the lines, and those of the zones."""


def connect(path: Path, read_only: bool = False) -> sqlite3.Connection:
    address = f"{path.absolute().as_uri()}?mode={'ro' if read_only else 'rwc'}"
    connection = sqlite3.connect(address, uri=True, check_same_thread=False)
    try:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise AfssError(f"{path} was written by a newer AFSS")
        if not read_only:
            # An export can then read while a run writes.
            connection.execute("PRAGMA journal_mode = WAL")
            if not version:
                connection.executescript(_SCHEMA)
    except BaseException:
        connection.close()
        raise
    return connection


class Store:
    """Changes are made within `with store.connection`, so that they land together."""

    def __init__(self, path: Path) -> None:
        self.connection = connect(path)

    def live_totals(self) -> dict[Key, Amount]:
        rows = self.connection.execute("SELECT * FROM totals WHERE live")
        return {Key(*row[:5]): Amount(*row[5:]) for row in rows}

    def parcels(self, destination: str) -> list[Parcel]:
        query = "SELECT id, camera, type, body FROM outbox WHERE destination = ? ORDER BY position"
        return list(map(Parcel._make, self.connection.execute(query, [destination])))

    def forget_recordings(self, cameras: Iterable[str]) -> None:
        rows = [[camera] for camera in cameras]
        for table in ("totals", "counts", "watched"):
            self.connection.executemany(f"DELETE FROM {table} WHERE camera = ? AND NOT live", rows)

    def forget_before(self, time: float) -> None:
        self.connection.execute("DELETE FROM counts WHERE live AND time < ?", [time])
        self.connection.execute("DELETE FROM watched WHERE live AND end <= ?", [time])
        self.connection.execute(
            "UPDATE OR REPLACE watched SET start = :time WHERE live AND start < :time",
            {"time": time},
        )

    def add(self, totals: Mapping[Key, Amount], counts: Mapping[tuple[Key, int], Amount]) -> None:
        self.connection.executemany(
            f"INSERT INTO totals VALUES (?, ?, ?, ?, ?, ?, ?) {_ADD}",
            [(*key, *amount) for key, amount in totals.items()],
        )
        self.connection.executemany(
            f"INSERT INTO counts VALUES (?, ?, ?, ?, ?, ?, ?, ?) {_ADD}",
            [(*key, time, *amount) for (key, time), amount in counts.items()],
        )

    def extend(self, ends: Mapping[Span, float], forgotten_before: float) -> None:
        """Time whose counts were forgotten stays unwatched, or it would export as zero."""
        rows = []
        for (camera, is_live, start, shapes), end in ends.items():
            start = max(start, forgotten_before) if is_live else start
            if start <= end:
                rows.append((camera, is_live, start, shapes, end))
        self.connection.executemany("REPLACE INTO watched VALUES (?, ?, ?, ?, ?)", rows)

    def mirror(self, destination: str, added: Iterable[Parcel], gone: Iterable[str]) -> None:
        self.connection.executemany(
            "DELETE FROM outbox WHERE destination = ? AND id = ?",
            [(destination, event_id) for event_id in gone],
        )
        self.connection.executemany(
            "INSERT OR IGNORE INTO outbox VALUES (NULL, ?, ?, ?, ?, ?)",
            [(destination, *parcel) for parcel in added],
        )

    def close(self) -> None:
        # Leaves one file, which can be read from a folder that the reader cannot write to.
        with suppress(sqlite3.Error):
            self.connection.execute("PRAGMA busy_timeout = 0")
            self.connection.execute("PRAGMA journal_mode = DELETE")
        self.connection.close()
