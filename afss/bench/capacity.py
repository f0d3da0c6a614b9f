"""From measured costs to a number of cameras."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from afss.config.settings import MAX_LIVE_CAMERAS

CPU_SHARE = 0.7
"""Latency breaks down well before the cores are full."""
MEMORY_SHARE = 0.8
# The budget cuts in at 60% of the cores, and demand comes in bursts.
_DETECTOR_SHARE = 0.5
_SINGLE_PROCESSES = ("driver", "scheduler", "warp")


class Machine(NamedTuple):
    cores: float
    memory_mb: float


class Capacity(NamedTuple):
    cameras: int
    limit: str
    """What runs out first."""


@dataclass(frozen=True)
class Cost:
    fixed_cores: float
    cores_by_role: Mapping[str, float]
    """For one camera."""
    fixed_mb: float
    """Without the detectors, of which a larger box has more."""
    detector_mb: float
    camera_mb: float

    @property
    def camera_cores(self) -> float:
        return sum(self.cores_by_role.values())

    def capacity(self, box: Machine) -> Capacity:
        memory = box.memory_mb * MEMORY_SHARE - self.fixed_mb - self.detector_mb * max(box.cores, 1)
        room_and_need = {
            "CPU": (box.cores * CPU_SHARE - self.fixed_cores, self.camera_cores),
            "memory": (memory, self.camera_mb),
            "detector time": (box.cores * _DETECTOR_SHARE, self.cores_by_role.get("detector", 0)),
            **{
                f"the {role} process": (CPU_SHARE, self.cores_by_role.get(role, 0))
                for role in _SINGLE_PROCESSES
            },
            "the limit of one run": (MAX_LIVE_CAMERAS, 1),
        }
        cameras, limit = min(
            (room / need, limit) for limit, (room, need) in room_and_need.items() if need > 0
        )
        return Capacity(max(int(cameras), 0), limit)


def free_memory_mb(cgroups: Path = Path("/sys/fs/cgroup")) -> float:
    """What is available now, or a container's limit if that is less."""
    limits = [psutil.virtual_memory().available]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int((cgroups / name).read_text()))
    return min(limits) / 1e6
