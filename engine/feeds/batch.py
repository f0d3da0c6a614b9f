"""What a feed hands to the pipeline."""

from dataclasses import dataclass, field
from enum import StrEnum
from math import inf

from afss.engine.video.runs import Run


class State(StrEnum):
    WAITING = "waiting"
    CONNECTING = "connecting"
    RUNNING = "running"
    OFFLINE = "offline"
    FINISHED = "finished"
    STOPPED = "stopped"
    FAILED = "failed"

    @property
    def is_final(self) -> bool:
        return self in (State.FINISHED, State.STOPPED, State.FAILED)


class Shedding(StrEnum):
    """What a live camera gives up to keep pace, in the order that it does so."""

    NOTHING = "nothing"
    DETECTOR = "detector"
    FRAMES = "frames"
    DECODING = "decoding"


@dataclass(slots=True)
class Condition:
    """How a camera fares."""

    state: State = State.RUNNING
    error: str | None = None
    dropped: int = 0
    """Frames lost since the last report."""
    shedding: Shedding = Shedding.NOTHING
    waiting_for: str | None = None
    """Why a camera that is connected gives no frames yet."""


@dataclass(slots=True)
class Batch:
    run: Run | None
    """None if there is nothing to do but report."""
    condition: Condition = field(default_factory=Condition)
    settle_before: float = -inf
    lag: float | None = None
    cpu_seconds: float = 0.0
    """Spent on it in other threads."""
    detector_seconds: float = 0.0
    """Filled in by whoever processes it."""
