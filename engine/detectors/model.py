"""A detector as the engine hands it around: described, and not yet loaded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import partial
from math import inf
from numbers import Real

from afss.engine.detectors.input_sizes import LADDER, InputSizes
from afss.engine.detectors.network import CHECKED, Network, integer_arithmetic
from afss.engine.errors import UsageError
from afss.engine.interfaces import Detector, StatesCost
from afss.engine.records import Detections

DEFAULT_INPUT_SIZE = 640
# A model's thrift is its GFLOPs over those of a cheap one, to this power and up to this factor.
# Raise the first to count more models as cheap, and the others to spend less on the rest.
_CHEAP_GFLOPS, _THRIFT_POWER, _MAX_THRIFT = 10.0, 0.25, 2.0
# A model that takes no regions cannot look closer, and loses partly hidden objects between rare
# passes. Raise this to trade them for speed.
_WHOLE_PICTURE_THRIFT = 0.8

Classes = tuple[int, ...] | None
"""The classes that a camera tracks. None for all."""


@dataclass(frozen=True, slots=True)
class Model:
    name: str
    classes: tuple[str, ...]
    sizes: InputSizes
    precision: str
    load: Callable[[], Detector] = field(repr=False)
    """Picklable with all that it needs, so that it works on a node with no shared disk."""
    network: Network | None = field(default=None, repr=False)
    """None for a user's own detector."""
    gflops: float = 0.0
    """What a pass costs: billions of operations for an input of 640 by 384. 0 if unknown."""

    is_warmed_up: bool = True
    """Whether its usual input sizes are made ready before the first frame."""

    @classmethod
    def of(cls, detector: Detector, input_size: int | None = None) -> "Model":
        """A user's own detector."""
        sizes = InputSizes(input_size or DEFAULT_INPUT_SIZE, LADDER)
        load = partial(_itself, detector)
        name, gflops = (
            type(detector).__name__,
            detector.gflops if isinstance(detector, StatesCost) else 0.0,
        )
        if not (isinstance(gflops, Real) and 0 <= float(gflops) < inf):
            raise UsageError(f"detector: its `gflops` must be a number from 0 up, not {gflops!r}")
        return cls(name, tuple(detector.classes), sizes, "its own", load, gflops=float(gflops))

    @property
    def thrift(self) -> float:
        """How many times more sparingly than a cheap model it should be run."""
        if self.sizes.whole_zooms is not None:
            return _WHOLE_PICTURE_THRIFT
        return min(float(max(self.gflops / _CHEAP_GFLOPS, 1) ** _THRIFT_POWER), _MAX_THRIFT)

    @property
    def is_checked_int8(self) -> bool:
        """Whether it is INT8 on the evidence of this machine's CPU."""
        return self.network is not None and self.network.facts.reason == CHECKED

    def or_else(self, fp32: "Model") -> "Model":
        """For a cluster: a node whose CPU sums INT8 in another way runs the other model."""
        return replace(self, load=partial(_load_either, integer_arithmetic(), self.load, fp32.load))


def _load_either(
    checked_on: str, int8: Callable[[], Detector], fp32: Callable[[], Detector]
) -> Detector:
    return int8() if integer_arithmetic() == checked_on else fp32()


def _itself(detector: Detector) -> Detector:
    return detector


def of_classes(found: Detections, classes: Classes) -> Detections:
    return found if classes is None else found[(found.classes[:, None] == classes).any(axis=1)]


def plain_name(name: str) -> str:
    """Classes are named in any letter case, with spaces or underscores."""
    return name.strip().casefold().replace("_", " ")


def class_indices(wanted: Sequence[str], known: Sequence[str]) -> tuple[int, ...]:
    """Classes are given by name or by number."""
    names = [plain_name(name) for name in known]
    indices: set[int] = set()
    for name in wanted:
        if plain_name(name) in names:
            indices.update(index for index, other in enumerate(names) if other == plain_name(name))
        elif name.isdecimal() and int(name) < len(known):
            indices.add(int(name))
        else:
            near = get_close_matches(plain_name(name), known, n=1)
            listed = ", ".join(known[:12]) + (", ..." if len(known) > 12 else "")
            hint = f"did you mean {near[0]!r}?" if near else f"it knows {listed}"
            raise UsageError(f"the model has no class {name!r}; {hint}")
    return tuple(sorted(indices))
