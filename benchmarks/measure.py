"""What the benchmarks share: measured runs of looped clips, their options and their reports."""

import argparse
import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from afss.bench.measurement import Measurement, execute
from afss.engine.system.cores import usable_cores
from benchmarks.clips import Clip, looped

SHARED = Path(__file__).parents[2] / "shared"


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
    add_figures_argument(parser)


def add_figures_argument(parser: argparse.ArgumentParser) -> None:
    def made(text: str) -> Path:
        Path(text).mkdir(parents=True, exist_ok=True)
        return Path(text)

    hint = "where the report goes; give docs/figures to renew the project's own"
    parser.add_argument("--figures", type=made, default=".benchmarks/figures", help=hint)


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
