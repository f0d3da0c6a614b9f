"""What a camera's feed, live or recorded, hands to the pipeline."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from afss.engine.capture.batch import FrameBatch
from afss.engine.overload.load import Shedding
from afss.engine.video.state import State


@dataclass(slots=True)
class FeedStatus:
    """How a camera fares."""

    state: State = State.RUNNING
    error: str | None = None
    dropped: int = 0
    """Frames lost since the last report."""
    shedding: Shedding = Shedding.NOTHING
    waiting_for: str | None = None
    """Why a camera that is connected gives no frames yet."""


class FeedItem(NamedTuple):
    batch: FrameBatch | None
    """None if there is nothing to do but report."""
    status: FeedStatus
    finalise_before: float = -inf
    """Results of frames earlier than this may wait no longer."""
    cpu_seconds: float = 0.0
    """Spent on it in other threads."""
    is_read_ahead: bool = False
    """The next batch is ready too, so decoding can spare its core."""
