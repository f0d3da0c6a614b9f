"""The scheduler's stage: a decision for each sampled frame of a batch."""

import pickle
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from afss.engine.counting.layout import Layout
from afss.engine.interfaces import LearnsFromPasses, Policy
from afss.engine.overload.budget import Ration, price_for, starves
from afss.engine.overload.load import Tariff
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
    passes: tuple[PassRecord, ...] = ()
    layout: Layout = Layout()
    tariff: Tariff = Tariff()
    priority: float = 1.0


class ScheduleReply(NamedTuple):
    state: bytes
    decisions: list[Decision]
    is_starved: bool
    """The camera gets too few detection passes to follow objects."""


def schedule(request: ScheduleRequest) -> ScheduleReply:
    state: ScheduleState = pickle.loads(request.state)
    observations, tariff = request.observations, request.tariff
    tracks = Tracks.none(observations[0]) if request.tracks is None else request.tracks
    # By its class, as that check is cached.
    if issubclass(type(state.policy), LearnsFromPasses):
        cast(LearnsFromPasses, state.policy).begin_batch(request.passes, request.layout)
    decisions, is_starved = [], False
    for seen in observations:
        waited = seen.time - state.ration.last_pass_at
        price = price_for(tariff, request.priority, waited)
        decision = state.policy.decide(seen, tracks, price)
        # A user's policy may give the action as text.
        decision.action = Action(decision.action)
        decisions.append(state.ration.enforce(decision, seen.time, price))
        is_starved |= starves(tariff, decisions[-1], waited)
    return ScheduleReply(packed(state), decisions, is_starved)
