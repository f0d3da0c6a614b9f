"""How many detection passes the change that no track explains asks for, as a share of the rate."""

from math import exp, inf

import numpy as np

from afss.engine.geometry import Array
from afss.engine.policies.regions import leapt_to, solid
from afss.engine.records import Observation

# Changed cells that no track explains, for a need of 1. Raise it to ignore smaller newcomers.
_NOVEL_CELLS = 3.0
# Added to it for such change at the picture's edge. Raise it to find newcomers sooner.
_EDGE_WEIGHT = 0.6
# Change of which this share has leapt since the last sample has this need, as whatever made it will
# soon be gone. Raise the share, or lower the need, to spend less on very fast objects.
_LEAPING_SHARE, _LEAPING_NEED = 0.25, 4.0

# Background motion: a level for each cell, which rises while it changes with no object in it.

# The time to rise by 1. Raise it to keep checking waving trees for longer.
_BACKGROUND_LEARNING_SECONDS = 2.0
# The same near the picture's edge, where a large object takes a while to become recognisable.
_EDGE_LEARNING_SECONDS = 4.0
# The time constant of its fall. Raise it to ignore such cells for longer after they calm down.
_BACKGROUND_FADING_SECONDS = 30.0
# A cell is ignored from the first level, and rises to the second at most. Raise the first to
# ignore cells later, and the second to forget them later.
_BACKGROUND_LEVEL, _MAX_BACKGROUND_LEVEL = 0.5, 1.5


class Novelty:
    """Cells that keep changing with no object in them count less and less."""

    def __init__(self, shape: tuple[int, ...] = (0, 0)) -> None:
        self._background: Array = np.zeros(shape, np.float32)
        self._last_change: Array | None = None
        self._changed_at = -inf

    def is_background(self) -> Array:
        return self._background >= _BACKGROUND_LEVEL

    def note_stillness(self) -> None:
        self._last_change = None

    def need(self, seen: Observation, change: Array, explained: Array, elapsed: float) -> float:
        unexplained = change & ~explained
        self._learn(unexplained, explained, seen.time, elapsed)
        before, self._last_change = self._last_change, change
        fresh = np.maximum(1 - self._background / _BACKGROUND_LEVEL, 0) * unexplained
        if not (everywhere := float(fresh.sum())):
            return 0.0
        if before is not None and seen.shift == (0, 0):
            leapt = leapt_to(change, before) & (fresh > 0)
            if np.count_nonzero(solid(leapt)) >= _LEAPING_SHARE * np.count_nonzero(change):
                return _LEAPING_NEED
        enough = min(_NOVEL_CELLS, change.size)
        at_edge = everywhere - float(fresh[1:-1, 1:-1].sum())
        return min(everywhere / enough, 1.0) + _EDGE_WEIGHT * min(at_edge / enough, 1.0)

    def _learn(self, unexplained: Array, explained: Array, time: float, elapsed: float) -> None:
        background = self._background
        background *= exp((self._changed_at - time) / _BACKGROUND_FADING_SECONDS)
        self._changed_at = time
        background[explained] *= 1 - elapsed
        rise = unexplained * (elapsed / _EDGE_LEARNING_SECONDS)
        rise[2:-2, 2:-2] *= _EDGE_LEARNING_SECONDS / _BACKGROUND_LEARNING_SECONDS
        background += rise
        np.minimum(background, _MAX_BACKGROUND_LEVEL, out=background)
