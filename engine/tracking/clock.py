"""A tracker's time, and how long it waits for a lost object."""

from typing import NamedTuple

from afss.engine.coverage import is_outage


class Step(NamedTuple):
    seconds: float
    """Since the step before. Never 0."""
    is_after_outage: bool
    """Then whoever stands where a track was is someone else."""


class TrackerClock:
    def __init__(self, lost_seconds: float, lost_frames: int | None) -> None:
        self.lost_seconds, self._lost_frames = lost_seconds, lost_frames
        self.now = self.before = 0.0

    def advance(self, time: float) -> Step:
        elapsed, last_step = time - self.now, self.now - self.before
        self.before, self.now = self.now, time
        is_after_outage = elapsed > self.lost_seconds and is_outage(elapsed, last_step)
        if self._lost_frames is not None:
            self.lost_seconds = self._lost_frames * min(elapsed, 1.0)
        return Step(max(elapsed, 1e-6), is_after_outage)
