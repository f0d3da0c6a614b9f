"""How many cores this process may use."""

import os
from contextlib import suppress
from math import ceil
from pathlib import Path

import psutil


def usable_cores(cgroups: Path = Path("/sys/fs/cgroup")) -> int:
    """The least of the CPU affinity and the quotas of a container or a systemd service."""
    has_affinity = hasattr(os, "sched_getaffinity")
    limits: list[float] = [
        len(os.sched_getaffinity(0)) if has_affinity else psutil.cpu_count() or 1
    ]
    groups = [Path()]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            group = Path(line.split(":", 2)[2].lstrip("/"))
            groups += [group, *group.parents]
    for group in set(groups):
        version_2 = [cgroups / group / "cpu.max"]
        version_1 = [cgroups / "cpu" / group / f"cpu.cfs_{name}_us" for name in ("quota", "period")]
        for files in (version_2, version_1):
            # No limit reads as "max" or -1.
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
                if quota > 0:
                    limits.append(quota / period)
    return ceil(min(limits))
