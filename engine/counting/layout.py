"""What a user draws on a camera's picture, and what happens there."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from afss.engine.records import FrameInfo

Point = tuple[float, float]
"""Shares of the picture's width and height, so that they survive a change of resolution."""
TrackEventType = Literal["track_start", "track_end", "crossing", "zone_entry", "zone_exit"]


class Shape(NamedTuple):
    name: str
    points: tuple[Point, ...]
    classes: tuple[int, ...] | None = None
    id: int | None = None
    """Whose counts it adds to. It outlasts a move or a new name, and is never used again."""


class SizeLimit(NamedTuple):
    class_index: int
    least: float
    greatest: float
    """Both are shares of the picture's area."""


class Layout(NamedTuple):
    lines: tuple[Shape, ...] = ()
    zones: tuple[Shape, ...] = ()
    masks: tuple[Shape, ...] = ()
    anchor: Literal["bottom", "centre"] = "bottom"
    """The one point of a box that crosses lines and stands in zones."""
    excluded: tuple[Shape, ...] = ()
    """Areas in which objects are ignored."""
    size_limits: tuple[SizeLimit, ...] = ()

    @property
    def ignored_change(self) -> tuple[Shape, ...]:
        """Where change is no reason to run the detector."""
        return self.masks + tuple(shape for shape in self.excluded if shape.classes is None)


@dataclass(slots=True)
class TrackEvent:
    kind: TrackEventType
    frame: FrameInfo
    track_id: int
    class_index: int
    box: list[float]
    shape: str | None = None
    direction: str | None = None
    dwell: float | None = None
    snapshot: bytes | None = None


@dataclass(slots=True)
class CountUpdate:
    """What some consecutive final frames showed."""

    events: list[TrackEvent] = field(default_factory=list)
    occupancy: dict[str, int] = field(default_factory=dict)
    """How many objects are in each zone at its last frame."""
    line_ids: dict[str, int | None] = field(default_factory=dict)
    zone_ids: dict[str, int | None] = field(default_factory=dict)
    """By name, the shapes that were in force. The user may have changed them since."""

    @classmethod
    def empty(cls, layout: Layout) -> "CountUpdate":
        lines, zones = ({s.name: s.id for s in shapes} for shapes in (layout.lines, layout.zones))
        return cls([], dict.fromkeys(zones, 0), lines, zones)
