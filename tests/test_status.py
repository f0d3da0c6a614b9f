"""What a camera's status says of overload."""

import pytest

from afss.engine.capture.feed import FeedStatus
from afss.engine.overload.load import Shedding
from afss.engine.overload.notice import OverloadNotice
from afss.engine.pipeline import BatchOutcome, Checkpoint
from afss.engine.video.state import State
from afss.health.status import CameraStatus
from afss.health.verdict import CameraHealth


@pytest.mark.parametrize("state", [State.RUNNING, State.OFFLINE, State.FINISHED])
def test_only_a_running_camera_says_that_the_box_is_too_small(state, monkeypatch, caplog):
    monkeypatch.setattr("afss.engine.overload.notice._NOTICE_AFTER_SECONDS", -1)
    status = CameraStatus("gate", "rtsp://camera/1", True, CameraHealth(True, 0.5))
    outcome = BatchOutcome(Checkpoint(b"", b"", b""), price=3)
    status.note(FeedStatus(state, shedding=Shedding.FRAMES), outcome)
    OverloadNotice().review([status.shedding])
    assert ("too small" in caplog.text) == (state is State.RUNNING)
    assert (status.shedding is Shedding.NOTHING) == (state is not State.RUNNING)
