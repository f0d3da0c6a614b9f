"""Events to a real mosquitto and a real HTTP server, both on loopback."""

import json
import socket
import ssl
import subprocess
import sys
import threading
from base64 import b64decode, b64encode
from contextlib import contextmanager
from getpass import getuser

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from afss.counts.export import Query, count_rows
from afss.engine.video.state import State
from tests.answering import receiver, running
from tests.support import ROOT, free_port, program, started, wait_for

PASSWORD = "p@ss: w/rd#"


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("AFSS_STATE", str(tmp_path / "state"))


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """Signed by itself, so it is also the authority."""
    folder = tmp_path_factory.mktemp("tls")
    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    subprocess.run(
        [program("openssl"), *request.split()], cwd=folder, check=True, capture_output=True
    )
    return folder / "cert.pem", folder / "key.pem"


@contextmanager
def mosquitto(folder, port, *lines):
    path = folder / "mosquitto.conf"
    basics = [f"user {getuser()}", "persistence true", f"persistence_location {folder}/"]
    lines = lines or ["allow_anonymous true"]
    path.write_text("\n".join([*basics, f"listener {port} 127.0.0.1", *lines, ""]))

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with started([program("mosquitto"), "-c", path], folder / "mosquitto.log") as process:
        wait_for(is_listening, "mosquitto", 20)
        yield process
        process.terminate()
        process.wait()


class Subscriber:
    """The broker keeps its messages while it is away."""

    def __init__(self, port):
        self.events, self.history, self.latest, subscribed = [], [], {}, threading.Event()
        client = self._client = Client(CallbackAPIVersion.VERSION2, "reader", clean_session=False)
        client.on_connect = lambda *_: client.subscribe("afss/#", qos=1)
        client.on_subscribe, client.on_message = lambda *_: subscribed.set(), self._take
        client.connect("127.0.0.1", port)
        client.loop_start()
        assert subscribed.wait(20)

    def _take(self, _, __, message):
        self.latest[message.topic] = message.payload
        self.history.append((message.topic, message.payload))
        if "/events/" in message.topic:
            self.events.append(json.loads(message.payload))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()


def times(events):
    """Without the repeats that delivery at least once allows."""
    return [event["time"] for event in {event["id"]: event for event in events}.values()]


def test_mqtt_delivers_in_order_across_an_outage_and_a_restart(tmp_path):
    port = free_port()
    events = {"mqtt": {"host": "127.0.0.1", "port": port}}
    with running(events=events) as site:
        with mosquitto(tmp_path, port), Subscriber(port) as reader:
            site.cross(1, snapshot=b"jpeg")
            wait_for(lambda: reader.events and len(reader.latest) == 4, "the first event", 20)
        assert reader.latest["afss/status"] == reader.latest["afss/gate/status"] == b"online"
        assert json.loads(reader.latest["afss/gate/totals"]) == site.answers.totals("gate")
        first = json.loads(reader.latest["afss/gate/events/crossing"])
        assert b64decode(first["snapshot_jpeg"]) == b"jpeg"
        site.cross(*range(2, 30))
        wait_for(lambda: site.dispatcher("mqtt")["error"], "the outage to be noticed", 20)
    with running(events=events) as site:
        site.cross(*range(30, 60))
        wait_for(lambda: site.dispatcher("mqtt")["error"], "the outage to be noticed", 20)
        with mosquitto(tmp_path, port), Subscriber(port) as later:
            wait_for(lambda: 59 in times(later.events), "the queue", 40)
    assert times(reader.events + later.events) == list(range(1, 60))


def test_a_killed_run_goes_offline_by_its_will_and_keeps_totals_and_events(tmp_path):
    port, hook_port = free_port(), free_port()
    events = {"mqtt": {"host": "127.0.0.1", "port": port}, "dir": str(tmp_path)}
    events["webhook"] = f"http://127.0.0.1:{hook_port}/"
    script = f"""
import time
from tests.answering import running
with running(events={events!r}) as site:
    site.cross(1, 2, 3)
    time.sleep(600)
"""

    def is_saved():
        return any(row[8] == 3 for row in count_rows(tmp_path, Query(3600)))

    with mosquitto(tmp_path, port), Subscriber(port) as reader:
        with started([sys.executable, "-c", script], tmp_path / "log", cwd=ROOT):
            wait_for(lambda: len(reader.events) == 3 and is_saved(), "the crossings", 60)
            assert reader.latest["afss/status"] == b"online"
        wait_for(lambda: reader.latest["afss/status"] == b"offline", "the will", 20)
        with receiver(hook_port) as hook, running(events=events) as site:
            wait_for(lambda: len(hook.taken) == 3, "the events of the killed run", 20)
            wait_for(lambda: reader.latest["afss/status"] == b"online", "its return", 20)
            assert (site.crossings, times(hook.taken)) == (3, [1, 2, 3])
        wait_for(lambda: reader.latest["afss/status"] == b"offline", "the farewell", 20)


