"""Puts a mistake in the user's settings into words."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any


def suggestion(word: str, valid: Iterable[str]) -> str:
    """The nearest valid word, or all of them."""
    valid = list(valid)
    near = get_close_matches(word.lower(), valid, n=1)
    return f"did you mean {near[0]!r}?" if near else f"choose from {', '.join(valid)}"


def main_problem(problems: Sequence[Mapping[str, Any]]) -> Mapping[str, Any]:
    """Of pydantic's errors. A misspelt key is also a missing one, and the misspelling says more."""
    return min(problems, key=lambda problem: problem["type"] != "extra_forbidden")


def message_of(problem: Mapping[str, Any]) -> str:
    """For a user who has never heard of pydantic. It shows no value, which may be a secret."""
    return str(problem["msg"]).removeprefix("Value error, ").replace("Input", "it")
