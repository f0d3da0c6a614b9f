"""Errors whose message is one line, written for the user."""

import re

MAX_LINE_LENGTH = 2000
_LOGIN = re.compile(r"(?<=://)\S*@")
_LAST_WORD = re.compile(r"\S{0,300}$")


class AfssError(Exception):
    """A run, a source or a model failed."""


class UsageError(AfssError):
    """The arguments or the config are wrong."""


class SourceError(AfssError):
    """A camera or a file cannot be read."""


class WriteError(AfssError):
    """Results could not be stored."""


class ModelError(AfssError):
    """A model cannot be fetched, read or run."""


def describe(error: BaseException) -> str:
    """One line that names the cause of any error."""
    try:
        lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    except Exception:
        lines = []
    if isinstance(error, AfssError) and lines:
        return " ".join(lines)
    return without_logins(shortened(": ".join([type(error).__name__, *lines[:1]])))


def without_logins(text: str) -> str:
    """Libraries quote a URL whole, with its password."""
    return _LOGIN.sub("***@", text)


def shortened(line: str) -> str:
    """A long line is cut between words, as half of a password could not be found and hidden."""
    if len(line) <= MAX_LINE_LENGTH:
        return line
    return f"{_LAST_WORD.sub('', line[:MAX_LINE_LENGTH])}..."
