"""The tracker's stage: identities for a batch, and the results that have become final."""

import pickle
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from afss.engine.counting.layout import CountUpdate, Layout
from afss.engine.counting.zone_counter import ZoneCounter
from afss.engine.interfaces import Tracker
from afss.engine.records import Action, Evidence, FrameInfo, TrackedFrames, Tracks
from afss.engine.stages.state import packed
from afss.engine.tracking.smoother import FixedLagSmoother


@dataclass(slots=True)
class TrackingState:
    tracker: Tracker
    smoother: FixedLagSmoother
    id_offset: int
    """Keeps a restarted camera's IDs clear of the ones that it gave before."""
    counter: ZoneCounter = field(default_factory=ZoneCounter)


class TrackRequest(NamedTuple):
    state: bytes
    frames: list[FrameInfo]
    sampled: dict[int, tuple[Action, Evidence]]
    """By frame number."""
    finalise_before: float
    """Results of frames earlier than this may wait no longer. Infinite at the very end."""
    layout: Layout


class TrackReply(NamedTuple):
    state: bytes
    tracked: TrackedFrames
    tracks: Tracks | None
    """The belief at the batch's last sampled frame."""
    counts: CountUpdate
    last_id: int
    """The highest among the batch's tracks, be they tentative or already gone. 0 if none."""
    is_empty: bool
    """It holds no track and no frame, so it need not hear of frames in which nothing happens."""


def track(request: TrackRequest) -> TrackReply:
    state: TrackingState = pickle.loads(request.state)
    tracked, latest, last_id = TrackedFrames(), None, 0
    for frame in request.frames:
        action, tracks = Action.SKIP, None
        if frame.number in request.sampled:
            action, evidence = request.sampled[frame.number]
            latest = tracks = state.tracker.step(evidence)
            last_id = max([last_id, *tracks.ids[-1:].tolist()])
        state.smoother.add(frame, action, tracks, tracked)
        if tracks is not None and tracks.revision:
            for pair in tracks.revision.joined.items():
                young_id, lost_id = (track_id + state.id_offset for track_id in pair)
                state.counter.join(young_id, lost_id, state.smoother.first_pending_time)
    state.smoother.finalise(request.finalise_before, tracked)
    tracked.ids = [track_id + state.id_offset for track_id in tracked.ids]
    counts = state.counter.watch(tracked, request.layout, request.finalise_before == inf)
    if latest is not None:
        state.counter.hold({i + state.id_offset for i in latest.ids.tolist()}, latest.time)
    is_empty = state.smoother.is_empty and state.counter.is_empty
    return TrackReply(packed(state), tracked, latest, counts, last_id, is_empty)


def nothing_tracked(request: TrackRequest) -> TrackReply:
    """What an empty tracker would answer for still frames."""
    count = len(request.frames)
    tracked = TrackedFrames(request.frames, [Action.SKIP] * count, [0] * count)
    return TrackReply(request.state, tracked, None, CountUpdate.empty(request.layout), 0, True)
