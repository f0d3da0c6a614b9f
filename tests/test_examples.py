"""Each example as its heading says to run it, on scenes whose answers are known."""

import csv
import os
import re
import subprocess
import sys

import cv2
import numpy as np
import pytest

from afss.demo.drawing import draw_background, draw_object
from afss.demo.scenes import write_video
from tests.rtsp import PASSWORD, USER, rtsp_server
from tests.support import AFSS, ROOT, free_port, started, wait_for
from tests.test_delivery import Subscriber, mosquitto

EXAMPLES, SIZE = ROOT / "examples", (640, 360)


def write_traffic(path, *movers):
    """Each mover is a class and where its centre starts and ends, four seconds later."""
    background = draw_background(SIZE, 8)

    def picture(share):
        image = background.copy()
        for seed, (kind, start, end) in enumerate(movers):
            centre = np.add(start, share * np.subtract(end, start))
            half = (42, 20) if kind == "car" else (20, 20)
            draw_object(image, kind, [*(centre - half), *(centre + half)], seed)
        return image

    write_video(path, map(picture, np.linspace(0, 1, 60)), fps=15)
    return path


def run_example(name, *arguments, cwd):
    command = [sys.executable, EXAMPLES / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_vehicles_are_counted_by_direction(tmp_path, demo_model):
    right, left = ("car", (150, 70), (480, 70)), ("car", (480, 290), (150, 290))
    write_traffic(tmp_path / "Mon 08:00.MP4", right, ("car", (120, 180), (450, 180)), left)
    write_traffic(tmp_path / "quiet.mkv", left, ("ball", (150, 70), (480, 70)))
    (tmp_path / "notes.txt").write_text("not a video")
    arguments = ".", "--model", demo_model, "--classes", "car"
    assert list(
        csv.reader(run_example("count_vehicles.py", *arguments, cwd=tmp_path).split("\n")[:-1])
    ) == [
        ["file", "rightward", "leftward"],
        ["Mon 08:00.MP4", "2", "1"],
        ["quiet.mkv", "0", "1"],
    ]


def test_zone_events_of_live_cameras_reach_mqtt(tmp_path, demo_model):
    config, port = EXAMPLES / "zones_to_mqtt.yaml", free_port()
    with rtsp_server(tmp_path) as server, mosquitto(tmp_path, port), Subscriber(port) as reader:
        server.publish(write_traffic(tmp_path / "a.mp4", ("car", (150, 90), (480, 90))), "gate")
        server.publish(write_traffic(tmp_path / "b.mp4", ("car", (200, 300), (200, 60))), "open")
        environment = {
            **os.environ,
            "GATE_URL": server.url("gate", f"{USER}:{PASSWORD}@"),
            "YARD_URL": server.url("open"),
            "MQTT_HOST": "127.0.0.1",
            "MQTT_PORT": str(port),
        }
        command = [*AFSS, "run", "--config", config, "--model", demo_model, "--classes", "car"]
        wanted = {("gate", "zone_entry", "drive"), ("yard", "zone_exit", "door")}

        def heard():
            return {(event["camera"], event["type"], event.get("zone")) for event in reader.events}

        with started(command, tmp_path / "afss.log", env=environment) as run:
            wait_for(lambda: wanted <= heard(), "an entry and an exit")
            run.terminate()
            assert run.wait(60) == 0
    assert not any(kind.startswith("track") for _, kind, _ in heard())


def test_own_detector_and_policy_beside_modules_called_engine_and_actors(tmp_path):
    for name in ("engine", "actors"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    background = draw_background(SIZE, 8)
    images = (
        cv2.circle(background.copy(), (100 + 5 * step, 200), 20, (0, 0, 255), cv2.FILLED)
        for step in range(50)
    )
    write_video(tmp_path / "dot.mp4", images, fps=25)
    path, looks = run_example("own_parts.py", "dot.mp4", cwd=tmp_path).splitlines()
    numbers = [int(number) for number in re.findall(r"\d+", path)]
    assert numbers[1:] == pytest.approx([100, 200, 345, 200], abs=8)
    assert looks == "The detector ran on 5 of 50 frames"
