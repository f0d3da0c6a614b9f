"""In the driver: shows the actors' notices to the user, without secrets and without floods."""

import logging
import sys
import time
from collections import Counter
from contextlib import suppress

from afss.actors.notices import Kind, Notice, RateLimit
from afss.engine.redaction import Redactor

_MAX_TRACEBACKS = 1000
_REPEATS_SHOWN = 3
_REVIEW_SECONDS = 600.0

log = logging.getLogger("afss")


class Relay:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._output_rate, self._traceback_rate = RateLimit(), RateLimit()
        self._shown_origins: set[str] = set()
        self._warnings: Counter[str] = Counter()
        self._has_overflowed = False
        self._reviewed_at = time.monotonic()

    def show(self, notices: list[Notice]) -> None:
        for notice in notices:
            if notice.kind is Kind.WARNING:
                self.warn(notice.text)
            elif notice.kind is Kind.TRACEBACK:
                self._show_traceback(notice)
            elif notice.kind.is_output and self._output_rate.allows(notice.text):
                self._show_output(notice)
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

    def _show_traceback(self, notice: Notice) -> None:
        shown = self._shown_origins
        is_new = notice.origin not in shown and len(shown) < _MAX_TRACEBACKS
        if is_new and self._traceback_rate.allows(notice.text):
            shown.add(notice.origin)
            log.warning("%s", self._redactor.redacted(notice.text))

    def _show_output(self, notice: Notice) -> None:
        text = self._redactor.redacted(notice.text)
        if notice.kind is Kind.LOG:
            logging.getLogger(notice.origin).log(notice.level, "%s", text)
            return
        # A closed stream is no reason to end the run.
        with suppress(OSError, ValueError):
            stream = getattr(sys, notice.kind)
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
