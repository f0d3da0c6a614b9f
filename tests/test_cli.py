"""The command, as a user runs it."""

import json
import os
import signal
import subprocess
import sys

import av
import pytest

import afss
from tests.support import AFSS, is_alive, program, read_lines, run_afss, started, wait_for


@pytest.fixture(scope="module")
def finished(tmp_path_factory, demo_model, scene_videos):
    """A good file beside a damaged and a missing one, in a folder with its own `engine.py`."""
    folder = tmp_path_factory.mktemp("cli")
    (folder / "engine.py").write_text("raise SystemExit('shadowed')")
    remux = [program("ffmpeg"), "-v", "error", "-i", scene_videos["fast"], "-c", "copy", "cut.mkv"]
    subprocess.run(remux, cwd=folder, check=True)
    data = (folder / "cut.mkv").read_bytes()
    (folder / "cut.mkv").write_bytes(data[: len(data) // 2])
    arguments = ["run", scene_videos["medium"], "cut.mkv", "missing.mp4", "--model", demo_model]
    arguments += ["--classes", "Car,ball", "--formats", "jsonl,mot,msgpack,video", "--out", "out"]
    return folder, arguments, run_afss(*arguments, cwd=folder)


def test_bad_sources_are_named_and_cost_the_others_nothing(finished):
    folder, _, done = finished
    assert done.returncode == 1
    missing, damaged = done.stderr.splitlines()
    assert "missing.mp4: No such file" in missing and "cut.mkv is damaged" in damaged
    assert "medium" in done.stdout and "Results: out" in done.stdout
    summary = json.loads((folder / "out" / "summary.json").read_text())
    cameras = summary["cameras"]
    assert summary["format_version"] == 1 and summary["settings"]["preset"] == "balanced"
    assert cameras["medium"]["frames"] == sum(cameras["medium"]["actions"].values()) == 150
    assert cameras["medium"]["errors"] == [] and cameras["missing"]["state"] == "failed"
    assert 25 < cameras["cut"]["frames"] == len(read_lines(folder / "out" / "cut" / "tracks.jsonl"))


def test_every_format_holds_the_same_results(finished):
    folder = finished[0] / "out" / "medium"
    records = read_lines(folder / "tracks.jsonl")
    assert list(records[0]) == ["camera", "frame", "time", "action", "tracks"]
    assert [(r["frame"], r["time"]) for r in records] == [(n + 1, n / 25) for n in range(150)]
    assert {track["class"] for record in records for track in record["tracks"]} == {"car", "ball"}
    assert list(afss.read_results(folder / "tracks.msgpack")) == list(
        map(afss.FrameResult.from_record, records)
    )
    tracks = [(record["frame"], track) for record in records for track in record["tracks"]]
    for line, (frame, track) in zip(
        (folder / "tracks.txt").read_text().split(), tracks, strict=True
    ):
        x1, y1, x2, y2 = track["box"]
        expected = [
            frame,
            track["id"],
            x1 + 1,
            y1 + 1,
            x2 - x1,
            y2 - y1,
            track["score"],
            -1,
            -1,
            -1,
        ]
        assert list(map(float, line.split(","))) == pytest.approx(expected)


def test_the_annotated_video_is_in_the_form_that_browsers_play(finished):
    path = finished[0] / "out" / "medium" / "annotated.mp4"
    with av.open(str(path)) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        assert [frame.time for frame in container.decode()] == pytest.approx(
            [n / 25 for n in range(150)]
        )
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


def test_earlier_results_are_not_overwritten_unasked(finished):
    folder, arguments, _ = finished
    before = (folder / "out" / "summary.json").read_bytes()
    again = run_afss(*arguments, cwd=folder)
    assert again.returncode == 2 and "--overwrite" in again.stderr
    assert (folder / "out" / "summary.json").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["missing.mp4"], 1, "missing.mp4: No such file"),
        (["VIDEO", "--classes", "robt"], 2, "no class 'robt'; did you mean 'robot'?"),
        (["VIDEO", "--model", "missing.pt"], 1, "missing.pt does not exist"),
        (["VIDEO", "--preset", "quick"], 2, "'quick' is unknown"),
        ([], 2, "nothing to read"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(
    tmp_path, demo_model, scene_videos, arguments, status, cause
):
    arguments = [scene_videos["low"] if word == "VIDEO" else word for word in arguments]
    done = run_afss("run", "--model", demo_model, *arguments, cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert done.returncode == status and cause in line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_whole_group_keeps_the_results_and_leaves_no_process(
    tmp_path, demo_model, scene_videos, number
):
    video, tracks = tmp_path / "long.mp4", tmp_path / "results" / "long" / "tracks.jsonl"
    loop = ["-stream_loop", "200", "-i", scene_videos["fast"], "-c", "copy", video]
    subprocess.run([program("ffmpeg"), "-v", "error", *loop], check=True)
    command = [*AFSS, "run", video, "--model", demo_model, "--preset", "full"]
    with started(command, tmp_path / "log", cwd=tmp_path, start_new_session=True) as process:
        wait_for(tracks.exists, "results")
        members = process.children(recursive=True)
        assert not any(
            "libtorch" in part.path
            for member in [process, *members]
            for part in member.memory_maps()
        )
        os.killpg(process.pid, number)
        assert process.wait(60) == 0
        wait_for(lambda: not any(map(is_alive, members)), "every process to end")
    assert "SIGTERM" not in (tmp_path / "log").read_text()
    camera = json.loads((tmp_path / "results" / "summary.json").read_text())["cameras"]["long"]
    assert camera["state"] == "stopped"
    assert [record["frame"] for record in read_lines(tracks)] == list(
        range(1, camera["frames"] + 1)
    )


def test_help_has_examples_and_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "afss", "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "afss run clips/*.mp4" in done.stdout
    assert "typer" in imported and not imported & {"ray", "numpy", "av", "cv2"}
