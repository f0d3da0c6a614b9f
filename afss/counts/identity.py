"""Decides whose stored counts a camera's lines and zones go on with.

Counts belong to IDs. Names, addresses and points are only the evidence for which ID is meant.
"""

import secrets
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TypeVar

import orjson

from afss.engine.camera import Camera
from afss.engine.counting.layout import Shape
from afss.engine.video.sources import Source

Wanted = TypeVar("Wanted")
Record = TypeVar("Record")
Renames = Mapping[tuple[str, str], str]
"""By the kind and the new name of a shape, its old name."""


class Presence(StrEnum):
    PRESENT = "present"
    ABSENT = "absent"
    """Missing from the config at a start. If it comes back unchanged, its counts go on."""
    DELETED = "deleted"


@dataclass(eq=False)
class CameraRecord:
    id: int
    position: int
    name: str
    is_live: bool
    source: str | None = None
    site: str | None = None
    """The config file that last ran it."""
    is_listed: bool = True
    """False for a recording that the summary beside the store no longer tells of."""


@dataclass(eq=False)
class ShapeRecord:
    id: int
    position: int
    camera: int
    kind: str
    name: str
    points: str | None = None
    presence: str = Presence.PRESENT


def fingerprint(source: Source) -> str:
    """The same for the same file, device or stream, whatever the password."""
    return source.label if source.is_local else source.default_name


