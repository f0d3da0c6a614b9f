"""No warp at all."""

from afss.engine.geometry import Array
from afss.engine.records import Look, Observation


class NoWarper:
    """Leaves WARP frames to the tracker's prediction, as the paper's Eq. 15 does."""

    def warp(self, luma: Array, seen: Observation) -> None:
        return None

    def anchor(self, luma: Array, seen: Observation, look: Look) -> None:
        pass
