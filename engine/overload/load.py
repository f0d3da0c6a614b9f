"""What passes between a live camera and its node's controller."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple


class Shedding(StrEnum):
    """What a live camera gives up to keep pace, in the order that it does so."""

    NOTHING = "nothing"
    DETECTOR = "detector"
    FRAMES = "frames"
    DECODING = "decoding"


class LoadReport(NamedTuple):
    """On a camera's last batch. It travels with the next request to the scheduler."""

    camera: str
    priority: float
    passes: int
    detector_seconds: float
    lag: float
    """How late the camera is, beyond its normal wait."""
    process_lags: Sequence[float] = ()
    """Of any cameras of its process since the node last heard from one, less detector time."""
    detector_cores: float = 1.0
    """The node's budget, which grows with its pool."""


class SheddingOrder(NamedTuple):
    stretch: float
    """From 0 to 1: how far batches lengthen. Fewer cost less, and lose only some smoothing."""
    strain: float
    """From 0 to 2: how many levels of shedding the node's cameras are at, on average."""
    place: float
    """From 0 for the camera that sheds first, to 1."""


class Allowance(NamedTuple):
    """The controller's answer."""

    price: float
    order: SheddingOrder
    is_starved: bool
    """The camera gets too few detection passes to follow objects."""
