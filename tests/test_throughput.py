"""`afss throughput`, as a user runs it."""

import os
import re
import subprocess
from types import SimpleNamespace

import pytest

from afss.bench.throughput import FLOOR, STOCK, System, Throughput
from afss.evaluation.accuracy import track_rows
from tests.support import AFSS
from tests.videos import results_of


def run(folder, *arguments):
    command = [*AFSS, "throughput", *map(str, arguments)]
    wide = {**os.environ, "COLUMNS": "200"}
    return subprocess.run(
        command, cwd=folder, env=wide, capture_output=True, text=True, timeout=600
    )


def test_it_prints_the_floor_the_peer_and_afss_and_writes_nothing(
    tmp_path, demo_model, scene_videos
):
    options = "--classes", "Car,robot", "--seconds", 2, "--rounds", 1, "--presets", "fast"
    done = run(tmp_path, scene_videos["low"], "--model", demo_model, *options)
    assert done.returncode == 0, done.stderr
    headings, floor, stock, ours = (
        re.split(r"\s{2,}", line) for line in done.stdout.splitlines()[:4]
    )
    assert [row[0] for row in (floor, stock, ours)] == [FLOOR, STOCK, "AFSS fast"]
    ours, stock = (dict(zip(headings, row, strict=False)) for row in (ours, stock))
    assert stock["Against stock"] == "1.0x" and float(ours["Cameras per core"]) > 0
    assert float(ours["HOTA"]) == pytest.approx(float(stock["HOTA"]), abs=15) and float(
        ours["HOTA"]
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--rounds", 0], "--rounds"),
        (["--presets", "quick"], "quick"),
        (["--classes", "cra"], "cra"),
    ],
)
def test_bad_usage_is_named(tmp_path, demo_model, scene_videos, arguments, cause):
    done = run(tmp_path, scene_videos["low"], "--model", demo_model, *arguments)
    assert done.returncode == 2 and cause in done.stderr


def test_without_labels_or_a_peer_it_agrees_with_the_full_preset(demo_model, scene_videos):
    tracks = track_rows(results_of(scene_videos["low"]))
    clip = SimpleNamespace(labels=None, frames=150, seconds=6)
    systems = [
        System(FLOOR, [10, 30, 20]),
        System("AFSS fast", [40], [tracks[tracks[:, 1] > 1]]),
        System("AFSS full", [500], [tracks]),
    ]
    headings, floor, fast, full = Throughput([clip], {s.name: s for s in systems}, "").table()
    assert headings[-2:] == ["Of decoding", "Agreement"]
    assert floor == [FLOOR, "20.0", "10.0 to 30.0", "50.0", "1.00", ""]
    assert (fast[-2], full[-1]) == ("2.00", "100.0") and 0 < float(fast[-1]) < 100
