"""What the demo prints after its run: the tracks, their accuracy and the speed."""

import json
from pathlib import Path

import numpy as np
from rich import box
from rich.columns import Columns
from rich.console import Console
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from afss.demo.cameras import CAMERAS
from afss.demo.scenes import SCENES
from afss.engine.geometry import Array, Size, to_centred
from afss.evaluation.accuracy import score, track_rows
from afss.evaluation.labels import read_labels
from afss.results.folder import SUMMARY_FILE
from afss.results.formats import read_results
from afss.results.video import VIDEO_FILE

_MAP_COLUMNS, _MAP_ROWS = 35, 9
_TRAIL_FRAMES = 25
_COLOURS = ("red", "green", "yellow", "blue", "magenta", "cyan")


def print_report(results: Path, scenes: Path) -> None:
    """Scores the frames that have results, so a run that was stopped early is scored fairly."""
    summary_path = results / SUMMARY_FILE
    cameras = json.loads(summary_path.read_bytes())["cameras"] if summary_path.exists() else {}
    done = {name: cameras[name] for name in CAMERAS if name in cameras and cameras[name]["frames"]}
    if not done:
        return
    table = Table("Camera", box=None, pad_edge=False)
    for heading in ("Objects", "Tracks", "MOTA", "IDF1", "ID switches"):
        table.add_column(heading, justify="right")
    maps = []
    for name, camera in done.items():
        tracks = track_rows(read_results(results / name / "tracks.jsonl"))
        truth = read_labels(scenes / f"{name}.gt.txt").truth
        accuracy = score(tracks, truth[truth[:, 0] <= camera["frames"]])
        counts = (str(len(np.unique(rows[:, 1]))) for rows in (truth, tracks))
        shares = f"{accuracy.mota:.1%}", f"{accuracy.idf1:.1%}"
        table.add_row(name, *counts, *shares, str(accuracy.switches))
        recent = tracks[tracks[:, 0] > camera["frames"] - _TRAIL_FRAMES]
        maps.append(Panel(_map(recent, SCENES[name].size), box.SQUARE, title=name))

    frames = sum(camera["frames"] for camera in done.values())
    video = sum(camera["frames"] / SCENES[name].fps for name, camera in done.items())
    cpu = sum(
        seconds
        for camera in done.values()
        for role, seconds in camera["cpu_seconds"].items()
        if role != "output"
    )
    console = Console(highlight=False, markup=False, emoji=False)
    console.print("\nThe last second of each track, ending at its ID:", Columns(maps), sep="\n")
    console.print("\nAccuracy against the exact ground truth:", table, sep="\n")
    console.print(
        f"\nSpeed: {frames / cpu:.0f} frames a CPU second, or {video / cpu:.1f} such cameras a core"
        "\n(decoding, detecting and tracking; not start-up, Ray or writing the videos).\n"
        f"Watch the tracks: {results / '*' / VIDEO_FILE}\n"
        "Detect more often: afss demo --preset full (for objects as fast as in `fast`)\n"
        "Live in a browser: afss demo --web\n"
        "Your own camera:   afss run rtsp://camera.local/stream --web",
        soft_wrap=True,
    )


def _map(tracks: Array, size: Size) -> Text:
    """The paths of the tracks' centres, in characters."""
    cells = [[(" ", "")] * _MAP_COLUMNS for _ in range(_MAP_ROWS)]
    places = (to_centred(tracks[:, 2:])[:, :2] / size * (_MAP_COLUMNS, _MAP_ROWS)).astype(int)
    path = list(zip(tracks[:, 1].astype(int).tolist(), places.tolist(), strict=True))
    for track, (x, y) in path:
        cells[y][x] = ".", _COLOURS[track % len(_COLOURS)]
    for track, (x, y) in dict(path).items():
        label = [(digit, f"bold {_COLOURS[track % len(_COLOURS)]}") for digit in str(track)]
        x = min(x, _MAP_COLUMNS - len(label))
        cells[y][x : x + len(label)] = label
    return Text("\n").join(Text.assemble(*row) for row in cells)
