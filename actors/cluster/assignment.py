"""What the supervisor keeps of a camera, and when it tries a failed one again."""

import time
from dataclasses import dataclass, field, replace

from afss.actors.cluster.node import CaptureHandle, NodeActors
from afss.engine.camera import Camera
from afss.engine.capture.feed import FeedStatus
from afss.engine.pipeline import BatchOutcome, Checkpoint
from afss.engine.system.backoff import Backoff
from afss.engine.video.sources import SourceKind
from afss.engine.video.state import State

_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 5.0, 300.0
# Having given results for this long, a camera's earlier failures no longer count.
_RECOVERY_SECONDS = 10.0
_FAILURES_PER_REPLAY = 3


@dataclass(eq=False)
class CameraAssignment:
    """A camera, and all that is needed to resume it elsewhere."""

    camera: Camera
    checkpoint: Checkpoint
    last_id: int
    node_actors: NodeActors | None = None
    capture: CaptureHandle | None = None
    is_stopping: bool = False
    crashes: int = 0
    """Of its capture actor, since the camera last made progress."""
    not_before: float = 0.0
    complaint: str | None = None
    failure: str | None = None
    """Why its last try failed, until the next gives a result."""
    _failures: int = 0
    _retry: Backoff = field(default_factory=lambda: Backoff(_RETRY_SECONDS, _LONGEST_RETRY_SECONDS))
    _has_results: bool = False
    _working_since: float | None = None

    def note(self, outcome: BatchOutcome) -> None:
        self.checkpoint, self.crashes = outcome.checkpoint, 0
        self.last_id = max([self.last_id, *outcome.tracked.ids])
        if outcome.tracked.frames:
            self._has_results, self.failure = True, None
            self._working_since = self._working_since or time.monotonic()

    def try_again(self, cause: str | None) -> bool:
        """After a failure. A live camera is never given up, but a replayed file must end."""
        source, now = self.camera.source, time.monotonic()
        self._failures += 1
        is_spent = source.kind is SourceKind.REPLAY and self._failures >= _FAILURES_PER_REPLAY
        if self.is_stopping or is_spent or not source.is_live:
            return False
        if self._working_since and now - self._working_since > _RECOVERY_SECONDS:
            self._retry.reset()
        self.failure, self._working_since = cause, None
        self.not_before = now + self._retry.seconds
        self._retry.lengthen()
        # Its state may be at fault, so it starts afresh.
        self.checkpoint = Checkpoint.initial(self.camera, self.checkpoint.frame, self.last_id)
        return True

    def as_reported(self, status: FeedStatus) -> FeedStatus:
        """A try that has given nothing yet is no recovery, and no clean stop either."""
        if self.failure and status.state in (State.CONNECTING, State.RUNNING):
            return replace(status, state=State.OFFLINE, error=self.failure)
        if self.failure and status.state is State.STOPPED and not self._has_results:
            return replace(status, state=State.FAILED, error=self.failure)
        return status
