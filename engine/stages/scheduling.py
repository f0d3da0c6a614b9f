"""The scheduler's stage: a decision for each sampled frame of a run."""

import pickle
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from afss.engine.interfaces import Policy
from afss.engine.policies.budget import Budget, Usage
from afss.engine.records import Action, Decision, Observation, Tracks
from afss.engine.stages.state import packed

# A camera that needs a look and waits longer than this for it no longer follows its objects.
_MAX_WAIT_SECONDS = 3.0


@dataclass(slots=True)
class ScheduleState:
    policy: Policy
    looked_at: float = -inf
    credit: float = 0.0


class ScheduleRequest(NamedTuple):
    state: bytes
    observations: list[Observation]
    tracks: Tracks | None
    usage: Usage | None
    """None for a file, which takes no part in the budget."""


class Schedule(NamedTuple):
    state: bytes
    decisions: list[Decision]
    price: float
    is_starved: bool = False
    """Overload leaves the camera too few looks to follow objects."""


def schedule(request: ScheduleRequest, budget: Budget, now: float) -> Schedule:
    state: ScheduleState = pickle.loads(request.state)
    usage, decisions, waits = request.usage, [], []
    tracks = Tracks.none(request.observations[0]) if request.tracks is None else request.tracks
    if usage:
        budget.report(usage, now)
    for seen in request.observations:
        waits.append(seen.time - state.looked_at)
        price = budget.price_for(usage.priority, waits[-1]) if usage else 1.0
        decision = state.policy.decide(seen, tracks, price)
        decision.action = Action(decision.action)
        if decision.action is Action.FULL and decision.need is None:
            # A policy that does not know of the price gets one look in every `price` it asks for.
            state.credit += 1
            if state.credit < price:
                decision = Decision(Action.WARP)
        if decision.action is Action.FULL:
            state.looked_at, state.credit = seen.time, max(min(state.credit - price, 1), 0)
        decisions.append(decision)
    if not usage:
        return Schedule(packed(state), decisions, 1.0)
    is_starved = budget.floor_seconds > _MAX_WAIT_SECONDS and any(
        decision.action is not Action.FULL and (decision.need or 0) * wait > 1
        for decision, wait in zip(decisions, waits, strict=True)
        if wait > _MAX_WAIT_SECONDS
    )
    return Schedule(packed(state), decisions, budget.price, is_starved)
