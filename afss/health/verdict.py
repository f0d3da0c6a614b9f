"""Decides whether a camera is seeing, and which of its time counts as watched.

This is the only such account. Events, totals, the CSV, the page, metrics and the summary read it.
"""

import time
from dataclasses import dataclass, field
from enum import StrEnum
from math import inf
from typing import NamedTuple

from afss.engine.capture.feed import FeedStatus
from afss.engine.coverage import MIN_COUNTING_FPS, OUTAGE_SECONDS
from afss.engine.overload.load import Shedding
from afss.engine.pipeline import BatchOutcome
from afss.engine.records import Coverage, FrameInfo
from afss.engine.video.state import State

STALL_SECONDS = 10.0
# Overload comes and goes, so it must outweigh the time that was seen by this much to be reported.
_OVERLOAD_SECONDS = 4.0
# Results that are still on their way when a camera stalls span at most this beyond `max_delay`.
_IN_FLIGHT_SECONDS = 1.5
# Arrival times wander from a stream's own by less. Past it, the wall clock was stepped.
_MAX_LABEL_DRIFT_SECONDS = 5.0
_FROZEN = "the picture is frozen, though frames keep coming"
_PAUSED = "the box is too busy, so the camera waits for its turn"
_OVERLOADED = (
    "too many frames are dropped to follow objects: the box is too busy, the detector too slow "
    "or the stream damaged"
)


class Verdict(StrEnum):
    STARTING = "starting"
    SEEING = "seeing"
    OFFLINE = "offline"
    STALLED = "stalled"
    FROZEN = "frozen"
    DETECTOR_FAILED = "detector_failed"
    OVERLOADED = "overloaded"

    @property
    def is_fault(self) -> bool:
        return self not in (Verdict.STARTING, Verdict.SEEING)


class Transition(NamedTuple):
    """A camera stopped seeing, or sees again."""

    health: Verdict
    cause: str | None
    stamp: float
    frame: float = inf
    """The frame that showed it, which places it among the other events."""


@dataclass(slots=True)
class HealthUpdate:
    transitions: list[Transition] = field(default_factory=list)
    watched: list[tuple[float, float]] = field(default_factory=list)
    """From and to, in the times that results carry. No time is given twice."""


