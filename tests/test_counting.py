"""Lines, zones and masks, on tracks that the tests lay out."""

import pickle
from itertools import pairwise
from math import inf

import cloudpickle
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afss.config.layout import LayoutConfig
from afss.engine.capture.batch import FrameBatch, Sample
from afss.engine.capture.snapshots import SnapshotBuffer
from afss.engine.counting.boundaries import Boundaries, enclosed_area
from afss.engine.counting.exclusion import permitted
from afss.engine.counting.layout import Layout, Shape, TrackEvent
from afss.engine.counting.zone_counter import ZoneCounter
from afss.engine.coverage import CoverageState, marked
from afss.engine.estimators.masks import masked
from afss.engine.records import (
    Action,
    Detections,
    Evidence,
    FrameInfo,
    Look,
    Observation,
    TrackedFrames,
)
from afss.engine.stages.tracking import TrackingState, TrackRequest, track
from afss.engine.tracking.options import built_in_tracker
from afss.engine.tracking.smoother import FixedLagSmoother
from tests.videos import picture_of

SIZE = (1000, 500)
GATE = Shape("gate", ((0.2, 0.5), (0.8, 0.5)))
YARD = Shape("yard", ((0.4, 0.4), (0.6, 0.4), (0.6, 0.9), (0.4, 0.9)))
LAYOUT = Layout((GATE,), (YARD,))


def walk(*corners, steps=20):
    legs = [np.linspace(a, b, steps) for a, b in pairwise(corners)]
    return [{1: tuple(point)} for leg in legs for point in leg]


def pause(seconds):
    return [{}] * round(seconds * 10)


class Scene:
    """Ten frames a second, each a mapping of IDs to where their feet are."""

    def __init__(self, layout=LAYOUT):
        self.layout, self.size, self.class_index = layout, SIZE, 0
        self.counter, self.found, self.frame = ZoneCounter(), [], 0
        self.coverage = CoverageState(has_detector=True)

    def play(self, frames, batch=5, is_last=False):
        for start in range(0, len(frames), batch):
            tracked = TrackedFrames()
            for feet in frames[start : start + batch]:
                self.frame += 1
                tracked.frames.append(FrameInfo(self.frame, self.frame / 10, 0, self.size))
                tracked.counts.append(len(feet))
                for track_id, (x, y) in feet.items():
                    box = np.clip([x - 0.025, y - 0.2, x + 0.025, y], 0, 1) * (self.size * 2)
                    tracked.ids.append(track_id)
                    tracked.classes.append(self.class_index)
                    tracked.boxes.append(box.tolist())
            tracked.frames, self.coverage = marked(tracked.frames, self.coverage, {}, None, False)
            self.counter = pickle.loads(pickle.dumps(self.counter))
            counts = self.counter.watch(
                tracked, self.layout, is_last and start + batch >= len(frames)
            )
            self.counter.hold((), self.frame / 10)
            self.found += counts.events
            self.occupancy = counts.occupancy
        return self

    def of(self, shape):
        return [item.direction or item.kind for item in self.found if item.shape == shape]


@pytest.mark.parametrize(
    ("corners", "expected"),
    [
        ([(0.3, 0.3), (0.3, 0.7)], ["in"]),
        ([(0.3, 0.7), (0.3, 0.3), (0.7, 0.7)], ["out", "in"]),
        ([(0.3, 0.3), (0.3, 0.505), (0.3, 0.3)], []),
        ([(0.9, 0.3), (0.9, 0.7)], []),
        ([(0.7, 0.3), (0.9, 0.3), (0.9, 0.7), (0.7, 0.7), (0.7, 0.3)], ["out"]),
    ],
    ids=["across", "there and back", "touches", "beyond its end", "around its end"],
)
def test_a_line_counts_what_passes_between_its_ends(corners, expected):
    assert Scene().play(walk(*corners)).of("gate") == expected


def test_jitter_on_a_line_or_a_zone_edge_counts_nothing():
    shakes = np.random.default_rng(1).uniform(-0.008, 0.008, (300, 2))
    scene = Scene().play([{1: (0.3, 0.5 + dy), 2: (0.4 + dx, 0.7)} for dx, dy in shakes])
    assert scene.of("gate") == scene.of("yard") == []


