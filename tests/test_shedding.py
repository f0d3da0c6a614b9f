"""What live cameras give up under overload, on a simulated box."""

import threading
import time
from collections import Counter
from itertools import pairwise

import pytest

from afss.engine.overload.controller import LoadController
from afss.engine.overload.load import LoadReport
from afss.engine.overload.semaphore import FairSemaphore
from afss.engine.overload.shedding import TURN_SECONDS, Shedder
from afss.engine.video.sources import Source, SourceKind
from afss.engine.video.state import State
from afss.engine.video.streams import receiver
from tests.support import wait_for
from tests.videos import encode, staged

CAMERAS = {f"cam{index}": 1.0 for index in range(19)} | {"a-gate": 5.0}


class Box:
    """Its lag climbs steeply as the load nears what it can do. Two reviews make a second."""

    def __init__(self, resting=0):
        self._shedder, self._resting = Shedder(), resting
        self.orders = [self._shedder.review(CAMERAS, None, 0)]

    def run(self, capacity, seconds):
        """Returns the orders of this time."""
        for _ in range(2 * seconds):
            order = self.orders[-1]
            load = len(CAMERAS) - len(order.paused) - self._resting * bool(order.sleeping_priority)
            self.review(min(0.5 * (load / capacity) ** 8, 3))
        return self.orders[-2 * seconds :]

    def review(self, lag):
        self.orders.append(self._shedder.review(CAMERAS, lag, len(self.orders) / 2))


@pytest.mark.parametrize("capacity", [17, 10, 4])
def test_as_many_cameras_as_fit_stay_whole_in_fair_turns_and_the_important_one_always(capacity):
    box = Box()
    box.run(capacity, 40)
    orders = box.run(capacity, 900)
    assert {len(CAMERAS) - len(order.paused) for order in orders} <= {capacity - 1, capacity}
    waits = Counter(name for order in orders for name in order.paused)
    assert waits.keys() == CAMERAS.keys() - {"a-gate"}
    assert max(waits.values()) - min(waits.values()) <= 2 * 2.1 * TURN_SECONDS
    switches = sum(len(a.paused - b.paused) for a, b in pairwise(orders))
    assert switches <= 900 / TURN_SECONDS * min(capacity, len(CAMERAS) - capacity + 1)


def test_cameras_at_rest_sleep_before_any_is_paused():
    orders = Box(resting=5).run(19, 120)
    assert not any(order.paused for order in orders)
    assert sum(order.sleeping_priority == 1 for order in orders) > 0.8 * len(orders)


def test_a_great_overload_is_mastered_in_seconds_and_forgotten_in_a_minute():
    box = Box()
    assert len(box.run(5, 8)[-1].paused) >= 14
    assert box.run(40, 60)[-1] == box.orders[0]


def test_a_busy_box_lengthens_batches_and_gives_up_nothing():
    assert Box().run(21.5, 60)[-1] == (1, 0, frozenset())


def test_one_stall_pauses_no_camera_and_the_last_camera_is_never_paused():
    box = Box()
    for lag in (0, None, None, 12, 0.8, 0.1, 0.1):
        box.review(lag)
    assert not any(order.paused or order.sleeping_priority for order in box.orders)
    assert CAMERAS.keys() - box.run(0.1, 60)[-1].paused == {"a-gate"}


def test_cameras_wait_in_one_order_whichever_process_reads_them():
    controller, waiting = LoadController(), []
    gates, yards = {f"gate{n}": 5.0 for n in range(4)}, {f"yard{n}": 1.0 for n in range(4)}
    for step in range(100):
        # Only the important ones are late, and it is still the others that give way.
        controller.answer(LoadReport(gates, lags=[1.2]), step / 2)
        waiting.append(controller.answer(LoadReport(yards, lags=[0.2]), step / 2).order.paused)
    assert yards.keys() in waiting
    assert all(paused >= yards.keys() for paused in waiting if paused & gates.keys())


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
