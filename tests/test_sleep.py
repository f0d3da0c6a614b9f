"""A camera at rest decodes only key frames, and still finds whatever is in view for a second."""

import time
from contextlib import closing

import av
import cv2
import numpy as np
import pytest

from afss.config.cameras import plan_cameras
from afss.config.loading import load_config
from afss.engine.capture.batch import FrameBatch
from afss.engine.capture.live import live_feed
from afss.engine.capture.sampler import Sampler
from afss.engine.capture.sleep import Sleep
from afss.engine.inline import inline_stages
from afss.engine.overload.load import Allowance, SheddingOrder
from afss.engine.overload.throttle import ProcessThrottle
from afss.engine.pipeline import Checkpoint, Pipeline
from afss.engine.records import Coverage
from afss.engine.video.files import open_recording
from afss.health.verdict import CameraHealth, Verdict
from tests.support import DEMO_MODEL
from tests.videos import (
    decoded_packets,
    loaded,
    results_of,
    staged,
)

pytestmark = pytest.mark.usefixtures("demo_model")

FPS, SIZE = 20, (480, 270)
PARKED = ("car", (30, 190, 120, 235))


def filmed(path, seconds, visits=(), key_seconds=1, parked=(), has_clock=False):
    """`visits` are when a ball comes over the left edge, and how long it takes to the right one."""
    still, keys = staged(*parked, size=SIZE), round(key_seconds * FPS)
    options = {"preset": "ultrafast", "x264-params": f"keyint={keys}:scenecut=0"}
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", FPS, options, width=SIZE[0], height=SIZE[1])
        for index in range(seconds * FPS):
            shares = [(index / FPS - start) / length for start, length in visits]
            lefts = [share * (SIZE[0] + 60) - 60 for share in shares if 0 < share < 1]
            balls = [("ball", (left, 80, left + 60, 140)) for left in lefts]
            image = staged(*parked, *balls, size=SIZE) if balls else still.copy()
            if has_clock:
                image[6:24, 330:470] = 0
                text = time.strftime("%H:%M:%S", time.gmtime(index // FPS))
                cv2.putText(image, text, (380, 21), cv2.FONT_HERSHEY_PLAIN, 1, (255, 255, 255))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24")))
        container.mux(stream.encode(None))
    return path


def run(path, **settings):
    """The results, and the share of the frames that was decoded."""
    with decoded_packets() as packets:
        results = results_of(path, **settings)
    assert [result.frame for result in results] == list(range(1, len(results) + 1))
    return results, len(packets) / len(results)


def has_ball(results, start, length):
    during = (result for result in results if start <= result.time <= start + length)
    return any(track.class_name == "ball" for result in during for track in result.tracks)


@pytest.fixture
def no_size_jumps(monkeypatch):
    """As with a constant bit rate, where only the key frames can tell."""
    monkeypatch.setattr(Sleep, "has_size_jumped", lambda self: False)


def test_visitors_at_any_phase_are_followed_from_their_entry(tmp_path, no_size_jumps):
    visits = [(12 + 12.2 * n, 1.6) for n in range(5)]
    video = filmed(tmp_path / "a.mp4", 80, visits, parked=[PARKED])
    (asleep, share), (awake, _) = run(video), run(video, shortest_visit=0)
    assert share < 0.45
    assert all(has_ball(asleep, *visit) for visit in visits)
    assert all(any(track.id == 1 for track in result.tracks) for result in asleep)
    boxes = [sum(len(result.tracks) - 1 for result in each) for each in (asleep, awake)]
    assert boxes[0] == pytest.approx(boxes[1], rel=0.15)


@pytest.mark.parametrize(
    ("key_seconds", "settings", "sleeps"),
    [
        (1, {}, True),
        (0.5, {}, True),
        (2, {}, False),
        (2, {"shortest_visit": 2}, True),
        (2, {"preset": "fast"}, True),
        (1, {"max_delay": 0.5}, False),
        (1, {"shortest_visit": 0}, False),
    ],
)
def test_it_sleeps_only_where_the_settings_allow(tmp_path, key_seconds, settings, sleeps):
    _, share = run(filmed(tmp_path / "a.mp4", 40, key_seconds=key_seconds), **settings)
    assert share < 0.3 if sleeps else share > 0.6


def test_a_camera_that_has_seen_a_briefer_visit_stays_awake(tmp_path, no_size_jumps):
    between_keys = (20.15, 0.7)
    for earlier, is_found in (([], False), ([(4.6, 0.7)], True)):
        results, _ = run(filmed(tmp_path / "a.mp4", 24, [*earlier, between_keys]))
        assert has_ball(results, *between_keys) == is_found


def test_a_jump_in_the_size_of_frames_wakes_it_for_a_briefer_visit(tmp_path):
    results, _ = run(filmed(tmp_path / "a.mp4", 14, [(10.15, 0.7)]))
    assert has_ball(results, 10.15, 0.7)


def test_the_cameras_own_clock_does_not_keep_it_awake(tmp_path):
    results, share = run(filmed(tmp_path / "a.mp4", 90, [(70, 2)], has_clock=True))
    assert share < 0.4 and has_ball(results, 70, 2)


def test_an_empty_camera_calls_no_stage_between_its_full_scans_and_is_watched(tmp_path):
    video = filmed(tmp_path / "a.mp4", 60)
    section = {"source": str(video), "zones": {"all": [[0, 0], [1, 0], [1, 1]]}}
    (plan,) = plan_cameras(load_config(None, [], cameras={"yard": section}))
    model, detector = loaded(str(DEMO_MODEL))
    camera, calls = plan.for_model(model), []
    real = inline_stages(detector)
    stages = real._make(lambda r, stage=stage: calls.append(r) or stage(r) for stage in real)
    pipeline = Pipeline(camera, model.sizes, stages, Checkpoint.initial(camera))
    batches = Sampler(camera, 640).batches(open_recording(video).source_frames())
    outcomes = [*map(pipeline.process, batches), pipeline.flush()]
    scans = sum(outcome.passes for outcome in outcomes)
    assert 3 <= scans <= 6 and len(calls) <= 6 * scans < len(outcomes)
    frames = [frame for outcome in outcomes for frame in outcome.tracked.frames]
    assert [frame.number for frame in frames] == list(range(1, 60 * FPS + 1))
    assert {frame.coverage for frame in frames[1:]} == {Coverage.SEEN}
    assert all(outcome.counts.occupancy == {"all": 0} for outcome in outcomes)


def test_a_sleep_that_overload_forces_past_the_shortest_visit_is_unwatched(tmp_path):
    unseen = {}
    for key_seconds in (1, 2):
        video = filmed(tmp_path / "a.mp4", 13, key_seconds=key_seconds)
        camera = plan_cameras(load_config(None, [video], max_delay=0.5))[0].camera
        sampler, batch = Sampler(camera, 640), FrameBatch()
        sampler.forced_sleep_seconds = 3
        with decoded_packets() as packets:
            for frame in open_recording(video).source_frames():
                sampler.add(batch, frame)
        assert len(packets) < 4 * FPS
        unseen[key_seconds] = sum(frame.coverage is Coverage.DROPPED for frame in batch.frames)
    assert unseen == {1: 0, 2: 10 * FPS}


def live(video, process, **settings):
    camera = plan_cameras(load_config(None, [video], replay=True, **settings))[0].camera
    with process.for_camera("a", 1) as throttle:
        yield from live_feed(camera, Sampler(camera, 640), 0, -np.inf, throttle)


def test_a_live_camera_sleeps_if_its_results_may_wait_and_loses_no_frame(tmp_path):
    video = filmed(tmp_path / "a.mp4", 7)
    with decoded_packets() as packets:
        batches = [item.batch for item in live(video, ProcessThrottle(), max_delay=1) if item.batch]
    assert [frame.number for batch in batches for frame in batch.frames] == list(range(1, 141))
    assert len(packets) < 100


def test_a_paused_camera_decodes_nothing_says_so_and_resumes_at_a_key_frame(tmp_path):
    process, health = ProcessThrottle(), CameraHealth(True, 0.5)
    process.allowance = Allowance(order=SheddingOrder(paused=frozenset("a")))
    with closing(live(filmed(tmp_path / "a.mp4", 60), process)) as feed:
        dropped = 0
        with decoded_packets() as packets:
            while dropped < 25:
                status = next(feed).status
                dropped += status.dropped
                health.note(status, None, time.monotonic())
        assert not packets and health.verdict[0] is Verdict.OVERLOADED
        process.allowance = Allowance()
        batch = next(item.batch for item in feed if item.batch)
    assert batch.frames[0].number % FPS == 1 and batch.frames[0].number > dropped
