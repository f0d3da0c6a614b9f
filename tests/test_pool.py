"""The detector pool, below Ray."""

import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from afss.actors.pool import client as pool_client
from afss.actors.transport.client import StageCrashError, StageError, StageFreezeError
from afss.engine.errors import ModelError
from afss.engine.stages.detecting import DetectReply, DetectRequest
from tests.support import ROOT, started, wait_for


class FailingPool:
    """Fails until it is mended, and notes when it was called."""

    def __init__(self, kind):
        self.kind, self.now, self.called_at = kind, 0.0, []
        self.threads = ThreadPoolExecutor(1)

    def call(self, request, meter):
        self.called_at.append(self.now)
        if self.kind:
            raise self.kind(f"no reply to call {len(self.called_at)}")
        return [DetectReply([canvas], 0.1) for canvas in request.canvases]


def ask_for(seconds, detectors, client):
    replies = []
    for _ in range(4 * seconds):
        detectors.now += 0.25
        replies.append(client(DetectRequest(["canvas"] * 7, None)))
    return replies


@pytest.mark.parametrize(
    ("kind", "most_calls", "recovery_seconds"), [(StageError, 305, 3), (StageCrashError, 20, 61)]
)
def test_a_live_camera_rests_from_a_failing_detector_and_always_knows_why(
    monkeypatch, kind, most_calls, recovery_seconds
):
    detectors = FailingPool(kind)
    monkeypatch.setattr(pool_client, "time", SimpleNamespace(monotonic=lambda: detectors.now))
    client = pool_client.PoolClient(detectors, defaultdict(float), is_live=True)
    replies = ask_for(600, detectors, client)
    assert all(reply.looks == [None] * 7 for reply in replies)
    (cause,) = {reply.error for reply in replies}
    assert "no reply to call" in cause
    assert len(detectors.called_at) <= most_calls
    detectors.kind = None
    reply = ask_for(recovery_seconds, detectors, client)[-1]
    assert reply.looks == ["canvas"] * 7 and reply.error is None


def test_a_file_soon_gives_up_on_a_detector_that_only_ever_hangs():
    detectors = FailingPool(StageFreezeError)
    client = pool_client.PoolClient(detectors, defaultdict(float), is_live=False)
    with pytest.raises(ModelError, match="no reply"):
        client(DetectRequest(["canvas"] * 5, None))
    assert len(detectors.called_at) == 3


CAPTURE = """
import os, pathlib, sys, threading, time
from afss.actors.pool.detectors import DetectorPool

folder, name, cameras, seconds = pathlib.Path(sys.argv[1]), *sys.argv[2:]

class Detector:
    def __init__(self, number):
        self.busy = folder / f"busy-{number}"

    def wait_until_ready(self):
        pass

    def call_once(self, request, meter):
        self.busy.touch(exist_ok=False)
        os.write(1, f"{name}\\n".encode())
        time.sleep(float(seconds))
        self.busy.unlink()

def camera():
    while True:
        pool.call(None, None)

pool = DetectorPool(folder / "locks")
pool.add([Detector(0), Detector(1)])
for _ in range(int(cameras)):
    threading.Thread(target=camera).start()
"""


def capture(folder, name, cameras, seconds):
    command = [sys.executable, "-c", CAPTURE, folder, name, cameras, seconds]
    return started(command, folder / "calls", cwd=ROOT)


def calls(folder):
    return (folder / "calls").read_text().splitlines()


def test_capture_actors_never_use_one_detector_at_once_and_a_busy_one_starves_no_other(tmp_path):
    with ExitStack() as captures:
        captures.enter_context(capture(tmp_path, "busy", 12, 0.01))
        wait_for(lambda: calls(tmp_path), "the first calls")
        captures.enter_context(capture(tmp_path, "quiet", 1, 0.01))
        wait_for(lambda: calls(tmp_path).count("quiet") > 30, "the quiet one's turns")
        # A detector that was entered twice would have left a traceback here.
        assert set(calls(tmp_path)) == {"busy", "quiet"}


def test_the_detectors_of_a_dead_capture_actor_are_free_again(tmp_path):
    with capture(tmp_path, "stuck", 2, 600):
        wait_for(lambda: len(calls(tmp_path)) == 2, "both detectors to be taken")
    for busy in tmp_path.glob("busy-*"):
        busy.unlink()
    with capture(tmp_path, "next", 2, 600):
        wait_for(lambda: len(calls(tmp_path)) == 4, "both detectors to be taken again")
    assert calls(tmp_path) == ["stuck", "stuck", "next", "next"]
