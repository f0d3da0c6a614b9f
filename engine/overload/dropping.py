"""Picks the packets that a live camera decodes, and the frames that it keeps."""

from collections import deque
from math import inf

from afss.engine.overload.load import Shedding
from afss.engine.rate_limiter import RateLimiter
from afss.engine.video.streams.receiver import Arrival

# The least time between the frames that are kept.
_INTERVAL_SECONDS = {Shedding.FRAMES: 0.33, Shedding.DECODING: 0.9}
# A camera whose key frames are rarer than this would fall silent on those alone.
_MAX_KEY_INTERVAL_SECONDS = 3.0


class FrameDropper:
    """Drops what is older than `max_age` seconds, and what the level of shedding asks."""

    def __init__(self, max_age: float) -> None:
        self._max_age = max_age
        self._shedding = Shedding.NOTHING
        self._too_old = self._resume_at = -inf
        self._needs_key_frame = False
        self._limiter = RateLimiter(0)
        self._key_at: float | None = None
        self._key_intervals: deque[float] = deque(maxlen=8)
        self.is_keys_only = False

    def begin(self, arrivals: list[Arrival], shedding: Shedding, now: float) -> None:
        """Then ask `should_decode` of each of these in turn."""
        self._shedding, self._too_old = shedding, now - self._max_age
        self._limiter.interval = _INTERVAL_SECONDS.get(shedding, 0)
        key_frames = [arrival.at for arrival in arrivals if arrival.packet.is_keyframe]
        self._resume_at = max((at for at in key_frames if at <= self._too_old), default=-inf)

    def should_decode(self, arrival: Arrival) -> bool:
        is_key = arrival.packet.is_keyframe
        if is_key:
            if self._key_at is not None:
                self._key_intervals.append(arrival.at - self._key_at)
            self._key_at = arrival.at
        self.is_keys_only = (
            self._shedding is Shedding.DECODING
            and max(self._key_intervals, default=inf) < _MAX_KEY_INTERVAL_SECONDS
        )
        if self.is_keys_only:
            is_wanted = is_key and arrival.at >= self._too_old and self._limiter.is_due(arrival.at)
        else:
            is_wanted = is_key or not (self._needs_key_frame or arrival.lost_before)
        is_wanted = is_wanted and arrival.at >= self._resume_at
        self._needs_key_frame = self.is_keys_only or not is_wanted
        return is_wanted

    def should_keep(self, arrival: Arrival) -> bool:
        """Of a frame that was decoded, perhaps only because later ones refer to it."""
        is_due = self.is_keys_only or self._limiter.is_due(arrival.at)
        return is_due and arrival.at >= self._too_old
