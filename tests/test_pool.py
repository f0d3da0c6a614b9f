"""The detector pool, below Ray."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from afss.actors import pool
from afss.actors.link import StageCrashError, StageError
from afss.engine.stages.detecting import DetectRequest, Looks


class FailingPool:
    """Fails until it is mended, and notes when it was called."""

    def __init__(self, kind):
        self.kind, self.now, self.called_at = kind, 0.0, []
        self.threads = ThreadPoolExecutor(1)

    def call(self, request, meter):
        self.called_at.append(self.now)
        if self.kind:
            raise self.kind(f"no reply to call {len(self.called_at)}")
        return Looks(list(request.canvases), 0.1)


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
    monkeypatch.setattr(pool, "time", SimpleNamespace(monotonic=lambda: detectors.now))
    client = pool.PoolClient(detectors, defaultdict(float), is_live=True)
    replies = ask_for(600, detectors, client)
    assert all(reply.looks == [None] * 7 for reply in replies)
    (cause,) = {reply.error for reply in replies}
    assert "no reply to call" in cause
    assert len(detectors.called_at) <= most_calls
    detectors.kind = None
    reply = ask_for(recovery_seconds, detectors, client)[-1]
    assert reply.looks == ["canvas"] * 7 and reply.error is None
