"""Inside an actor: turns what users' parts print, log and raise into messages."""

import hashlib
import io
import logging
import re
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from math import inf
from pathlib import Path
from types import TracebackType
from typing import Any

from afss.actors.logs.pipe import LogKind, LogMessage, LogPipe
from afss.engine.errors import MAX_LINE_LENGTH, shortened

_MAX_LINES = 120
_MAX_CHARACTERS = 12_000
_MAX_REMEMBERED = 1000
_OVERFLOW_SECONDS = 10.0
_LINE_END = re.compile(rb"\r\n?|\n")
# Ray marks its log files with these lines.
_RAY_MARKS = (":actor_name:", ":task_name:", ":job_id:")
_LIBRARY_LOGGERS = ("ray", "libav")
_OWN_PACKAGES = ("afss", "av")
_PLUMBING = {*_OWN_PACKAGES, "ray", *sys.stdlib_module_names}


class LogForwarder:
    def __init__(self, folder: Path) -> None:
        # Two pipes, so that a flood of prints cannot push out a traceback.
        self._output, self._faults = LogPipe(folder / "output"), LogPipe(folder / "faults")
        self._streams: list[_Lines] = []
        self._sent_origins: set[str] = set()
        self._overflowed_at = -inf

    def redirect(self, log_levels: Mapping[str, int]) -> None:
        """Take over this process's output. What native code writes stays in Ray's log files."""
        for name, level in log_levels.items():
            logging.getLogger(name).setLevel(level)
        for name in _LIBRARY_LOGGERS:
            logger = logging.getLogger(name)
            logger.handlers, logger.propagate = [logging.NullHandler()], False
        warnings.filterwarnings("ignore", module=r"ray\b")
        # Not a handler of the root, which would make a part's own `basicConfig` do nothing.
        logging.lastResort = _Records(self._put_output)
        for kind in (LogKind.STDOUT, LogKind.STDERR):
            lines = _Lines(partial(self._put_line, kind), getattr(sys, kind))
            stream = io.TextIOWrapper(lines, "utf-8", "backslashreplace", write_through=True)
            self._streams.append(lines)
            setattr(sys, kind, stream)

    def flush(self) -> None:
        """Send what this thread has printed without a line end."""
        for lines in self._streams:
            lines.flush()

    def warn(self, text: str) -> None:
        self._faults.put(LogMessage(LogKind.WARNING, text))

    def send_traceback(self, heading: str, error: BaseException) -> None:
        users_part = _from_users_code(error.__traceback__)
        # What AFSS or FFmpeg says of an input needs no traceback.
        if not users_part and _package(type(error).__module__) in _OWN_PACKAGES:
            return
        shown = users_part or error.__traceback__
        path = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(shown)]
        origin = hashlib.sha256(ascii((type(error), path)).encode()).hexdigest()
        if origin not in self._sent_origins and len(self._sent_origins) < _MAX_REMEMBERED:
            text = "".join(traceback.format_exception(type(error), error, shown))
            if self._faults.put(
                LogMessage(LogKind.TRACEBACK, f"{heading}\n{_abridged(text)}", origin)
            ):
                self._sent_origins.add(origin)

    def take(self) -> list[LogMessage]:
        """The messages of all the node's actors."""
        return self._output.take() + self._faults.take()

    def _put_line(self, kind: LogKind, line: str) -> None:
        if not line.startswith(_RAY_MARKS):
            self._put_output(LogMessage(kind, shortened(line)))

    def _put_output(self, message: LogMessage) -> None:
        is_sent = self._output.put(message)
        if not is_sent and time.monotonic() - self._overflowed_at > _OVERFLOW_SECONDS:
            self._overflowed_at = time.monotonic()
            self._faults.put(LogMessage(LogKind.OVERFLOW, ""))


class _Lines(io.RawIOBase):
    """Passes on whole lines, in which the driver can find a password, and keeps threads' apart."""

    name = "<afss>"

    def __init__(self, send: Callable[[str], None], replaced: io.IOBase) -> None:
        self._send, self._replaced = send, replaced
        self._thread = threading.local()

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._replaced.fileno()

    def write(self, data: Any) -> int:
        *lines, rest = _LINE_END.split(getattr(self._thread, "rest", b"") + bytes(data))
        # A character takes up to four bytes, so what is cut here is still too long, and is marked.
        self._thread.rest = rest[: 4 * MAX_LINE_LENGTH + 4]
        for line in lines:
            self._send(line.decode(errors="replace"))
        return len(data)

    def flush(self) -> None:
        if getattr(self._thread, "rest", b""):
            self.write(b"\n")


class _Records(logging.Handler):
    def __init__(self, send: Callable[[LogMessage], None]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = _abridged(self.format(record))
        except Exception:
            self.handleError(record)
        else:
            self._send(LogMessage(LogKind.LOG, text, record.name, record.levelno))


def _from_users_code(step: TracebackType | None) -> TracebackType | None:
    while step and _package(step.tb_frame.f_globals.get("__name__")) in _PLUMBING:
        step = step.tb_next
    return step


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _abridged(text: str) -> str:
    """Without its middle, if it is long."""
    lines = text.splitlines()
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES // 2 : -_MAX_LINES // 2] = ["..."]
    lines = list(map(shortened, lines))
    while sum(map(len, lines)) > _MAX_CHARACTERS:
        middle = len(lines) // 2
        lines[middle - 1 : middle + 2] = ["..."]
    return "\n".join(lines)
