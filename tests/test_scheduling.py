"""Where and when the default policy spends the detector, on generated scenes and the real model."""

from dataclasses import replace
from itertools import combinations

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afss.engine.counting.layout import Layout, Shape
from afss.engine.detectors.canvas import Canvas, compose, lay_out, zoom_of
from afss.engine.detectors.input_sizes import LADDER, LARGER, InputSizes
from afss.engine.geometry import intersections, share_inside, whole_frame
from afss.engine.overload.budget import FLOOR_SECONDS, Budget, price_for
from afss.engine.overload.load import Tariff
from afss.engine.policies.need import NeedPolicy
from afss.engine.policies.regions import merged_regions
from afss.engine.policies.scale import ScaleTuner
from afss.engine.records import Action, Decision, Detections, Observation, PassRecord, Tracks
from afss.engine.stages.detecting import DetectRequest, detect
from afss.engine.video.decoding import decoded
from tests.videos import (
    as_frames,
    background,
    ids_in,
    outcomes_of,
    picture_of,
    results_in,
    results_of,
    staged,
)

pytestmark = pytest.mark.usefixtures("demo_model")

FPS = 8
WHOLE_PICTURE = 640 * 384
CAR = ("car", (200, 150, 300, 200))


def pictures_per_second(outcomes, seconds):
    return sum(outcome.detector_pixels for outcome in outcomes) / WHOLE_PICTURE / seconds


def noisy(image, random, sigma):
    return (
        (image + random.standard_normal((*image.shape[:2], 1), np.float32) * sigma)
        .clip(0, 255)
        .astype(np.uint8)
    )


def darkness(time, random):
    return noisy(background() * np.float32(0.1), random, 12)


