"""No event and no reply of a webhook stops the rest, and a recording's events are never dropped."""

import threading
import time
from email.utils import formatdate
from itertools import chain, repeat

import pytest

from afss.events.messages import EventMessage
from afss.events.webhook import Webhook, retry_after
from tests.destinations import crossing, delivering, scripted_receiver
from tests.support import free_port, wait_for
from tests.test_delivery import times

OUTBOX = "afss.events.outbox"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(f"{OUTBOX}._FIRST_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(f"{OUTBOX}._LAST_RETRY_SECONDS", 0.05)


@pytest.fixture
def quick_to_suspect(monkeypatch):
    monkeypatch.setattr(f"{OUTBOX}._SUSPECT_SECONDS", 0)


def nowhere():
    return f"http://127.0.0.1:{free_port()}"


def in_turn(*answers):
    """Then it takes every event."""
    script = chain(answers, repeat(200))
    return lambda _: next(script)


def await_empty(outbox):
    wait_for(lambda: not outbox.waiting(), "the queue", 30)


@pytest.mark.parametrize("failure", [500, 503, 403, 409, "hang", "drop", b"HTTP/1.1"], ids=str)
def test_an_event_that_always_fails_is_set_aside_and_the_rest_follow(
    quick_to_suspect, failure, caplog
):
    with (
        scripted_receiver(lambda event: failure if event["time"] == 0 else 200) as hook,
        delivering(webhook={"url": hook.url, "timeout": 0.25}) as (dispatcher, outbox),
    ):
        dispatcher.post([crossing(number) for number in range(4)])
        wait_for(lambda: 3 in times(hook.taken), "the last event", 30)
        assert times(hook.taken) == [1, 2, 3] and "set aside" in caplog.text
        hook.answer = lambda _: 200
        outbox.close(30, while_progressing=True)
    assert times(hook.taken) == [1, 2, 3, 0] and outbox.dropped == 0
    assert hook.keys == {f"run-{number}" for number in range(4)}


def test_many_failing_events_keep_the_rest_in_order_and_stay_aside_after_a_restart(monkeypatch):
    failing = {*range(12), 14, 17, 18}
    with scripted_receiver(lambda event: 500 if event["time"] in failing else 200) as hook:
        with monkeypatch.context() as patch, delivering(webhook=hook.url) as (dispatcher, outbox):
            patch.setattr(f"{OUTBOX}._SUSPECT_SECONDS", 0)
            dispatcher.post([crossing(number) for number in range(20)])
            wait_for(lambda: all(p.is_set_aside for p in outbox.waiting()), "the rest", 30)
        assert times(hook.taken) == [12, 13, 15, 16, 19]
        monkeypatch.setattr(f"{OUTBOX}._SUSPECT_SECONDS", 1e9)
        with delivering(outbox.waiting(), webhook=hook.url) as (dispatcher, outbox):
            dispatcher.post([crossing(20)])
            wait_for(lambda: 20 in times(hook.taken), "a new event", 30)
            failing.clear()
            await_empty(outbox)
    assert sorted(times(hook.taken)) == list(range(21))


def test_a_receiver_that_fails_on_everything_loses_nothing_and_keeps_order(quick_to_suspect):
    offered = []

    def answer(event):
        # It comes back between two rounds, and each round opens with two tries of the first.
        if len(offered) > 40 and event["time"] == 0 != offered[-1] and "snapshot_jpeg" in event:
            hook.answer = lambda _: 200
            return 200
        offered.append(event["time"])
        return 500

    with scripted_receiver(answer) as hook, delivering(webhook=hook.url) as (dispatcher, outbox):
        dispatcher.post([crossing(number, picture=10) for number in range(10)])
        await_empty(outbox)
    assert [event["time"] for event in hook.taken] == list(range(10))
    assert all("snapshot_jpeg" in event for event in hook.taken)


@pytest.mark.parametrize("refusal", [413, 400, 500, "drop"])
def test_an_event_too_large_for_the_webhook_goes_without_its_picture(quick_to_suspect, refusal):
    def answer(event):
        return refusal if len(event.get("snapshot_jpeg", "")) > 1000 else 200

    with scripted_receiver(answer) as hook, delivering(webhook=hook.url) as (dispatcher, outbox):
        dispatcher.post([crossing(0, 5000), crossing(1, 50), crossing(2, 5000)])
        await_empty(outbox)
    assert [(e["time"], "snapshot_jpeg" in e) for e in hook.taken] == [(0, 0), (1, 1), (2, 0)]
    assert (outbox.delivered, outbox.dropped) == (3, 0)


def test_an_event_larger_than_the_queue_loses_its_picture_and_displaces_nothing():
    with delivering(webhook=nowhere(), queue_mb=0.01) as (dispatcher, outbox):
        dispatcher.post([crossing(0, 100), crossing(1, 20_000), crossing(2)])
        assert [message.has_picture for message in outbox.waiting()] == [True, False, False]


@pytest.mark.parametrize(
    "start",
    [b"Content-Length: 60000\r\n\r\n", b"Connection: close\r\n\r\n", b"X-Endless:"],
    ids=["body", "unsized body", "header"],
)
def test_an_acknowledgement_that_trickles_for_ever_counts_and_holds_up_nothing(start):
    with (
        scripted_receiver(in_turn(b"HTTP/1.1 200 OK\r\n" + start)) as hook,
        delivering(webhook={"url": hook.url, "timeout": 1}) as (dispatcher, outbox),
    ):
        dispatcher.post([crossing(0), crossing(1)])
        await_empty(outbox)
    assert (outbox.delivered, times(hook.taken)) == (2, [1])


def test_a_conflict_after_a_timeout_is_tried_again():
    with (
        scripted_receiver(in_turn("hang", 409, 409)) as hook,
        delivering(webhook={"url": hook.url, "timeout": 0.25}) as (dispatcher, outbox),
    ):
        dispatcher.post([crossing(0), crossing(1)])
        await_empty(outbox)
    assert times(hook.taken) == [0, 1]


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_is_obeyed_and_does_not_end_the_last_wait(quick_to_suspect, status):
    asked, script = [], in_turn((status, {"Retry-After": 2}))
    with (
        scripted_receiver(lambda event: asked.append(time.monotonic()) or script(event)) as hook,
        delivering(webhook=hook.url) as (dispatcher, outbox),
    ):
        dispatcher.post([crossing(0), crossing(1)])
        wait_for(lambda: outbox.error, "the first reply", 30)
        outbox.close(1.9, while_progressing=True)
    assert times(hook.taken) == [0, 1] and asked[1] - asked[0] >= 2


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("120", 120),
        ("1.5", 1.5),
        (formatdate(1090, usegmt=True), 90),
        (formatdate(900, usegmt=True), 0),
        ("9" * 5000, 30),
        ("Fri, 31 Dec 9999 23:59:59 GMT", 30),
        ("Fri, 31 Dec 99999999999 23:59:59 GMT", 0),
        ("-5", 0),
        ("nan", 0),
    ],
    ids=lambda value: str(value)[:30],
)
def test_retry_after_is_read_by_the_receivers_clock_and_within_reason(text, seconds):
    assert retry_after({"Retry-After": text, "Date": formatdate(1000, usegmt=True)}) == seconds


