"""Killed and frozen actors, frames that crash the detector, and the death of Ray or the command."""

import json
import signal
import time
from contextlib import contextmanager

import numpy as np
import pytest

import afss
from afss.actors.transport.watchdog import FREEZE_SECONDS
from afss.bench.usage import ROLES, role_of
from afss.demo.scenes import SCENES, write_video
from tests.parts import CrashesOnRed, DemoDetector, HangsOnce, Waits
from tests.rtsp import rtsp_server
from tests.support import (
    AFSS,
    ROOT,
    actors_of,
    assert_in_order,
    is_alive,
    read_lines,
    started,
    wait_for,
)


@pytest.mark.usefixtures("running_ray")
class TestInOneRay:
    def test_files_end_with_the_same_results_whichever_actors_are_killed(
        self, tmp_path, demo_model, caplog
    ):
        video = tmp_path / "long.mp4"
        write_video(video, (image for image, _ in SCENES["mixed"].frames(20)))
        # A slow detector keeps the run going while the blows fall.
        settings = {"detector": DemoDetector(delay=0.3), "ray": {"detectors": 1}}
        expected = list(afss.track(video, detector=DemoDetector()))
        victims, results = list(ROLES), []
        for result in afss.track(video, **settings):
            results.append(result)
            if victims and result.frame % 75 == 1:
                for process in wait_for(lambda: actors_of(victims[0]), victims[0]):
                    process.kill()
                victims.pop(0)
        assert not victims
        assert [result.frame for result in results] == list(range(1, 501))
        assert results == expected
        assert "A capture actor crashed" in caplog.text
        assert all(f"The {role} was restarted" in caplog.text for role in ROLES[1:])

    @pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
    def test_a_live_camera_outlasts_a_blow_to_each_kind_of_actor(
        self, tmp_path, demo_model, scene_videos, blow
    ):
        victims, struck_at, records = list(ROLES), 0.0, []
        with rtsp_server(tmp_path) as server:
            server.publish(scene_videos["medium"], "open")
            for result in afss.track(server.url("open"), model=demo_model, duration=400):
                records.append(result.to_record())
                if result.time > struck_at + 1 and result.action == "FULL" and result.tracks:
                    if not victims:
                        break
                    for process in actors_of(victims.pop(0)):
                        process.send_signal(blow)
                    struck_at = time.time()
            else:
                pytest.fail(f"no results after the blow before {victims}")
        assert_in_order(records)
        first_seen = list(dict.fromkeys(t["id"] for record in records for t in record["tracks"]))
        assert len(first_seen) >= SCENES["medium"].objects
        assert_no_id_returns(records)

    def test_a_detector_that_hangs_is_replaced_and_the_user_is_told(
        self, tmp_path, demo_model, scene_videos, caplog, capsys
    ):
        trigger = tmp_path / "hang"
        trigger.touch()
        detector = HangsOnce(str(trigger), after=60)
        run = afss.track(
            scene_videos["low"], detector=detector, preset="full", ray={"detectors": 1}
        )
        assert [result.action for result in run] == ["FULL"] * 150
        assert "about to hang" in capsys.readouterr().out
        assert "The detector gave no answer for" in caplog.text

    def test_a_detector_that_waits_seconds_for_each_frame_is_left_to_work(self, tmp_path, caplog):
        write_video(tmp_path / "short.mp4", (image for image, _ in SCENES["low"].frames(0.6)))
        # By then it has shown itself quick, and a call of five such frames outlasts the limit.
        detector = Waits([0] * 10 + [3] * 5)
        results = afss.track(
            tmp_path / "short.mp4", detector=detector, preset="full", ray={"detectors": 1}
        )
        assert [result.action for result in results] == ["FULL"] * 15
        assert not caplog.text

    def test_a_frame_that_always_crashes_the_detector_costs_only_its_own_detection(
        self, tmp_path, demo_model, scene_videos
    ):
        images = [image for image, _ in SCENES["low"].frames(1)]
        images[12] = np.full_like(images[12], (0, 0, 255))
        write_video(tmp_path / "poisoned.mp4", images)
        cameras = {"poisoned": {"source": tmp_path / "poisoned.mp4", "preset": "full"}}
        results = []
        with pytest.raises(afss.SourceError, match="detector crashed"):
            results += afss.track(scene_videos["low"], cameras=cameras, detector=CrashesOnRed())
        assert sum(result.camera == "low" for result in results) == 150
        actions = [result.action for result in results if result.camera == "poisoned"]
        assert actions == ["FULL"] * 12 + ["WARP"] + ["FULL"] * 12

    def test_a_detector_slower_than_the_camera_costs_passes_first_and_lag_stays_flat(
        self, demo_model, scene_videos, caplog
    ):
        slow = {"detector": DemoDetector(delay=0.15), "ray": {"detectors": 1}, "preset": "full"}
        run = afss.track(scene_videos["low"], loop=True, duration=300, **slow)
        results = []
        for result in run:
            results.append(result)
            if "too small" in caplog.text and result.frame > 300:
                break
        status = run.cameras["low"]
        assert "This box is too small" in caplog.text
        assert status.frames + status.drops >= results[-1].frame
        # Had it queued every pass, they would all be FULL, and the lag would grow without end.
        assert sum(result.action == "FULL" for result in results) < results[-1].frame / 2
        assert status.lag < 20

    def test_a_slow_consumer_gets_counted_drops(self, demo_model, scene_videos):
        run = afss.track(
            scene_videos["low"], loop=True, model=demo_model, max_delay=0, duration=300
        )
        frames = []
        for result in run:
            frames.append(result.frame)
            if len(frames) == 10:
                time.sleep(9)
            if result.frame > 300:
                break
        assert frames[-1] - len(frames) > 50
        assert run.cameras["low"].drops >= frames[-1] - len(frames)


