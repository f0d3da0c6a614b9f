"""Brokers with limits, and several runs on one broker. The broker is a real mosquitto."""

import json
import ssl
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from afss.check.destinations import try_broker, try_webhook
from afss.check.findings import attempt
from afss.config.loading import load_config
from afss.events.dispatcher import default_client_id
from tests.answering import receiver
from tests.destinations import broker_front, crossing, delivering, without_mqtt_5
from tests.support import ROOT, free_port, program, started, wait_for
from tests.test_delivery import Subscriber, mosquitto, times

both_versions = pytest.mark.parametrize("front", [None, without_mqtt_5], ids=["5", "3.1.1"])


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("afss.events.mqtt.broker._FIRST_RETRY_SECONDS", 0.2)
    monkeypatch.setattr("afss.events.outbox._LAST_RETRY_SECONDS", 0.25)


@contextmanager
def broker(folder, *lines, front=None, rules=None):
    """Yields the settings that reach it, and a subscriber. `rules` bind the user `run`."""
    port, login = free_port(), {}
    if rules is not None:
        (folder / "rules").write_text("\n".join(["topic #", "user run", *rules, ""]))
        lines, login = [*lines, f"acl_file {folder}/rules"], {"username": "run"}
    with ExitStack() as stack:
        stack.enter_context(mosquitto(folder, port, "allow_anonymous true", *lines))
        reader = stack.enter_context(Subscriber(port))
        if front:
            port = stack.enter_context(broker_front(port, front))
        yield {"host": "127.0.0.1", "port": port, **login}, reader


def check(mqtt, **events):
    config = load_config({"events": {"mqtt": mqtt, **events}})
    return attempt("mqtt", lambda: try_broker(config, config.events.mqtt))


def await_states(reader, states):
    def are_shown():
        return all(reader.latest.get(f"afss/{topic}") == text for topic, text in states.items())

    wait_for(are_shown, states, 30)


def show_camera(dispatcher, name):
    dispatcher.broker.retain(f"{name}/status", b"online")
    dispatcher.broker.retain(f"{name}/totals", b"{}")


@both_versions
@pytest.mark.parametrize("limit", ["max_packet_size", "message_size_limit"])
def test_an_event_over_the_brokers_limit_goes_without_its_picture(tmp_path, limit, front, caplog):
    pictures = [5000, 100, 5000, 5100, 200, 4900]
    with (
        broker(tmp_path, f"{limit} 2000", front=front) as (mqtt, reader),
        delivering(mqtt=mqtt) as (dispatcher, outbox),
    ):
        dispatcher.post([crossing(number, size) for number, size in enumerate(pictures)])
        wait_for(lambda: 5 in times(reader.events) and not outbox.waiting(), "the events", 40)
        await_states(reader, {"status": b"online"})
        # Only by closing the connection can such a broker tell of its limit.
        wills = 2 if front and limit == "max_packet_size" else 0
        assert reader.history.count(("afss/status", b"offline")) == wills
    assert times(reader.events) == list(range(6)) and outbox.dropped == 0
    assert ["snapshot_jpeg" in event for event in reader.events] == [n < 2000 for n in pictures]
    assert caplog.text.count("without their pictures") == 1 and "same ID" not in caplog.text


@both_versions
@pytest.mark.parametrize("limit", ["max_packet_size", "message_size_limit"])
def test_totals_over_the_brokers_limit_are_cleared_and_block_nothing(
    tmp_path, limit, front, caplog
):
    with (
        broker(tmp_path, f"{limit} 2000", front=front) as (mqtt, reader),
        delivering(mqtt=mqtt) as (dispatcher, _),
    ):
        show_camera(dispatcher, "gate")
        await_states(reader, {"gate/totals": b"{}"})
        dispatcher.broker.retain("gate/totals", bytes(3000))
        dispatcher.post([crossing(0)])
        show_camera(dispatcher, "yard")
        await_states(reader, {"status": b"online", "gate/totals": b"", "yard/totals": b"{}"})
        wait_for(lambda: reader.events, "the event", 30)
    assert "does not take afss/gate/totals" in caplog.text


@both_versions
@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        ([], None),
        (["retain_available false"], "retains nothing"),
        (["max_qos 0"], "QoS 0"),
        (["retain_available false", "max_qos 0"], "QoS 0"),
    ],
)
def test_a_broker_without_retain_or_qos_gets_events_as_the_check_says(
    tmp_path, lines, warning, front
):
    with broker(tmp_path, *lines, front=front) as (mqtt, reader):
        with delivering(mqtt=mqtt) as (dispatcher, _):
            show_camera(dispatcher, "gate")
            await_states(reader, {"status": b"online", "gate/totals": b"{}"})
            before = len(reader.history)
            finding = check(mqtt)
            dispatcher.post([crossing(0), crossing(1)])
            wait_for(lambda: times(reader.events) == [0, 1], "the events", 30)
            heard = {topic for topic, _ in reader.history[before:]}
        await_states(reader, {"status": b"offline", "gate/status": b"offline"})
    assert heard == {"afss/check", "afss/gate/events/crossing"}
    assert finding.level == ("warning" if warning else "ok") and (warning or "") in finding.text


