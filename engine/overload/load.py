"""What passes between a process's live cameras and their node's controller."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from math import inf
from typing import NamedTuple


class Shedding(StrEnum):
    """What a live camera gives up to keep pace, from the least to the most."""

    NOTHING = "nothing"
    DETECTOR = "detector"
    FRAMES = "frames"
    DECODING = "decoding"


class LoadReport(NamedTuple):
    """On the time since a process's last one."""

    priorities: Mapping[str, float]
    """Of its cameras that are getting packets, by name."""
    passes: int = 0
    detector_seconds: float = 0.0
    lags: Sequence[float] = ()
    """How late each batch was, beyond its normal wait."""
    detector_cores: float = 1.0
    """The node's budget, which grows with its pool."""


class Tariff(NamedTuple):
    """What a detection pass costs the node's cameras."""

    price: float = 1.0
    floor_seconds: float = 0.0
    """A camera that has waited this long pays 1."""
    lowest_priority: float = inf


class SheddingOrder(NamedTuple):
    stretch: float = 0.0
    """From 0 to 1: how far batches lengthen. Fewer cost less, and lose only some smoothing."""
    sleeping_priority: float = 0.0
    """Above 0, cameras at rest sleep though their results come late. Those of up to this priority
    do so even where they may miss a visit."""
    paused: frozenset[str] = frozenset()
    """The cameras that wait for their turn."""


class Allowance(NamedTuple):
    """The controller's answer."""

    tariff: Tariff = Tariff()
    order: SheddingOrder = SheddingOrder()
