"""Runs the real command on files, and counts the CPU of every process that it starts."""

import argparse
import json
import platform
import re
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from afss.bench.usage import TreeUsage
from afss.engine.system.cores import usable_cores
from benchmarks.clips import Clip, looped

SHARED = Path(__file__).parents[2] / "shared"
FIGURES = Path(__file__).parents[1] / "docs" / "figures"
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
        raise RuntimeError(f"{' '.join(command)} failed")
    summary = json.loads((out / "summary.json").read_bytes())
    start_up = summary["actor_start_up_cpu_seconds"]
    start_up += sum(spent for member, spent in before_result.items() if not usage.is_actor(member))
    return Measurement(usage.cpu_seconds(), start_up, peak, first_result, out, summary)


def copy_names(clip: Clip, copies: int) -> list[str]:
    return [clip.name + (f"-{copy}" if copy else "") for copy in range(copies)]


def measure(
    clips: Sequence[Clip],
    settings: Mapping[str, Any],
    seconds: float,
    work: Path,
    camera_settings: Mapping[str, Any] | None = None,
    copies: int = 1,
) -> Measurement:
    """The clips as simultaneous cameras, each looped to `seconds`. Results are in `work/out`."""
    cameras = {
        name: {
            "source": looped(clip, seconds, work),
            **_classes(clip, settings),
            **(camera_settings or {}),
        }
        for clip in clips
        for name in copy_names(clip, copies)
    }
    config = {**settings, "cameras": cameras, "ray": {"parallel_files": len(cameras)}}
    return replace(execute(config, work / "out"), video_seconds=seconds * len(cameras))


def _classes(clip: Clip, settings: Mapping[str, Any]) -> dict[str, Any]:
    return {} if "classes" in settings else {"classes": clip.classes}


def machine() -> str:
    text = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", text)
    features = [label for flag, label in (("avx512f", "AVX-512"), ("vnni", "VNNI")) if flag in text]
    described = f"{name[1] if name else platform.machine()} ({', '.join(features) or 'no VNNI'})"
    return f"{usable_cores()} cores of an {described}"


def table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """As Markdown."""
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def add_common_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clips", type=Path, default=SHARED / "clips", help="a folder of videos")
    parser.add_argument("--model", type=Path, default=SHARED / "models" / "yolov8n.pt")
    parser.add_argument(
        "--work", type=lambda text: Path(text).absolute(), default=".benchmarks", help="for caches"
    )
    parser.add_argument("--figures", type=Path, default=FIGURES, help="where the report goes")


def add_section_choice(parser: argparse.ArgumentParser, sections: type) -> list[str]:
    """Add `--only`. Each public method of the class is a section; returns their names in order."""
    names = [name for name in vars(sections) if not name.startswith("_")]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    return names


def write_section(path: Path, name: str, text: str, order: Sequence[str]) -> None:
    """Replace one section of a report, so that a part can be measured again by itself."""
    parts = re.split(r"\n<!-- (\w+) -->\n", path.read_text()) if path.exists() else [""]
    sections = {**dict(zip(parts[1::2], parts[2::2], strict=True)), name: f"## {text}"}
    command = f"python -m benchmarks.{path.stem}"
    heading = f"# Figures: {path.stem}\n\nWritten by `{command}`, on {machine()}.\n"
    body = "".join(f"\n<!-- {key} -->\n{sections[key]}" for key in order if key in sections)
    path.write_text(heading + body)
    print(text, flush=True)
