"""The results folder over months: rotation, retention, restarts and a full disk."""

import errno
import os
import shutil
import subprocess
import time
from pathlib import Path

import av
import pytest

import afss
from afss.actors.cluster.connection import prune_logs
from afss.config.cameras import plan_cameras
from afss.config.loading import load_config
from afss.evaluation.labels import read_labels
from afss.results.folder import ResultsFolder
from afss.results.formats import FORMATS
from tests.support import program
from tests.videos import encode, staged


def opened(path, source="rtsp://camera/1", **output):
    config = load_config(cameras={"gate": source}, output=output)
    (plan,) = plan_cameras(config)
    folder = ResultsFolder(path, config.output, [plan.camera])
    folder.open()
    return folder, folder.begin(plan.camera)


def results(first, count=100):
    return [
        afss.FrameResult(
            "gate", n, n / 10, afss.Action.FULL, (afss.Track(n, "car", 0.5, (1, 2, 3, 4)),)
        )
        for n in range(first, first + count)
    ]


def frames_in(path, suffix=".jsonl"):
    files = sorted((path / "gate").glob(f"tracks*{suffix}"))
    return [result.frame for file in files for result in afss.read_results(file)]


@pytest.mark.parametrize("limit", [{"rotate_mb": 0.02}, {"rotate_hours": 1e-9}])
def test_rotation_by_size_or_time_loses_nothing(tmp_path, limit):
    folder, _ = opened(tmp_path, formats="jsonl,msgpack", **limit)
    for first in range(1, 1000, 100):
        assert folder.write("gate", results(first))
    assert len(list(tmp_path.glob("gate/*.jsonl"))) >= 4
    assert frames_in(tmp_path) == frames_in(tmp_path, ".msgpack") == list(range(1, 1001))


@pytest.mark.parametrize(
    ("retention", "kept"), [({}, 300), ({"keep_days": 1}, 200), ({"keep_gb": 1e-9}, 100)]
)
def test_results_are_deleted_only_under_a_retention(tmp_path, retention, kept):
    folder, _ = opened(tmp_path, rotate_mb=1e-3)
    for first in (1, 101, 201):
        folder.write("gate", results(first))
    folder.close()
    os.utime(min(tmp_path.glob("gate/*.jsonl")), (0, time.time() - 2 * 86400))
    folder, resumed = opened(tmp_path, **retention)
    folder.write("gate", results(301, 1))
    assert resumed == (300, 300)
    assert frames_in(tmp_path) == list(range(301 - kept, 302))


def test_after_a_power_cut_numbers_go_on_and_a_torn_line_harms_no_other(tmp_path):
    folder, _ = opened(tmp_path / "before")
    folder.write("gate", results(1))
    after = shutil.copytree(tmp_path / "before", tmp_path / "after")
    with (after / "gate" / "tracks.jsonl").open("ab") as file:
        file.write(b'{"camera": "ga')
    folder, (frame, track_id) = opened(after)
    folder.write("gate", results(frame + 1, 1))
    assert min(frame, track_id) >= 100
    assert frames_in(after) == [*range(1, 101), frame + 1]


def test_mot_text_reads_back_even_as_a_spreadsheet_saves_it(tmp_path):
    folder, _ = opened(tmp_path)
    folder.write("gate", results(1, 2))
    path = tmp_path / "gate" / "tracks.txt"
    path.write_text(f"{path.read_text()}3,1,1,1,5,5,0,-1,-1,-1\n", "utf-8-sig", newline="\r\n")
    assert read_labels(path).truth.tolist() == [[1, 1, 1, 2, 3, 4], [2, 2, 1, 2, 3, 4]]


def test_two_runs_cannot_share_a_folder(tmp_path):
    first = opened(tmp_path)
    with pytest.raises(afss.UsageError, match="another run"):
        opened(tmp_path)
    first[0].close()


def test_live_recording_stops_loudly_at_the_floor_of_free_space(tmp_path, caplog):
    folder, _ = opened(tmp_path, min_free_mb=1e12)
    assert not folder.write("gate", results(1)) and not folder.write("gate", results(101))
    assert caplog.text.count("Recording stopped, and tracking goes on") == 1
    assert frames_in(tmp_path) == []


