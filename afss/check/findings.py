"""One line of a check's report."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from afss.engine.errors import AfssError, describe


class Finding(NamedTuple):
    level: Literal["ok", "warning", "error"]
    subject: str
    text: str


class MinorProblemError(AfssError):
    """It may work, but the user should know."""


def attempt(subject: str, trial: Callable[[], str]) -> Finding:
    try:
        return Finding("ok", subject, trial())
    except AfssError as error:
        return Finding(
            "warning" if isinstance(error, MinorProblemError) else "error", subject, describe(error)
        )
