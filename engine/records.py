"""What flows between the parts of the engine. Boxes are in pixels of the displayed picture."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from math import inf
from typing import Any, NamedTuple

import numpy as np

from afss.engine.geometry import Array, Size

MAX_DETECTIONS = 500
"""In one detection pass. Matching them to tracks costs their square."""


class Action(StrEnum):
    FULL = "FULL"
    WARP = "WARP"
    SKIP = "SKIP"


class Coverage(StrEnum):
    """Whether the time from the frame before to this one was seen, and if not, why."""

    SEEN = "seen"
    MOTIONLESS = "motionless"
    """Seen, unless the picture turns out to have frozen."""
    GAP = "gap"
    """Too long to follow objects over, or the frame is the first."""
    DROPPED = "dropped"
    """Frames or detections were given up."""
    OUTAGE = "outage"
    FROZEN = "frozen"
    UNDETECTED = "undetected"
    """The detector failed, or has not run yet."""


class FrameInfo(NamedTuple):
    """Where a frame stands in its stream."""

    number: int
    time: float
    """Seconds on the stream's own clock, which never runs backwards."""
    stamp: float
    """The time that results report: `time` for a file, Unix time of arrival for a live source."""
    size: Size
    shake: tuple[float, float] = (0.0, 0.0)
    """The shake that was taken out of the picture, and is put back into its results."""
    coverage: Coverage = Coverage.SEEN


@dataclass(slots=True)
class Observation:
    """An estimator's view of one frame."""

    time: float
    size: Size
    score: float
    """How much changed, from 0 to 1."""
    change: Array | None = None
    """A coarse boolean grid over the picture, set where it changed. None means unknown."""
    shift: tuple[float, float] = (0.0, 0.0)
    """How far the camera's own motion moved the picture since the last observation."""
    cut: bool = False
    """The picture has nothing in common with the last one."""

    @property
    def is_still(self) -> bool:
        has_change = self.score > 0 or (self.change is not None and self.change.any())
        return not (has_change or self.cut) and self.shift == (0, 0)


class Region(NamedTuple):
    """A part of the picture for the detector to look at."""

    box: tuple[float, float, float, float]
    zoom: float
    """The length, in detector pixels, that the whole picture's long side would have."""


@dataclass(slots=True)
class Decision:
    """A policy's choice for one frame."""

    action: Action
    regions: tuple[Region, ...] = ()
    """Where a FULL must look. The whole picture is used if there are none, or if it is cheaper."""
    zoom: float = inf
    """The zoom of a pass over the whole picture. The model's input size caps it."""
    need: float | None = None
    """Passes a second that the camera wants. A policy that gives it must heed the price."""
    max_zoom: float = 0.0
    """Lifts that cap, for regions too, if the model allows. A pass may then take several inputs."""
    idle_until: float = -inf
    """With SKIP: a promise of SKIP for every still frame before this time, so it goes unasked."""


@dataclass(slots=True)
class Detections:
    """Parallel arrays, one row per object."""

    boxes: Array
    scores: Array
    classes: Array
    """Indices into the detector's class names."""
    appearance: Array | None = None
    """A colour signature per box, which the engine adds."""

    @classmethod
    def empty(cls) -> "Detections":
        return cls(np.empty((0, 4)), np.empty(0), np.empty(0, np.intp))

    @classmethod
    def joined(cls, parts: Sequence["Detections"]) -> "Detections":
        """Of parts that all have their appearance, unless they are empty."""
        rows = [(p.boxes, p.scores, p.classes, p.appearance) for p in parts if len(p)]
        return cls(*map(np.concatenate, zip(*rows, strict=True))) if rows else cls.empty()

    def strongest(self, count: int) -> "Detections":
        return self if len(self) <= count else self[np.argsort(-self.scores, kind="stable")[:count]]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Array) -> "Detections":
        appearance = None if self.appearance is None else self.appearance[rows]
        return Detections(self.boxes[rows], self.scores[rows], self.classes[rows], appearance)


