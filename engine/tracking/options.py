"""The tracker that a config calls `bytetrack`."""

from afss.engine.interfaces import Tracker
from afss.engine.tracking.bytetrack import ByteTracker
from afss.engine.tracking.clock import TrackerClock
from afss.engine.tracking.thresholds import Thresholds
from afss.engine.tracking.tracker import OcclusionTracker


def built_in_tracker(
    high: float | None = None,
    low: float = 0.1,
    sure: float | None = None,
    lost_seconds: float = 5.0,
    lost_frames: int | None = None,
    plain: bool = False,
    strictness: float = 1.0,
) -> Tracker:
    """
    - `high`: the least score that confirms a track. By default the camera finds its own.
    - `low`: the least score that continues one.
    - `sure`: a detection this strong is reported at once; a weaker one must be seen twice.
    - `lost_seconds`: how long an object may go unseen in plain view and keep its ID.
    - `lost_frames`: counts that time in sampled frames instead.
    - `plain`: ByteTrack as published, by IoU alone and with no care for stationary objects.
    - `strictness`: a factor on the camera's own `high` and `sure`. Raise it for fewer false tracks.
    """
    if not (0 <= low <= 1 and 0 <= (high or 0) <= 1):
        raise ValueError("high and low are scores, from 0 to 1")
    if min(lost_seconds, lost_frames or 0) < 0:
        raise ValueError("lost_seconds and lost_frames cannot be negative")
    if not 0 < strictness <= 2:
        raise ValueError("strictness is a factor above 0, up to 2")
    thresholds, clock = Thresholds(high, sure, strictness), TrackerClock(lost_seconds, lost_frames)
    if plain:
        return ByteTracker(thresholds.high, low, thresholds.sure, clock)
    return OcclusionTracker(thresholds, low, clock)
