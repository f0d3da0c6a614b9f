"""Events on their way to one destination.

They go in order, and the first is tried until it is taken. Only the destination can show whether
an event that keeps failing is itself at fault: by taking a later one. So later ones are offered
in the moment after a failure, where a destination that is down for all is least likely to come
back. An event that fails after it was overtaken is set aside, and tried when nothing else waits.
"""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from math import inf
from time import monotonic

from afss.engine.system.backoff import Backoff
from afss.events.destination import (
    Destination,
    NotTakenError,
    RejectedError,
    TroubleLog,
    UnreachableError,
)
from afss.events.messages import EventMessage, MessageQueue

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.25, 10.0
# How long and how often the first event fails before later ones are offered.
_SUSPECT_SECONDS, _SUSPECT_FAILURES = 15.0, 3
# The wait is skipped for this long after a failure of the same kind proved to be an event's own.
_PROVEN_SECONDS = 600.0
_MAX_OFFERS, _OFFER_SECONDS, _BRIEF_TRY_SECONDS = 8, 0.1, 1.0
_MAX_ASIDE_EVENTS, _MAX_ASIDE_BYTES, _LAST_ASIDE_RETRY_SECONDS = 10_000, 50e6, 60.0
_STUCK_SECONDS, _NEVER_UP_SECONDS = 60.0, 10.0

log = logging.getLogger("afss")


@dataclass
class _Stall:
    """The time since an event last left the queue, or came to an empty one."""

    since: float = field(default_factory=monotonic)
    failures: int = 0
    """In a row, of the kind for which the event itself may be at fault."""
    failing_since: float = inf
    retry: Backoff = field(
        default_factory=lambda: Backoff(_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS)
    )
    longest_retry_after: float = 0.0
    next_offer: int = 0
    is_down_for_all: bool = False

    @property
    def seconds(self) -> float:
        """One wait that the destination asked for is excused, but not an endless series."""
        return monotonic() - self.since - self.longest_retry_after


