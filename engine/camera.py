"""Everything that the engine needs to know about one camera."""

from dataclasses import dataclass, field

from afss.engine.counting.layout import Layout
from afss.engine.interfaces import ChoosesImageSize, Estimator, Policy, Tracker, Warper
from afss.engine.video.sources import Source

WARP_LONG_SIDE = 320


@dataclass(frozen=True, slots=True)
class Camera:
    """The parts are patterns: each run of the camera works on its own copies."""

    name: str
    source: Source
    estimator: Estimator = field(repr=False)
    policy: Policy = field(repr=False)
    warper: Warper = field(repr=False)
    tracker: Tracker = field(repr=False)
    classes: tuple[int, ...] | None
    max_delay: float
    sample_interval: float
    fast_decode: bool | None
    shortest_visit: float = 0.0
    """Sleep may miss an object that is in view for less. With 0 the camera never rests."""
    max_fps: float | None = None
    priority: float = 1.0
    node: str | None = None
    layout: Layout = field(default_factory=Layout)
    snapshots: frozenset[str] = frozenset()
    """The types of event that get a picture."""

    @property
    def former_name(self) -> str | None:
        """The name that its stored results may have, which showed a secret."""
        return self.source.former_name if self.name == self.source.default_name else None

    @property
    def warp_side(self) -> int:
        """The long side of the grey image that the warper gets. It may name its own."""
        return (
            self.warper.long_side if isinstance(self.warper, ChoosesImageSize) else WARP_LONG_SIDE
        )
