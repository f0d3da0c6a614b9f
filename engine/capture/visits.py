"""Notices objects that come and go too quickly for a sleeping camera to be sure of seeing them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf

from afss.engine.records import Observation, Tracks

# This much stillness ends a visit. Every change has had its detection pass by then.
_ENDING_SECONDS = 1.6
_AWAKE_SECONDS = 3600.0
# A recording is read ahead of its results by less than this, plus one spell of sleep. So when it
# hears of a brief visit does not depend on the timing of threads.
_NOTICE_SECONDS = 8.0


@dataclass(frozen=True, slots=True)
class Visits:
    """A visit is a stretch of change in which a track began that is gone afterwards."""

    awake_from: float = inf
    awake_until: float = -inf
    began_at: float | None = None
    ended_at: float | None = None
    sampled_at: float = -inf
    id_before: int = 0
    last_id: int = 0

    def keep_awake(self, time: float) -> bool:
        return self.awake_from <= time < self.awake_until

    def after(
        self, observations: Sequence[Observation], tracks: Tracks, last_id: int, shortest: float
    ) -> "Visits":
        """`tracks` is the belief after these observations, and `last_id` their highest ID."""
        began_at, ended_at, now = self.began_at, self.ended_at, self.sampled_at
        for seen in observations:
            before, now = now, seen.time
            if not seen.is_still:
                # What a sample shows happened, on average, half way since the one before.
                ended_at = (before + now) / 2
                began_at = ended_at if began_at is None else began_at
        last_id = max(self.last_id, last_id)
        visits = replace(self, sampled_at=now, last_id=last_id)
        if began_at is not None and ended_at is not None:
            if now - ended_at < _ENDING_SECONDS:
                return replace(visits, began_at=began_at, ended_at=ended_at)
            has_stayed = (tracks.visible & (tracks.ids > self.id_before)).any()
            if ended_at - began_at < shortest and last_id > self.id_before and not has_stayed:
                start = now + _NOTICE_SECONDS + shortest
                awake_from = self.awake_from if now < self.awake_until else start
                visits = replace(visits, awake_from=awake_from, awake_until=start + _AWAKE_SECONDS)
        return replace(visits, began_at=None, ended_at=None, id_before=last_id)
