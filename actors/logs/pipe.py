"""What actors have to say to the user, and its way from a node's actors to its capture actors."""

import fcntl
import json
import logging
import os
import time
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

_PIPE_BYTES = 1 << 20
_BURST_CHARACTERS, _CHARACTERS_PER_SECOND = 200_000, 5_000
_LEAST_COST = 50


class LogKind(StrEnum):
    STDOUT = "stdout"
    STDERR = "stderr"
    LOG = "log"
    TRACEBACK = "traceback"
    WARNING = "warning"
    """AFSS's own, such as that an actor was restarted."""
    OVERFLOW = "overflow"
    """Output was left out."""

    @property
    def is_output(self) -> bool:
        return self in (LogKind.STDOUT, LogKind.STDERR, LogKind.LOG)


class LogMessage(NamedTuple):
    kind: LogKind
    text: str
    origin: str = ""
    """The name of a logger, or a hash of the place in the code that a traceback leads to."""
    level: int = logging.WARNING


class RateLimit:
    """A token bucket of characters."""

    def __init__(self) -> None:
        self._left, self._filled_at = float(_BURST_CHARACTERS), time.monotonic()

    def allows(self, text: str) -> bool:
        before, self._filled_at = self._filled_at, time.monotonic()
        earned = (self._filled_at - before) * _CHARACTERS_PER_SECOND
        self._left = min(self._left + earned, _BURST_CHARACTERS)
        cost = max(len(text), _LEAST_COST)
        if cost > self._left:
            return False
        self._left -= cost
        return True


class LogPipe:
    """A named pipe that every actor of a node holds open.

    Writing never waits, nothing reaches the disk, and what an actor wrote outlives its crash.
    """

    def __init__(self, path: Path) -> None:
        with suppress(FileExistsError):
            os.mkfifo(path, 0o600)
        self._pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        # A user who has many pipes keeps the usual size.
        with suppress(PermissionError):
            fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._rate = RateLimit()

    def put(self, message: LogMessage) -> bool:
        """Returns whether there was room for it."""
        if self._rate.allows(message.text):
            # A full pipe may have cut the last notice short, so each starts a new line.
            line = f"\n{json.dumps(message)}".encode()
            with suppress(BlockingIOError):
                return os.write(self._pipe, line) == len(line)
        return False

    def take(self) -> list[LogMessage]:
        messages = []
        with suppress(BlockingIOError):
            for line in os.read(self._pipe, _PIPE_BYTES).splitlines():
                with suppress(ValueError):
                    kind, *rest = json.loads(line)
                    messages.append(LogMessage(LogKind(kind), *rest))
        return messages
