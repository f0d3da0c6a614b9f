"""What an outbox needs of a broker or a webhook, and the three ways in which sending fails."""

from typing import Protocol

from afss.answers.parcels import Parcel
from afss.engine.errors import AfssError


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

    def send(self, parcel: Parcel, seconds: float) -> None:
        """Returns once it is acknowledged. Waits for `seconds` or its own timeout, the shorter."""

    def close(self) -> None: ...