def infrared(time, random):
    grey = cv2.cvtColor(cv2.cvtColor(background(), cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    return noisy(background() * np.float32(0.2) if time < 8 else grey, random, 6)


def headlights(time, random):
    y, x = np.ogrid[:360, :640]
    beam = np.exp(-(((x - time * 200 % 900 + 130) / 90) ** 2) - ((y - 200) / 120) ** 2)
    return noisy(background() * (0.12 + beam[..., None]).astype(np.float32), random, 5)


def flicker(time, random):
    return noisy(background() * np.float32(random.uniform(0.85, 1)), random, 2)


def waving_tree(time, random):
    image, leaves = background().copy(), np.random.default_rng(0).uniform(0, 1, (150, 3))
    for x, y, phase in leaves:
        centre = round(40 + 110 * x + 6 * np.sin(5 * time + 6 * phase)), round(40 + 110 * y)
        cv2.line(image, centre, (centre[0] + 5, centre[1] + 3), (20, 60 + 120 * phase, 30), 3)
    return image


def shake(time, random):
    shift = np.float32([[1, 0, random.uniform(-5, 5)], [0, 1, random.uniform(-5, 5)]])
    return cv2.warpAffine(background(), shift, (640, 360), borderMode=cv2.BORDER_REFLECT)


@pytest.mark.parametrize("scene", [darkness, infrared, headlights, flicker, waving_tree, shake])
def test_an_empty_scene_gives_no_tracks_and_no_busy_detector(scene):
    random, seconds = np.random.default_rng(1), 24
    outcomes = outcomes_of(
        as_frames((scene(n / 7, random) for n in range(seconds * 7)), 7), classes=["car", "robot"]
    )
    assert not ids_in(results_in(outcomes))
    # A busy scene takes about two passes a second, and a full scan alone 0.2.
    # The model takes leaves for objects now and then, and each such box is checked again.
    most = 1.7 if scene is waving_tree else 1
    assert sum(outcome.passes for outcome in outcomes) / seconds < most
    assert pictures_per_second(outcomes, seconds) < 0.7


def test_an_hour_with_one_parked_object_is_one_id_and_almost_no_work():
    random = np.random.default_rng(2)
    stills = [
        av.VideoFrame.from_ndarray(noisy(staged(CAR), random, 2), format="bgr24").reformat(
            format="yuv420p"
        )
        for _ in range(7)
    ]
    outcomes = outcomes_of(decoded(stills[n % 7], n + 1, n / 2, n / 2) for n in range(7200))
    results = results_in(outcomes)
    assert len(results) == 7200 and all(len(result.tracks) == 1 for result in results)
    assert ids_in(results) == {1}
    assert pictures_per_second(outcomes, 3600) < 0.1


def test_a_parked_object_that_vanishes_ends_within_two_seconds():
    results = results_of(as_frames([staged(CAR)] * 20 * 7 + [staged()] * 5 * 7, 7), max_delay=0)
    assert results[20 * 7 - 1].tracks and not ids_in(results[22 * 7 :])


def test_a_scene_cut_forces_a_pass_at_once():
    images = [staged(CAR)] * 10 + [staged(seed=8)[::-1].copy()] * 4
    results = results_of(as_frames(images, 7), policy={"rate": 0.01}, shortest_visit=0)
    assert [result.frame for result in results if result.action == "FULL"] == [1, 11]


@pytest.mark.parametrize(("speed", "seconds"), [(2, 2), (0, 6.5)])
def test_a_small_newcomer_among_large_objects_is_found_in_the_stated_time(speed, seconds):
    def picture(n):
        large = [("car", (20 + 2 * n, y, 130 + 2 * n, y + 55)) for y in (20, 120)]
        x = 500 - speed * (n - 42)
        return staged(*large, *[("ball", (x, 300, x + 16, 316))] * (n >= 42))

    results = results_of(as_frames(map(picture, range(100)), 7), max_delay=0)
    found = [r.time for r in results if any(track.class_name == "ball" for track in r.tracks)]
    assert 6 <= found[0] <= 6 + seconds


def test_an_object_that_crosses_in_a_second_is_one_track_however_often_it_comes():
    def picture(n):
        left = 30 * (n % 240 - 100) - 60
        return staged(*[("ball", (left, 150, left + 60, 210))] * (-60 < left < 640))

    results = results_of(as_frames(map(picture, range(720)), 20))
    visits = [results[start : start + 24] for start in range(100, 720, 240)]
    assert [len(ids_in(visit)) for visit in visits] == [1, 1, 1]
    assert all(sum(bool(result.tracks) for result in visit) >= 14 for visit in visits)


def test_regions_cost_less_than_whole_pictures_and_warp_follows_between_passes():
    def ball(n):
        return 60 + 6 * n, 180 + 60 * np.sin(n / 6), 100 + 6 * n, 220 + 60 * np.sin(n / 6)

    images = [staged(("ball", ball(n))) for n in range(70)]
    outcomes = outcomes_of(as_frames(images, 7))
    looks = sum(outcome.passes for outcome in outcomes)
    assert pictures_per_second(outcomes, 1) < 0.4 * looks
    results = results_in(outcomes)
    assert ids_in(results) == {1} and {result.action for result in results} >= {"FULL", "WARP"}
    errors = [np.abs(np.subtract(r.tracks[0].box, ball(r.frame - 1))).max() for r in results[:-4]]
    assert np.median(errors) < 6


places = st.lists(
    st.tuples(st.integers(0, 1200), st.integers(0, 650), st.integers(4, 300), st.integers(4, 300)),
    min_size=1,
    max_size=10,
)


@given(places, st.integers(256, 2000))
def test_regions_are_packed_without_overlap_and_boxes_map_back(places, zoom):
    size = (1280, 720)
    boxes = np.minimum([(x, y, x + w, y + h) for x, y, w, h in places], size * 2).astype(float)
    regions = merged_regions(boxes, np.full(len(boxes), zoom), size)
    decision = Decision(Action.FULL, regions)
    (((width, height), tiles),) = lay_out(size, decision, InputSizes(640, LADDER))
    sources, targets = (np.array(part, float) for part in zip(*tiles, strict=True))
    assert (share_inside(boxes, sources) > 0.999).all()
    assert (targets >= 0).all() and (targets <= (width, height) * 2).all()
    assert all(not intersections(a[None], b[None]).any() for a, b in combinations(targets, 2))
    middle = np.array([[3, 0, 1, 0], [0, 3, 0, 1], [1, 0, 3, 0], [0, 1, 0, 3]]) / 4
    roomy = (targets[:, 2:] - targets[:, :2] >= 10).all(axis=1)
    found = Detections(targets @ middle, np.ones(len(tiles)), np.zeros(len(tiles), int))[roomy]
    mapped = Canvas(np.empty(0), tiles, size).to_picture(found)
    assert mapped.boxes == pytest.approx((sources @ middle)[roomy])


@given(st.integers(700, 8192), st.integers(64, 4400), st.integers(700, 2600))
def test_a_magnified_pass_covers_the_whole_picture_at_about_its_zoom(width, height, zoom):
    decision = Decision(Action.FULL, zoom=zoom, max_zoom=zoom)
    plans = lay_out((width, height), decision, InputSizes(640, LADDER, larger=LARGER))
    covered = np.zeros((height, width), bool)
    for canvas, (tile,) in plans:
        assert min(tile.target) >= 0 and np.less_equal(tile.target[2:], canvas).all()
        if zoom_of(tile, max(width, height)) >= 0.85 * zoom:
            x1, y1, x2, y2 = map(int, tile.source)
            covered[y1:y2, x1:x2] = True
    assert covered.all()
    assert len(lay_out((width, height), decision, InputSizes(640, LADDER))) == 1


def test_the_zoom_rises_while_full_scans_find_more_and_falls_when_they_do_not():
    size, tuner = (1280, 720), ScaleTuner(640, may_magnify=True)

    def least_zoom_after(time, in_the_scan, in_the_cheap_pass):
        def record(at, count):
            boxes = np.tile([10.0, 10, 30, 50], (count, 1))
            return PassRecord(at, whole_frame(size), boxes, np.ones(count))

        tuner.start_scan(time, size, 0, is_busy=False)
        tuner.learn([record(time, in_the_scan), record(time + 0.5, in_the_cheap_pass)])
        return tuner.least_zoom

    assert least_zoom_after(0, 5, 4) == 0
    assert [least_zoom_after(time, 30, 20) for time in range(1, 6)] == pytest.approx(
        [640, 896, 1254.4, 1280, 1280]
    )
    assert min(least_zoom_after(time, 3, 3) for time in range(6, 26)) < 256


def test_a_pass_comes_sooner_for_an_object_that_is_about_to_cross_a_line():
    def need(line_x):
        policy, seen = NeedPolicy(), Observation(0, (640, 360), 0.1, np.zeros((9, 16), bool))
        tracks = Tracks.of(seen, [1], [[290, 100, 310, 160]], [0], [0.9])
        tracks.velocities[:] = 80, 0, 80, 0
        policy.decide(seen, tracks, 1)
        policy.begin_batch((), Layout(lines=(Shape("door", ((line_x, 0), (line_x, 1))),)))
        seen.change[3, 7] = True
        return policy.decide(replace(seen, time=0.1), tracks, 1).need

    assert need(0.5) > 1.2 * need(0.9)


def test_the_budget_is_shared_by_need_and_priority_and_starves_nobody():
    budget, tariff, look_seconds = Budget(), Tariff(), 0.08
    cameras = {"busy": (4, 1), "important": (4, 3), "calm": (2, 1), "faint": (0.7, 1)}
    looks = {name: [0.0] for name in cameras}
    for step, now in enumerate(np.arange(0.05, 60, 0.05), 1):
        for name, (need, priority) in cameras.items():
            waited = now - looks[name][-1]
            is_due = need * waited >= price_for(tariff, priority, waited)
            looks[name] += [now] * bool(is_due)
            budget.note_passes(is_due, is_due * look_seconds)
        if not step % 10:
            tariff = budget.review([1, 3, 1, 1], lag=0, elapsed=0.5, cores=0.5)
    counts = {name: sum(time > 30 for time in times) for name, times in looks.items()}
    assert counts["important"] > 1.5 * counts["busy"] > 1.5 * counts["calm"]
    assert sum(counts.values()) * look_seconds / 30 == pytest.approx(0.5, rel=0.15)
    assert np.diff(looks["faint"]).max() <= FLOOR_SECONDS + 0.1


def test_a_pass_keeps_only_the_strongest_of_too_many_objects():
    scores = np.random.default_rng(0).permutation(3000) / 3000

    class Lavish:
        classes = ("thing",)

        def detect(self, image):
            return Detections(np.tile([50, 50, 90, 90], (3000, 1)), scores, np.zeros(3000, int))

    (canvas,) = compose(picture_of(background()), Decision(Action.FULL), InputSizes(640))
    (look,) = detect(DetectRequest([canvas], None), Lavish()).looks
    assert sorted(look.detections.scores) == sorted(scores)[-500:]
