"""Real footage on which trackers lose counts: pillars, large pictures, visitors and parked cars."""

from collections import Counter

import av
import numpy as np
import pytest

from afss.engine.video.decoding import decoded
from afss.engine.video.files import open_recording
from tests.videos import outcomes_of, results_in

WHOLE_PICTURE = [[0, 0], [1, 0], [1, 1], [0, 1]]
MIDDLE_LINE = {"middle": [[0.5, 1], [0.5, 0]]}


@pytest.fixture
def run(shared):
    """Runs a clip, or its frames after `change` has had each one's I420 planes."""
    model = shared / "models" / "yolov8n.pt"

    def outcomes(name, change=None, seconds=np.inf, classes=("person",), **camera):
        path = shared / "clips" / f"{name}.mp4"

        def frames():
            for info, frame in open_recording(path).frames():
                if info.time > seconds:
                    return
                frame = change(frame) if change else frame
                yield decoded(frame, info.number, info.time, info.time)

        source = frames() if change or seconds < np.inf else path
        return outcomes_of(source, model, camera, classes=list(classes))

    outcomes.model = model
    return outcomes


def events_in(outcomes, kind):
    return [event for outcome in outcomes for event in outcome.counts.events if event.kind == kind]


def behind_a_pillar(frame):
    image = frame.to_ndarray(format="bgr24")
    image[:, frame.width // 2 - 25 : frame.width // 2 + 25] = 128
    return av.VideoFrame.from_ndarray(image, format="bgr24")


def padded_to(width, height):
    def padded(frame):
        large = av.VideoFrame(width, height, "yuv420p")
        for plane, small, step in zip(large.planes, frame.planes, (1, 2, 2), strict=True):
            target, source = (
                np.frombuffer(each, np.uint8).reshape(each.height, -1) for each in (plane, small)
            )
            left, top = (width - frame.width) // 2 // step, (height - frame.height) // 2 // step
            target[:] = 128
            target[top : top + small.height, left : left + small.width] = source[:, : small.width]
        return large

    return padded


def test_a_crossing_that_is_made_behind_a_pillar_counts(run):
    crossings = events_in(run("pets09", behind_a_pillar, lines=MIDDLE_LINE), "crossing")
    # The labels have 32, and in 28 of them the person comes out on the other side.
    assert 23 <= len(crossings) <= 32


@pytest.mark.parametrize("size", [(3840, 2160), (3840, 1080)])
def test_small_objects_in_a_large_picture_are_found_with_no_setting(run, size):
    alone, within = (
        sum(len(outcome.tracked.ids) for outcome in run("pets09", change, seconds=30))
        for change in (None, padded_to(*size))
    )
    assert within == pytest.approx(alone, rel=0.1)


@pytest.mark.parametrize("preset", ["fast", "balanced"])
def test_the_next_visitor_does_not_inherit_the_id_of_one_who_stood_still(run, preset):
    visits = events_in(run("room", preset=preset, zones={"room": WHOLE_PICTURE}), "zone_exit")
    assert len(visits) == 6 and max(visit.dwell for visit in visits) <= 27


def test_a_parked_car_that_the_detector_doubts_neither_enters_nor_leaves(run):
    corner = [[0.78, 0.05], [1, 0.05], [1, 0.25], [0.78, 0.25]]
    outcomes = run("pets09", classes=["car"], zones={"bay": corner})
    assert not events_in(outcomes, "zone_entry") and not events_in(outcomes, "zone_exit")
    assert outcomes[-1].counts.occupancy == {"bay": 1}


def test_large_cars_count_at_a_line_close_to_where_they_enter(run):
    outcomes = run("road", classes=["car", "bus", "truck"], lines={"near": [[0, 0.9], [1, 0.9]]})
    directions = Counter(event.direction for event in events_in(outcomes, "crossing"))
    # The labels have 6, and two more that enter just above the line.
    assert 6 <= directions["out"] <= 8


@pytest.mark.parametrize("max_delay", [2, 0.5])
def test_zone_entries_are_within_a_tenth_of_the_truth(run, max_delay):
    plaza = [[0.3, 0.3], [0.8, 0.3], [0.8, 0.65], [0.3, 0.65]]
    entries = events_in(run("pets09", max_delay=max_delay, zones={"plaza": plaza}), "zone_entry")
    assert len(entries) == pytest.approx(28, rel=0.11)


def test_an_excluded_area_has_no_tracks_and_the_rest_keeps_its_own(run):
    def feet(**camera):
        results = results_in(run("tud-stadtmitte", **camera), run.model)
        return np.array([(t.box[0] + t.box[2]) / 2 / 640 for r in results for t in r.tracks])

    everyone, kept = feet(), feet(exclude={"right": [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]})
    assert (everyone > 0.6).mean() > 0.3 and not (kept > 0.6).any()
    assert (kept < 0.45).sum() > 0.6 * (everyone < 0.45).sum()
