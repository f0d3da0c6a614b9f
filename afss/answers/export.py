"""Counts by interval, as the rows of a CSV file."""

import sqlite3
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, tzinfo
from itertools import count, pairwise
from math import inf
from pathlib import Path

import orjson

from afss.answers.intervals import clock_marks
from afss.answers.store import (
    LINE_MEASURES,
    LIVE_BUCKET_SECONDS,
    STORE_FILE,
    ZONE_MEASURES,
    Amount,
    connect,
)
from afss.engine.errors import AfssError, UsageError

HEADINGS = "camera,start,end,time_zone,watched,type,name,class,in,out,mean_dwell".split(",")  # noqa: SIM905
MAX_INTERVALS = 600_000
_MEASURES = {"line": LINE_MEASURES, "zone": ZONE_MEASURES}
_OF_CAMERA = "WHERE camera = ? AND live = ?"

Row = list[object]
Place = tuple[str, str]
"""The type and the name of a line or zone."""


@dataclass(frozen=True)
class Query:
    interval: int
    zone: tzinfo | None = None
    since: float | None = None
    until: float | None = None
    """Both are Unix times, and apply to live cameras."""
    camera: str | None = None


def count_rows(folder: Path, query: Query) -> Iterator[Row]:
    """The headings, then a row for each camera, interval, shape and class."""
    path = folder / STORE_FILE
    if not path.is_file():
        raise UsageError(f"{folder} holds no counts; they come from a run with lines or zones")
    try:
        with closing(connect(path, read_only=True)) as store:
            # One transaction, so that a run's writes do not show half way.
            store.execute("BEGIN")
            cameras = store.execute("SELECT DISTINCT camera, live FROM watched ORDER BY 1, 2")
            tables = [
                _Table(store, name, is_live, query)
                for name, is_live in cameras
                if query.camera in (None, name)
            ]
            if query.camera and not tables:
                raise UsageError(f"{folder} holds no counts of a camera called {query.camera!r}")
            yield list(HEADINGS)
            for table in tables:
                yield from table.rows()
    except sqlite3.Error as error:
        raise AfssError(f"cannot read {path}: {error}") from None


class _Table:
    """One camera's part of the export."""

    def __init__(self, store: sqlite3.Connection, camera: str, is_live: bool, query: Query) -> None:
        self._store, self._camera, self._is_live, self._query = store, camera, is_live, query
        self._spans = self._select("start, end, shapes FROM watched")
        self._marks = self._cut(min(s[0] for s in self._spans), max(s[1] for s in self._spans))

    def _select(self, what: str, condition: str = "", *values: float) -> list[tuple]:
        query = f"SELECT {what} {_OF_CAMERA} {condition}"
        return self._store.execute(query, [self._camera, self._is_live, *values]).fetchall()

    def _cut(self, first: float, last: float) -> list[float]:
        query, marks = self._query, [-inf]
        if self._is_live:
            if query.interval % LIVE_BUCKET_SECONDS:
                raise UsageError("live cameras are counted by the minute: use whole minutes")
            first = first if query.since is None else query.since
            last = last if query.until is None else query.until - 1e-3
        if (last - first) / query.interval > MAX_INTERVALS:
            raise UsageError(f"that is over {MAX_INTERVALS} intervals; narrow --since and --until")
        if last < first:
            return []
        live_marks = clock_marks(first, query.interval, query.zone)
        for mark in live_marks if self._is_live else count(0, query.interval):
            marks = marks if mark > first else []
            marks.append(mark)
            if mark > last:
                break
        return marks

    def _watched_seconds(self) -> dict[Place, dict[int, float]]:
        """By shape, then by the index of the interval."""
        marks = self._marks
        watched: dict[Place, dict[int, float]] = {}
        for start, end, shapes in self._spans:
            places = [
                watched.setdefault((kind, name), defaultdict(float))
                for kind, names in zip(_MEASURES, orjson.loads(shapes), strict=True)
                for name in names
            ]
            stop = min(bisect_right(marks, end), len(marks) - 1)
            for index in range(max(bisect_right(marks, start) - 1, 0), stop):
                for seconds in places:
                    seconds[index] += min(end, marks[index + 1]) - max(start, marks[index])
        return watched

    def rows(self) -> Iterator[Row]:
        watched = self._watched_seconds()
        classes: dict[Place, set[str]] = {place: set() for place in watched}
        for name, measure, class_name in self._select("shape, measure, class FROM totals"):
            kind = "line" if measure in LINE_MEASURES else "zone"
            classes.setdefault((kind, name), set()).add(class_name)
        for index, (start, end) in enumerate(pairwise(self._marks)):
            sums = self._select(
                "shape, measure, class, sum(count), sum(dwell) FROM counts",
                "AND time >= ? AND time < ? GROUP BY 1, 2, 3",
                *(start, end),
            )
            amounts = {row[:3]: Amount(*row[3:]) for row in sums}
            when = [_as_text(self._camera), *self._describe(start, end)]
            for (kind, name), names in sorted(classes.items()):
                share = min(watched.get((kind, name), {}).get(index, 0) / (end - start), 1)
                for class_name in sorted(names) or [""]:
                    came, went = (
                        amounts.get((name, measure, class_name), Amount())
                        for measure in _MEASURES[kind]
                    )
                    is_known = share or came.number or went.number
                    numbers = [came.number, went.number] if is_known else ["", ""]
                    has_dwell = kind == "zone" and went.number
                    dwell = round(went.dwell / went.number, 3) if has_dwell else ""
                    what = [kind, _as_text(name), _as_text(class_name)]
                    yield [*when, round(share, 3), *what, *numbers, dwell]

    def _describe(self, start: float, end: float) -> Row:
        if not self._is_live:
            return [start, end, ""]
        zone = self._query.zone
        local = [datetime.fromtimestamp(mark, zone).astimezone(zone) for mark in (start, end)]
        name = str(zone) if zone else local[0].tzname() or ""
        return [*(moment.isoformat() for moment in local), _as_text(name)]


def _as_text(text: str) -> str:
    """A spreadsheet would run it as a formula otherwise."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
