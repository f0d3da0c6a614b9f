"""Live cameras against a real RTSP server."""

import http.server
import json
import signal
import socket
import subprocess
import threading
import time
from contextlib import ExitStack
from itertools import cycle, pairwise
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import cv2
import pytest

from afss.demo.scenes import SCENES
from tests.rtsp import PASSWORD, USER, rtsp_server
from tests.support import (
    AFSS,
    ROOT,
    assert_in_order,
    is_alive,
    program,
    read_lines,
    started,
    wait_for,
)


class MjpegCamera(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        images = [cv2.imencode(".jpg", image)[1] for image, _ in SCENES["low"].frames(1)]
        for image in cycle(images):
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(image)}\r\n\r\n"
            try:
                self.wfile.write(head.encode() + image.tobytes() + b"\r\n")
            except OSError:
                return
            time.sleep(0.2)

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory, demo_model, scene_videos):
    """One service with a camera of every kind, good and bad."""
    folder = tmp_path_factory.mktemp("site")
    video, h265 = scene_videos["low"], folder / "h265.mp4"
    encode = ["-c:v", "libx265", "-preset", "ultrafast", "-x265-params"]
    encode += ["log-level=none:keyint=50:min-keyint=50:bframes=0:open-gop=0:scenecut=0"]
    subprocess.run(
        [program("ffmpeg"), "-v", "error", "-i", scene_videos["static"], *encode, h265], check=True
    )
    with ExitStack() as cleanup:
        server = cleanup.enter_context(rtsp_server(folder))
        server.publish(video, "open")
        server.publish(video, "private")
        server.publish(h265, "open-h265")
        lose = ["-c", "copy", "-bsf:v", r"noise=drop=eq(n\,50)", lossy := folder / "lossy.mp4"]
        subprocess.run([program("ffmpeg"), "-v", "error", "-i", h265, *lose], check=True)
        server.publish(lossy, "open-lossy")
        mute = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        mjpeg = http.server.ThreadingHTTPServer(("127.0.0.1", 0), MjpegCamera)
        threading.Thread(target=mjpeg.serve_forever, daemon=True).start()
        cleanup.callback(mjpeg.shutdown)
        cameras = {
            "plain": server.url("open"),
            "thinned": {"source": server.url("open"), "max_fps": 5, "max_delay": 0},
            "h265": server.url("open-h265"),
            "lossy": server.url("open-lossy"),
            "mjpeg": f"http://127.0.0.1:{mjpeg.server_port}/video",
            "replayed": {"source": str(video), "replay": True},
            "encoded": server.url("private", f"{USER}:{quote(PASSWORD, safe='')}@"),
            "refused": server.url("private", f"{USER}:wrong@"),
            "late": server.url("open-late"),
            "mute": f"rtsp://127.0.0.1:{mute.getsockname()[1]}/never",
            "webcam": "/dev/video63",
        }
        config, out, log = folder / "site.yaml", folder / "out", folder / "afss.log"
        config.write_text(json.dumps({"model": demo_model, "cameras": cameras}))
        typed = server.url("private", f"{USER}:{PASSWORD}@")
        command = [*AFSS, "run", typed, "--config", config, "--out", out]
        process = cleanup.enter_context(started(command, log, cwd=ROOT))

        def results(camera, at_least=0):
            path = out / camera / "tracks.jsonl"
            wait_for(lambda: len(read_lines(path)) >= at_least, f"results of {camera}")
            return read_lines(path)

        def says(text, times=1):
            return wait_for(lambda: log.read_text().count(text) >= times, repr(text))

        yield SimpleNamespace(**locals())


@pytest.mark.parametrize("camera", ["plain", "h265", "mjpeg", "encoded"])
def test_each_kind_of_stream_is_tracked_in_order_with_its_arrival_time(site, camera):
    results = site.results(camera, 40)
    assert_in_order(results)
    assert abs(results[-1]["time"] - time.time()) < 300
    assert max(len(result["tracks"]) for result in results) >= SCENES["low"].objects - 1


def test_max_fps_thins_frames(site):
    frames = [result["frame"] for result in site.results("thinned", 20)]
    assert min(b - a for a, b in pairwise(frames)) >= 4


def test_a_replayed_file_keeps_its_own_pace_and_ends(site):
    results = wait_for(lambda: (r := site.results("replayed", 1))[-1]["frame"] == 150 and r, "end")
    assert results[-1]["time"] - results[0]["time"] > (150 - results[0]["frame"]) / 25 - 1


def test_punctuation_in_a_password_works_and_a_wrong_one_is_told_apart(site):
    (typed,) = site.out.glob("127.0.0.1-private-*")
    assert site.results(typed.name, 10)
    site.says(f"refused: {site.server.url('private')}: the user name or password was refused")


def test_an_absent_camera_joins_and_returns_with_no_invented_frames(site):
    site.says("late: rtsp://127.0.0.1")
    assert not site.results("late")
    publisher = site.server.publish(site.video, "open-late")
    site.results("late", 25)
    publisher.kill()
    site.says("late: rtsp://127.0.0.1", times=2)
    gone_at = time.time()
    time.sleep(1)
    back_at = time.time()
    site.server.publish(site.video, "open-late")
    wait_for(lambda: site.results("late")[-1]["time"] > back_at, "its return")
    results = site.results("late")
    assert_in_order(results)
    assert not [result for result in results if gone_at < result["time"] < back_at]


def test_a_server_that_never_answers_is_offline_and_tried_again(site):
    site.says("/never: no answer for 10 s")
    site.mute.settimeout(60)
    attempts = [site.mute.accept()[0] for _ in range(2)]
    assert all(attempt.recv(7) == b"OPTIONS" for attempt in attempts)


def test_a_missing_webcam_is_named(site):
    site.says("webcam: /dev/video63: No such file")


def test_a_lost_key_frame_is_no_empty_scene_and_no_reason_to_reconnect(site):
    results = site.results("lossy", 300)
    assert max(b["frame"] - a["frame"] for a, b in pairwise(results)) >= 40
    assert all(result["tracks"] for result in results[25:])
    assert site.server.sessions("reading from", "open-lossy") == 1


def test_the_password_is_in_no_log_and_no_result(site):
    wait_for(lambda: any(site.out.glob("*/tracks.jsonl")), "results")
    raylet = next(child for child in site.process.children() if child.name() == "raylet")
    ray_folder = next(
        Path(word.partition("=")[2]) for word in raylet.cmdline() if word.startswith("--temp_dir=")
    )
    files = [path for top in (ray_folder, site.out) for path in top.rglob("*") if path.is_file()]
    assert any("raylet" in path.name for path in files)
    files += [Path(f"/proc/{p.pid}/cmdline") for p in (site.process, *site.process.children())]
    for path in [site.log, *files]:
        content = path.read_bytes()
        assert b"p@ss" not in content and b"p%40ss" not in content, path


def test_it_stops_while_cameras_are_connecting(site):
    members = site.process.children(recursive=True)
    site.process.send_signal(signal.SIGTERM)
    assert site.process.wait(60) == 0
    wait_for(lambda: not any(map(is_alive, members)), "every process to end")
    cameras = json.loads((site.out / "summary.json").read_text())["cameras"]
    assert cameras["plain"]["frames"] == len(site.results("plain"))
    assert cameras["lossy"]["drops"] >= 40
    assert cameras["mute"]["frames"] == 0 and "no answer" in cameras["mute"]["errors"][0]
    assert cameras["replayed"]["state"] == "finished"
