"""Finds the clock that a camera draws on its picture, which would never let it rest."""

from dataclasses import replace
from math import inf

import numpy as np

from afss.engine.records import Observation

BAND_SHARE = 0.12
"""Of the picture's height. A clock is within this of the top or the bottom."""
# As shares of the grid's width: the most that changes at a tick, and how far from the first tick.
_MAX_WIDTH, _MAX_DISTANCE = 0.15, 0.1
# It is a clock once nothing else has changed for this long, with ticks at most this far apart.
_LEARNING_SECONDS, _MAX_TICK_SECONDS = 10.0, 2.5


class ClockOverlay:
    def __init__(self) -> None:
        self._place: complex | None = None
        self._candidate = 0j
        self._since = self._ticked_at = -inf

    def without_ticks(self, seen: Observation) -> Observation:
        if seen.change is None or not 0 < seen.score < BAND_SHARE * _MAX_WIDTH:
            self._ticked_at = -inf if seen.score else self._ticked_at
            return seen
        (height, width), (rows, columns) = seen.change.shape, np.nonzero(seen.change)
        band = round(BAND_SHARE * height)
        is_in_band = len(rows) and (rows[-1] < band or rows[0] >= height - band)
        if not (is_in_band and np.ptp(columns) <= _MAX_WIDTH * width):
            self._ticked_at = -inf
            return seen
        place = complex(columns.mean(), rows.mean()) / width
        is_next_tick = seen.time - self._ticked_at <= _MAX_TICK_SECONDS
        if not (is_next_tick and abs(place - self._candidate) <= _MAX_DISTANCE):
            self._candidate, self._since = place, seen.time
        self._ticked_at = seen.time
        if seen.time - self._since >= _LEARNING_SECONDS:
            self._place = self._candidate
        if self._place is None or abs(place - self._place) > _MAX_DISTANCE:
            return seen
        return replace(seen, score=0.0, change=np.zeros_like(seen.change))
