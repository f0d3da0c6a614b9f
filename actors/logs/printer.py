"""In the driver: shows the actors' messages to the user, without secrets and without floods."""

import logging
import sys
import time
from collections import Counter
from contextlib import suppress

from afss.actors.logs.pipe import LogKind, LogMessage, RateLimit
from afss.engine.video.redaction import Redactor

_MAX_TRACEBACKS = 1000
_REPEATS_SHOWN = 3
_REVIEW_SECONDS = 600.0

log = logging.getLogger("afss")


class LogPrinter:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._output_rate, self._traceback_rate = RateLimit(), RateLimit()
        self._shown_origins: set[str] = set()
        self._warnings: Counter[str] = Counter()
        self._has_overflowed = False
        self._reviewed_at = time.monotonic()

    def show(self, messages: list[LogMessage]) -> None:
        for message in messages:
            if message.kind is LogKind.WARNING:
                self.warn(message.text)
            elif message.kind is LogKind.TRACEBACK:
                self._show_traceback(message)
            elif message.kind.is_output and self._output_rate.allows(message.text):
                self._show_output(message)
            elif not self._has_overflowed:
                self._has_overflowed = True
                log.warning("A part prints more than can be shown, so some of it is left out")
        if time.monotonic() - self._reviewed_at > _REVIEW_SECONDS:
            self.sum_up()

    def warn(self, text: str) -> None:
        """A warning that keeps coming is counted, and told by `sum_up`."""
        self._warnings[text] += 1
        if self._warnings[text] <= _REPEATS_SHOWN:
            log.warning("%s", text)

    def sum_up(self) -> None:
        for text, count in self._warnings.items():
            if count > _REPEATS_SHOWN:
                log.warning("%s (%d times in the last 10 minutes)", text, count)
        self._warnings.clear()
        self._has_overflowed, self._reviewed_at = False, time.monotonic()

    def _show_traceback(self, message: LogMessage) -> None:
        shown = self._shown_origins
        is_new = message.origin not in shown and len(shown) < _MAX_TRACEBACKS
        if is_new and self._traceback_rate.allows(message.text):
            shown.add(message.origin)
            log.warning("%s", self._redactor.redacted(message.text))

    def _show_output(self, message: LogMessage) -> None:
        text = self._redactor.redacted(message.text)
        if message.kind is LogKind.LOG:
            logging.getLogger(message.origin).log(message.level, "%s", text)
            return
        # A closed stream is no reason to end the run.
        with suppress(OSError, ValueError):
            stream = getattr(sys, message.kind)
            encoding = getattr(stream, "encoding", None) or "utf-8"
            text = text.encode(encoding, "backslashreplace").decode(encoding)
            print(text, file=stream, flush=True)


def log_levels() -> dict[str, int]:
    """The levels that this process has set, for the actors to log by."""
    loggers = [logging.root, *logging.root.manager.loggerDict.copy().values()]
    return {
        logger.name: logger.level
        for logger in loggers
        if isinstance(logger, logging.Logger) and logger.level
    }
