"""The five parts that a user can replace.

Each camera gets its own copy of the estimator, policy, warper and tracker. They are pickled between
runs of frames, so their state must be small and picklable. Time is passed in, never read.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from afss.engine.geometry import Array
from afss.engine.records import Decision, Detections, Evidence, Look, Motion, Observation, Tracks

if TYPE_CHECKING:
    from afss.engine.video.picture import Picture


@runtime_checkable
class Estimator(Protocol):
    def observe(self, picture: "Picture", time: float) -> Observation:
        """Say how the picture differs from earlier ones."""


@runtime_checkable
class Policy(Protocol):
    def decide(self, seen: Observation, tracks: Tracks, price: float) -> Decision:
        """Choose the action for a frame.

        `tracks` is the tracker's belief at the end of the previous run of frames. `price` is 1
        unless live cameras compete for the detector; at 2, a camera should look half as often.
        """


@runtime_checkable
class Detector(Protocol):
    classes: Sequence[str]

    def detect(self, image: Array) -> Detections:
        """Find objects in an RGB image, and give their boxes in its pixels."""


@runtime_checkable
class Warper(Protocol):
    def warp(self, luma: Array, seen: Observation) -> Motion | Detections | None:
        """Carry earlier detections to this frame, given as a small grey image."""

    def anchor(self, luma: Array, seen: Observation, look: Look) -> None:
        """Take up the detections of a FULL frame. `warp` was called on that frame first."""


@runtime_checkable
class Tracker(Protocol):
    def step(self, evidence: Evidence) -> Tracks:
        """Advance to a frame. IDs are positive and never used again."""
