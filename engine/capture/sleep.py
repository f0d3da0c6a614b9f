"""Holds back the frames of a camera at rest, so that only some key frames need decoding."""

from collections import deque
from math import inf, prod

from afss.engine.video.bitstream import Role
from afss.engine.video.frames import SourceFrame

# Key frames that are a second apart may be stamped a little over that.
TOLERANCE_SECONDS = 0.02
# A frame that is this many times the largest of late, plus these bytes, shows that something
# happened between two key frames. Small frames prove nothing, as rate control may shrink them.
_JUMP_FACTOR, _JUMP_BYTES = 1.5, 200
_SPELLS_REMEMBERED = 8
# Of frames that had to be decoded all the same. This is 150 MB of them.
_MAX_HELD_PIXELS = 100_000_000
# Keeps a stream whose clock is far too slow from going unwatched.
_MAX_HELD_FRAMES = 600


class Sleep:
    """A spell runs from one key frame that is looked at to the next."""

    def __init__(self) -> None:
        self.held: deque[SourceFrame] = deque()
        self.since: float | None = None
        """The time of the key frame that began this spell. None while awake."""
        self._entry_at, self._entry_interval = -inf, inf
        self._largest, self._held_pixels = 0, 0
        self._largest_of_late: deque[int] = deque(maxlen=_SPELLS_REMEMBERED)

    def note(self, frame: SourceFrame) -> None:
        """Take each frame as it comes."""
        if frame.coded.role is Role.ENTRY:
            time = frame.info.time
            self._entry_interval, self._entry_at = time - self._entry_at, time

    def fits(self, longest: float) -> bool:
        """Whether key frames come often enough for spells of up to this many seconds."""
        return self._entry_interval <= longest + TOLERANCE_SECONDS

    @property
    def next_entry_at(self) -> float:
        return self._entry_at + self._entry_interval

    def begin(self, time: float) -> None:
        self.since, self._largest, self._held_pixels = time, 0, 0

    def hold(self, frame: SourceFrame) -> None:
        self.held.append(frame)
        self._held_pixels += prod(frame.info.size)
        if frame.coded.role is not Role.ENTRY:
            self._largest = max(self._largest, frame.coded.size_in_bytes)

    def is_overdue(self, time: float, longest: float) -> bool:
        """Whether the spell can no longer end at a key frame."""
        is_late = self.since is not None and time - self.since > longest + TOLERANCE_SECONDS
        return is_late or self._held_pixels > _MAX_HELD_PIXELS or len(self.held) > _MAX_HELD_FRAMES

    def is_last_entry(self, frame: SourceFrame, longest: float) -> bool:
        return frame.coded.role is Role.ENTRY and self.is_overdue(self.next_entry_at, longest)

    def has_size_jumped(self) -> bool:
        """Ask once, at the end of a spell."""
        usual = max(self._largest_of_late, default=inf)
        has_jumped = self._largest > _JUMP_FACTOR * usual + _JUMP_BYTES
        # The usual size may only creep up, or one visitor would hide the next.
        self._largest_of_late.append(round(min(self._largest, _JUMP_FACTOR * usual + _JUMP_BYTES)))
        return has_jumped

    def end(self) -> None:
        self.since, self._held_pixels = None, 0
