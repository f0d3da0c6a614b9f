"""The five parts that a user can replace, and the extras that a part may have.

Each camera gets its own copy of the estimator, policy, warper and tracker. They are pickled between
batches of frames, so their state must be small and picklable. Time is passed in, never read.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from afss.engine.counting.layout import Layout
from afss.engine.geometry import Array, Size
from afss.engine.records import (
    Decision,
    Detections,
    Evidence,
    Look,
    Motion,
    Observation,
    PassRecord,
    Tracks,
)

if TYPE_CHECKING:
    from afss.engine.detectors.canvas import Canvas
    from afss.engine.detectors.model import Model
    from afss.engine.video.picture import Picture


@runtime_checkable
class Estimator(Protocol):
    def observe(self, picture: "Picture", time: float) -> Observation:
        """Say how the picture differs from earlier ones."""


@runtime_checkable
class Policy(Protocol):
    def decide(self, seen: Observation, tracks: Tracks, price: float) -> Decision:
        """Choose the action for a frame.

        `tracks` is the tracker's belief at the end of the previous batch of frames. `price` is 1
        unless live cameras compete for the detector; at 2, a camera should detect half as often.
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


# A part has an extra if it has the method or attribute. It need not inherit from anything.


@runtime_checkable
class AdaptsToModel(Protocol):
    """For a policy or a warper."""

    def for_model(self, model: "Model") -> Any:
        """The part to use with this model, whose `gflops` says how expensive it is."""


@runtime_checkable
class AdaptsToDelay(Protocol):
    """For a policy."""

    def for_delay(self, max_delay: float) -> Policy:
        """The policy to use for a camera whose results may wait this many seconds."""


@runtime_checkable
class LearnsFromPasses(Protocol):
    """For a policy."""

    def begin_batch(self, passes: Sequence[PassRecord], layout: Layout) -> None:
        """Called before each frame batch, with the last one's passes and the shapes in force."""


@runtime_checkable
class StatesCost(Protocol):
    """For a detector."""

    gflops: float
    """Billions of operations for an input of 640 by 384."""


@runtime_checkable
class WarmsUp(Protocol):
    """For a detector that is slow on the first input of each size."""

    def warm_up(self, sizes: Sequence[Size]) -> None:
        """Called once with the usual widths and heights, unless the job is brief."""


@runtime_checkable
class PrefersClasses(Protocol):
    """For a detector that can settle a close call in favour of the classes that are tracked."""

    def detect_classes(self, image: Array, classes: tuple[int, ...] | None) -> Detections:
        """Called in place of `detect`. None stands for all classes."""


@runtime_checkable
class ChoosesImageSize(Protocol):
    """For a warper."""

    long_side: int
    """Of the grey image that it gets, in pixels."""


FeatureReader = Callable[[Detector, "Canvas", tuple[int, ...] | None], tuple[Detections, Any]]
"""Runs the detector on a canvas. Its second result reaches the warper as `Look.features`."""


@runtime_checkable
class ReadsFeatureMaps(Protocol):
    """For a warper that works on the detector's own feature maps. It skips FULL frames."""

    @property
    def read_features(self) -> FeatureReader:
        """It runs in the detector's process, in place of `detect`."""
