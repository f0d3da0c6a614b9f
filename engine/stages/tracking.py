"""The tracker's stage: identities for a run, and the results that have become final."""

import pickle
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from afss.engine.analytics.layout import Findings, Layout
from afss.engine.analytics.watcher import Watcher
from afss.engine.interfaces import Tracker
from afss.engine.records import Action, Evidence, Moment, Settled, Tracks
from afss.engine.stages.state import packed
from afss.engine.tracking.hindsight import Hindsight


@dataclass(slots=True)
class TrackState:
    tracker: Tracker
    hindsight: Hindsight
    id_offset: int
    """Keeps a restarted camera's IDs clear of the ones that it gave before."""
    watcher: Watcher = field(default_factory=Watcher)


class TrackRequest(NamedTuple):
    state: bytes
    moments: list[Moment]
    sampled: dict[int, tuple[Action, Evidence]]
    """By frame number."""
    settle_before: float
    """Results of frames earlier than this may wait no longer. Infinite at the very end."""
    layout: Layout


class Tracked(NamedTuple):
    state: bytes
    settled: Settled
    tracks: Tracks | None
    """The belief at the run's last sampled frame."""
    findings: Findings


def track(request: TrackRequest) -> Tracked:
    state: TrackState = pickle.loads(request.state)
    settled, latest = Settled(), None
    for moment in request.moments:
        action, tracks = Action.SKIP, None
        if moment.number in request.sampled:
            action, evidence = request.sampled[moment.number]
            latest = tracks = state.tracker.step(evidence)
        state.hindsight.add(moment, action, tracks, settled)
    state.hindsight.settle(request.settle_before, settled)
    settled.ids = [track_id + state.id_offset for track_id in settled.ids]
    findings = state.watcher.watch(settled, request.layout, request.settle_before == inf)
    if latest is not None:
        state.watcher.hold({i + state.id_offset for i in latest.ids.tolist()}, latest.time)
    return Tracked(packed(state), settled, latest, findings)
