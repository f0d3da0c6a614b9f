"""What a real run says of a live camera that is not seeing, a slow loop and a full disk."""

import json
import signal
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

import afss
from afss.health.status import CameraStatus
from afss.health.verdict import CameraHealth
from afss.run.output_queue import OutputQueue
from tests.answering import counts
from tests.parts import DemoDetector
from tests.support import AFSS, ROOT, free_port, program, read_lines, require, started, wait_for

SHAPES = {
    "lines": {"middle": [[0.5, 1], [0.5, 0]]},
    "zones": {"all": [[0, 0], [1, 0], [1, 1], [0, 1]]},
}


class NeedsLicence(DemoDetector):
    def __init__(self, licence: str):
        super().__init__()
        self._licence = Path(licence)

    def detect(self, image):
        if not self._licence.exists():
            raise PermissionError("there is no licence")
        return super().detect(image)


def write_config(folder, video, **keys):
    camera = {"source": str(video), "loop": True, "max_fps": 8, **SHAPES}
    (folder / "site.yaml").write_text(json.dumps({"cameras": {"gate": camera}, **keys}))
    return folder / "site.yaml"


def test_every_output_tells_of_a_dead_detector_and_of_a_suspended_box(
    tmp_path, demo_model, scene_videos
):
    licence, out, port = tmp_path / "licence", tmp_path / "out", free_port()
    detector = {"type": f"{__name__}:NeedsLicence", "licence": str(licence)}
    config = write_config(tmp_path, scene_videos["low"], detector=detector, web={"port": port})
    command = [*AFSS, "run", "--config", config, "--out", out, "--web"]
    api = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60)

    def camera():
        return api.get("/api/cameras/gate").json()

    def metrics():
        families = text_string_to_metric_families(api.get("/metrics").text)
        return {family.name: [sample.value for sample in family.samples] for family in families}

    def outages():
        events = read_lines(out / "gate/events.jsonl")
        return [event for event in events if event["type"].startswith("camera")]

    with api, started(command, tmp_path / "log", cwd=ROOT) as process:
        wait_for(lambda: len(read_lines(out / "gate/tracks.jsonl")) > 16, "results")
        blind = camera()
        assert (blind["health"], blind["is_flowing"]) == ("detector_failed", False)
        assert "no licence" in blind["cause"] and "no licence" in outages()[0]["reason"]
        assert blind["totals"]["zones"]["all"]["occupancy"] is None
        assert api.get("/healthz").status_code == 503
        assert (metrics()["afss_camera_up"], metrics()["afss_zone_occupancy"]) == ([0], [])
        rows = wait_for(lambda: counts(out, "--interval", "1m"), "the export")
        assert {(row["watched"], row["in"]) for row in rows} == {("0.0", "")}

        licence.touch()
        wait_for(lambda: camera()["totals"]["zones"]["all"]["occupancy"], "the recovery")
        wait_for(lambda: api.get("/healthz?strict=true").status_code == 200, "good health")

        tree, suspended_at = [process, *process.children(recursive=True)], time.time()
        for member in tree:
            member.suspend()
        time.sleep(8)
        for member in tree:
            member.resume()
        wait_for(lambda: outages()[-1]["time"] > suspended_at + 7, "the outage's end")
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    events = outages()
    assert all(before["type"] != after["type"] for before, after in pairwise(events))
    assert any(
        lost["time"] < suspended_at + 1 and back["time"] > suspended_at + 7
        for lost, back in zip(events[2::2], events[3::2], strict=False)
    )
    summary = json.loads((out / "summary.json").read_text())["cameras"]["gate"]
    assert 0 < summary["watched_seconds"] < summary["video_seconds"] - 9


def test_a_slow_loop_gets_late_frames_dropped_and_costs_no_counts(demo_model, scene_videos):
    camera = {"source": scene_videos["medium"], "loop": True, **SHAPES}
    session, frames, events = afss.track({"gate": camera}, model=demo_model), [], []
    session.on_event(events.append)
    status = session.cameras["gate"]
    for result in session:
        frames.append(result.frame)
        if len(frames) == 1:
            wait_for(lambda: status.passed_over > 50, "the camera to go on without the loop")
            session.stop()
    summary = session.summary["cameras"]["gate"]
    assert frames[1] > frames[0] + 50 and summary["drops"] >= summary["frames"] - len(frames) > 50
    crossings = sum(sum(way.values()) for way in summary["lines"]["middle"].values())
    assert crossings == sum(event.type == "crossing" for event in events) > 0


def test_a_slow_loop_takes_cameras_in_turn_and_loses_no_frame_of_a_recording(monkeypatch):
    monkeypatch.setattr("afss.run.output_queue._STALE_SECONDS", -1)
    outputs = OutputQueue(wants_results=True, wants_events=lambda: True)
    for name, is_live in [("file", False), ("busy", True), ("calm", True)]:
        status = CameraStatus(name, name, is_live, CameraHealth(is_live, 0))
        results = [afss.FrameResult(name, n, 0, afss.Action.SKIP, ()) for n in range(2000)]
        outputs.put(status, results, [])
    assert outputs.is_backed_up
    outputs.end()
    taken = [(result.camera, result.frame) for result in outputs]
    assert taken[:3] == [("file", 0), ("busy", 1999), ("calm", 1999)] and len(taken) == 2002


def fill_the_disk_and_stop(folder):
    """Runs in a mount namespace of its own, in which `out` is a small disk."""
    out, log = folder / "out", folder / "log"
    port = json.loads((folder / "site.yaml").read_text())["web"]["port"]
    with started([*AFSS, "run", "--config", folder / "site.yaml"], log) as process:
        wait_for(lambda: "crossing" in str(read_lines(out / "gate/events.jsonl")), "a crossing")
        with pytest.raises(OSError), (out / "filler").open("wb", buffering=0) as filler:
            while True:
                filler.write(bytes(4096))

        def crossings():
            totals = httpx.get(f"http://127.0.0.1:{port}/api/cameras/gate").json()["totals"]
            return sum(sum(way.values()) for way in totals["lines"]["middle"].values())

        wait_for(lambda: "Counting goes on in memory" in log.read_text(), "the notice")
        before = crossings()
        wait_for(lambda: crossings() > before, "a count that has no room")
        health = httpx.get(f"http://127.0.0.1:{port}/healthz?strict=true")
        assert (health.status_code, health.json()["storage"]) == (503, "failing")
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 1
    summary = json.loads((out / "summary.json").read_text())
    assert summary["cameras"]["gate"]["state"] == "stopped"
    assert "counts" in summary["error"] and "were not saved" in summary["error"]
    assert summary["error"] in log.read_text()


def test_what_a_full_disk_loses_is_stated_and_fails_the_run(tmp_path, demo_model, scene_videos):
    unshare = [program("unshare"), "--mount", "--map-root-user"]
    require(not subprocess.run([*unshare, "true"]).returncode, "the right to mount a disk")
    (tmp_path / "out").mkdir()
    web, output = {"enabled": True, "port": free_port()}, {"dir": "out", "min_free_mb": 0}
    write_config(tmp_path, scene_videos["fast"], model=demo_model, web=web, output=output)
    script = 'mount -t tmpfs -o size=4m small "$1/out" && exec "$0" -m "$2" "$1"'
    command = [*unshare, "sh", "-c", script, sys.executable, tmp_path, __name__]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr + (tmp_path / "log").read_text()


if __name__ == "__main__":
    fill_the_disk_and_stop(Path(sys.argv[1]))