def test_lingering_on_the_line_on_the_way_across_counts_once():
    jitter = [{1: (0.3, 0.5 + 0.008 * (-1) ** n)} for n in range(50)]
    frames = walk((0.3, 0.3), (0.3, 0.5)) + jitter + walk((0.3, 0.5), (0.3, 0.7))
    assert Scene().play(frames).of("gate") == ["in"]


@pytest.mark.parametrize(
    ("line", "end"),
    [(((0, 0.99), (1, 0.99)), (0.5, 1.1)), (((0.985, 1), (0.985, 0)), (1.01, 0.7))],
)
def test_a_line_near_the_edge_counts(line, end):
    scene = Scene(Layout((Shape("edge", line),))).play(walk((0.5, 0.7), end))
    assert scene.of("edge") == ["in"]


@pytest.mark.parametrize(("anchor", "expected"), [("bottom", ["in"]), ("centre", [])])
def test_only_the_anchor_counts(anchor, expected):
    scene = Scene(LAYOUT._replace(anchor=anchor)).play(walk((0.3, 0.3), (0.3, 0.58)))
    assert scene.of("gate") == expected


def through_the_tracker(detections):
    """One FULL frame each tenth of a second, with a `(y of the feet, score)` or nothing."""
    state, found = (
        cloudpickle.dumps(TrackingState(built_in_tracker(), FixedLagSmoother(0.5), 100)),
        [],
    )
    for number, item in enumerate(detections, 1):
        look = Look(Detections.empty(), np.array([[0, 0, *SIZE]]), number)
        if item:
            box = np.array([[475, item[0] - 100, 525, item[0]]], float)
            look.detections = Detections(box, np.array([item[1]]), np.zeros(1, int))
        time, is_last = number / 10, number == len(detections)
        sampled = {number: (Action.FULL, Evidence(Observation(time, SIZE, 1), look))}
        frames = [FrameInfo(number, time, time, SIZE)]
        tracked = track(TrackRequest(state, frames, sampled, inf if is_last else -inf, LAYOUT))
        state, found = tracked.state, found + tracked.counts.events
    return [(item.kind, item.track_id) for item in found]


def test_an_unconfirmed_box_is_not_counted():
    path = range(220, 300, 4)
    assert ("crossing", 101) in through_the_tracker([(y, 0.9) for y in path])
    assert through_the_tracker([(y, 0.45 if y == 220 else 0.2) for y in path]) == []


def test_a_parked_object_that_is_hidden_for_long_does_not_leave_and_enter():
    parked = [(400, 0.9)] * 70
    found = through_the_tracker(parked + [None] * 100 + parked)
    assert found == [("track_start", 101), ("track_end", 101)]


def test_a_zone_gives_entry_occupancy_exit_and_dwell():
    scene = Scene().play(walk((0.2, 0.7), (0.5, 0.7), steps=31))
    assert scene.occupancy == {"yard": 1}
    scene.play(walk((0.51, 0.7), (0.8, 0.7), steps=30))
    assert (scene.of("yard"), scene.occupancy) == (["zone_entry", "zone_exit"], {"yard": 0})
    assert scene.found[-1].dwell == pytest.approx(2.0, abs=0.11)


def test_present_at_the_start_is_no_entry_and_present_at_the_end_is_no_exit():
    scene = Scene().play([{1: (0.5, 0.7)}] * 30 + [{1: (0.5, 0.7), 2: (0.5, 0.8)}], is_last=True)
    assert scene.occupancy == {"yard": 2}
    assert [(item.kind, item.track_id) for item in scene.found] == [
        *(("track_start", 1), ("track_start", 2), ("zone_entry", 2)),
        *(("track_end", 1), ("track_end", 2)),
    ]


def test_who_walks_in_during_the_first_seconds_is_an_entry():
    def entries(frames):
        room = Shape("room", ((0, 0), (1, 0), (1, 1), (0, 1)))
        return Scene(Layout(zones=(room,))).play(frames).of("room")

    walks_in = walk((0.01, 0.7), (0.3, 0.7))
    assert entries(pause(0.5) + walks_in) == ["zone_entry"]
    assert entries(walks_in) == []
    assert entries(pause(0.5) + [{1: (0.01, 0.7)}] * 30) == []


