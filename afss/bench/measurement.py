"""Runs the real command on files, and counts the CPU of every process that it starts."""

import json
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from afss.bench.usage import TreeUsage
from afss.engine.errors import AfssError
from afss.engine.video.decoding import video_stream
from afss.engine.video.files import open_file

_SAMPLE_SECONDS = 0.1
_SAMPLES_PER_MEMORY_READING = 15


@dataclass
class Measurement:
    cpu_seconds: dict[str, float]
    start_up_seconds: float
    """The CPU of each actor until its first answer, and of the rest until the first result."""
    peak_mb: float
    first_result_seconds: float
    out: Path
    summary: dict[str, Any]
    video_seconds: float = 0.0

    def cost_by_role(self) -> dict[str, float]:
        """CPU milliseconds per second of video. All outside the engine's own functions is Ray's."""
        seconds: dict[str, float] = defaultdict(float)
        for camera in self.summary["cameras"].values():
            for role, spent in camera["cpu_seconds"].items():
                seconds[role] += spent
        total = sum(self.cpu_seconds.values()) - self.start_up_seconds
        seconds["Ray"] = total - sum(seconds.values())
        return {role: 1000 * spent / self.video_seconds for role, spent in seconds.items()}

    @property
    def cost(self) -> float:
        return sum(self.cost_by_role().values())


def command_for(config: Mapping[str, Any], out: Path) -> list[str]:
    """`afss run` with this config, writing to a fresh `out`."""
    shutil.rmtree(out, ignore_errors=True)
    out.parent.mkdir(parents=True, exist_ok=True)
    path = out.with_name(f"{out.name}.yaml")
    path.write_text(json.dumps(config, default=str))
    return [sys.executable, "-m", "afss", "run", "--config", str(path), "--out", str(out)]


def execute(config: Mapping[str, Any], out: Path) -> Measurement:
    command = command_for(config, out)
    started, first_result, peak, samples = time.monotonic(), 0.0, 0.0, 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        usage, before_result = TreeUsage(process.pid), {}
        while process.poll() is None:
            usage.sample()
            samples += 1
            if not samples % _SAMPLES_PER_MEMORY_READING:
                peak = max(peak, usage.memory_mb())
            if not first_result and any(out.glob("*/tracks.jsonl")):
                first_result = time.monotonic() - started
            elif not first_result:
                before_result = usage.cpu_by_process()
            time.sleep(_SAMPLE_SECONDS)
    if process.returncode:
        raise AfssError(f"the measured run failed with status {process.returncode}")
    summary = json.loads((out / "summary.json").read_bytes())
    start_up = summary["actor_start_up_cpu_seconds"]
    start_up += sum(spent for member, spent in before_result.items() if not usage.is_actor(member))
    return Measurement(usage.cpu_seconds(), start_up, peak, first_result, out, summary)


def decoding_seconds(path: Path) -> float:
    """The CPU that decoding every frame takes, on one thread and with nothing else done."""
    with open_file(path) as container:
        stream, started = video_stream(container, fast=False), time.thread_time()
        for _ in container.decode(stream):
            pass
        return time.thread_time() - started