class Outbox:
    """A bounded queue that a thread of its own delivers.

    It is in memory, so that delivery goes on when the disk is full. The ledger keeps a copy.
    """

    def __init__(self, destination: Destination, max_events: int, max_bytes: float) -> None:
        self.destination = destination
        self.delivered = self.dropped = 0
        self.error: str | None = None
        self._queue = MessageQueue(max_events, max_bytes)
        self._aside = MessageQueue(_MAX_ASIDE_EVENTS, _MAX_ASIDE_BYTES)
        self._changed = threading.Condition()
        self._is_closed = False
        self._stall = _Stall()
        self._overtaken: set[str] = set()
        self._proven_cause, self._proven_until = "", -inf
        self._resume_at = self._aside_due = -inf
        self._aside_retry = Backoff(_FIRST_RETRY_SECONDS, _LAST_ASIDE_RETRY_SECONDS)
        self._last_aside_tries = 0
        self._report = TroubleLog().report

    def start(self, on_delivery: Callable[[], None]) -> None:
        self._on_delivery, self._stall = on_delivery, _Stall()
        self.destination.open()
        threading.Thread(target=self._deliver, name="outbox", daemon=True).start()

    def waiting(self) -> list[EventMessage]:
        with self._changed:
            return [*self._aside, *self._queue]

    @property
    def is_backed_up(self) -> bool:
        return self._queue.is_nearly_full or self._aside.is_nearly_full

    @property
    def stuck(self) -> str | None:
        if not self.is_backed_up or self._stall.seconds < _STUCK_SECONDS:
            return None
        cause = self.error or (not self._queue and self._proven_cause) or "it does not answer"
        return f"{self} has taken no event for {_STUCK_SECONDS:.0f} s, and too many wait: {cause}"

    def put(self, messages: list[EventMessage], are_older: bool = False) -> None:
        with self._changed:
            if messages and not self._queue:
                self._stall = _Stall()
            in_order = [self._fitted(message) for message in messages if not message.is_set_aside]
            self._add(self._queue, in_order, are_older)
            self._add(
                self._aside, [message for message in messages if message.is_set_aside], are_older
            )
            self._changed.notify_all()

    def close(
        self,
        seconds: float,
        while_progressing: bool = False,
        is_stopped: Callable[[], bool] = lambda: False,
    ) -> None:
        """Go on delivering for at most `seconds`, unless the destination is down. Or, with
        `while_progressing`, until it has taken nothing for that long."""
        deadline = monotonic() + seconds

        def is_worth_waiting() -> bool:
            if not while_progressing:
                return not self.error and monotonic() < deadline
            was_never_up = self._stall.is_down_for_all and not self.delivered
            patience = min(seconds, _NEVER_UP_SECONDS) if was_never_up else seconds
            return self._stall.seconds < patience and not is_stopped()

        with self._changed:
            if while_progressing:
                self._last_aside_tries = len(self._aside)
                self._changed.notify_all()
            while (self._queue or (self._aside and self._last_aside_tries)) and is_worth_waiting():
                self._changed.wait(0.1)
            self._is_closed = True
            self._changed.notify_all()
        self.destination.close()

    def __str__(self) -> str:
        return self.destination.label

    def _fitted(self, message: EventMessage) -> EventMessage:
        if not (self._queue.is_too_small_for(message) and message.has_picture):
            return message
        self._report(f"Events for {self} that are larger than events.queue_mb lose their pictures")
        return message.without_picture()

    def _add(
        self, queue: MessageQueue, messages: list[EventMessage], are_older: bool = False
    ) -> None:
        if dropped := queue.add(messages, are_older):
            self.dropped += dropped
            self._report(f"The queue for {self} is full: its oldest events are dropped")

    def _deliver(self) -> None:
        while message := self._next():
            if message.is_set_aside:
                self._send_late(message)
            else:
                self._send_first(message)

    def _next(self) -> EventMessage | None:
        with self._changed:
            while not self._is_closed:
                queue, due = self._queue or self._aside, self._resume_at
                if queue is self._aside and not self._last_aside_tries:
                    due = max(due, self._aside_due)
                if queue and due <= monotonic():
                    return next(iter(queue))
                self._changed.wait(due - monotonic() if queue else None)
            return None

    def _send_first(self, message: EventMessage) -> None:
        stall, began = self._stall, monotonic()
        failure = self._try(message)
        if isinstance(failure, NotTakenError):
            stall.failures += 1
            stall.failing_since = min(stall.failing_since, began)
            if message.id in self._overtaken:
                if not (message.has_picture and self._offer_without_picture(message, str(failure))):
                    self._set_aside(message, str(failure))
                return
            if self._is_suspect(str(failure)):
                # A try that hung began long ago, and the destination may be back by now.
                failure = self._try(message, _BRIEF_TRY_SECONDS)
                if isinstance(failure, NotTakenError) and self._offer_others(str(failure)):
                    return
        elif failure:
            stall.failures, stall.failing_since = 0, inf
            stall.is_down_for_all = not failure.retry_after
        if failure:
            with self._changed:
                self._resume_at = max(self._resume_at, monotonic() + stall.retry.seconds)
                stall.retry.lengthen()
                self._note(str(failure))

    def _is_suspect(self, cause: str) -> bool:
        if cause == self._proven_cause and monotonic() < self._proven_until:
            return True
        has_lasted = monotonic() - self._stall.failing_since >= _SUSPECT_SECONDS
        return has_lasted and self._stall.failures >= _SUSPECT_FAILURES

    def _offer_others(self, cause: str) -> bool:
        """Offers the next few events, each whole and then without its picture, starting with the
        first event's own fields. Returns whether one was taken."""
        stall, deadline = self._stall, monotonic() + _OFFER_SECONDS
        with self._changed:
            messages = list(self._queue)
        forms = (
            (position, is_whole)
            for position, message in enumerate(messages)
            for is_whole in (True, False)
            if (position > 0 if is_whole else message.has_picture)
        )
        for position, is_whole in islice(forms, stall.next_offer, stall.next_offer + _MAX_OFFERS):
            message = messages[position]
            if is_whole:
                is_taken = self._try(message) is None
            else:
                is_taken = self._offer_without_picture(message, cause)
            if is_taken:
                self._overtaken = {earlier.id for earlier in messages[:position]}
                return True
            stall.next_offer, stall.is_down_for_all = stall.next_offer + 1, True
            if monotonic() > deadline or monotonic() < self._resume_at:
                return False
        if not next(forms, None):
            stall.next_offer = 0
        return False

    def _offer_without_picture(self, message: EventMessage, cause: str) -> bool:
        if self._try(message.without_picture()):
            return False
        self._prove(cause)
        self._report(f"Events go to {self} without their pictures: {cause}")
        return True

    def _prove(self, cause: str) -> None:
        self._proven_cause, self._proven_until = cause, monotonic() + _PROVEN_SECONDS

    def _set_aside(self, message: EventMessage, cause: str) -> None:
        self._prove(cause)
        self._report(f"Events that {self} fails on are set aside, and the rest go first: {cause}")
        with self._changed:
            if self._queue.remove(message):
                self._add(self._aside, [message.set_aside()])
            self._on_delivery()

    def _send_late(self, message: EventMessage) -> None:
        began, is_last_try = monotonic(), self._last_aside_tries > 0
        failure = self._try(message)
        with self._changed:
            self._last_aside_tries -= is_last_try
            if not failure:
                self._aside_retry.reset()
                self._proven_until = -inf
                return
            if self._aside.remove(message):
                self._aside.add([message])
            self._aside_retry.lengthen()
            # New events wait while a try hangs, so such tries get a small share of the time.
            self._aside_due = monotonic() + max(
                self._aside_retry.seconds, 20 * (monotonic() - began)
            )

    def _try(self, message: EventMessage, seconds: float = inf) -> UnreachableError | None:
        """Returns why it must be sent again. Otherwise it has left the queue."""
        is_delivered = False
        try:
            if self._is_closed:
                raise UnreachableError("the run has ended")
            self.destination.send(message, seconds)
            is_delivered = True
        except UnreachableError as failure:
            stall, self._resume_at = self._stall, monotonic() + failure.retry_after
            stall.longest_retry_after = max(stall.longest_retry_after, failure.retry_after)
            return failure
        except RejectedError as error:
            if message.has_picture:
                self._report(f"Events go to {self} without their pictures: {error}")
                return self._try(message.without_picture(), seconds)
            self._report(f"Events that {self} rejects are dropped: {error}")
        except Exception as error:
            # Its message may hold the URL.
            return NotTakenError(f"sending failed with {type(error).__name__}")
        with self._changed:
            self.delivered += is_delivered
            self.dropped += not is_delivered
            self._note(None)
            (self._aside if message.is_set_aside else self._queue).remove(message)
            self._stall = _Stall()
            self._on_delivery()
            self._changed.notify_all()
        return None

    def _note(self, error: str | None) -> None:
        if self._is_closed:
            return
        if error and error != self.error:
            log.error("Events for %s are waiting: %s", self, error)
        elif self.error and not error:
            log.warning("Events reach %s again", self)
        self.error = error
