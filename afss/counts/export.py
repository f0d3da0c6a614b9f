"""Counts by interval, as the rows of a CSV file."""

import logging
import sqlite3
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, tzinfo
from itertools import count, pairwise
from math import inf
from pathlib import Path

import orjson

from afss.counts.identity import CameraRecord, Presence, ShapeRecord
from afss.counts.intervals import DAY, clock_marks
from afss.counts.store import (
    LINE_MEASURES,
    LIVE_BUCKET_SECONDS,
    STORE_FILE,
    ZONE_MEASURES,
    Amount,
    Store,
)
from afss.engine.errors import AfssError, UsageError

HEADINGS = "camera,start,end,time_zone,watched,type,name,class,in,out,mean_dwell".split(",")  # noqa: SIM905
MAX_INTERVALS = 600_000
# A box that booted in 1970 leaves decades between two of its minutes.
_LONGEST_EMPTY_SECONDS = 366 * DAY
_MEASURES = {"line": LINE_MEASURES, "zone": ZONE_MEASURES}

log = logging.getLogger("afss")

Row = list[object]
Period = tuple[float, float]


@dataclass(frozen=True)
class Query:
    interval: int
    zone: tzinfo | None = None
    since: float | None = None
    until: float | None = None
    """Both are Unix times, and apply to live cameras."""
    camera: str | None = None
    site: str | None = None
    """The config whose cameras keep their plain names, if several sites share the store."""


def count_rows(folder: Path, query: Query) -> Iterator[Row]:
    """The headings, then a row for each camera, interval, shape and class."""
    path = folder / STORE_FILE
    if not path.is_file():
        raise UsageError(f"{folder} holds no counts; they come from a run with lines or zones")
    try:
        store = Store(path, read_only=True)
        with closing(store.connection):
            # One transaction, so that a run's writes do not show half way.
            store.connection.execute("BEGIN")
            shapes = defaultdict(list)
            for shape in store.shapes():
                shapes[shape.camera].append(shape)
            tables = [
                _Table(store.connection, name, camera, shapes[camera.id], query)
                for name, camera in _chosen(store.cameras(), query, folder)
            ]
            yield list(HEADINGS)
            for table in tables:
                yield from table.rows()
    except sqlite3.Error as error:
        raise AfssError(f"cannot read {path}: {error}") from None


def _chosen(
    cameras: list[CameraRecord], query: Query, folder: Path
) -> list[tuple[str, CameraRecord]]:
    cameras.sort(key=lambda camera: camera.site != query.site if query.site else False)
    names = _told_apart((camera.is_live, camera.name) for camera in cameras)
    chosen = [
        (name, camera)
        for name, camera in zip(names, cameras, strict=True)
        if (name == query.camera if query.camera else camera.is_listed)
    ]
    if query.camera and not chosen:
        raise UsageError(f"{folder} holds no counts of a camera called {query.camera!r}")
    is_timed = query.zone or query.since is not None or query.until is not None
    if is_timed and (recordings := [name for name, camera in chosen if not camera.is_live]):
        cause = (
            f"{recordings[0]} is a recording, whose times are seconds into its file; "
            "--since, --until and --timezone are for live cameras"
        )
        if len(recordings) == len(chosen):
            raise UsageError(cause)
        log.warning("%s", cause)
    return sorted(chosen, key=lambda pair: (pair[0], pair[1].is_live))


def _told_apart(keys: Iterable[tuple[object, str]]) -> list[str]:
    """The first of a kind and a name keeps it, and later ones are numbered.

    No name of the user's can hold a `#`.
    """
    uses: Counter[tuple[object, str]] = Counter()
    names = []
    for key in keys:
        uses[key] += 1
        names.append(key[1] if uses[key] == 1 else f"{key[1]} #{uses[key]}")
    return names