def test_an_unexpected_error_in_sending_does_not_end_delivery(monkeypatch, caplog):
    send, errors = Webhook.send, [KeyError("secret")]

    def send_or_fail(*arguments):
        if errors:
            raise errors.pop()
        send(*arguments)

    monkeypatch.setattr(Webhook, "send", send_or_fail)
    with scripted_receiver(in_turn()) as hook, delivering(webhook=hook.url) as (dispatcher, outbox):
        dispatcher.post([crossing(0), crossing(1)])
        await_empty(outbox)
    assert times(hook.taken) == [0, 1]
    assert "KeyError" in caplog.text and "secret" not in caplog.text


def test_a_recordings_events_outlast_a_full_queue_and_a_restart_and_displace_no_live_ones():
    with delivering(webhook=nowhere(), queue_size=5) as (dispatcher, outbox):
        dispatcher.post([crossing(0)])
        assert not dispatcher.is_backed_up
        dispatcher.post([crossing(number) for number in range(1, 20)], may_drop=False)
        dispatcher.post([crossing(20)])
        assert dispatcher.is_backed_up and not dispatcher.stuck
    saved = [EventMessage(*tuple(message)) for message in outbox.waiting()]
    with (
        scripted_receiver(in_turn()) as hook,
        delivering(saved, webhook=hook.url, queue_size=5) as (dispatcher, outbox),
    ):
        await_empty(outbox)
        assert not dispatcher.is_backed_up
    assert times(hook.taken) == list(range(21))
    assert hook.keys == {f"run-{number}" for number in range(21)}


def test_a_full_queue_that_never_moves_is_stuck_with_its_cause(monkeypatch):
    monkeypatch.setattr(f"{OUTBOX}._STUCK_SECONDS", 0.2)
    with (
        scripted_receiver(lambda _: (503, {"Retry-After": 0.1})) as hook,
        delivering(webhook=hook.url, queue_size=2) as (dispatcher, outbox),
    ):
        dispatcher.post([crossing(0), crossing(1)], may_drop=False)
        wait_for(lambda: "503" in (dispatcher.stuck or ""), "it to be stuck", 30)
        hook.answer = lambda _: 200
        await_empty(outbox)
        assert not dispatcher.stuck


def test_the_last_wait_goes_on_while_events_are_taken():
    script = in_turn(200, 500)
    with (
        scripted_receiver(lambda event: time.sleep(0.1) or script(event)) as hook,
        delivering(webhook=hook.url) as (dispatcher, outbox),
    ):
        dispatcher.post([crossing(number) for number in range(30)])
        outbox.close(2, while_progressing=True)
    assert times(hook.taken) == list(range(30))


def test_the_last_wait_ends_on_a_stop_and_for_a_destination_that_was_never_up(monkeypatch):
    def is_ended_with_the_event_kept(url, is_stopped):
        with delivering(webhook={"url": url, "timeout": 120}) as (dispatcher, outbox):
            dispatcher.post([crossing(0)])
            closing = threading.Thread(target=outbox.close, args=[600, True, is_stopped])
            closing.start()
            closing.join(30)
            return not closing.is_alive() and outbox.waiting()

    monkeypatch.setattr(f"{OUTBOX}._NEVER_UP_SECONDS", 0.1)
    assert is_ended_with_the_event_kept(nowhere(), lambda: False)
    with scripted_receiver(lambda _: "hang") as hook:
        assert is_ended_with_the_event_kept(hook.url, lambda: bool(hook.keys))
