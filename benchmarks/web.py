"""The CPU that the web server adds to a live run, with no viewer and with one."""

import argparse
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from itertools import cycle
from math import nan
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx

from afss.bench.measurement import command_for
from afss.bench.quality import Comparison, mota, unrolled
from afss.bench.usage import TreeUsage
from afss.demo.cameras import MODEL
from afss.demo.scenes import SCENES, write_scene
from afss.evaluation.accuracy import track_rows
from afss.evaluation.labels import read_labels
from afss.results.formats import read_results
from benchmarks.measure import add_figures_argument, machine, table

# As in the page's scripts.
_STATUS_SECONDS, _PICTURE_SECONDS, _EVENTS_SHOWN = 1.0, 0.2, 20
_SETTLE_SECONDS = 4.0
_MODES = ("No server", "No viewer", "One viewer")
_OVERLOADED = "\nFrames were dropped, so these runs did unequal work and do not compare.\n"


class Reading(NamedTuple):
    """The first four are rates per second."""

    cores: float
    driver_cores: float
    frames: float
    pictures: float
    start: float
    end: float
    mota: float


class Viewer(threading.Thread):
    """Asks what the page asks, with every camera in sight. A browser would need a core itself."""

    def __init__(self, port: int, cameras: list[str]) -> None:
        super().__init__(daemon=True)
        self._port, self._frames = port, dict.fromkeys(cameras, 0)
        self.pictures = 0
        self.leave = threading.Event()

    def run(self) -> None:
        status_due, seen = 0.0, set()
        with httpx.Client(base_url=f"http://127.0.0.1:{self._port}/api", trust_env=False) as api:
            while not self.leave.is_set():
                began = time.monotonic()
                known = [f"{name}:{frame}" for name, frame in self._frames.items()]
                for view in api.get("views", params={"camera": known}).raise_for_status().json():
                    self._frames[view["camera"]] = view["frame"]
                    self.pictures += 1
                if began >= status_due:
                    status_due = max(status_due + _STATUS_SECONDS, began)
                    api.get("status").raise_for_status()
                    for event in api.get("events", params={"limit": _EVENTS_SHOWN}).json():
                        if event["has_picture"] and event["id"] not in seen:
                            seen.add(event["id"])
                            api.get(f"events/{quote(event['id'])}/picture.jpg")
                self.leave.wait(began + _PICTURE_SECONDS - time.monotonic())


def read(out: Path, usage: TreeUsage, seconds: float, pictures: Callable[[], int]) -> Reading:
    def totals() -> list[float]:
        usage.sample()
        cpu = usage.cpu_seconds()
        frames = sum(path.read_bytes().count(b"\n") for path in out.glob("*/tracks*.jsonl"))
        return [time.time(), sum(cpu.values()), cpu["driver"], frames, pictures()]

    time.sleep(_SETTLE_SECONDS)
    before = totals()
    time.sleep(seconds)
    elapsed, *changes = (new - old for new, old in zip(totals(), before, strict=True))
    return Reading._make([*(c / elapsed for c in changes), before[0], before[0] + elapsed, nan])


def scored(reading: Reading, config: dict[str, Any], out: Path) -> Reading:
    """With the MOTA of the frames that arrived during it."""
    comparisons = []
    for name, camera in config["cameras"].items():
        truth = read_labels(camera["source"].with_suffix(".gt.txt")).truth
        every = read_results(out / name / "tracks.jsonl")
        results = [result for result in every if reading.start <= result.time < reading.end]
        frames = range(results[0].frame, results[-1].frame + 1)
        looped = unrolled(truth, frames, period=int(truth[:, 0].max()))
        comparisons.append(Comparison(track_rows(results), looped, SCENES["low"].fps))
    return reading._replace(mota=mota(comparisons) or 0)


def run(config: dict[str, Any], has_server: bool, seconds: float, out: Path) -> list[Reading]:
    """With a server, the second reading has a viewer."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = command_for({**config, "web": {"enabled": has_server, "port": port}}, out)
    viewer = Viewer(port, list(config["cameras"]))
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            while len(list(out.glob("*/tracks.jsonl"))) < len(config["cameras"]):
                if process.poll() is not None:
                    raise RuntimeError("the run ended before all cameras had results")
                time.sleep(0.5)
            usage = TreeUsage(process.pid)
            readings = [read(out, usage, seconds, lambda: 0)]
            if has_server:
                viewer.start()
                readings.append(read(out, usage, seconds, lambda: viewer.pictures))
                if not viewer.is_alive():
                    raise RuntimeError("the viewer failed")
                viewer.leave.set()
                viewer.join()
        finally:
            process.terminate()
    # Only now, as scoring would take CPU from the run.
    return [scored(reading, config, out) for reading in readings]


def report(rounds: list[list[Reading]], cameras: int, seconds: float) -> str:
    modes = list(zip(*rounds, strict=True))
    off, idle, watched = medians = [Reading(*map(median, zip(*m, strict=True))) for m in modes]
    rows = [
        [
            name,
            f"{middle.cores:.3f}",
            f"{min(r.cores for r in readings):.3f} to {max(r.cores for r in readings):.3f}",
            f"{middle.driver_cores:.3f}",
            f"{middle.frames / cameras:.1f}",
            f"{middle.pictures / cameras:.1f}",
            f"{middle.mota:.1f}",
        ]
        for name, middle, readings in zip(_MODES, medians, modes, strict=True)
    ]
    kept_pace = all(r.frames / cameras > 0.95 * SCENES["low"].fps for m in modes for r in m)
    headings = ["", "Cores", "Range", "In the driver", "Frames/s a camera", "Pictures/s a camera"]
    headings.append("MOTA")
    return (
        f"# CPU of the web server\n\n`python -m benchmarks.web` on {machine()}: {cameras} live "
        "synthetic cameras (640x360, 25 fps) with a line and a zone each, and the demo model. "
        f"Medians of {len(rounds)} rounds of {seconds:g} s, over all of the run's processes. The "
        f"viewer is a script that makes the page's requests.\n\n{table(headings, rows)}\n"
        f"- With no viewer the run's CPU changes by {idle.cores / off.cores - 1:+.1%} (target: at "
        "most +2%). The server then works only in the driver, whose change is "
        f"{(idle.driver_cores - off.driver_cores) / off.cores:+.1%} of the run's CPU.\n"
        f"- With one viewer it changes by {watched.cores - off.cores:+.3f} cores (target: at most "
        f"+0.25 for eight cameras).\n{'' if kept_pace else _OVERLOADED}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=16)
    parser.add_argument("--rounds", type=int, default=3)
    add_figures_argument(parser)
    options = parser.parse_args()
    layout = {
        "lines": {"middle": [[0.5, 0], [0.5, 1]]},
        "zones": {"left": [[0.1, 0.2], [0.4, 0.2], [0.4, 0.9], [0.1, 0.9]]},
    }
    with tempfile.TemporaryDirectory() as work:
        # One pass for each reading, so that all see the same video.
        scenes = list(SCENES.values())[: options.cameras]
        videos = cycle([write_scene(scene, work, options.seconds)[0] for scene in scenes])
        config = {
            "model": MODEL,
            "loop": True,
            "cameras": {
                f"c{n}": {"source": next(videos), **layout} for n in range(options.cameras)
            },
        }
        out = Path(work, "out")
        rounds = [
            [*run(config, False, options.seconds, out), *run(config, True, options.seconds, out)]
            for _ in range(options.rounds)
        ]
    text = report(rounds, options.cameras, options.seconds)
    (options.figures / "web.md").write_text(text)
    print(text)


if __name__ == "__main__":
    main()
