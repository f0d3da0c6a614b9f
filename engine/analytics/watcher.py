"""Follows final tracks over a camera's lines and zones."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, repeat
from math import inf, sqrt
from typing import Any

import numpy as np

from afss.engine.analytics.boundaries import Boundaries, boundaries_of
from afss.engine.analytics.layout import Findings, Kind, Layout, Occurrence, Point
from afss.engine.records import Coverage, Moment, Settled

MARGIN = 1 / 8
"""How far past a boundary an object must get, as a share of its box's size."""
LOST_SECONDS = 3.0
IN_VIEW_SECONDS = 1.0
OPENING_SECONDS = 2.0
"""An object that is first seen this soon after the start, or an outage, was there already."""
_BLIND = (Coverage.FROZEN, Coverage.UNDETECTED)


@dataclass
class _Visitor:
    """A track as it was last seen. Sets of shapes are bits, as in `Boundaries`."""

    moment: Moment
    class_index: int
    box: list[float]
    held_until: float = inf
    """Until when the tracker may still bring it back."""
    is_cut_off: bool = False
    """The picture went while it was in view, so whether it left is unknown."""
    point: Point = (0.0, 0.0)
    sides: int = 0
    """The shapes that its anchor is inside."""
    firm_sides: int = 0
    """The same, as of when it was last clear of each boundary."""
    met: int = 0
    """The lines whose side it last changed between their ends."""
    stays: dict[str, tuple[float, int]] = field(default_factory=dict)
    """By zone: when it came, and as which class."""

    def did(self, kind: Kind, track_id: int, **details: Any) -> Occurrence:
        return Occurrence(kind, self.moment, track_id, self.class_index, self.box, **details)

    def leave(self, zone: str, track_id: int) -> Occurrence:
        since, class_index = self.stays.pop(zone)
        dwell = self.moment.time - since
        return Occurrence(
            "zone_exit", self.moment, track_id, class_index, self.box, zone, None, dwell
        )


class Watcher:
    """Its state holds only the tracks that have not ended, and nothing of the layout but keys."""

    def __init__(self) -> None:
        self._visitors: dict[int, _Visitor] = {}
        self._keys: list[int] = []
        self._time = self._opened_at = -inf
        self._zone_names: dict[int | None, str] = {}

    def hold(self, ids: Container[int], time: float) -> None:
        """Say which tracks the tracker still has, hidden ones too. It is ahead of final results."""
        for track_id, visitor in self._visitors.items():
            visitor.held_until = inf if track_id in ids else min(visitor.held_until, time)

    def watch(self, settled: Settled, layout: Layout, is_last: bool = False) -> Findings:
        boundaries, visitors = boundaries_of(layout), self._visitors
        if boundaries.keys != self._keys:
            self._redraw(boundaries)
        found: list[Occurrence] = []
        places = _places(settled, boundaries)
        rows = zip(settled.ids, settled.classes, settled.boxes, places, strict=False)
        for moment, count in zip(settled.moments, settled.counts, strict=True):
            self._tick(moment)
            is_blind = moment.coverage in _BLIND
            is_opening = moment.time - self._opened_at < OPENING_SECONDS
            for track_id, class_index, box, (point, sides) in islice(rows, count):
                if is_blind:
                    continue
                visitor = visitors.get(track_id)
                if visitor is None:
                    visitor = visitors[track_id] = _Visitor(moment, class_index, box)
                    found += self._start(track_id, visitor, point, sides, boundaries)
                    continue
                visitor.moment, visitor.class_index, visitor.box = moment, class_index, box
                # A track may outlive its object by a moment when the picture comes back.
                visitor.is_cut_off &= is_opening
                if sides != visitor.firm_sides or sides != visitor.sides:
                    _move(track_id, visitor, point, sides, boundaries, found)
                visitor.point = point
        occupancy = dict.fromkeys([zone.name for zone in layout.zones], 0)
        for visitor in self._in_view():
            visitor.is_cut_off |= is_last
            for zone in visitor.stays:
                occupancy[zone] += 1
        found += self._end(inf if is_last else self._time)
        lines, zones = ({s.name: s.id for s in shapes} for shapes in (layout.lines, layout.zones))
        return Findings(found, occupancy, lines, zones)

    def _in_view(self) -> list[_Visitor]:
        since = self._time - IN_VIEW_SECONDS
        return [visitor for visitor in self._visitors.values() if visitor.moment.time >= since]

    def _tick(self, moment: Moment) -> None:
        if self._time == -inf or moment.coverage is Coverage.OUTAGE or moment.coverage in _BLIND:
            self._opened_at = moment.time
            for visitor in self._in_view():
                visitor.is_cut_off = True
        self._time = moment.time

    def _start(
        self, track_id: int, visitor: _Visitor, point: Point, sides: int, boundaries: Boundaries
    ) -> Iterator[Occurrence]:
        yield visitor.did("track_start", track_id)
        visitor.point, visitor.sides, visitor.firm_sides = point, sides, sides
        for index in _members(sides & ~boundaries.line_bits):
            zone = boundaries.shapes[index].shape.name
            visitor.stays[zone] = self._time, visitor.class_index
            if self._time - self._opened_at >= OPENING_SECONDS:
                yield visitor.did("zone_entry", track_id, shape=zone)

    def _end(self, now: float) -> Iterator[Occurrence]:
        for track_id, visitor in list(self._visitors.items()):
            if now >= visitor.held_until and now > visitor.moment.time + LOST_SECONDS:
                del self._visitors[track_id]
                if not visitor.is_cut_off:
                    yield from (visitor.leave(zone, track_id) for zone in list(visitor.stays))
                yield visitor.did("track_end", track_id)

    def _redraw(self, boundaries: Boundaries) -> None:
        """Shapes that are unchanged keep their state. No change of layout is an occurrence."""
        was_at = {key: index for index, key in enumerate(self._keys)}
        for visitor in self._visitors.values():
            last = Settled([visitor.moment], [], [1], [0], [visitor.class_index], [], [visitor.box])
            visitor.point, visitor.sides = next(_places(last, boundaries))
            firm_sides, met, stays = visitor.firm_sides, visitor.met, visitor.stays
            visitor.firm_sides, visitor.met, visitor.stays = 0, 0, {}
            for index, key in enumerate(boundaries.keys):
                old = was_at.get(key)
                is_inside = (visitor.sides >> index if old is None else firm_sides >> old) & 1
                visitor.firm_sides |= is_inside << index
                visitor.met |= (old is not None and met >> old & 1) << index
                if is_inside and index >= len(boundaries.lines):
                    zone = boundaries.shapes[index].shape
                    stay = stays.get(self._zone_names.get(zone.id, zone.name))
                    visitor.stays[zone.name] = stay or (self._time, visitor.class_index)
        self._keys = boundaries.keys
        self._zone_names = {z.shape.id: z.shape.name for z in boundaries.zones if z.shape.id}


