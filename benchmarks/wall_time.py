"""Wall times: a brief clip from start to exit, and one long file on one core and on two."""

import argparse
import os
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from statistics import median
from typing import Any

from afss.bench.measurement import command_for
from afss.engine.detectors.store import prepare_model
from benchmarks.clips import Clip, digest, find_sets, looped
from benchmarks.measure import add_common_arguments, add_section_choice, table, write_section


def wall_seconds(config: Mapping[str, Any], out: Path, cores: int | None = None) -> float:
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    command, started = command_for(config, out), time.monotonic()
    pinned = ["taskset", "--cpu-list", ",".join(map(str, allowed)), *command]
    subprocess.run(pinned, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - started


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._out = options, options.work / "out"
        sets = find_sets(options.clips).values()
        self._clips = {clip.name: clip for clip_set in sets for clip in clip_set.clips}
        prepare_model(str(options.model))

    def brief(self) -> str:
        config = self._config(self._clips["tud-stadtmitte"], 2)
        times = [wall_seconds(config, self._out) for _ in range(5)]
        return (
            f"A clip of 2 s\n\nFrom start to exit, `afss run` takes {median(times):.1f} s: the "
            f"median of five runs, from {min(times):.1f} to {max(times):.1f} s.\n"
        )

    def long(self) -> str:
        seconds, rows = self._options.seconds, []
        for name in ("pets09", "mot17-09", "road"):
            config, times, tracks = self._config(self._clips[name], seconds), [], set()
            for cores in (1, 2):
                times.append(wall_seconds(config, self._out, cores))
                tracks.add(digest(self._out / "long" / "tracks.txt"))
            same = "yes" if len(tracks) == 1 else "no"
            rows.append([name, *(f"{t:.1f} s" for t in times), f"{times[0] / times[1]:.2f}", same])
        headings = ["Clip", "One core", "Two cores", "Times as fast", "The same tracks"]
        return f"One file of {seconds:g} s, start-up included\n\n{table(headings, rows)}"

    def _config(self, clip: Clip, seconds: float) -> dict[str, Any]:
        video = looped(clip, seconds, self._options.work)
        return {"model": self._options.model, "classes": clip.classes, "cameras": {"long": video}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser)
    names = add_section_choice(parser, Bench)
    parser.add_argument("--seconds", type=float, default=300, help="the long file's length")
    options = parser.parse_args()
    bench = Bench(options)
    for name in options.only:
        write_section(options.figures / "wall_time.md", name, getattr(bench, name)(), names)


if __name__ == "__main__":
    main()
