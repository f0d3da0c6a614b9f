"""Names a new file or folder so that it replaces nothing."""

from itertools import chain, count
from pathlib import Path


def unused_path(stem: str, suffix: str = "") -> Path:
    """The first of `stem`, `stem-2` and so on that the working folder does not hold."""
    stems = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return next(path for each in stems if not (path := Path(each + suffix)).exists())