def _places(settled: Settled, boundaries: Boundaries) -> Iterator[tuple[Point, int]]:
    """Each row's anchor and sides. An object is never inside a zone that refuses its class."""
    if not (boundaries.shapes and settled.ids):
        return repeat(((0.0, 0.0), 0))
    boxes = np.fromiter(chain.from_iterable(settled.boxes), float).reshape(-1, 4)
    sizes = np.repeat([moment.size for moment in settled.moments], settled.counts, axis=0)
    points = boundaries.anchors(boxes) / sizes
    sides = boundaries.sides(points)
    refused = {c: boundaries.refused(c) & ~boundaries.line_bits for c in set(settled.classes)}
    if any(refused.values()):
        sides = [bits & ~refused[c] for bits, c in zip(sides, settled.classes, strict=True)]
    return zip(zip(*points.T.tolist(), strict=True), sides, strict=True)


def _move(
    track_id: int,
    visitor: _Visitor,
    point: Point,
    sides: int,
    boundaries: Boundaries,
    found: list[Occurrence],
) -> None:
    for index in _members((sides ^ visitor.sides) & boundaries.line_bits):
        is_met = boundaries.lines[index].is_met(visitor.point, point)
        visitor.met = visitor.met & ~(1 << index) | is_met << index
    visitor.sides = sides
    (x1, y1, x2, y2), (width, height) = visitor.box, visitor.moment.size
    margin = MARGIN * sqrt(abs((x2 - x1) * (y2 - y1)) / (width * height))
    for index in _members(sides ^ visitor.firm_sides):
        boundary, bit = boundaries.shapes[index], 1 << index
        if not boundary.is_clear(*point, margin):
            continue
        visitor.firm_sides ^= bit
        name = boundary.shape.name
        if bit & boundaries.line_bits:
            if bit & visitor.met & ~boundaries.refused(visitor.class_index):
                direction = "in" if sides & bit else "out"
                found.append(visitor.did("crossing", track_id, shape=name, direction=direction))
        elif sides & bit:
            visitor.stays[name] = visitor.moment.time, visitor.class_index
            found.append(visitor.did("zone_entry", track_id, shape=name))
        else:
            found.append(visitor.leave(name, track_id))


def _members(bits: int) -> Iterator[int]:
    while bits:
        yield (bits & -bits).bit_length() - 1
        bits &= bits - 1
