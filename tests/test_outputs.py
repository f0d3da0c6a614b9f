"""The results folder over months: rotation, retention, restarts and a full disk."""

import os
import shutil
import time
from pathlib import Path

import pytest

import afss
from afss.actors.cluster import prune_logs
from afss.cameras import plan_cameras
from afss.config_file import load_config
from afss.mot import read_truth
from afss.outputs.folder import ResultsFolder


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
    assert read_truth(path).tolist() == [[1, 1, 1, 2, 3, 4], [2, 2, 1, 2, 3, 4]]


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
