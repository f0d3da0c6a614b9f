"""Errors whose message is one line, written for the user."""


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
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    if isinstance(error, AfssError):
        return " ".join(lines)
    return ": ".join([type(error).__name__, *lines[:1]])
