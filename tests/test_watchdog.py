"""How long a part may take."""

import os
import threading
from types import SimpleNamespace

import pytest

from afss.actors.estimator import WatchedEstimator
from afss.actors.logs.forwarder import LogForwarder
from afss.actors.transport import clock
from afss.actors.transport.watchdog import FREEZE_SECONDS, LOAD_SECONDS, AdaptiveTimeout, Watchdog


def kills_of(durations, load=0):
    """How often a part is killed on its way through calls of these lengths, and its last limit."""
    patience, kills, is_first = AdaptiveTimeout(LOAD_SECONDS), 0, True
    for seconds in durations:
        while seconds + load * is_first >= (limit := patience.limit(is_first)):
            patience.note_kill(limit)
            kills, is_first = kills + 1, True
        patience.note_answer(seconds + load * is_first, is_first)
        is_first = False
    return kills, patience.limit(is_first=False)


@pytest.mark.parametrize(("seconds", "load"), [(3, 0), (15, 0), (0.1, 30), (15, 30), (50, 0)])
def test_a_slow_part_is_never_killed(seconds, load):
    assert kills_of([seconds] * 50, load)[0] == 0


@pytest.mark.parametrize(
    ("durations", "load"), [([100] * 50, 0), ([0.1] * 50, 100), (([0.1] * 99 + [20]) * 9, 0)]
)
def test_a_part_that_outlasts_its_limit_is_killed_only_once(durations, load):
    assert kills_of(durations, load)[0] == 1


def test_a_long_load_does_not_delay_noticing_a_later_hang():
    assert kills_of([0.1] * 2, load=50) == (0, FREEZE_SECONDS)


def test_time_in_suspension_does_not_count(monkeypatch):
    times = iter([100.0, 100.5, 131.0, 131.5])
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: next(times)))
    awake = clock.AwakeClock()
    assert [awake.now() for _ in range(3)] == [0.5, 1.5, 2.0]


def test_an_estimator_that_hangs_ends_its_actor_and_the_user_is_told(tmp_path, monkeypatch):
    ended, forwarder = threading.Event(), LogForwarder(tmp_path)
    monkeypatch.setattr(os, "_exit", lambda status: ended.set())
    hangs = SimpleNamespace(observe=lambda picture, time: ended.wait(90))
    camera = SimpleNamespace(name="gate", estimator=hangs)
    assert WatchedEstimator(camera, 1, Watchdog(), forwarder).observe(None, 0.0)
    assert "gate: the estimator gave no answer" in forwarder.take()[0].text
