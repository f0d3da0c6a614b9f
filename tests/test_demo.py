"""`afss demo`, and the scoring that it shows."""

import json
import re

import av

from afss.config.cameras import plan_cameras
from afss.demo.cameras import CAMERAS, MODEL, demo_config
from tests.support import ROOT, run_afss


def test_the_demo_tracks_four_cameras_and_scores_them(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    done = run_afss("demo", "--seconds", 3, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "knows only" in done.stderr
    motas = dict(re.findall(r"(?m)^(\w+) +\d+ +\d+ +(-?[\d.]+)% +[\d.]+% +\d+", done.stdout))
    assert tuple(motas) == CAMERAS
    assert float(motas["low"]) > 85
    assert re.search(r"Speed: \d+ frames", done.stdout)
    summary = json.loads((tmp_path / "results" / "summary.json").read_bytes())
    assert summary["settings"]["input_size"] == 640
    for name in CAMERAS:
        with av.open(str(tmp_path / "results" / name / "annotated.mp4")) as video:
            assert video.streams.video[0].frames == 75


def test_bad_usage_is_refused_before_any_work(tmp_path):
    done = run_afss("demo", "--preset", "ballanced", "--out", tmp_path / "out")
    assert (done.returncode, "did you mean 'balanced'" in done.stderr) == (2, True)


def test_looping_scenes_are_live_cameras(tmp_path):
    plans = plan_cameras(demo_config(tmp_path, 0.2, loop=True, web={"enabled": True}))
    assert [plan.camera.source.is_live for plan in plans] == [True] * 4


def test_the_model_is_small():
    assert MODEL.stat().st_size <= 2_000_000
