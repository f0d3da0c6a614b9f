"""Counts a camera's final tracks at its lines and zones."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, repeat
from math import inf, sqrt
from typing import Any

import numpy as np

from afss.engine.counting.boundaries import Boundaries, boundaries_of
from afss.engine.counting.layout import CountUpdate, Layout, Point, TrackEvent, TrackEventType
from afss.engine.geometry import sides_at_edge
from afss.engine.records import Coverage, FrameInfo, TrackedFrames

MARGIN = 1 / 8
"""How far past a boundary an object must get, as a share of its box's size."""
LOST_SECONDS = 3.0
IN_VIEW_SECONDS = 1.0
OPENING_SECONDS = 2.0
"""An object that is first seen this soon after the start, or an outage, was there already,
unless it comes in over the picture's edge."""
# How far it must then move, in sizes of its box. A parked car may just be detected late.
_WALKING_SIZES = 0.25
_BLIND = (Coverage.FROZEN, Coverage.UNDETECTED)


@dataclass
class _CountedTrack:
    """A track as it was last seen. Sets of shapes are bits, as in `Boundaries`."""

    frame: FrameInfo
    class_index: int
    box: list[float]
    held_until: float = inf
    """Until when the tracker may still bring it back."""
    is_cut_off: bool = False
    """The picture went while it was in view, so whether it left is unknown."""
    first_box: list[float] = field(default_factory=list)
    may_be_walking_in: bool = False
    """It appeared at the picture's edge while the counter opened, and has yet to move."""
    point: Point = (0.0, 0.0)
    sides: int = 0
    """The shapes that its anchor is inside."""
    firm_sides: int = 0
    """The same, as of when it was last clear of each boundary."""
    met: int = 0
    """The lines whose side it last changed between their ends."""
    stays: dict[str, tuple[float, int]] = field(default_factory=dict)
    """By zone: when it came, and as which class."""

    def did(self, kind: TrackEventType, track_id: int, **details: Any) -> TrackEvent:
        return TrackEvent(kind, self.frame, track_id, self.class_index, self.box, **details)

    def walked_in(self, track_id: int) -> list[TrackEvent]:
        self.may_be_walking_in = False
        return [self.did("zone_entry", track_id, shape=zone) for zone in self.stays]

    def leave(self, zone: str, track_id: int) -> TrackEvent:
        since, class_index = self.stays.pop(zone)
        dwell = self.frame.time - since
        return TrackEvent(
            "zone_exit", self.frame, track_id, class_index, self.box, zone, None, dwell
        )