def assert_no_id_returns(records):
    """An ID that was gone for longer than a track lives would be a second use of it."""
    last_seen = {}
    for record in records:
        for track in record["tracks"]:
            assert record["time"] - last_seen.get(track["id"], record["time"]) < 8
            last_seen[track["id"]] = record["time"]


@pytest.fixture
def service(tmp_path, demo_model, scene_videos):
    """Starts the command on a looping camera, and returns once it has recorded more."""
    config, tracks = tmp_path / "site.yaml", tmp_path / "out" / "gate" / "tracks.jsonl"
    camera = {"source": str(scene_videos["medium"]), "loop": True}
    settings = {"model": demo_model, "cameras": {"gate": camera}, "output": {"dir": "out"}}
    config.write_text(json.dumps(settings))

    @contextmanager
    def start():
        before = len(read_lines(tracks))
        with started([*AFSS, "run", "-c", config], tmp_path / "log", cwd=ROOT) as process:
            wait_for(lambda: len(read_lines(tracks)) > before + 30, "results")
            yield process

    return start, tracks


def test_after_sigkill_no_process_remains_and_a_restart_carries_on(service):
    start, tracks = service
    with start() as process:
        members = process.children(recursive=True)
        process.kill()
        wait_for(lambda: not any(map(is_alive, members)), "every process to end")
    earlier = read_lines(tracks)
    assert json.loads((tracks.parents[1] / "summary.json").read_text())["format_version"] == 1
    with start() as process:
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    records = read_lines(tracks)
    assert records[: len(earlier)] == earlier
    assert_in_order(records)
    old, new = (
        {t["id"] for r in part for t in r["tracks"]} for part in (earlier, records[len(earlier) :])
    )
    assert old and new and not old & new


def test_no_actor_is_killed_for_a_suspension_of_every_process(service, tmp_path):
    start, tracks = service
    with start() as process:
        members = [process, *process.children(recursive=True)]
        actors = [member for member in members if role_of(member)]
        for member in members:
            member.suspend()
        time.sleep(FREEZE_SECONDS + 3)
        before = len(read_lines(tracks))
        # Those that time the others wake first, and find every answer overdue.
        for member in sorted(members, key=lambda member: role_of(member) is not None):
            member.resume()
            time.sleep(0.1)
        wait_for(lambda: len(read_lines(tracks)) > before + 50, "more results")
        assert len(actors) >= len(ROLES) and all(map(is_alive, actors))
    assert "killed" not in (tmp_path / "log").read_text()


@pytest.mark.parametrize("daemon", ["raylet", "gcs_server"])
def test_the_death_of_ray_ends_the_command_with_the_reason(service, tmp_path, daemon):
    start, tracks = service
    with start() as process:
        members = process.children(recursive=True)
        next(member for member in members if member.name() == daemon).kill()
        assert process.wait(120) == 1
        wait_for(lambda: not any(map(is_alive, members)), "every process to end")
    assert f"Error: Ray died: its {daemon} process ended" in (tmp_path / "log").read_text()
    assert "Ray died" in json.loads((tracks.parents[1] / "summary.json").read_text())["error"]