def test_where_nothing_is_retained_a_late_subscriber_still_learns_the_states(tmp_path, monkeypatch):
    monkeypatch.setattr("afss.events.mqtt.states._REPEAT_SECONDS", 0.3)
    with (
        broker(tmp_path, "retain_available false") as (mqtt, reader),
        delivering(mqtt=mqtt) as (dispatcher, _),
    ):
        show_camera(dispatcher, "gate")
        states = {"status": b"online", "gate/status": b"online", "gate/totals": b"{}"}
        await_states(reader, states)
        reader.latest.clear()
        await_states(reader, states)


def test_events_that_the_access_rules_deny_are_kept_and_the_check_fails(tmp_path):
    with broker(tmp_path, rules=[]) as (mqtt, _), delivering(mqtt=mqtt) as (dispatcher, outbox):
        dispatcher.post([crossing(0)])
        assert "Not authorized" in wait_for(lambda: outbox.error, "the refusal", 30)
        assert (len(outbox.waiting()), outbox.delivered) == (1, 0)
        finding = check(mqtt)
    assert finding.level == "error" and "Not authorized" in finding.text


@pytest.mark.parametrize("closes", [False, True], ids=["with a reason", "by closing"])
def test_one_denied_topic_does_not_stop_the_others(tmp_path, monkeypatch, closes):
    monkeypatch.setattr("afss.events.outbox._SUSPECT_SECONDS", 0)
    front = closes and (lambda data: b"" if b"track_end" in data else None)
    rules = ["topic afss/status", "topic afss/+/events/crossing"]
    with (
        broker(tmp_path, front=front, rules=rules) as (mqtt, reader),
        delivering(mqtt=mqtt) as (dispatcher, outbox),
    ):
        dispatcher.post([crossing(0, kind="track_end"), crossing(1), crossing(2)])
        wait_for(lambda: times(reader.events) == [1, 2], "the others", 30)
    assert [message.type for message in outbox.waiting()] == ["track_end"]


def test_an_old_broker_that_discards_in_silence_is_doubted_by_the_run_and_the_check(
    tmp_path, caplog
):
    with (
        broker(tmp_path, front=without_mqtt_5, rules=["topic afss/status"]) as (mqtt, reader),
        delivering(mqtt=mqtt) as (dispatcher, _),
    ):
        await_states(reader, {"status": b"online"})
        assert check(mqtt).level == "warning"
        dispatcher.post([crossing(0)])
        wait_for(lambda: "may discard afss/gate/events/crossing" in caplog.text, "a doubt", 30)


def test_a_broker_that_closes_the_connection_of_subscribers_gets_events(tmp_path):
    with (
        broker(tmp_path, front=lambda data: b"" if data[0] == 0x82 else None) as (mqtt, reader),
        delivering(mqtt=mqtt) as (dispatcher, _),
    ):
        dispatcher.post([crossing(0)])
        wait_for(lambda: reader.events, "the event", 30)
        await_states(reader, {"status": b"online"})


def test_an_empty_state_clears_its_topic_and_is_forgotten(tmp_path):
    cuts = [b""]
    with (
        broker(tmp_path, front=lambda data: cuts.pop() if b"run-0" in data and cuts else None) as (
            mqtt,
            reader,
        ),
        delivering(mqtt=mqtt) as (dispatcher, _),
    ):
        dispatcher.broker.retain("gone/status", b"")
        show_camera(dispatcher, "gate")
        await_states(reader, {"gone/status": b"", "gate/totals": b"{}"})
        dispatcher.post([crossing(0)])
        wait_for(lambda: reader.history.count(("afss/gate/totals", b"{}")) == 2, "its return", 30)
    assert reader.history.count(("afss/gone/status", b"")) == 1


def test_each_site_has_a_client_id_of_its_own_that_a_restart_keeps(tmp_path, monkeypatch):
    events = {"mqtt": {"host": "broker"}}
    for name in ("a.yaml", "b.yaml"):
        (tmp_path / name).write_text(json.dumps({"events": events}))

    def without_config(folder, *sources):
        monkeypatch.chdir(folder)
        return default_client_id(load_config(None, sources, events=events))

    def client_ids():
        return [
            *(default_client_id(load_config(tmp_path / name)) for name in ("a.yaml", "b.yaml")),
            without_config(tmp_path, "rtsp://gate/1"),
            without_config(tmp_path, "rtsp://gate/2"),
            without_config(tmp_path.parent, "rtsp://gate/1"),
        ]

    first = client_ids()
    assert len(set(first)) == 5 and client_ids() == first
    assert without_config(tmp_path, "rtsp://me:secret@gate/1") == first[2]


