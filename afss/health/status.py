"""Running totals for each camera, which become `summary.json`."""

import logging
import time
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

from afss.engine.camera import Camera
from afss.engine.capture.feed import FeedStatus
from afss.engine.overload.load import Shedding
from afss.engine.pipeline import BatchOutcome
from afss.engine.records import Action
from afss.engine.video.state import State
from afss.health.verdict import CameraHealth, HealthUpdate, Verdict

_MAX_ERRORS = 20
# No queue holds a frame this long, so the wall clock was stepped since it arrived.
_MAX_LAG_SECONDS = 300.0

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
    """Detection passes per second that it lately asked for, which compares across cameras."""
    price: float = 1.0
    """Of a detection pass on its node. It rises well before `shedding` says so."""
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

    def note(self, feed_status: FeedStatus, outcome: BatchOutcome | None = None) -> HealthUpdate:
        """Take the camera's next report."""
        self._note_condition(feed_status)
        if outcome:
            self._note_outcome(outcome)
        update = self.health.note(feed_status, outcome, time.monotonic())
        if self.health.low_rate and not self._is_told_of_rate:
            self._is_told_of_rate = True
            self.warn(self.health.low_rate)
        return self._logged(update)

    def check(self) -> HealthUpdate:
        """Notice that its reports have stopped."""
        return self._logged(self.health.check(time.monotonic()))

    def _logged(self, update: HealthUpdate) -> HealthUpdate:
        for health, cause, stamp, _ in update.transitions:
            if health is Verdict.SEEING and self.is_live:
                log.warning("%s: online", self.name)
            elif cause is None or cause in self.errors[-1:]:
                continue
            elif self.is_live:
                self._note_error(cause, is_news=True)
            elif len(self.warnings) < _MAX_ERRORS:
                self.warn(f"unwatched from {stamp:.1f} s, as {cause}")
        return update

    def _note_condition(self, feed_status: FeedStatus) -> None:
        if feed_status.waiting_for and feed_status.waiting_for != self._waiting_for:
            log.warning("%s: %s", self.name, feed_status.waiting_for)
        self._waiting_for = feed_status.waiting_for
        if feed_status.error:
            self._note_error(feed_status.error, is_news=feed_status.state is not self.state)
        self.state = feed_status.state
        self.shedding = feed_status.shedding if self.state is State.RUNNING else Shedding.NOTHING
        self.dropped += feed_status.dropped

    def _note_outcome(self, outcome: BatchOutcome) -> None:
        frames = outcome.tracked.frames
        self.frames += len(frames)
        self.actions.update(outcome.tracked.actions)
        self.detector_pixels += outcome.detector_pixels
        self.need = outcome.need
        self.price = outcome.price
        if outcome.detector_error:
            self._note_error(outcome.detector_error)
        if frames:
            self.last_numbers = (
                frames[-1].number,
                max([self.last_numbers[1], *outcome.tracked.ids]),
            )
            self.recent.extend(zip([m.time for m in frames], outcome.tracked.actions, strict=True))
            self._first_time = frames[0].time if self._first_time is None else self._first_time
            self.video_seconds = frames[-1].time - self._first_time
            if self.is_live and (lag := time.time() - frames[0].stamp) < _MAX_LAG_SECONDS:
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