class ZoneCounter:
    """Its state holds only the tracks that have not ended, and nothing of the layout but keys."""

    def __init__(self) -> None:
        self._tracks: dict[int, _CountedTrack] = {}
        self._keys: list[int] = []
        self._time = self._opened_at = -inf
        self._is_blind = True
        self._zone_names: dict[int | None, str] = {}
        self._known_since: dict[int, float] = {}
        self._joins: list[tuple[float, int, int]] = []

    @property
    def is_empty(self) -> bool:
        return not (self._tracks or self._joins or self._is_blind)

    def join(self, young_id: int, lost_id: int, time: float) -> None:
        """Say that from this time on, a young track goes by the ID of a lost one."""
        self._joins.append((time, young_id, lost_id))

    def hold(self, ids: Collection[int], time: float) -> None:
        """Say which tracks the tracker still has, hidden ones too. It is ahead of final results."""
        self._known_since = {track_id: self._known_since.get(track_id, time) for track_id in ids}
        for track_id, track in self._tracks.items():
            track.held_until = inf if track_id in ids else min(track.held_until, time)

    def watch(self, tracked: TrackedFrames, layout: Layout, is_last: bool = False) -> CountUpdate:
        boundaries, tracks = boundaries_of(layout), self._tracks
        if boundaries.keys != self._keys:
            self._redraw(boundaries)
        update = CountUpdate.empty(layout)
        found = update.events
        places = _places(tracked, boundaries)
        rows = zip(tracked.ids, tracked.classes, tracked.boxes, places, strict=False)
        for frame, count in zip(tracked.frames, tracked.counts, strict=True):
            self._tick(frame)
            while self._joins and self._joins[0][0] <= frame.time:
                self._join(*self._joins.pop(0)[1:], boundaries, found)
            is_opening = frame.time - self._opened_at < OPENING_SECONDS
            for track_id, class_index, box, (point, sides) in islice(rows, count):
                if self._is_blind:
                    continue
                track = tracks.get(track_id)
                if track is None:
                    track = tracks[track_id] = _CountedTrack(frame, class_index, box)
                    found += self._start(track_id, track, point, sides, boundaries)
                    continue
                track.frame, track.class_index, track.box = frame, class_index, box
                # A track may outlive its object by a moment when the picture comes back.
                track.is_cut_off &= is_opening
                if track.may_be_walking_in and _has_moved(track):
                    found += track.walked_in(track_id)
                if sides != track.firm_sides or sides != track.sides:
                    _move(track_id, track, point, sides, boundaries, found)
                track.point = point
        for track in self._in_view():
            track.is_cut_off |= is_last
            for zone in track.stays:
                update.occupancy[zone] += 1
        found += self._end(inf if is_last else self._time)
        return update

    def _in_view(self) -> list[_CountedTrack]:
        since = self._time - IN_VIEW_SECONDS
        return [track for track in self._tracks.values() if track.frame.time >= since]

    def _tick(self, frame: FrameInfo) -> None:
        was_blind, self._is_blind = self._is_blind, frame.coverage in _BLIND
        if was_blind or self._is_blind or frame.coverage is Coverage.OUTAGE:
            self._opened_at = frame.time
            for track in self._in_view():
                track.is_cut_off = True
        self._time = frame.time

    def _start(
        self, track_id: int, track: _CountedTrack, point: Point, sides: int, boundaries: Boundaries
    ) -> Iterator[TrackEvent]:
        yield track.did("track_start", track_id)
        track.point, track.sides, track.firm_sides = point, sides, sides
        track.first_box = track.box
        for index in _members(sides & ~boundaries.line_bits):
            zone = boundaries.shapes[index].shape.name
            track.stays[zone] = self._time, track.class_index
        # The tracker doubts for long only what stands still, such as a half-hidden parked car.
        if self._time - self._known_since.get(track_id, inf) >= OPENING_SECONDS:
            return
        if self._time - self._opened_at >= OPENING_SECONDS:
            yield from track.walked_in(track_id)
        elif self._time > self._opened_at and track.stays:
            track.may_be_walking_in = any(sides_at_edge(np.array(track.box), track.frame.size))

    def _join(
        self, young_id: int, lost_id: int, boundaries: Boundaries, found: list[TrackEvent]
    ) -> None:
        """If the young track was already counted, only the gap before it is left to count."""
        young, lost = self._tracks.pop(young_id, None), self._tracks.get(lost_id)
        if young is None:
            return
        found.append(young.did("track_end", young_id))
        if lost is None:
            found.append(young.did("track_start", lost_id))
        else:
            found += (lost.leave(zone, lost_id) for zone in list(lost.stays))
            lost.frame, lost.box = young.frame, young.first_box
            point, sides = _place(lost, boundaries)
            lines = boundaries.line_bits
            _move(
                lost_id, lost, point, sides & lines | lost.firm_sides & ~lines, boundaries, found, 0
            )
        self._tracks[lost_id] = young

    def _end(self, now: float) -> Iterator[TrackEvent]:
        for track_id, track in list(self._tracks.items()):
            if now >= track.held_until and now > track.frame.time + LOST_SECONDS:
                del self._tracks[track_id]
                if not track.is_cut_off:
                    yield from (track.leave(zone, track_id) for zone in list(track.stays))
                yield track.did("track_end", track_id)

    def _redraw(self, boundaries: Boundaries) -> None:
        """Shapes that are unchanged keep their state. No change of layout is an event."""
        was_at = {key: index for index, key in enumerate(self._keys)}
        for track in self._tracks.values():
            track.point, track.sides = _place(track, boundaries)
            firm_sides, met, stays = track.firm_sides, track.met, track.stays
            track.firm_sides, track.met, track.stays = 0, 0, {}
            for index, key in enumerate(boundaries.keys):
                old = was_at.get(key)
                is_inside = (track.sides >> index if old is None else firm_sides >> old) & 1
                track.firm_sides |= is_inside << index
                track.met |= (old is not None and met >> old & 1) << index
                if is_inside and index >= len(boundaries.lines):
                    zone = boundaries.shapes[index].shape
                    stay = stays.get(self._zone_names.get(zone.id, zone.name))
                    track.stays[zone.name] = stay or (self._time, track.class_index)
        self._keys = boundaries.keys
        self._zone_names = {z.shape.id: z.shape.name for z in boundaries.zones if z.shape.id}