@both_versions
def test_a_run_that_stops_or_dies_leaves_only_its_own_cameras_offline(tmp_path, front, monkeypatch):
    monkeypatch.setattr("afss.events.mqtt.states._ANSWER_SECONDS", 2)
    with (
        broker(tmp_path, front=front) as (mqtt, reader),
        delivering(mqtt=mqtt, dir="staying") as (staying, _),
        delivering(mqtt=mqtt, dir="watching") as (watching, _),
    ):
        show_camera(staying, "gate")
        show_camera(watching, "hall")
        with delivering(mqtt=mqtt, dir="stopping") as (stopping, _):
            show_camera(stopping, "yard")
            staying.post([crossing(0)])
            stopping.post([crossing(1)])
            wait_for(lambda: len(reader.events) == 2, "an event of each", 30)
            await_states(reader, {"yard/status": b"online", "hall/status": b"online"})
            assert ("afss/status", b"offline") not in reader.history
        wait_for(lambda: ("afss/status", b"offline") in reader.history, "the farewell", 30)
        await_states(reader, {"status": b"online", "yard/status": b"offline"})
        script = f"""
import time
from tests.destinations import delivering
with delivering(mqtt={mqtt!r}) as (delivery, _):
    delivery.broker.retain("boiler/status", b"online")
    delivery.broker.retain("shed/status", b"online")
    delivery.broker.retain("shed/totals", b"[]")
    time.sleep(600)
"""
        with started([sys.executable, "-c", script], tmp_path / "log", cwd=ROOT):
            await_states(reader, {"shed/totals": b"[]"})
        await_states(reader, {"status": b"online", "shed/status": b"offline"})
        offline = {topic for topic, payload in reader.history if payload == b"offline"}
    assert offline == {"afss/status", "afss/yard/status", "afss/shed/status"}


def test_two_runs_with_one_client_id_are_told_why_they_are_cut_off(tmp_path, caplog):
    with broker(tmp_path) as (mqtt, _):
        mqtt["client_id"] = "twin"
        with delivering(mqtt=mqtt), delivering(mqtt=mqtt):
            wait_for(lambda: "its own events.mqtt.client_id" in caplog.text, "the cause", 30)


def test_two_copies_of_one_box_part_their_default_ids(tmp_path):
    def are_both_connected():
        lines = (tmp_path / "mosquitto.log").read_text().splitlines()
        return len({line.split(" as ")[1].split()[0] for line in lines if " as afss" in line}) > 1

    with (
        broker(tmp_path) as (mqtt, reader),
        delivering(mqtt=mqtt) as (first, _),
        delivering(mqtt=mqtt) as (second, _),
    ):
        wait_for(are_both_connected, "a second ID", 30)
        first.post([crossing(0)])
        second.post([crossing(1)])
        wait_for(lambda: sorted(times(reader.events)) == [0, 1], "an event of each", 30)


def test_the_authority_that_mosquittos_manual_makes_is_trusted(tmp_path, monkeypatch):
    for command in (
        "req -new -x509 -days 2 -extensions v3_ca -nodes -subj /CN=ca -keyout ca.key -out ca.crt",
        "req -new -nodes -subj /CN=localhost -keyout server.key -out server.csr",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt -days 2",
    ):
        command = [program("openssl"), *command.split()]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    create = ssl.create_default_context

    def as_in_python_3_13(**files):
        context = create(**files)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    ca, cert, key = (tmp_path / name for name in ("ca.crt", "server.crt", "server.key"))
    tls, port = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), free_port()
    tls.load_cert_chain(cert, key)
    lines = "allow_anonymous true", f"certfile {cert}", f"keyfile {key}"
    with mosquitto(tmp_path, port, *lines), receiver(tls=tls) as hook:
        mqtt = {"host": "localhost", "port": port, "ca_file": ca}
        webhook = {"url": hook.url.replace("127.0.0.1", "localhost"), "ca_file": ca}
        for destination in ({"mqtt": mqtt}, {"webhook": webhook}):
            with delivering(**destination) as (dispatcher, outbox):
                dispatcher.post([crossing(0)])
                outbox.close(30)
                assert outbox.delivered == 1, outbox.error
        config = load_config({"events": {"webhook": webhook}})
        assert "accepts connections" in try_webhook(config, config.events.webhook)
        assert check(mqtt).level == "ok"
        assert "mismatch" in check(mqtt | {"host": "127.0.0.1"}).text
