"""The supervisor with real actors: pausing, trying again, and passing output on."""

import time

import pytest

import afss
from afss.actors.cluster import assignment as assignment
from afss.engine.pipeline import Checkpoint
from afss.engine.video.state import State
from tests.parts import Complains, DemoDetector, RaisesOnce, Waits
from tests.supervising import supervised
from tests.support import actors_of, free_port

pytestmark = pytest.mark.usefixtures("running_ray")


def test_paused_recordings_wait_even_in_a_new_capture_actor_while_live_cameras_go_on(
    demo_model, scene_videos
):
    video = scene_videos["low"]
    cameras = {"live": {"source": video, "loop": True}, "kept": video, "stopped": video}
    with supervised(cameras, detectors=1, model=demo_model) as site:
        site.supervisor.pause_recordings(True)
        site.add(*cameras)
        site.poll_until(lambda: len(site.frames("live")) > 25, "live results")
        for capture in actors_of("capture"):
            capture.kill()
        before = len(site.frames("live"))
        site.poll_until(lambda: len(site.frames("live")) > before + 50, "more live results")
        site.supervisor.stop(["stopped"])
        site.poll_until(lambda: State.STOPPED in site.states("stopped"), "the stop")
        assert not site.frames("kept") and not site.frames("stopped")
        site.supervisor.pause_recordings(False)
        site.poll_until(lambda: State.FINISHED in site.states("kept"), "the end")
        assert site.frames("kept") == list(range(1, 151))


def test_a_live_camera_that_fails_before_its_first_result_is_tried_again(
    tmp_path, scene_videos, monkeypatch, caplog
):
    monkeypatch.setattr(assignment, "_LONGEST_RETRY_SECONDS", 0.1)
    (trigger := tmp_path / "raise").touch()
    source, broken = scene_videos["low"], Complains("always")
    cameras = {
        "once": {"source": source, "loop": True, "policy": RaisesOnce(str(trigger))},
        "never": {"source": source, "loop": True, "policy": broken},
        "replay": {"source": source, "replay": True, "policy": broken},
    }
    with supervised(cameras, detectors=1, detector=Waits()) as site:
        site.add(*cameras)
        site.poll_until(lambda: State.FAILED in site.states("replay"), "the replay to end")
        site.poll_until(lambda: site.frames("once"), "results")
        site.supervisor.stop(["once", "never"])
        site.poll_until(lambda: not site.supervisor.is_busy, "the end")
    assert site.errors("once") == {"the scheduler failed: RuntimeError: not ready yet"}
    assert site.states("once")[-1] is State.STOPPED
    # Between its tries it never looks well, so the log hears of no change.
    *tries, end = site.states("never")
    assert set(tries[tries.index(State.OFFLINE) :]) == {State.OFFLINE} and end is State.FAILED
    assert caplog.text.count("ValueError: raised always") == 1


def test_a_live_camera_that_can_never_work_is_tried_ever_more_rarely(scene_videos):
    (camera,) = afss.track(scene_videos["low"], loop=True, detector=Waits()).site.running.values()
    kept, waits = assignment.CameraAssignment(camera, Checkpoint.initial(camera), last_id=0), []
    for _ in range(9):
        before = time.monotonic()
        assert kept.try_again("it raised")
        waits.append(kept.not_before - before)
    assert waits == pytest.approx([5, 10, 20, 40, 80, 160, 300, 300, 300], abs=2)


def test_what_each_part_prints_and_raises_reaches_the_user_without_a_password(
    demo_model, scene_videos, caplog, capsys
):
    url = f"rtsp://viewer:s3cret/P@ss@127.0.0.1:{free_port()}/gate"
    kinds = {"estimator": SystemExit, "policy": KeyError, "warper": OSError, "tracker": EOFError}
    cameras = {
        role: {"source": scene_videos["low"], role: Complains(f"{role} {url} s3cret/P@ss", kind)}
        for role, kind in kinds.items()
    }
    with supervised(cameras | {"gate": url}, detectors=1, detector=DemoDetector()) as site:
        site.add("gate", *kinds)
        site.poll_until(lambda: all(State.FAILED in site.states(role) for role in kinds), "errors")
    out, err = capsys.readouterr()
    for role, kind in kinds.items():
        assert f"printed {role} rtsp://" in out and f"unfinished {role} rtsp://" in err
        assert f"logged {role} rtsp://" in caplog.text
        (traceback,) = [r for r in caplog.records if f"raised {role}" in r.getMessage()]
        assert traceback.name == "afss" and "parts.py" in traceback.getMessage()
        (error,) = site.errors(role)
        assert kind.__name__ in error and "\n" not in error and "s3cret" not in error
    assert "UserWarning: warned estimator" in err
    assert "s3cret" not in out + err + caplog.text
    assert all(line.startswith("printed") for line in out.splitlines())
    assert all("estimator" in line or "warn" in line or "unfi" in line for line in err.splitlines())


def test_a_detectors_exception_is_shown_once_however_often_it_is_raised(scene_videos, caplog):
    with pytest.raises(afss.SourceError, match="the detector failed: ValueError: raised it"):
        list(afss.track(scene_videos["low"], detector=Complains("it"), ray={"detectors": 1}))
    assert caplog.text.count("logged it") >= 9
    assert caplog.text.count("Traceback") == 1 and "in complain" in caplog.text
