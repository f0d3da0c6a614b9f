"""The scheduler's stage: a decision for each sampled frame of a batch."""

import pickle
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from afss.engine.counting.layout import Layout
from afss.engine.interfaces import LearnsFromPasses, Policy
from afss.engine.overload.budget import Ration
from afss.engine.overload.controller import LoadController
from afss.engine.overload.load import Allowance, LoadReport
from afss.engine.records import Action, Decision, Observation, PassRecord, Tracks
from afss.engine.stages.state import packed


@dataclass(slots=True)
class ScheduleState:
    policy: Policy
    ration: Ration = field(default_factory=Ration)


class ScheduleRequest(NamedTuple):
    state: bytes
    observations: list[Observation]
    tracks: Tracks | None
    load: LoadReport | None
    """None for a file."""
    passes: tuple[PassRecord, ...] = ()
    layout: Layout = Layout()


class ScheduleReply(NamedTuple):
    state: bytes
    decisions: list[Decision]
    allowance: Allowance | None = None


def schedule(
    request: ScheduleRequest, controller: LoadController | None = None, now: float = 0.0
) -> ScheduleReply:
    state: ScheduleState = pickle.loads(request.state)
    observations = request.observations
    tracks = Tracks.none(observations[0]) if request.tracks is None else request.tracks
    # By its class, as that check is cached.
    if issubclass(type(state.policy), LearnsFromPasses):
        cast(LearnsFromPasses, state.policy).begin_batch(request.passes, request.layout)

    def policy(seen: Observation, price: float) -> Decision:
        decision = state.policy.decide(seen, tracks, price)
        # A user's policy may give the action as text.
        decision.action = Action(decision.action)
        return decision

    if controller and request.load:
        decisions, allowance = controller.decide(
            request.load, now, state.ration, observations, policy
        )
    else:
        decisions, allowance = [policy(seen, 1.0) for seen in observations], None
    return ScheduleReply(packed(state), decisions, allowance)