@pytest.mark.parametrize("reappears_at", [0.45, 0.55])
def test_a_track_that_is_joined_after_it_was_reported_crosses_once(reappears_at):
    scene = Scene().play(walk((0.3, 0.3), (0.3, 0.4)) + pause(1))
    scene.play([{2: (0.3, y)} for y in np.linspace(reappears_at, 0.6, 10)])
    scene.counter.join(2, 1, (scene.frame + 1) / 10)
    scene.play(walk((0.3, 0.6), (0.3, 0.8)), is_last=True)
    assert scene.of("gate") == ["in"]
    assert [e.track_id for e in scene.found if e.kind == "track_end"] == [2, 1]


def test_excluded_areas_and_size_limits_drop_only_their_own_classes():
    poster = {"points": [[0, 0], [0.3, 0], [0.3, 0.6], [0, 0.6]], "classes": ["person"]}
    sizes = {"Car": {"min_area": 0.01, "max_area": 0.2}}
    layout = LayoutConfig(exclude={"poster": poster}, object_sizes=sizes).layout(["person", "car"])
    objects = {
        "on the poster": (0, [100, 100, 150, 250], False),
        "in front of it": (0, [100, 100, 150, 400], True),
        "a car there": (1, [100, 100, 200, 250], True),
        "a toy car": (1, [500, 100, 530, 120], False),
        "a child": (0, [500, 100, 530, 120], True),
        "a wall": (1, [400, 0, 1000, 500], False),
    }
    classes, boxes, is_kept = map(np.array, zip(*objects.values(), strict=True))
    found = permitted(Detections(boxes * 1.0, np.arange(6.0), classes), layout, SIZE)
    assert found.scores.tolist() == np.flatnonzero(is_kept).tolist()


@pytest.mark.parametrize(
    ("limits", "cause"),
    [({"min_area": 2000}, "not pixels"), ({"min_area": 0.5, "max_area": 0.1}, "below max_area")],
)
def test_size_limits_that_would_drop_everything_are_refused(limits, cause):
    with pytest.raises(ValueError, match=cause):
        LayoutConfig(object_sizes={"car": limits})


def test_an_outage_gives_no_exits_and_no_entries():
    scene = Scene().play([{1: (0.5, 0.7)}] * 30)
    scene.frame += 600
    scene.play([{2: (0.5, 0.7)}] * 30)
    assert [item.kind for item in scene.found] == ["track_start", "track_start", "track_end"]
    assert scene.occupancy == {"yard": 1}


def test_a_track_may_vanish_for_a_moment_and_then_leaves_when_last_seen():
    scene = Scene().play([{1: (0.5, 0.45)}] * 10 + pause(2) + [{1: (0.5, 0.7)}] * 10 + pause(4))
    kinds = ["track_start", "crossing", "zone_exit", "track_end"]
    assert [item.kind for item in scene.found] == kinds
    assert scene.found[-1].frame.number == 40


def test_a_zone_drawn_to_the_border_holds_a_box_cut_off_there():
    floor = Shape("floor", ((0.4, 0.8), (0.6, 0.8), (0.6, 1), (0.4, 1)))
    scene = Scene(Layout(zones=(floor,))).play(walk((0.2, 1.05), (0.5, 1.05)))
    assert scene.of("floor") == ["zone_entry"]


@pytest.mark.parametrize(("class_index", "count"), [(0, 0), (3, 1)])
def test_shapes_count_only_their_classes(class_index, count):
    scene = Scene(Layout((GATE._replace(classes=(3,)),), (YARD._replace(classes=(3,)),)))
    scene.class_index = class_index
    scene.play(walk((0.5, 0.25), (0.5, 0.7)))
    assert len(scene.of("gate")) == len(scene.of("yard")) == scene.occupancy["yard"] == count


def test_a_change_of_resolution_moves_nothing():
    scene = Scene().play([{1: (0.5, 0.7)}] * 30)
    scene.size = (320, 240)
    scene.play(walk((0.5, 0.7), (0.5, 0.45)))
    assert (scene.of("gate"), scene.of("yard"), scene.occupancy) == (["out"], [], {"yard": 1})


