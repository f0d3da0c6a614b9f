"""The SQLite file that holds totals, counts by time, watched time and undelivered events."""

import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple

from afss.counts.identity import CameraRecord, ShapeRecord
from afss.counts.schema import connect
from afss.events.messages import EventMessage

STORE_FILE = "answers.sqlite"
LIVE_BUCKET_SECONDS = 60
LINE_MEASURES, ZONE_MEASURES = ("in", "out"), ("entries", "exits")

_ADD = "ON CONFLICT DO UPDATE SET count = count + excluded.count, dwell = dwell + excluded.dwell"
_IS_LIVE = "camera IN (SELECT id FROM cameras WHERE live)"


class CountKey(NamedTuple):
    """What is counted."""

    camera: int
    shape: int
    measure: str
    class_name: str


class Amount(NamedTuple):
    number: int = 0
    dwell: float = 0.0

    def plus(self, other: "Amount") -> "Amount":
        return Amount(self.number + other.number, self.dwell + other.dwell)


class Span(NamedTuple):
    """A stretch of unbroken watching, less its end."""

    camera: int
    is_live: bool
    start: float
    shapes: str
    """JSON: the IDs of the lines and zones."""


class Store:
    """Changes are made within `with store.connection`, so that they land together."""

    def __init__(self, path: Path, read_only: bool = False) -> None:
        self.connection = connect(path, read_only)

    def cameras(self) -> list[CameraRecord]:
        rows = self.connection.execute("SELECT * FROM cameras ORDER BY position")
        return [CameraRecord(*row) for row in rows]

    def shapes(self) -> list[ShapeRecord]:
        rows = self.connection.execute("SELECT * FROM shapes ORDER BY position")
        return [ShapeRecord(*row) for row in rows]

    def live_totals(self) -> dict[CountKey, Amount]:
        rows = self.connection.execute(f"SELECT * FROM totals WHERE {_IS_LIVE}")
        return {CountKey(*row[:4]): Amount(*row[4:]) for row in rows}

    def messages(self, destination: str) -> list[EventMessage]:
        query = "SELECT id, camera, type, body FROM outbox WHERE destination = ? ORDER BY position"
        return list(map(EventMessage._make, self.connection.execute(query, [destination])))

    def register(self, records: Iterable[CameraRecord | ShapeRecord]) -> None:
        for record in records:
            table = "cameras" if isinstance(record, CameraRecord) else "shapes"
            query = f"REPLACE INTO {table} VALUES (?, ?, ?, ?, ?, ?, ?)"
            self.connection.execute(query, astuple(record))

    def forget(self, cameras: Iterable[int]) -> None:
        rows = [[camera] for camera in cameras]
        if rows:
            for table in ("totals", "counts", "watched", "extents"):
                self.connection.executemany(f"DELETE FROM {table} WHERE camera = ?", rows)
            self.connection.executemany("DELETE FROM cameras WHERE id = ?", rows)
            self.connection.execute(
                "DELETE FROM shapes WHERE camera NOT IN (SELECT id FROM cameras)"
            )

    def forget_before(self, time: float) -> None:
        for change in (
            "DELETE FROM counts WHERE time < :time",
            "DELETE FROM watched WHERE end <= :time",
            "UPDATE OR REPLACE watched SET start = :time WHERE start < :time",
            "DELETE FROM extents WHERE last < :time",
            "UPDATE extents SET first = last WHERE first < :time",
        ):
            self.connection.execute(f"{change} AND {_IS_LIVE}", {"time": time})

    def add(
        self, totals: Mapping[CountKey, Amount], counts: Mapping[tuple[CountKey, int], Amount]
    ) -> None:
        self.connection.executemany(
            f"INSERT INTO totals VALUES (?, ?, ?, ?, ?, ?) {_ADD}",
            [(*key, *amount) for key, amount in totals.items()],
        )
        self.connection.executemany(
            f"INSERT INTO counts VALUES (?, ?, ?, ?, ?, ?, ?) {_ADD}",
            [(*key, time, *amount) for (key, time), amount in counts.items()],
        )

    def extend(self, ends: Mapping[Span, float], forgotten_before: float) -> None:
        """Time whose counts were forgotten stays unwatched, or it would export as zero."""
        rows = []
        for (camera, is_live, start, shapes), end in ends.items():
            start = max(start, forgotten_before) if is_live else start
            if start <= end:
                rows.append((camera, start, shapes, end))
        self.connection.executemany("REPLACE INTO watched VALUES (?, ?, ?, ?)", rows)

    def widen(self, extents: Mapping[int, tuple[float, float]]) -> None:
        self.connection.executemany(
            "INSERT INTO extents VALUES (?, ?, ?) ON CONFLICT DO UPDATE "
            "SET first = min(first, excluded.first), last = max(last, excluded.last)",
            [(camera, *extent) for camera, extent in extents.items()],
        )

    def mirror(self, destination: str, added: Iterable[EventMessage], gone: Iterable[str]) -> None:
        self.connection.executemany(
            "DELETE FROM outbox WHERE destination = ? AND id = ?",
            [(destination, event_id) for event_id in gone],
        )
        self.connection.executemany(
            "INSERT OR IGNORE INTO outbox VALUES (NULL, ?, ?, ?, ?, ?)",
            [(destination, *message) for message in added],
        )

    def close(self) -> None:
        # Leaves one file, which can be read from a folder that the reader cannot write to.
        with suppress(sqlite3.Error):
            self.connection.execute("PRAGMA busy_timeout = 0")
            self.connection.execute("PRAGMA journal_mode = DELETE")
        self.connection.close()
