"""What live cameras give up under overload, on a simulated box."""

import threading
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from afss.engine.overload.load import LoadReport, Shedding
from afss.engine.overload.semaphore import FairSemaphore
from afss.engine.overload.shedding import NodeShedder, ProcessShedder, Shedder
from afss.engine.video.sources import Source, SourceKind
from afss.engine.video.state import State
from afss.engine.video.streams import receiver
from tests.support import wait_for
from tests.videos import encode, staged

CAMERAS = {f"cam{index}": 1.0 for index in range(19)} | {"a-gate": 5.0}
COST = {Shedding.NOTHING: 1.0, Shedding.FRAMES: 0.6, Shedding.DECODING: 0.2}


@pytest.fixture
def shedder():
    with ExitStack() as members:
        shedder = Shedder()
        for name, priority in CAMERAS.items():
            members.enter_context(shedder.member(name, priority))
        yield shedder


def levels(shedder):
    return Counter(shedder.level_of(*camera) for camera in CAMERAS.items())


def simulate(shedder, capacity, start, seconds):
    """The lag climbs steeply as the load nears what the box can do. Returns the last lag."""
    for step in range(seconds * 10):
        load = sum(COST[level] * count for level, count in levels(shedder).items()) / capacity
        lag = min(0.5 * load**8, 3)
        shedder.report(lag, start + step / 10)
    return lag


def test_a_slight_overload_costs_a_few_cameras_and_the_important_one_last(shedder):
    simulate(shedder, 18, 0, 120)
    assert 3 <= levels(shedder)[Shedding.FRAMES] <= 7 and not levels(shedder)[Shedding.DECODING]
    assert shedder.level_of("a-gate", 5.0) is Shedding.NOTHING


def test_a_great_overload_is_mastered_in_seconds_and_forgotten_in_a_minute(shedder):
    assert simulate(shedder, 5, 0, 8) < 1.5
    assert not levels(shedder)[Shedding.NOTHING]
    simulate(shedder, 40, 8, 60)
    assert levels(shedder) == {Shedding.NOTHING: 20} and shedder.stretch == 0


def test_a_busy_box_lengthens_batches_and_drops_nothing(shedder):
    simulate(shedder, 21.5, 0, 60)
    assert shedder.stretch == 1 and levels(shedder) == {Shedding.NOTHING: 20}


def test_one_stall_is_soon_forgotten(shedder):
    for index in range(len(CAMERAS)):
        shedder.report(12, 100 + index / 100)
    assert not levels(shedder)[Shedding.DECODING]
    simulate(shedder, 40, 101, 10)
    assert levels(shedder) == {Shedding.NOTHING: 20}


def test_cameras_shed_in_one_order_whichever_process_reads_them():
    node, important, ordinary = NodeShedder(), ProcessShedder(), ProcessShedder()
    cameras = [(important, f"gate{n}", 5.0) for n in range(4)]
    cameras += [(ordinary, f"yard{n}", 1.0) for n in range(4)]
    seen = []
    with ExitStack() as members:
        for process, name, priority in cameras:
            members.enter_context(process.member(name, priority))
        for step in range(1000):
            process, name, priority = cameras[step % len(cameras)]
            # Only the important ones are late, and it is still the others that give way.
            process.report(1.2 if process is important else 0.2, step / 10)
            load = LoadReport(name, priority, 0, 0, 0, process.take_unsent_lags())
            process.follow(name, node.order_after(load, step / 10))
            seen.append([own.level_of(*camera) for own, *camera in cameras])
    assert [Shedding.NOTHING] * 4 + [Shedding.FRAMES] * 4 in seen
    for levels_now in seen:
        if Shedding.NOTHING in levels_now[4:]:
            assert set(levels_now[:4]) == {Shedding.NOTHING}


def test_a_camera_that_returns_at_once_cannot_overtake_one_that_waits():
    turns, order = FairSemaphore(1), []

    def wait_for_a_turn():
        with turns:
            order.append("waiting")

    with turns:
        waiting = threading.Thread(target=wait_for_a_turn)
        waiting.start()
        while not turns._waiting:
            time.sleep(0.001)
    with turns:
        order.append("returning")
    waiting.join()
    assert order == ["waiting", "returning"]


def test_a_camera_that_waited_long_can_decode_up_to_its_newest_frame(tmp_path, monkeypatch):
    monkeypatch.setattr(receiver, "_MAX_QUEUE_SECONDS", 0.1)
    video = encode(tmp_path / "rare-keys.mp4", [staged()] * 40)
    camera = receiver.Receiver(Source(SourceKind.REPLAY, str(video), "video", "video"), None)
    wait_for(lambda: camera.state is State.FINISHED, "the end")
    first, *rest = camera.take()
    assert first.packet.is_keyframe and (first.lost_before, len(rest)) == (25, 14)
