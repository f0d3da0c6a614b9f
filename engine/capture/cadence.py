"""Which frames are sampled, chosen so that many of the others need no decoding."""

from math import inf

from afss.engine.video.bitstream import Role
from afss.engine.video.frames import SourceFrame

# Keeps a stream whose clock is far too slow from going unwatched.
MAX_FRAMES_PER_SAMPLE = 15
# A sample waits for an entry that is expected within this many intervals of the last sample, and
# the frames between are never decoded. Raise it to decode less, and to lose more fast objects.
_INTERVALS_TO_ENTRY = 1.5
# Disposable frames are spared while the others are at most this many intervals apart. Raise it to
# the same end.
_INTERVALS_BETWEEN_REFERENCES = 1.6
# After a longer gap they are used again for this long.
_WARY_SECONDS = 10.0
# The decoder is this far ahead at most, so disposable frames are there again only after so many.
_FRAMES_AHEAD = 16


class Cadence:
    """It goes by the bitstream alone, so another container gives the same samples."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._sampled_at, self._sampled_number = -inf, 0
        self._entry_at = self._entry_expected_at = -inf
        self._reference_at: float | None = None
        self._wary_until = self._unspared_from = -inf
        self._is_new_entry = self._was_entry = False

    def note(self, frame: SourceFrame, needs_every_frame: bool) -> bool:
        """Take each frame in turn. Returns whether its picture can be had."""
        info, coded = frame.info, frame.coded
        is_entry, time = coded.role is Role.ENTRY, info.time
        self._is_new_entry, self._was_entry = is_entry and not self._was_entry, is_entry
        if self._is_new_entry:
            self._entry_expected_at, self._entry_at = 2 * time - self._entry_at, time
        if self._reference_at is None or (
            time - self._reference_at > _INTERVALS_BETWEEN_REFERENCES * self._interval
        ):
            self._wary_until = time + _WARY_SECONDS * (self._reference_at is not None)
        if coded.role is not Role.DISPOSABLE:
            self._reference_at = time
        spares = time > self._wary_until and not needs_every_frame
        coded.spare_disposable(spares)
        if spares:
            self._unspared_from = info.number + _FRAMES_AHEAD
        return coded.role is not Role.DISPOSABLE or info.number > self._unspared_from

    @property
    def is_new_entry(self) -> bool:
        """Of the latest frame: an entry, in a stream that has other frames too."""
        return self._is_new_entry

    def is_due(self, frame: SourceFrame, interval: float) -> bool:
        """`interval` may be longer than the usual one."""
        time, elapsed = frame.info.time, frame.info.time - self._sampled_at
        if self._is_new_entry and elapsed >= interval / 2:
            return True
        patience = _INTERVALS_TO_ENTRY * interval
        # The margin allows for timestamps that were rounded.
        if time + 0.002 < self._entry_expected_at <= self._sampled_at + patience:
            return False
        return (
            elapsed >= interval or frame.info.number - self._sampled_number >= MAX_FRAMES_PER_SAMPLE
        )

    def was_sampled(self, frame: SourceFrame) -> bool:
        return self._sampled_number == frame.info.number

    def note_sample(self, frame: SourceFrame) -> None:
        self._sampled_at, self._sampled_number = frame.info.time, frame.info.number