class _Table:
    """One camera's part of the export."""

    def __init__(
        self,
        store: sqlite3.Connection,
        name: str,
        camera: CameraRecord,
        shapes: list[ShapeRecord],
        query: Query,
    ) -> None:
        self._store, self._name, self._camera, self._query = store, name, camera, query
        shapes.sort(key=lambda shape: (shape.presence != Presence.PRESENT, -shape.position))
        names = _told_apart((shape.kind, shape.name) for shape in shapes)
        self._shapes = sorted((s.kind, n, s.id) for s, n in zip(shapes, names, strict=True))
        self._spans = self._select("start, end, shapes FROM watched", "ORDER BY start")
        periods = self._periods()
        if camera.is_live and query.interval % LIVE_BUCKET_SECONDS:
            raise UsageError("live cameras are counted by the minute: use whole minutes")
        if sum(last - first for first, last in periods) / query.interval > MAX_INTERVALS:
            raise UsageError(f"that is over {MAX_INTERVALS} intervals; narrow --since and --until")
        self._marks = [self._cut(*period) for period in periods]

    def _select(self, what: str, condition: str = "", *values: float) -> list[tuple]:
        query = f"SELECT {what} WHERE camera = ? {condition}"
        return self._store.execute(query, [self._camera.id, *values]).fetchall()

    def _periods(self) -> list[Period]:
        """From the camera's first frame to its last, or what the query asks for."""
        ends = [
            *self._select("first, last FROM extents"),
            *self._select("min(time) FROM counts"),
            *self._select("max(time) FROM counts"),
        ]
        points = [(time, time) for row in ends for time in row if time is not None]
        periods: list[Period] = []
        for start, end in sorted([*points, *(span[:2] for span in self._spans)]):
            if periods and start - periods[-1][1] < _LONGEST_EMPTY_SECONDS:
                periods[-1] = periods[-1][0], max(end, periods[-1][1])
            else:
                periods.append((start, end))
        since, until = self._query.since, self._query.until
        if since is not None and periods:
            periods = [(since, periods[-1][1])]
        if until is not None and periods:
            periods = [period for period in periods if period[0] < until] or periods[:1]
            periods[-1] = periods[-1][0], until - 1e-3
        return [(first, last) for first, last in periods if first <= last]

    def _cut(self, first: float, last: float) -> list[float]:
        query, marks = self._query, [-inf]
        live_marks = clock_marks(first, query.interval, query.zone)
        for mark in live_marks if self._camera.is_live else count(0, query.interval):
            marks = marks if mark > first else []
            marks.append(mark)
            if mark > last:
                break
        return marks

    def _watched_seconds(self, marks: list[float]) -> dict[int, dict[int, float]]:
        """By shape, then by the index of the interval. Time that the clock repeated counts once."""
        watched: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        covered_until: dict[int, float] = {}
        for span_start, end, shapes in self._spans:
            for shape in orjson.loads(shapes):
                start = max(span_start, covered_until.get(shape, -inf))
                if start >= end:
                    continue
                covered_until[shape] = end
                stop = min(bisect_right(marks, end), len(marks) - 1)
                for index in range(max(bisect_right(marks, start) - 1, 0), stop):
                    watched[shape][index] += min(end, marks[index + 1]) - max(start, marks[index])
        return watched

    def rows(self) -> Iterator[Row]:
        classes = defaultdict(set)
        for shape, class_name in self._select("shape, class FROM totals"):
            classes[shape].add(class_name)
        for marks in self._marks:
            watched = self._watched_seconds(marks)
            for index, (start, end) in enumerate(pairwise(marks)):
                sums = self._select(
                    "shape, measure, class, sum(count), sum(dwell) FROM counts",
                    "AND time >= ? AND time < ? GROUP BY 1, 2, 3",
                    *(start, end),
                )
                amounts = {row[:3]: Amount(*row[3:]) for row in sums}
                when = [_as_text(self._name), *self._describe(start, end)]
                for kind, name, shape in self._shapes:
                    share = min(watched[shape].get(index, 0) / (end - start), 1.0)
                    # Only an interval that was not watched at all reads as zero.
                    share = max(round(share, 3), 0.001) if share else 0.0
                    for class_name in sorted(classes[shape]) or [""]:
                        came, went = (
                            amounts.get((shape, measure, class_name), Amount())
                            for measure in _MEASURES[kind]
                        )
                        is_known = share or came.number or went.number
                        numbers = [came.number, went.number] if is_known else ["", ""]
                        has_dwell = kind == "zone" and went.number
                        dwell = round(went.dwell / went.number, 3) if has_dwell else ""
                        what = [kind, _as_text(name), _as_text(class_name)]
                        yield [*when, share, *what, *numbers, dwell]

    def _describe(self, start: float, end: float) -> Row:
        if not self._camera.is_live:
            return [start, end, ""]
        zone = self._query.zone
        local = [datetime.fromtimestamp(mark, zone).astimezone(zone) for mark in (start, end)]
        name = str(zone) if zone else local[0].tzname() or ""
        return [*(moment.isoformat() for moment in local), _as_text(name)]


def _as_text(text: str) -> str:
    """A spreadsheet would run it as a formula otherwise."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