class CameraHealth:
    """`now` is on the monotonic clock. Other threads may read it while one updates it."""

    def __init__(self, is_live: bool, max_delay: float) -> None:
        self._is_live, self._max_delay = is_live, max_delay
        self._verdict: tuple[Verdict, str | None] = Verdict.STARTING, None
        self._state = State.WAITING
        self._heard_at = inf
        self._step = 0.0
        self._last: FrameInfo | None = None
        self._unconfirmed_since: FrameInfo | None = None
        self._stale_until = -inf
        self._overload_seconds = 0.0
        self._detector_error = "the detector failed"
        self._has_detector_failed = self._is_paused = False
        self.watched_seconds = 0.0
        self.low_rate: str | None = None
        """A warning, while a camera with lines or zones has too few frames to count well."""

    @property
    def verdict(self) -> tuple[Verdict, str | None]:
        """With the cause. A camera that has ended keeps its last one."""
        if self._is_overdue(time.monotonic()):
            return Verdict.STALLED, self._silence
        return self._verdict

    @property
    def state(self) -> State:
        return self._state

    @property
    def is_seeing(self) -> bool:
        return self._state is State.RUNNING and self.verdict[0] is Verdict.SEEING

    @property
    def has_results(self) -> bool:
        """Whether frames are going through, be it to no purpose."""
        silent = (Verdict.STARTING, Verdict.OFFLINE, Verdict.STALLED)
        return self._state is State.RUNNING and self.verdict[0] not in silent

    def note(
        self, feed_status: FeedStatus, outcome: BatchOutcome | None, now: float
    ) -> HealthUpdate:
        """Take each of the camera's reports, in order."""
        update, state = HealthUpdate(), feed_status.state
        if state is not self._state or (outcome and outcome.tracked.frames):
            self._heard_at = now
        self._state = state
        self._is_paused = feed_status.shedding is Shedding.DECODING and state is State.RUNNING
        if outcome:
            self._note_outcome(outcome, update)
        if state is not State.RUNNING or self._is_paused:
            self._confirm(self._last, update)
        if self._is_paused:
            since = self._last.stamp if self._last else time.time()
            self._turn(Transition(Verdict.OVERLOADED, _PAUSED, since), update.transitions)
        if state in (State.OFFLINE, State.FAILED):
            # A file that fails has an error, and no outage to announce.
            transitions = update.transitions if self._is_live else []
            self._turn(Transition(Verdict.OFFLINE, feed_status.error, time.time()), transitions)
        elif self._verdict[0] in (Verdict.STARTING, Verdict.OFFLINE) and feed_status.waiting_for:
            self._verdict = self._verdict[0], feed_status.waiting_for
        return update

    def check(self, now: float) -> HealthUpdate:
        """Notice a live camera that has gone silent."""
        update, last = HealthUpdate(), self._last
        if self._is_live and self._is_overdue(now):
            self._confirm(last, update)
            since = last.stamp if last else time.time()
            self._turn(Transition(Verdict.STALLED, self._silence, since), update.transitions)
            if last:
                self._stale_until = last.time + self._max_delay + _IN_FLIGHT_SECONDS
        return update

    @property
    def _patience(self) -> float:
        return STALL_SECONDS + self._max_delay + 2 * self._step

    @property
    def _silence(self) -> str:
        return f"there has been no result for over {self._patience:.0f} s"

    def _is_overdue(self, now: float) -> bool:
        is_expected = self._state is State.RUNNING and not self._verdict[0].is_fault
        return is_expected and now - self._heard_at > self._patience

    def _note_outcome(self, outcome: BatchOutcome, update: HealthUpdate) -> None:
        if outcome.detector_error:
            self._detector_error, self._has_detector_failed = outcome.detector_error, True
        for frame in outcome.tracked.frames:
            last, self._last = self._last, frame
            lost_since = self._unconfirmed_since or last or frame
            if last:
                self._account(last, frame, update)
            if frame.time > self._stale_until or frame.coverage is Coverage.GAP:
                self._stale_until = -inf
            if not (self._state is State.OFFLINE or self._is_paused or self._stale_until > -inf):
                self._judge(last or frame, frame, lost_since, update.transitions)
        if self._last and self._last.coverage is Coverage.SEEN:
            self._confirm(self._last, update)
        if step := outcome.checkpoint.coverage.usual_step:
            self._step = step
            is_counting = outcome.counts.line_ids or outcome.counts.zone_ids
            self.low_rate = None
            if is_counting and round(1 / step, 1) < MIN_COUNTING_FPS:
                self.low_rate = (
                    f"{1 / step:.2g} frames a second is too low a rate to count; crossings and "
                    f"visits will be missed below {MIN_COUNTING_FPS:g}"
                )

    def _account(self, last: FrameInfo, frame: FrameInfo, update: HealthUpdate) -> None:
        """Motionless time is held back until it is known not to be the start of a freeze."""
        drift = (frame.stamp - last.stamp) - (frame.time - last.time)
        if (
            frame.coverage in (Coverage.SEEN, Coverage.MOTIONLESS)
            and last.coverage is not Coverage.FROZEN
            and frame.stamp >= last.stamp
            and drift < _MAX_LABEL_DRIFT_SECONDS
        ):
            if frame.coverage is Coverage.MOTIONLESS and last.coverage is Coverage.SEEN:
                self._confirm(last, update)
            self._unconfirmed_since = self._unconfirmed_since or last
        elif frame.coverage is Coverage.FROZEN and last.coverage is Coverage.MOTIONLESS:
            self._unconfirmed_since = None
        else:
            self._confirm(last, update)

    def _confirm(self, until: FrameInfo | None, update: HealthUpdate) -> None:
        since, self._unconfirmed_since = self._unconfirmed_since, None
        if since and until:
            update.watched.append((since.stamp, until.stamp))
            self.watched_seconds += until.time - since.time

    def _judge(
        self,
        last: FrameInfo,
        frame: FrameInfo,
        lost_since: FrameInfo,
        transitions: list[Transition],
    ) -> None:
        coverage, step, health = frame.coverage, frame.time - last.time, self._verdict[0]
        if coverage is Coverage.SEEN and health is Verdict.SEEING and not self._overload_seconds:
            return

        def turn(health: Verdict, cause: str | None, at: FrameInfo) -> None:
            self._turn(Transition(health, cause, at.stamp, frame.number), transitions)

        # The frames came, and were dropped.
        if coverage is Coverage.OUTAGE and (frame.number - last.number) * self._step > step / 2:
            coverage = Coverage.DROPPED
        if coverage is not Coverage.OUTAGE:
            change = step if coverage is Coverage.DROPPED else -step
            self._overload_seconds = min(max(self._overload_seconds + change, 0), OUTAGE_SECONDS)
        elif not health.is_fault:
            turn(Verdict.OFFLINE, f"there were no frames for {step:.0f} s", last)
        if coverage is Coverage.UNDETECTED:
            if self._has_detector_failed:
                turn(Verdict.DETECTOR_FAILED, self._detector_error, last)
        elif coverage is Coverage.FROZEN:
            turn(Verdict.FROZEN, _FROZEN, lost_since)
        elif self._overload_seconds >= (
            1e-6 if health is Verdict.OVERLOADED else _OVERLOAD_SECONDS
        ):
            turn(Verdict.OVERLOADED, _OVERLOADED, last)
        else:
            turn(Verdict.SEEING, None, frame)

    def _turn(self, transition: Transition, transitions: list[Transition]) -> None:
        if transition.health.is_fault != self._verdict[0].is_fault:
            transitions.append(transition)
        self._verdict = transition.health, transition.cause