def test_redrawing_counts_nothing_and_keeps_the_state_of_other_shapes():
    scene = Scene().play(walk((0.5, 0.25), (0.5, 0.505), steps=30))
    everything = Shape("all", ((0, 0), (1, 0), (1, 1), (0, 1)))
    scene.layout = Layout((Shape("new", ((0, 0.3), (1, 0.3))), GATE), (everything, YARD))
    scene.play(walk((0.5, 0.505), (0.5, 0.7)))
    assert [scene.of(name) for name in ("new", "all", "gate")] == [[], [], ["in"]]
    assert (scene.of("yard"), scene.occupancy) == (["zone_entry"], {"all": 1, "yard": 1})
    scene.layout = Layout()
    assert scene.play(pause(4)).of("yard") == ["zone_entry"]


def test_state_stays_flat_over_100_000_tracks():
    counter, sizes, ended = ZoneCounter(), [], 0
    for number in range(1, 5001):
        ids = list(range(20 * number, 20 * number + 20))
        tracked = TrackedFrames([FrameInfo(number, number, 0, SIZE)], [], [20], ids, [0] * 20)
        tracked.boxes = [[475.0, 250.0, 525.0, 350.0] for _ in ids]
        ended += sum(item.kind == "track_end" for item in counter.watch(tracked, LAYOUT).events)
        counter.hold(ids, number)
        if number in (50, 5000):
            sizes.append(len(pickle.dumps(counter)))
    assert ended > 99_800
    assert sizes[1] < 1.1 * sizes[0]


points = st.tuples(st.floats(0.05, 0.95), st.floats(0.25, 0.95))


@given(st.lists(points, min_size=2, max_size=8), st.integers(1, 40))
def test_any_walk_alternates_and_does_not_depend_on_batches(corners, batch):
    layout = Layout((Shape("gate", ((0, 0.5), (1, 0.6))),), (YARD,))
    frames = walk((0.1, 0.3), *corners, (0.1, 0.3), steps=6)
    scene = Scene(layout).play(frames, batch)
    assert scene.found == Scene(layout).play(frames, 1).found
    assert scene.of("gate") == ["in", "out"] * (len(scene.of("gate")) // 2)
    assert scene.of("yard") == ["zone_entry", "zone_exit"] * (len(scene.of("yard")) // 2)


@given(st.lists(st.lists(points, min_size=3, max_size=7), min_size=1, max_size=11))
def test_points_in_zones_agree_with_opencv(polygons):
    polygons = [tuple(corners) for corners in polygons if enclosed_area(tuple(corners)) > 1e-6]
    probes = np.random.default_rng(0).uniform(0.02, 0.98, (40, 2))
    layout = Layout((GATE,), tuple(Shape("zone", corners) for corners in polygons))
    for probe, sides in zip(probes, Boundaries(layout).sides(probes), strict=True):
        assert sides & 1 == (probe[1] > 0.5)
        for index, corners in enumerate(polygons, 1):
            depth = cv2.pointPolygonTest(np.float32(corners), tuple(probe), True)
            assert abs(depth) < 1e-5 or sides >> index & 1 == (depth > 0)


def test_a_mask_hides_only_the_change_under_it():
    change = np.zeros((10, 20), bool)
    change[2:4, 2:4] = change[6:8, 14:16] = True
    left = Shape("tree", ((0, 0), (0.5, 0), (0.5, 1), (0, 1)))
    seen = masked(Observation(0, SIZE, 0.4, change), (left,))
    assert (seen.change[:, :10].sum(), seen.change.sum(), seen.score) == (0, 4, 0.2)


def test_a_snapshot_shows_its_own_moment_though_every_frame_waits_for_smoothing():
    snapshots, size = SnapshotBuffer(), (64, 64)
    for number in range(120):
        picture = picture_of(np.full((*size, 3), 2 * number, np.uint8))
        snapshots.add(FrameBatch([], [Sample(number, picture, Observation(number / 30, size, 0))]))
    crossing = TrackEvent("crossing", FrameInfo(20, 20 / 30, 0, size), 1, 0, [0, 0, 4, 4])
    image = cv2.imdecode(
        np.frombuffer(snapshots.snapshot(crossing), np.uint8), cv2.IMREAD_GRAYSCALE
    )
    assert image[40, 40] == pytest.approx(40, abs=6)
