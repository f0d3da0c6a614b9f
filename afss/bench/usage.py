"""CPU and memory of a whole process tree."""

from collections import defaultdict
from contextlib import suppress

import psutil

ROLES = ("capture", "scheduler", "detector", "warp", "tracker")


def role_of(process: psutil.Process) -> str | None:
    """Ray shows an actor's class in its process title."""
    try:
        title = " ".join(process.cmdline()[:1])
    except psutil.Error:
        return None
    return next((role for role in ROLES if title.startswith(f"ray::{role.title()}Actor")), None)


def actors_of(role: str) -> list[psutil.Process]:
    """The actors of one kind that this process started."""
    return [child for child in psutil.Process().children(recursive=True) if role_of(child) == role]


class TreeUsage:
    """Call `sample` often: a process that ends keeps the CPU time that it last had."""

    def __init__(self, pid: int | None = None, without_present_children: bool = False) -> None:
        self._root = psutil.Process(pid)
        self._left_out = set(
            self._root.children(recursive=True) if without_present_children else ()
        )
        self._cpu: dict[psutil.Process, float] = {}
        self._roles = {self._root: "driver"}

    def sample(self) -> None:
        for process in self._members():
            with suppress(psutil.Error):
                times = process.cpu_times()
                self._cpu[process] = times.user + times.system
                if process not in self._roles and (role := role_of(process)):
                    self._roles[process] = role

    def cpu_seconds(self) -> dict[str, float]:
        """By role. `driver` is the command itself, and `ray` is Ray's own processes."""
        totals: dict[str, float] = defaultdict(float)
        for process, seconds in self._cpu.items():
            totals[self._roles.get(process, "ray")] += seconds
        return dict(totals)

    def cpu_by_process(self) -> dict[psutil.Process, float]:
        return dict(self._cpu)

    def is_actor(self, process: psutil.Process) -> bool:
        return self._roles.get(process) in ROLES

    def memory_mb(self) -> float:
        """Proportional set size, which counts shared pages once."""
        total = 0
        for process in self._members():
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
        return total / 1e6

    def _members(self) -> list[psutil.Process]:
        try:
            return [self._root, *set(self._root.children(recursive=True)) - self._left_out]
        except psutil.Error:
            return []
