"""Running totals for each camera, which become `summary.json`."""

import logging
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf
from typing import Any

from afss.engine.camera import Camera
from afss.engine.feeds.batch import Condition, Shedding, State
from afss.engine.pipeline import Outcome
from afss.engine.records import Action
from afss.health import CameraHealth, Health, HealthUpdate

FORMAT_VERSION = 1
_MAX_ERRORS = 20
# No queue holds a frame this long, so the wall clock was stepped since it arrived.
_MAX_LAG_SECONDS = 300.0
_NOTICE_AFTER_SECONDS = 10.0
_NOTICE_EVERY_SECONDS = 600.0
_GIVEN_UP = {
    Shedding.DETECTOR: "the detector runs less often than they need",
    Shedding.FRAMES: "frames are being dropped",
    Shedding.DECODING: "only key frames are being decoded",
}

log = logging.getLogger("afss")


@dataclass
class CameraStatus:
    name: str
    source: str
    """Without its secrets."""
    is_live: bool
    health: CameraHealth
    state: State = State.WAITING
    expected_frames: int | None = None
    frames: int = 0
    actions: Counter[Action] = field(default_factory=Counter)
    dropped: int = 0
    """Live frames that got no result."""
    passed_over: int = 0
    """Live results that the caller's loop was too slow to take."""
    unrecorded: int = 0
    """Frames that had a result for which the disk had no room."""
    errors: list[str] = field(default_factory=list)
    """The latest distinct ones, oldest first."""
    warnings: list[str] = field(default_factory=list)
    """What makes its results less exact, and is no failure."""
    video_seconds: float = 0.0
    detector_pixels: int = 0
    need: float = 0.0
    """Looks per second that it lately asked for, which compares across cameras."""
    shedding: Shedding = Shedding.NOTHING
    lag: float | None = None
    """For a live camera, seconds from a frame's arrival to its result."""
    recent: deque[tuple[float, Action]] = field(default_factory=lambda: deque(maxlen=120))
    """The time and the action of the latest frames."""
    last_numbers: tuple[int, int] = (0, 0)
    """Its latest frame number and its highest track ID."""
    cpu_seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    _first_time: float | None = field(default=None, repr=False)
    _waiting_for: str | None = field(default=None, repr=False)
    _is_told_of_rate: bool = field(default=False, repr=False)

    @classmethod
    def of(cls, camera: Camera) -> "CameraStatus":
        source = camera.source
        health = CameraHealth(source.is_live, camera.max_delay)
        return cls(camera.name, source.label, source.is_live, health)

    @property
    def drops(self) -> int:
        return self.dropped + self.passed_over

    @property
    def has_failed(self) -> bool:
        """A live camera's outages are part of its life, and no failure of the run."""
        return self.state is State.FAILED or (bool(self.errors) and not self.is_live)

    def _note_error(self, error: str, is_news: bool = False) -> None:
        if is_news or error not in self.errors:
            log.error("%s: %s", self.name, error)
        self.errors = [*(other for other in self.errors if other != error), error][-_MAX_ERRORS:]

    def warn(self, warning: str) -> None:
        log.warning("%s: %s", self.name, warning)
        self.warnings = [*self.warnings, warning][-_MAX_ERRORS:]

    def note(self, condition: Condition, outcome: Outcome | None = None) -> HealthUpdate:
        """Take the camera's next report."""
        self._note_condition(condition)
        if outcome:
            self._note_outcome(outcome)
        update = self.health.note(condition, outcome, time.monotonic())
        if self.health.low_rate and not self._is_told_of_rate:
            self._is_told_of_rate = True
            self.warn(self.health.low_rate)
        return self._logged(update)

    def check(self) -> HealthUpdate:
        """Notice that its reports have stopped."""
        return self._logged(self.health.check(time.monotonic()))

    def _logged(self, update: HealthUpdate) -> HealthUpdate:
        for health, cause, stamp, _ in update.transitions:
            if health is Health.SEEING and self.is_live:
                log.warning("%s: online", self.name)
            elif cause is None or cause in self.errors[-1:]:
                continue
            elif self.is_live:
                self._note_error(cause, is_news=True)
            elif len(self.warnings) < _MAX_ERRORS:
                self.warn(f"unwatched from {stamp:.1f} s, as {cause}")
        return update

    def _note_condition(self, condition: Condition) -> None:
        if condition.waiting_for and condition.waiting_for != self._waiting_for:
            log.warning("%s: %s", self.name, condition.waiting_for)
        self._waiting_for = condition.waiting_for
        if condition.error:
            self._note_error(condition.error, is_news=condition.state is not self.state)
        self.state = condition.state
        self.shedding = condition.shedding if self.state is State.RUNNING else Shedding.NOTHING
        self.dropped += condition.dropped

    def _note_outcome(self, outcome: Outcome) -> None:
        moments = outcome.settled.moments
        self.frames += len(moments)
        self.actions.update(outcome.settled.actions)
        self.detector_pixels += outcome.detector_pixels
        self.need = outcome.need
        if (
            outcome.price > 1.5
            and self.state is State.RUNNING
            and self.shedding is Shedding.NOTHING
        ):
            self.shedding = Shedding.DETECTOR
        if outcome.detector_error:
            self._note_error(outcome.detector_error)
        if moments:
            self.last_numbers = (
                moments[-1].number,
                max([self.last_numbers[1], *outcome.settled.ids]),
            )
            self.recent.extend(zip([m.time for m in moments], outcome.settled.actions, strict=True))
            self._first_time = moments[0].time if self._first_time is None else self._first_time
            self.video_seconds = moments[-1].time - self._first_time
            if self.is_live and (lag := time.time() - moments[0].stamp) < _MAX_LAG_SECONDS:
                self.lag = lag if lag >= 0 else self.lag

    def to_record(self) -> dict[str, Any]:
        health, cause = self.health.verdict
        cpu_seconds = self.cpu_seconds.copy()
        return {
            "source": self.source,
            "state": self.state.value,
            "health": health.value,
            "cause": cause,
            "frames": self.frames,
            "actions": {action.value: self.actions[action] for action in Action},
            "drops": self.drops,
            "unrecorded": self.unrecorded,
            "errors": self.errors,
            "warnings": self.warnings,
            "video_seconds": round(self.video_seconds, 3),
            "watched_seconds": round(self.health.watched_seconds, 3),
            "detector_pixels": self.detector_pixels,
            "need": round(self.need, 2),
            "shedding": self.shedding.value,
            "lag": self.lag and round(self.lag, 3),
            "cpu_seconds": {role: round(spent, 3) for role, spent in cpu_seconds.items()},
        }


class OverloadNotice:
    """Tells the operator of an overload that lasts, and again if it goes on or gets worse."""

    def __init__(self) -> None:
        self._calm_at = time.monotonic()
        self._told_at: dict[Shedding, float] = {}

    def review(self, cameras: Iterable[CameraStatus]) -> None:
        levels, now = {camera.shedding for camera in cameras}, time.monotonic()
        worst = next((level for level in reversed(_GIVEN_UP) if level in levels), None)
        if worst is None:
            self._calm_at = now
        elif now - self._calm_at > _NOTICE_AFTER_SECONDS and (
            now - self._told_at.get(worst, -inf) > _NOTICE_EVERY_SECONDS
        ):
            milder = list(_GIVEN_UP)[: list(_GIVEN_UP).index(worst) + 1]
            self._told_at.update(dict.fromkeys(milder, now))
            log.warning(
                "This box is too small for its cameras: %s. Use their substreams, the `fast` "
                "preset or fewer cameras",
                _GIVEN_UP[worst],
            )
