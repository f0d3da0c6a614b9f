"""Spaces out logins that are refused, as cameras lock an address out after about five.

The record belongs to the process, so that a receiver which is started again keeps to it. A changed
password has a record of its own, and is tried at once.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache

from afss.engine.video.streams.causes import RefusedError
from afss.engine.video.streams.packets import Packets
from afss.engine.video.urls import Url

WAITS_SECONDS = (30.0, 120.0, 300.0, 900.0)
# A recorder's channels share a login. It may be barred from some, so one refusal is no verdict.
_REFUSALS_PER_ACCOUNT = 3
_TURN_SECONDS = 5.0


@dataclass
class _Record:
    refusals: int = 0
    cause: str = ""
    refused_at: float = 0.0
    is_accepted: bool = False
    under_way: int = 0

    def barred_for(self, allowed: int = 1, waits: int = len(WAITS_SECONDS)) -> float:
        if self.refusals < allowed:
            return 0
        wait = WAITS_SECONDS[min(self.refusals - allowed, waits - 1)]
        return self.refused_at + wait - time.monotonic()

    def refuse(self, cause: str) -> None:
        self.refusals, self.cause, self.is_accepted = self.refusals + 1, cause, False
        self.refused_at = time.monotonic()

    def accept(self) -> None:
        self.refusals, self.is_accepted = 0, True


_changed = threading.Condition()


@lru_cache(maxsize=4096)
def _record_of(*key: str) -> _Record:
    return _Record()


def with_spaced_logins(url: Url, packets: Packets) -> Packets:
    """While a wait lasts, raises the last refusal again and leaves `packets` unstarted."""
    with _changed:
        stream = _record_of(url.address)
        account = _record_of(url.host.lower(), url.credentials) if url.credentials else _Record()
        # With no password there is nothing to be locked out for, so the wait does not grow.
        if stream.barred_for(waits=len(WAITS_SECONDS) if url.credentials else 1) > 0:
            raise RefusedError(stream.cause)
        _wait_for_turn(account)
        account.under_way += 1
    with closing(packets):
        try:
            with _refusals_noted(stream, account):
                first = next(packets, None)
            if first is None:
                return
            with _changed:
                stream.accept()
                account.accept()
        finally:
            with _changed:
                account.under_way -= 1
                _changed.notify_all()
        yield first
        # With no password, a refusal in midstream is only a session that has expired.
        with _refusals_noted(*([stream, account] if url.credentials else [])):
            yield from packets


def _wait_for_turn(account: _Record) -> None:
    """Until the login is known to be good, only a few of its streams try it at once."""

    def is_barred() -> bool:
        return account.barred_for(_REFUSALS_PER_ACCOUNT) > 0

    def has_room() -> bool:
        risked = account.under_way + account.refusals
        return account.is_accepted or not account.under_way or risked < _REFUSALS_PER_ACCOUNT

    _changed.wait_for(lambda: is_barred() or has_room(), _TURN_SECONDS)
    if is_barred():
        raise RefusedError(account.cause)


@contextmanager
def _refusals_noted(*records: _Record) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        with _changed:
            for record in records:
                record.refuse(str(error))
        raise
