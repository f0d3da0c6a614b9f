"""A mean that starts from a guess and slowly forgets."""

from dataclasses import dataclass
from typing import Any

from afss.engine.geometry import Array


@dataclass(slots=True)
class RunningMean:
    value: Any
    count: int
    """How many values it stands for."""
    max_count: int

    def add(self, values: Array) -> None:
        if count := len(values):
            self.count = min(self.count + count, self.max_count)
            change = values.sum(axis=0) - count * self.value
            self.value = self.value + change / max(self.count, count)
