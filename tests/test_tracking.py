"""The tracker and smoother on scripted detections."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afss.engine.components import build
from afss.engine.detectors.appearance import SIGNATURE_LENGTH
from afss.engine.errors import UsageError
from afss.engine.geometry import iou, to_centred, to_corners, whole_frame
from afss.engine.records import (
    Action,
    Detections,
    Evidence,
    FrameInfo,
    Look,
    Observation,
    TrackedFrames,
)
from afss.engine.tracking import kalman
from afss.engine.tracking.options import built_in_tracker
from afss.engine.tracking.smoother import FixedLagSmoother
from afss.results.frames import frame_results

SIZE = (1920, 1080)
RED, BLUE, GREEN = np.random.default_rng(0).random((3, SIGNATURE_LENGTH), np.float32)
STILL = np.zeros((9, 16), bool)


def box_at(x, y=500, width=40, height=80):
    return [x, y, x + width, y + height]


def detections(boxes, score=0.9, kind=0):
    count = len(boxes)
    return Detections(
        np.array(boxes, float).reshape(-1, 4), np.full(count, score), np.full(count, kind)
    )


def look(*boxes, region=None, **others):
    return Look(
        detections(boxes, **others), whole_frame(SIZE) if region is None else np.array([region])
    )


def sighting(*objects, score=0.9):
    """Of objects given as `(box, signature)`, beside a bystander who shows what strangers are."""
    boxes, signatures = zip((box_at(1700, 100), GREEN), *objects, strict=True)
    item = look(*boxes, score=score)
    item.detections.appearance = np.array(signatures)
    return item


def run(script, fps=10, max_delay=2.0, change=None, **options):
    """`script` has a look, or None, for each frame."""
    tracker, smoother, tracked = (
        built_in_tracker(**options),
        FixedLagSmoother(max_delay),
        TrackedFrames(),
    )
    for index, item in enumerate(script):
        time = index / fps
        tracks = tracker.step(Evidence(Observation(time, SIZE, 0, change), item))
        action = Action.SKIP if item is None else Action.FULL
        smoother.add(FrameInfo(index + 1, time, time, SIZE), action, tracks, tracked)
    smoother.finalise(np.inf, tracked)
    return list(frame_results("", tracked, ("car", "truck")))


def ids(results):
    return [[track.id for track in result.tracks] for result in results]


def test_not_looking_is_not_seeing_nothing():
    seen = [look(box_at(100))] * 3
    assert ids(run(seen + [None] * 100))[-1] == [1]
    assert ids(run(seen + [look(region=[1000, 0, 1920, 1080])] * 100))[-1] == [1]
    assert ids(run(seen + [look()] * 100))[-1] == []


@pytest.mark.parametrize("options", [{"high": 40}, {"low": 10}, {"lost_seconds": -1}])
def test_options_that_would_silently_track_nothing_are_refused(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        build("tracker", {"type": "bytetrack", **options})


def test_weak_detections_start_no_track_and_show_one_only_for_a_while():
    strong, weak = [look(box_at(100))] * 5, [look(box_at(100), box_at(900), score=0.2)] * 30
    shown = ids(run(strong + weak + strong, max_delay=0))
    assert shown[:8] == [[1]] * 8 and shown[20:35] == [[]] * 15 and shown[-1] == [1]


def test_a_warped_box_moves_a_track_and_starts_none():
    tracker = built_in_tracker()
    tracker.step(Evidence(Observation(0, SIZE, 0), look(box_at(100))))
    tracks = tracker.step(
        Evidence(Observation(0.1, SIZE, 0), None, detections([box_at(108), box_at(900)]))
    )
    assert tracks.ids.tolist() == [1] and 102 < tracks.boxes[0, 0] < 108 and tracks.seen_at == [0]


def test_a_vehicle_that_flips_class_keeps_one_id_and_the_majority_label():
    results = run([look(box_at(100 + 5 * n), kind=int(n % 3 == 0)) for n in range(40)])
    assert ids(results) == [[1]] * 40
    assert {result.tracks[0].class_name for result in results} == {"car"}


def test_nothing_piles_up_over_100_000_tracks():
    tracker, smoother, sizes, highest = (
        built_in_tracker(lost_seconds=0.5),
        FixedLagSmoother(2),
        [],
        0,
    )
    grid = np.array([box_at(180 * x, 100 * y, 10, 10) for x in range(10) for y in range(10)])
    for step in range(3000):
        item = look() if step % 3 else look(*grid)
        tracks = tracker.step(Evidence(Observation(step, SIZE, 0), item))
        smoother.add(FrameInfo(step + 1, step, step, SIZE), Action.FULL, tracks, TrackedFrames())
        highest = tracks.ids.max(initial=highest)
        if step in (300, 2997):
            sizes.append(len(pickle.dumps((tracker, smoother))))
    assert highest == 100_000
    assert sizes[1] <= sizes[0] * 1.01


def test_a_parked_object_keeps_its_id_though_the_detector_falters():
    script = [look(box_at(100)) if n < 8 or n % 20 == 0 else look() for n in range(600)]
    assert ids(run(script, fps=1, change=STILL)) == [[1]] * 600


@pytest.mark.parametrize("fps", [5, 30])
def test_an_object_that_left_ends_in_seconds_at_any_frame_rate(fps):
    def after(gone_seconds):
        there = [look(box_at(100))] * fps
        return ids(run(there + [look()] * round(gone_seconds * fps) + there, fps, max_delay=0))

    assert after(2)[round(1.3 * fps)] == []
    assert after(2)[-1] == [1]
    assert after(6)[-1] == [2]


@pytest.mark.parametrize("rate", [1, 2, 4, 8])
def test_a_fast_object_is_tracked_though_its_boxes_never_overlap(rate):
    boxes = np.array([box_at(50 + 130 * n, width=100, height=50) for n in range(12)])
    assert not np.diag(iou(boxes, boxes), 1).any()
    assert ids(run([look(box, score=0.5) for box in boxes], fps=rate)) == [[1]] * 12


def test_appearance_keeps_two_objects_apart_when_they_meet_and_turn_back():
    def pair(gap):
        item = look(box_at(500 - gap), box_at(500 + gap))
        item.detections.appearance = np.array([RED, BLUE])
        return item

    last = run([pair(gap) for gap in (60, 45, 30, 15, 2, 15, 30, 45)], fps=2)[-1]
    assert last.tracks[0].id == 1 and last.tracks[0].box[0] < last.tracks[1].box[0]


@pytest.mark.parametrize(("comes_out", "expected"), [(RED, 2), (BLUE, 3)])
def test_who_comes_out_from_behind_a_pillar_keeps_the_id_only_if_alike(comes_out, expected):
    before = [sighting((box_at(400 + 20 * n), RED)) for n in range(8)]
    after = [sighting((box_at(730 + 20 * n), comes_out)) for n in range(4)]
    assert ids(run([*before, *[sighting()] * 6, *after], fps=2))[-1] == [1, expected]


def test_an_object_is_kept_for_longer_behind_another_than_in_plain_view():
    def after_eight_seconds(*others):
        there = [sighting((box_at(500), RED))] * 6
        return ids(run([*there, *[sighting(*others)] * 16, *there], fps=2))[-1]

    van = box_at(450, 450, 200, 200), BLUE
    assert after_eight_seconds(van) == [1, 2]
    assert after_eight_seconds() == [1, 3]


@pytest.mark.parametrize(("approach", "colour"), [([], BLUE), (range(900, 500, -40), RED)])
def test_a_car_that_parks_where_another_stood_gets_a_new_id(approach, colour):
    first = [sighting((box_at(500), RED))] * 20
    second = [sighting((box_at(x), colour)) for x in [*approach, *[500] * 20]]
    assert ids(run([*first, *[sighting()] * 80, *second], fps=2))[-1] == [1, 3]


def test_thresholds_follow_a_camera_whose_objects_score_low_unless_they_are_given():
    def script():
        dim = [look(box_at(100 + 8 * n), score=0.48) for n in range(100)]
        return [*dim, *(look(box_at(1500 + 12 * n), score=0.33) for n in range(4))]

    assert ids(run(script()))[-1] == [2]
    assert ids(run(script(), high=0.4))[-1] == []


def test_plain_bytetrack_matches_by_overlap_alone():
    def last_id(step):
        return ids(run([look(box_at(100 + step * n)) for n in range(6)], fps=2, plain=True))[-1]

    assert last_id(10) == [1] and last_id(60) == [6]


def test_after_an_outage_whoever_stands_there_is_someone_else():
    tracker = built_in_tracker()
    for time in (0, 0.1, 0.2, 30):
        tracks = tracker.step(Evidence(Observation(time, SIZE, 0), look(box_at(100))))
    assert tracks.ids.tolist() == [2]


def test_smoothing_straightens_the_path_and_bridges_a_gap():
    script = [look(box_at(100 + 4 * n)) if n % 5 == 0 else None for n in range(31)]
    script[15] = look()
    results = run(script)
    assert [result.tracks[0].box[0] for result in results] == pytest.approx(
        100 + 4 * np.arange(31), abs=2
    )
    without = run(script, max_delay=0)
    assert without[4].tracks[0].box[0] == 100 and not without[16].tracks


scripts = st.lists(
    st.none()
    | st.builds(
        lambda places, score: look(*map(box_at, places), score=score),
        st.lists(st.integers(-30, 300), max_size=4),
        st.floats(0.05, 1),
    ),
    min_size=1,
    max_size=40,
)


@given(scripts, scripts, st.sampled_from([0, 0.35, 1]), st.booleans())
def test_every_frame_comes_once_and_depends_on_no_frame_beyond_the_delay(
    past, future, delay, plain
):
    results = run(past + future, max_delay=delay, plain=plain)
    assert [result.frame for result in results] == list(range(1, len(past + future) + 1))
    for result in results:
        assert len({track.id for track in result.tracks}) == len(result.tracks)
        assert all(0 <= x1 < x2 <= SIZE[0] and y1 < y2 for *_, (x1, y1, x2, y2) in result.tracks)
    safe = max(len(past) - int(delay * 10 + 1e-9) - (delay == 1), 0)
    assert results[:safe] == run(past, max_delay=delay, plain=plain)[:safe]


@given(st.lists(st.floats(0.01, 2), min_size=1, max_size=8))
def test_the_filter_equals_the_textbook_8_state_one(steps):
    measured, noise = np.array([[100.0, 200, 40, 90]]), np.array([9.0, 4, 25, 16])
    kick, drift = np.array([50.0, 30, 5, 8]), np.array([3.0, 2, 6, 7])
    ours = kalman.started(measured, np.full(4, 0.05), np.array([1, 0.7, 0.2, 0.2]))
    state = np.append(measured, np.zeros(4))
    covariance = np.diag(ours[[kalman.POSITION_VARIANCE, kalman.VELOCITY_VARIANCE]].ravel())
    for step in steps:
        transition = np.eye(8) + step * np.eye(8, k=4)
        covariance = transition @ (covariance + np.diag([0] * 4 + [*kick])) @ transition.T
        state, covariance = transition @ state, covariance + np.diag([*drift] + [0] * 4)
        measured = measured + np.array([30, -10, 1, 2]) * step
        gain = covariance[:, :4] @ np.linalg.inv(covariance[:4, :4] + np.diag(noise))
        state = state + gain @ (measured[0] - state[:4])
        covariance = covariance - gain @ covariance[:4]
        kalman.predict(ours, step, kick, drift)
        kalman.measure_position(ours, measured, noise)
    assert ours[:2].ravel() == pytest.approx(state, abs=1e-6)


boxes = st.builds(box_at, *[st.integers(1, 100)] * 4)


@given(boxes, boxes)
def test_iou_counts_pixels_and_box_forms_convert_back(first, second):
    masks = np.zeros((2, 200, 200), bool)
    for mask, (x1, y1, x2, y2) in zip(masks, (first, second), strict=True):
        mask[y1:y2, x1:x2] = True
    pair = np.array([first, second], float)
    assert iou(pair, pair)[0, 1] == pytest.approx(masks.all(axis=0).sum() / masks.any(axis=0).sum())
    assert to_corners(to_centred(pair)) == pytest.approx(pair)
