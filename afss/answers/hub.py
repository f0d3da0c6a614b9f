"""Turns what cameras report into events and totals."""

from collections.abc import Sequence
from typing import Any

from afss.answers.events import Event
from afss.config import Config
from afss.engine.camera import Camera
from afss.engine.feeds.batch import Condition
from afss.engine.pipeline import Outcome


class Answers:
    """`totals` may be called from any thread, and the rest from the run's own."""

    def __init__(self, config: Config, classes: Sequence[str], cameras: Sequence[Camera]) -> None:
        self._config, self._classes = config, classes

    def open(self) -> None:
        """Called once the results folder, if there is one, exists and is locked."""

    def take(self, camera: Camera, condition: Condition, outcome: Outcome | None) -> list[Event]:
        """Called for every report, each exactly once and each camera's in order."""
        return []

    def totals(self, camera: str) -> dict[str, Any]:
        """`{"lines": {name: {direction: {class: n}}}, "zones": {name: {"occupancy": n,
        "entries": {class: n}, "exits": {class: n}, "mean_dwell": seconds}}}`"""
        return {"lines": {}, "zones": {}}

    def close(self) -> None:
        """Called at the end of the run, even if `open` was not."""
