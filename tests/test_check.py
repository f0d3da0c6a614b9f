import re
import socket
import subprocess
import sys
import time
from urllib.parse import quote

import pytest

from afss.check.cameras import judge_decoding
from afss.check.site import check_site
from afss.config.loading import load_config
from afss.demo.scenes import SCENES, write_scene
from tests.cameras import checked, http_camera, jpeg, small_video, watching
from tests.rtsp import PASSWORD, USER, is_listening, rtsp_server
from tests.support import DEMO_MODEL, ROOT, free_port, program, run_afss, started, wait_for

MODEL = f"model: {DEMO_MODEL}\nprecision: fp32\n"


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_scene(SCENES["low"], tmp_path_factory.mktemp("scene"), 2)[0]


def test_a_good_site_passes_and_its_subscribers_hear_no_event_or_status(video, tmp_path):
    port, log = free_port(), tmp_path / "mosquitto.log"
    with (
        started([program("mosquitto"), "-v", "-p", port], log),
        socket.create_server(("127.0.0.1", 0)) as hook,
    ):
        wait_for(lambda: is_listening(port), "mosquitto")
        (tmp_path / "site.yaml").write_text(f"""{MODEL}
cameras: {{file: {video}, live: {{source: {video}, loop: true}}}}
output: {{dir: results, keep_days: 7, min_free_mb: 1}}
web: {{enabled: true, port: {free_port()}}}
events:
  mqtt: {{host: 127.0.0.1, port: {port}}}
  webhook: http://127.0.0.1:{hook.getsockname()[1]}/secret-path
""")
        done = run_afss("check", tmp_path / "site.yaml", "--cores", 64)
        assert done.returncode == 0, done.stdout + done.stderr
        hook.settimeout(5)
        with hook.accept()[0] as connection:
            assert connection.recv(100) == b""
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["ok"] * 9 + ["Ready"]
    assert "25 fps" in done.stdout and "secret-path" not in done.stdout
    heard = log.read_text()
    assert "afsscheck" in heard and set(re.findall(r"afss/[\w/]+", heard)) == {"afss/check"}
    assert not (tmp_path / "results").exists()


def test_every_fault_is_named_at_once_without_a_password(video, tmp_path):
    (tmp_path / "file").touch()
    with rtsp_server(tmp_path) as server:
        server.publish(video, "gate")
        (tmp_path / "site.yaml").write_text(f"""{MODEL}
classes: [unicorn]
cameras:
  good: {server.url("gate", f"{USER}:{quote(PASSWORD, safe='')}@")}
  locked: {server.url("gate", f"{USER}:hunter2@")}
  absent: {server.url("open-nothing")}
  missing: missing.mp4
output: {{dir: file/results}}
web: {{enabled: true, port: {server.port}}}
events:
  mqtt: {{host: 127.0.0.1, port: {free_port()}}}
  webhook: http://me:hunter2@127.0.0.1:{free_port()}/
""")
        done = run_afss("check", tmp_path / "site.yaml", "--cores", 0.001)
    errors = dict(
        line[8:].split(": ", 1) for line in done.stdout.splitlines() if line.startswith("error")
    )
    causes = {
        "model": "unicorn",
        "camera locked": "password was refused",
        "camera absent": "no stream",
        "camera missing": "No such file",
        "decoding": "decoding alone does not fit",
        "output": "cannot write",
        "mqtt": "refused",
        "webhook": "refused",
        "web": "in use",
    }
    assert done.returncode == 1 and errors.keys() == causes.keys(), done.stdout + done.stderr
    assert all(cause in errors[subject] for subject, cause in causes.items()), errors
    assert "hunter2" not in done.stdout + done.stderr and USER not in done.stdout


def test_a_broker_that_refuses_the_login_is_told_from_one_that_is_down(video, tmp_path):
    port, settings = free_port(), tmp_path / "mosquitto.conf"
    settings.write_text(f"listener {port} 127.0.0.1\nallow_anonymous false\n")
    events = {"mqtt": {"host": "127.0.0.1", "port": port}}
    config = load_config(None, [video], model=DEMO_MODEL, precision="fp32", events=events)
    with started([program("mosquitto"), "-c", settings], tmp_path / "log"):
        wait_for(lambda: is_listening(port), "mosquitto")
        *_, finding = check_site(config, 2)
    assert finding.level == "error" and "Not authorized" in finding.text


def test_a_rate_too_low_to_count_is_a_warning():
    with http_camera(lambda request: request.reply(jpeg())) as camera:
        finding = checked(camera.url, fps=1, lines={"door": [[0.5, 0], [0.5, 1]]})
    assert finding.level == "warning" and "too low a rate" in finding.text


def test_a_replayed_raw_file_plays_at_the_rate_that_fps_gives(tmp_path):
    raw, started_at = small_video(tmp_path / "raw.h264", 1), time.monotonic()
    with watching(raw, replay=True, fps=7) as watch:
        watch.frames(8)
    assert watch.arrivals[0].connection.fps == 7
    assert watch.arrivals[7].at - started_at >= 1


def test_an_invalid_config_is_bad_usage(tmp_path):
    (tmp_path / "site.yaml").write_text("camras: {}")
    done = run_afss("check", tmp_path / "site.yaml")
    assert done.returncode == 2 and "cameras" in done.stderr


@pytest.mark.parametrize(("needed", "level"), [(0.5, "ok"), (1, "warning"), (1.5, "error")])
def test_decoding_is_judged_against_the_cores(needed, level):
    assert judge_decoding(needed, 2).level == level


def test_the_unit_passes_systemd_analyze(tmp_path):
    unit = tmp_path / "afss.service"
    # The program must exist. A misspelt key is only a warning, so silence is required too.
    text = (ROOT / "configs" / unit.name).read_text()
    unit.write_text(text.replace("/opt/afss/bin/afss", f"{sys.executable} -m afss"))
    command = [program("systemd-analyze"), "verify", unit]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0 and unit.name not in done.stdout + done.stderr, done.stderr
