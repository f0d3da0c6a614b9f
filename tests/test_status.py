"""What a camera's status says of overload."""

import pytest

from afss.engine.feeds.batch import Condition, Shedding, State
from afss.engine.pipeline import Checkpoint, Outcome
from afss.health import CameraHealth
from afss.status import CameraStatus, OverloadNotice


@pytest.mark.parametrize("state", [State.RUNNING, State.OFFLINE, State.FINISHED])
def test_only_a_running_camera_says_that_the_box_is_too_small(state, monkeypatch, caplog):
    monkeypatch.setattr("afss.status._NOTICE_AFTER_SECONDS", -1)
    status = CameraStatus("gate", "rtsp://camera/1", True, CameraHealth(True, 0.5))
    outcome = Outcome(Checkpoint(b"", b"", b""), price=3)
    status.note(Condition(state, shedding=Shedding.FRAMES), outcome)
    OverloadNotice().review([status])
    assert ("too small" in caplog.text) == (state is State.RUNNING)
    assert (status.shedding is Shedding.NOTHING) == (state is not State.RUNNING)