def test_a_full_disk_fails_a_file_run_with_the_cause(tmp_path):
    folder, _ = opened(tmp_path, "gate.mp4")
    folder.write("gate", results(1))
    (tmp_path / "gate" / "tracks.txt").unlink()
    (tmp_path / "gate" / "tracks.txt").symlink_to(Path("/dev/full"))
    with pytest.raises(afss.AfssError, match="No space left on device"):
        folder.write("gate", results(101))
    assert frames_in(tmp_path) == list(range(1, 101))


def test_a_record_torn_at_any_byte_is_left_out(tmp_path):
    for form in (FORMATS["jsonl"], FORMATS["msgpack"]):
        path, first, second = tmp_path / form.file_name, *(form.encode([r]) for r in results(1, 2))
        for length in range(len(second) - 1):
            path.write_bytes(first + second[:length])
            assert list(afss.read_results(path)) == results(1, 1)


def test_the_summaries_of_many_restarts_fall_under_the_retention(tmp_path):
    for _ in range(3):
        folder, _ = opened(tmp_path, keep_days=1)
        folder.write_summary({})
        folder.close()
        os.utime(tmp_path / "summary.json", (0, 0))
    assert [path.name for path in tmp_path.glob("summary*")] == ["summary.json"]


def test_a_file_that_cannot_be_deleted_stops_neither_recording_nor_retention(
    tmp_path, monkeypatch, caplog
):
    def remove(path):
        if path == stuck:
            raise PermissionError(errno.EACCES, "Permission denied")
        path.unlink()

    monkeypatch.setattr("afss.results.disk.remove", remove)
    folder, _ = opened(tmp_path, keep_gb=1e-9)
    older, stuck = (tmp_path / f"gate/events-2020010{n}T000000.000000Z.jsonl" for n in (1, 2))
    for path in (older, stuck):
        path.write_text("old")
    assert folder.write("gate", results(1))
    assert not older.exists() and f"{stuck}: Permission denied" in caplog.text


def test_a_camera_that_joins_does_not_append_to_the_results_of_a_recording(tmp_path):
    folder, _ = opened(tmp_path, "gate.mp4")
    folder.write("gate", results(1))
    folder.close()
    config = load_config(cameras={"gate": "rtsp://camera/1"})
    service = ResultsFolder(tmp_path, config.output, [])
    with pytest.raises(afss.UsageError, match="earlier results"):
        service.begin(plan_cameras(config)[0].camera)


def test_an_annotated_video_that_cannot_be_finished_fails_the_run(tmp_path):
    source = encode(tmp_path / "gate.mp4", [staged(size=(64, 64))] * 3)
    folder, _ = opened(tmp_path / "out", source, formats="video")
    (tmp_path / "out/gate").mkdir()
    (tmp_path / "out/gate/annotated.mp4").symlink_to(Path("/dev/null"))
    folder.write("gate", results(1, 3))
    (tmp_path / "out/gate/annotated.mp4").unlink()
    with pytest.raises(afss.AfssError, match="cannot write"):
        folder.close()
    assert not (tmp_path / "out/.in-use").exists()


@pytest.mark.parametrize(("matrix", "tag"), [("bt709", 1), ("smpte170m", 6)])
def test_an_annotated_video_keeps_the_colours_of_its_source(tmp_path, matrix, tag):
    plain, source = encode(tmp_path / "a.mp4", [staged(size=(64, 64))] * 3), tmp_path / "gate.mp4"
    command = [program("ffmpeg"), "-v", "error", "-i", plain, "-colorspace", matrix, source]
    subprocess.run(command, check=True)
    folder, _ = opened(tmp_path / "out", source, formats="video")
    folder.write("gate", results(1, 3))
    folder.close()
    with av.open(str(tmp_path / "out/gate/annotated.mp4")) as video:
        assert next(video.decode()).colorspace == tag


def test_only_the_newest_of_rays_worker_logs_are_kept(tmp_path):
    for age, name in enumerate(["worker-c.out", "worker-b.out", "worker-a.out", "raylet.out"]):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (0, 100 - age))
    prune_logs(tmp_path, keep=2)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "raylet.out",
        "worker-b.out",
        "worker-c.out",
    ]