@dataclass(slots=True)
class Look:
    """One detection pass. Only within `regions` does no detection mean no object."""

    detections: Detections
    regions: Array
    first_tag: int = 0
    """The detections are numbered from here, uniquely within the camera."""
    features: Any = None
    """What the detector keeps for a warper, if it was asked to."""

    @property
    def tags(self) -> Array:
        return np.arange(self.first_tag, self.first_tag + len(self.detections))


class PassRecord(NamedTuple):
    """What a detection pass covered and found."""

    time: float
    regions: Array
    boxes: Array
    scores: Array


@dataclass(slots=True)
class Motion:
    """How earlier detections moved since the warper's previous frame."""

    tags: Array
    """Which detection each row follows."""
    velocities: Array
    """Rows of `[x1, y1, x2, y2]` per second."""
    quality: Array
    """How far to trust each row, from 0 to 1."""


@dataclass(slots=True)
class Evidence:
    """All that a tracker learns from one frame."""

    seen: Observation
    look: Look | None = None
    """None if the detector did not run, which is not the same as its seeing nothing."""
    warped: Motion | Detections | None = None
    """From the warper: motion of known detections, or fresh boxes that cannot start a track."""


@dataclass(slots=True)
class Revision:
    """What a detection pass says about the past, with a row for each track that it saw."""

    ids: Array
    gains: Array
    """Rauch, Tung and Striebel's, from the position and velocity now to those at the last sighting,
    for each of `[cx, cy, width, height]`."""
    surprises: Array
    """How far that position and velocity are from where the last sighting pointed."""
    was_hidden: Array
    """Its path since then is unknown, and a straight one is the best guess."""
    mean_velocities: Array
    joined: dict[int, int] = field(default_factory=dict)
    """Young tracks that turned out to continue lost ones, and the IDs that they took."""


@dataclass(slots=True)
class Tracks:
    """A tracker's belief at one time: parallel arrays, one row per track, by rising ID.

    `Tracks.of` is all that a simple tracker needs. Other fields feed the smoother and the policy.
    """

    time: float
    size: Size
    ids: Array
    boxes: Array
    classes: Array
    scores: Array
    velocities: Array
    visible: Array
    """False for a track that is unconfirmed or lost."""
    seen_at: Array
    """When the detector last saw it."""
    corrections: Array
    """How far this frame's detection moved the box from where it was expected."""
    doubt: Array
    """From 0 to 1: how much a detection would help. 1 asks for one even if nothing moves."""
    revision: Revision | None = None

    @classmethod
    def of(
        cls, seen: Observation, ids: Array, boxes: Array, classes: Array, scores: Array
    ) -> "Tracks":
        """Tracks that are visible, certain and at rest."""
        order = np.argsort(ids)
        count = len(order)
        return cls(
            seen.time,
            seen.size,
            np.asarray(ids, np.int64)[order],
            np.asarray(boxes, float).reshape(-1, 4)[order],
            np.asarray(classes, np.intp)[order],
            np.asarray(scores, float)[order],
            velocities=np.zeros((count, 4)),
            visible=np.ones(count, bool),
            seen_at=np.full(count, seen.time),
            corrections=np.zeros((count, 4)),
            doubt=np.zeros(count),
        )

    @classmethod
    def none(cls, seen: Observation) -> "Tracks":
        """The belief from before the first frame."""
        return replace(cls.empty(seen), time=seen.time - 1)

    @classmethod
    def empty(cls, seen: Observation) -> "Tracks":
        nothing = np.empty(0)
        return cls.of(seen, nothing, nothing, nothing, nothing)

    def __len__(self) -> int:
        return len(self.ids)

    def boxes_at(self, seen: Observation) -> Array:
        """The boxes carried on to a later frame, in that frame's pixels."""
        boxes = self.boxes + self.velocities * (seen.time - self.time)
        return boxes if seen.size == self.size else boxes * np.divide(seen.size * 2, self.size * 2)


@dataclass(slots=True)
class TrackedFrames:
    """Final results for consecutive frames. Frame `i` owns the next `counts[i]` rows."""

    frames: list[FrameInfo] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    ids: list[int] = field(default_factory=list)
    classes: list[int] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    boxes: list[list[float]] = field(default_factory=list)
