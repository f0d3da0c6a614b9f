"""What a camera's status says of overload."""

import pytest

from afss.engine.feeds.batch import Condition, Shedding, State
from afss.engine.pipeline import Outcome
from afss.status import CameraStatus, OverloadNotice


@pytest.mark.parametrize("state", [State.RUNNING, State.OFFLINE, State.FINISHED])
def test_only_a_running_camera_says_that_the_box_is_too_small(state, monkeypatch, caplog):
    monkeypatch.setattr("afss.status._NOTICE_AFTER_SECONDS", -1)
    status = CameraStatus("gate", "rtsp://camera/1", is_live=True)
    status.note_condition(Condition(state, shedding=Shedding.FRAMES))
    status.note_outcome(Outcome(None, price=3))
    OverloadNotice().review([status])
    assert ("too small" in caplog.text) == (state is State.RUNNING)
    assert (status.shedding is Shedding.NOTHING) == (state is not State.RUNNING)
