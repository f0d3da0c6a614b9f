"""Order comes from the monotonic clock, and labels from the wall clock."""

import time
from datetime import datetime
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from afss.config.cameras import plan_cameras
from afss.config.loading import load_config
from afss.counts.intervals import clock_marks
from afss.engine.capture.live_decoder import LiveDecoder
from afss.engine.capture.sampler import Sampler
from afss.engine.system.clock import WallClock
from afss.engine.video.streams.receiver import Receiver
from tests.answering import counts, running

NOON = datetime.fromisoformat("2026-03-01T12:00Z").timestamp()
HOUR, DAY = 3600, 86400


@pytest.fixture
def step_clock(monkeypatch):
    real, offset = time.time, [0.0]
    monkeypatch.setattr(time, "time", lambda: real() + offset[0])
    return lambda seconds: offset.__setitem__(0, offset[0] + seconds)


@pytest.mark.parametrize("step", [-HOUR, 57 * 365 * DAY])
def test_live_frames_follow_a_step_of_the_clock_and_keep_their_order(
    scene_videos, step_clock, step
):
    camera = plan_cameras(load_config(None, [scene_videos["low"]], loop=True))[0].camera
    decoder, frames = LiveDecoder(Sampler(camera, 640), 0, -np.inf), []
    receiver = Receiver(camera.source, False)
    for seconds in (step, 0):
        wanted = len(frames) + 15
        while len(frames) < wanted:
            assert receiver.wait(60)
            frames += decoder.decode(receiver.take(), -np.inf).frames
        step_clock(seconds)
    receiver.close()
    assert np.diff([info.time for info in frames]) == pytest.approx(0.04, abs=0.01)
    steps = np.diff([info.stamp for info in frames])
    assert steps[abs(steps) > 60] == pytest.approx([step], abs=60)
    # Stamps that waited for the clock to catch up would be a microsecond apart.
    assert frames[-1].stamp - frames[-14].stamp > 5e-5


def test_a_step_is_reported_once_and_deletes_nothing_until_it_has_held(step_clock):
    clock, before = WallClock(), time.time()
    step_clock(3650 * DAY)
    steps = [clock.update() for _ in range(20)]
    assert list(filter(None, steps)) == [pytest.approx(3650 * DAY, abs=1)]
    assert clock.cautious_now() == pytest.approx(before, abs=600)


def test_an_hour_that_the_clock_repeats_is_counted_by_the_minute_and_watched_once(tmp_path):
    seconds = np.arange(0.0, 120, 2)
    with running(events={"dir": tmp_path}) as site:
        site.see(*(NOON + seconds[:46]).tolist(), times=seconds[:46].tolist())
        site.cross(*(NOON + seconds).tolist()[:46], times=(92 + seconds[:46]).tolist())
    rows = [row for row in counts(tmp_path, "--interval", "1m") if row["name"] == "door"]
    assert [(row["watched"], row["in"]) for row in rows] == [("1.0", "30"), ("0.5", "16")]


def test_the_decades_after_a_boot_in_1970_are_neither_watched_nor_exported(tmp_path):
    with running(events={"dir": tmp_path}) as site:
        events = site.cross(30, 32, NOON, NOON + 2, times=[0, 2, 4, 6])
    assert {event.type for event in events} == {"crossing"}
    rows = counts(tmp_path, "--interval", "1m", "--timezone", "UTC")
    found = [(row["start"][:4], row["watched"], row["in"]) for row in rows if row["name"] == "door"]
    assert found == [("1970", "0.033", "2"), ("2026", "0.033", "2")]


@pytest.mark.parametrize(
    ("name", "day", "hours"),
    [
        ("Europe/Paris", "2026-03-29", 23),
        ("Europe/Paris", "2026-10-25", 25),
        ("Atlantic/Azores", "2026-10-25", 25),
        ("Atlantic/Azores", "2026-03-29", 23),
        ("America/Havana", "2026-11-01", 25),
        ("America/Santiago", "2026-04-04", 25),
    ],
)
def test_intervals_follow_daylight_saving(name, day, hours):
    zone = ZoneInfo(name)
    start = datetime.fromisoformat(day).replace(tzinfo=zone).timestamp()
    assert list(islice(clock_marks(start, DAY, zone), 2)) == [start, start + hours * HOUR]
    for interval in (900, HOUR):
        marks = islice(clock_marks(start, interval, zone), 200)
        assert {b - a for a, b in pairwise(marks)} == {interval}
    first, _, end = islice(clock_marks(start, DAY // 2, zone), 3)
    assert end - first == hours * HOUR