class Registry:
    """The store's cameras and shapes. `changed` and `forgotten` hold what is still to be saved."""

    def __init__(
        self, site: str | None, cameras: Iterable[CameraRecord], shapes: Iterable[ShapeRecord]
    ) -> None:
        self._site = site
        self._cameras = {record.id: record for record in cameras}
        self._shapes: dict[int, list[ShapeRecord]] = {number: [] for number in self._cameras}
        for shape in shapes:
            self._shapes[shape.camera].append(shape)
        self._running: dict[str, CameraRecord] = {}
        self.changed: set[CameraRecord | ShapeRecord] = set()
        self.forgotten: set[int] = set()
        self.old_names: dict[str, str] = {}
        """By its name in this run, what a renamed camera was called before."""

    def id_of(self, camera: str) -> int:
        return self._running[camera].id

    def start(self, cameras: Sequence[Camera], replaces_summary: bool) -> list[Camera]:
        """The cameras of a new run, with an ID on each line and zone."""
        self._replace_recordings([c for c in cameras if not c.source.is_live], replaces_summary)
        self._recognise([camera for camera in cameras if camera.source.is_live])
        running = set(self._running.values())
        for record in self._cameras.values():
            if self._site and record.site == self._site and record not in running:
                self._retire(self._shapes[record.id], Presence.ABSENT)
        return [self._with_ids(camera, _AT_A_START, Presence.ABSENT) for camera in cameras]

    def add(self, camera: Camera) -> Camera:
        self._recognise([camera])
        return self._with_ids(camera, _AT_A_START, Presence.ABSENT)

    def redraw(self, camera: Camera, renames: Renames) -> Camera:
        def is_same(new: ShapeRecord, old: ShapeRecord) -> bool:
            name = renames.get((new.kind, new.name), new.name)
            return old.presence == Presence.PRESENT and old.name == name

        return self._with_ids(camera, [is_same], Presence.DELETED)

    def remove(self, camera: str) -> None:
        if record := self._running.pop(camera, None):
            self._retire(self._shapes[record.id], Presence.DELETED)

    def _replace_recordings(self, recordings: list[Camera], replaces_summary: bool) -> None:
        """A recording's counts belong to one run of it."""
        names, sources = {c.name for c in recordings}, {fingerprint(c.source) for c in recordings}
        for record in [record for record in self._cameras.values() if not record.is_live]:
            if record.name in names or record.source in sources:
                self.forgotten.add(record.id)
                del self._cameras[record.id]
            elif recordings and replaces_summary:
                self._set(record, is_listed=False)

    def _recognise(self, cameras: list[Camera]) -> None:
        names, running = {camera.name for camera in cameras}, set(self._running.values())

        def same_source(camera: Camera, record: CameraRecord) -> bool:
            return record.source == fingerprint(camera.source)

        def same_shapes(camera: Camera, record: CameraRecord) -> bool:
            stored = [s.points for s in self._shapes[record.id] if s.presence == Presence.PRESENT]
            return set(stored) == {_points(s) for s in camera.layout.lines + camera.layout.zones}

        def same_site(record: CameraRecord) -> bool:
            return None in (record.site, self._site) or record.site == self._site

        free = [r for r in self._cameras.values() if r.is_live and r not in running]
        rules: list[Callable[[Camera, CameraRecord], bool]] = [
            lambda c, r: r.name == c.name and same_source(c, r),
            lambda c, r: r.name == c.source.former_name,
            lambda c, r: same_source(c, r) and (r.name not in names or same_shapes(c, r)),
            lambda c, r: r.name == c.name and same_site(r),
        ]
        for camera, record in _paired(cameras, free[::-1], rules):
            if record.name != camera.name:
                self.old_names[camera.name] = record.name
            self._set(record, name=camera.name, source=fingerprint(camera.source), site=self._site)
            self._running[camera.name] = record

    def _with_ids(
        self,
        camera: Camera,
        rules: Sequence[Callable[[ShapeRecord, ShapeRecord], bool]],
        if_missing: Presence,
    ) -> Camera:
        layout = camera.layout
        if not (layout.lines or layout.zones or camera.name in self._running):
            return camera
        owner = self._running.get(camera.name) or self._register(camera)
        stored = self._shapes[owner.id]

        def identified(kind: str, shapes: tuple[Shape, ...]) -> tuple[Shape, ...]:
            drafts = [ShapeRecord(_new_id(), 0, owner.id, kind, s.name, _points(s)) for s in shapes]
            earlier = [s for s in stored[::-1] if s.kind == kind and s.presence != Presence.DELETED]
            found = dict(_paired(drafts, earlier, rules))
            self._retire(set(earlier) - set(found.values()), if_missing)
            for draft in drafts:
                if old := found.get(draft):
                    self._set(old, name=draft.name, points=draft.points, presence=draft.presence)
                else:
                    draft.position = len(stored)
                    stored.append(draft)
                    self.changed.add(draft)
            ids = (found.get(draft, draft).id for draft in drafts)
            return tuple(shape._replace(id=next(ids)) for shape in shapes)

        lines, zones = identified("line", layout.lines), identified("zone", layout.zones)
        return replace(camera, layout=layout._replace(lines=lines, zones=zones))

    def _register(self, camera: Camera) -> CameraRecord:
        source, newest = camera.source, next(reversed(self._cameras.values()), None)
        position = newest.position + 1 if newest else 0
        record = CameraRecord(
            _new_id(), position, camera.name, source.is_live, fingerprint(source), self._site
        )
        self._cameras[record.id] = self._running[camera.name] = record
        self._shapes[record.id] = []
        self.changed.add(record)
        return record

    def _retire(self, shapes: Iterable[ShapeRecord], presence: Presence) -> None:
        for shape in shapes:
            if shape.presence == Presence.PRESENT:
                self._set(shape, presence=presence)

    def _set(self, record: CameraRecord | ShapeRecord, **fields: object) -> None:
        if any(getattr(record, key) != value for key, value in fields.items()):
            vars(record).update(fields)
            self.changed.add(record)


_AT_A_START: list[Callable[[ShapeRecord, ShapeRecord], bool]] = [
    lambda new, old: new.name == old.name and new.points == old.points,
    # Renamed.
    lambda new, old: new.points == old.points and old.presence == Presence.PRESENT,
    # Moved.
    lambda new, old: new.name == old.name and old.presence == Presence.PRESENT,
    # A store of version 1 kept no points.
    lambda new, old: new.name == old.name and old.points is None,
]


def _paired(
    wanted: Collection[Wanted],
    records: Sequence[Record],
    rules: Sequence[Callable[[Wanted, Record], bool]],
) -> list[tuple[Wanted, Record]]:
    """Each with the first free record that a rule gives it. Earlier rules go first for all."""
    pairs, free = [], list(records)
    for rule in rules:
        unpaired = []
        for item in wanted:
            if record := next((record for record in free if rule(item, record)), None):
                free.remove(record)
                pairs.append((item, record))
            else:
                unpaired.append(item)
        wanted = unpaired
    return pairs


def _points(shape: Shape) -> str:
    return orjson.dumps(shape.points).decode()


def _new_id() -> int:
    """Random, so that it needs no word with a store that may not exist yet."""
    return secrets.randbits(46) + 1
