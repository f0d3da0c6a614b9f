"""What an outbox needs of a broker or a webhook, and the three ways in which sending fails."""

import logging
import threading
from time import monotonic
from typing import Protocol

from afss.engine.errors import AfssError
from afss.events.messages import EventMessage

_REPEAT_LOG_SECONDS = 600.0

log = logging.getLogger("afss")


class UnreachableError(AfssError):
    """No event would get through now."""

    def __init__(self, cause: str, retry_after: float = 0.0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class NotTakenError(UnreachableError):
    """The event was sent and not taken. The fault may be its own, or the destination's."""


class RejectedError(AfssError):
    """This event will never be taken as it is."""


class Destination(Protocol):
    label: str
    """Without its secrets."""

    def open(self) -> None: ...

    def send(self, message: EventMessage, seconds: float) -> None:
        """Returns once it is acknowledged. It may give up after `seconds`."""

    def close(self) -> None: ...


class TroubleLog:
    """Logs a trouble that may strike every event, but not for each."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._logged_at: dict[str, float] = {}

    def report(self, text: str) -> None:
        now = monotonic()
        with self._lock:
            if text in self._logged_at and now - self._logged_at[text] < _REPEAT_LOG_SECONDS:
                return
            recent = {t: at for t, at in self._logged_at.items() if now - at < _REPEAT_LOG_SECONDS}
            self._logged_at = recent | {text: now}
        log.error("%s", text)