def test_mqtt_with_tls_and_credentials(tmp_path, certificate, caplog):
    (cert, key), port, users = certificate, free_port(), tmp_path / "users"
    subprocess.run([program("mosquitto_passwd"), "-b", "-c", users, "me", PASSWORD], check=True)
    right = {"host": "127.0.0.1", "port": port, "username": "me", "password": PASSWORD}
    right |= {"tls": True, "ca_file": cert, "cert_file": cert, "key_file": key}
    lines = [f"cafile {cert}", f"certfile {cert}", f"keyfile {key}", "require_certificate true"]
    with mosquitto(tmp_path, port, *lines, f"password_file {users}"):
        for wrong, cause in (
            ({"password": f"{PASSWORD}!"}, "Not authorized"),
            ({"ca_file": None}, "certificate verify failed"),
        ):
            with running(events={"mqtt": right | wrong}) as site:
                site.cross(1)
                assert cause in wait_for(lambda: site.dispatcher("mqtt")["error"], "a refusal", 20)
        with running(events={"mqtt": right}) as site:
            wait_for(lambda: site.dispatcher("mqtt")["delivered"] == 2, "both events", 20)
    assert PASSWORD not in caplog.text


def test_a_webhook_that_hangs_holds_up_nothing_and_its_queue_is_bounded(caplog):
    released = threading.Event()
    with receiver() as hook, running(events={"webhook": hook.url, "queue_size": 10}) as site:
        hook.answer = lambda _: released.wait(30) and 200
        for time in range(100):
            site.cross(time)
        assert site.dispatcher("webhook") == {
            "waiting": 10,
            "delivered": 0,
            "dropped": 90,
            "error": None,
        }
        released.set()
        wait_for(lambda: not site.dispatcher("webhook")["waiting"], "the queue", 20)
    # One that was being sent when it was dropped may come first.
    assert times(hook.taken)[-10:] == list(range(90, 100))
    assert caplog.text.count("is full") == 1


def test_snapshots_count_against_the_queues_size():
    with running(events={"webhook": f"http://127.0.0.1:{free_port()}", "queue_mb": 0.05}) as site:
        site.cross(*range(10), snapshot=bytes(15_000))
        assert site.dispatcher("webhook")["waiting"] == 2


def test_a_webhook_is_retried_in_order_and_a_rejected_event_blocks_nothing():
    statuses = iter([200, 503, 302, 200, 422, 200])
    with receiver() as hook:
        hook.answer = lambda _: next(statuses)
        with running(events={"webhook": {"url": hook.url, "types": "crossing"}}) as site:
            site.turn(State.OFFLINE)
            site.cross(1, 2, 3, 4)
            wait_for(lambda: not site.dispatcher("webhook")["waiting"], "the queue", 20)
        with running(events={"webhook": hook.url}) as site:
            assert site.dispatcher("webhook")["waiting"] == 0
    assert [event["time"] for event in hook.taken] == [1, 2, 4]


def test_a_damaged_recording_does_not_cut_delivery_short(monkeypatch):
    monkeypatch.setattr("afss.run.answers._STOP_SECONDS", 0)
    with receiver() as hook, running("clip.mp4", events={"webhook": hook.url}) as site:
        hook.answer = lambda _: threading.Event().wait(0.05) or 200
        site.cross(1, 2, 3, 4)
        site.turn(State.FAILED, "it is cut short")
    assert times(hook.taken) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("login", "headers", "sent"),
    [
        ("", {}, None),
        ("", {"Authorization": "Bearer ours"}, "Bearer ours"),
        ("me:p%40ss@", {}, f"Basic {b64encode(b'me:p@ss').decode()}"),
        ("TOKEN@", {}, f"Basic {b64encode(b'TOKEN:').decode()}"),
        ("TOKEN@", {"authorization": "Bearer ours"}, "Bearer ours"),
        (":%E2%82%AC@", {}, f"Basic {b64encode(':€'.encode()).decode()}"),
    ],
)
def test_a_webhook_gets_its_own_login_and_never_one_from_netrc(
    tmp_path, monkeypatch, login, headers, sent
):
    (tmp_path / "netrc").write_text("default login other password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with receiver() as hook:
        webhook = {"url": hook.url.replace("//", f"//{login}"), "headers": headers}
        with running(events={"webhook": webhook}) as site:
            site.cross(1)
            wait_for(lambda: hook.taken, "the event", 20)
    assert hook.headers["Authorization"] == sent


def test_a_webhook_over_tls_gets_its_headers_and_its_url_stays_secret(certificate, caplog):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*certificate)
    with receiver(tls=tls) as hook:
        webhook = {"url": f"{hook.url}/secret", "headers": {"Authorization": "Bearer secret"}}
        with running(events={"webhook": webhook}) as site:
            (event,) = site.cross(1)
            assert "certificate" in wait_for(lambda: site.dispatcher("webhook")["error"], "it", 20)
        with running(events={"webhook": {**webhook, "ca_file": certificate[0]}}):
            wait_for(lambda: hook.taken, "the event", 20)
    assert hook.headers["Authorization"] == "Bearer secret"
    assert hook.headers["Idempotency-Key"] == event.id
    assert "secret" not in caplog.text