def _has_moved(track: _CountedTrack) -> bool:
    x1, y1, x2, y2 = track.box
    furthest = max(abs(now - first) for now, first in zip(track.box, track.first_box, strict=True))
    return furthest > _WALKING_SIZES * sqrt(abs((x2 - x1) * (y2 - y1)))


def _place(track: _CountedTrack, boundaries: Boundaries) -> tuple[Point, int]:
    last = TrackedFrames([track.frame], [], [1], [0], [track.class_index], [], [track.box])
    return next(_places(last, boundaries))


def _places(tracked: TrackedFrames, boundaries: Boundaries) -> Iterator[tuple[Point, int]]:
    """Each row's anchor and sides. An object is never inside a zone that refuses its class."""
    if not (boundaries.shapes and tracked.ids):
        return repeat(((0.0, 0.0), 0))
    boxes = np.fromiter(chain.from_iterable(tracked.boxes), float).reshape(-1, 4)
    sizes = np.repeat([frame.size for frame in tracked.frames], tracked.counts, axis=0)
    points = boundaries.anchors(boxes) / sizes
    sides = boundaries.sides(points)
    refused = {c: boundaries.refused(c) & ~boundaries.line_bits for c in set(tracked.classes)}
    if any(refused.values()):
        sides = [bits & ~refused[c] for bits, c in zip(sides, tracked.classes, strict=True)]
    return zip(zip(*points.T.tolist(), strict=True), sides, strict=True)


def _move(
    track_id: int,
    track: _CountedTrack,
    point: Point,
    sides: int,
    boundaries: Boundaries,
    found: list[TrackEvent],
    margin_share: float = MARGIN,
) -> None:
    for index in _members((sides ^ track.sides) & boundaries.line_bits):
        is_met = boundaries.lines[index].is_met(track.point, point)
        track.met = track.met & ~(1 << index) | is_met << index
    track.sides = sides
    (x1, y1, x2, y2), (width, height) = track.box, track.frame.size
    margin = margin_share * sqrt(abs((x2 - x1) * (y2 - y1)) / (width * height))
    for index in _members(sides ^ track.firm_sides):
        boundary, bit = boundaries.shapes[index], 1 << index
        if not boundary.is_clear(*point, margin):
            continue
        track.firm_sides ^= bit
        name = boundary.shape.name
        if bit & boundaries.line_bits:
            if bit & track.met & ~boundaries.refused(track.class_index):
                direction = "in" if sides & bit else "out"
                found.append(track.did("crossing", track_id, shape=name, direction=direction))
            continue
        if track.may_be_walking_in:
            found += track.walked_in(track_id)
        if sides & bit:
            track.stays[name] = track.frame.time, track.class_index
            found.append(track.did("zone_entry", track_id, shape=name))
        else:
            found.append(track.leave(name, track_id))


def _members(bits: int) -> Iterator[int]:
    while bits:
        yield (bits & -bits).bit_length() - 1
        bits &= bits - 1
