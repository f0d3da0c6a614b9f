"""What a stage actor sends back, besides the stage's own reply."""

from typing import Any, NamedTuple

START_UP = "start-up"


class Answer(NamedTuple):
    reply: Any
    error: str | None
    cpu_seconds: float
    is_first: bool
    """Then `cpu_seconds` is all that the process has spent, which was on starting up."""
