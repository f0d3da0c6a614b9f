"""Only time with working detection on fresh pictures is watched, and every output says so."""

import json
import random
import subprocess
from itertools import islice, pairwise
from time import monotonic

import av
import numpy as np
import pytest

import afss
from afss.config.cameras import plan_cameras
from afss.config.loading import load_config
from afss.demo.scenes import SCENES, Scene, write_video
from afss.engine.capture.batch import FrameBatch
from afss.engine.capture.feed import FeedStatus
from afss.engine.capture.sampler import Sampler
from afss.engine.detectors.model import Model
from afss.engine.inline import inline_stages
from afss.engine.overload.load import Tariff
from afss.engine.pipeline import Checkpoint, Pipeline
from afss.engine.records import Coverage, Observation
from afss.engine.stages.detecting import DetectReply
from afss.engine.stages.scheduling import ScheduleRequest, schedule
from afss.engine.video.decoding import decoded
from afss.engine.video.files import open_recording
from afss.engine.video.state import State
from afss.health.verdict import STALL_SECONDS, CameraHealth, Verdict
from tests.answering import counts
from tests.support import program, read_lines
from tests.videos import staged

FPS = 8
SHAPES = {
    "lines": {"middle": [[0.5, 1], [0.5, 0]]},
    "zones": {"all": [[0, 0], [1, 0], [1, 1], [0, 1]]},
}


class BrightSquare:
    classes = ("square",)

    def detect(self, image):
        rows, columns = np.nonzero(image[..., 0] > 220)
        box = [columns.min(), rows.min(), columns.max(), rows.max()] if len(rows) else []
        return afss.Detections(np.reshape(box, (-1, 4)), [0.9] * bool(box), [0] * bool(box))


class FaultyCamera:
    """The real sampler, pipeline and health, on a camera to which things happen."""

    def __init__(self, seed=0, **settings):
        self._noise = np.random.default_rng(seed)
        self._ground = self._noise.uniform(30, 170, (30, 40, 3)).repeat(3, 0).repeat(4, 1)
        config = load_config(
            cameras={"gate": {"source": "rtsp://127.0.0.1:9/a", **SHAPES}}, **settings
        )
        model = Model.of(BrightSquare(), 160)
        camera = plan_cameras(config)[0].for_model(model)
        stages = inline_stages(BrightSquare())
        self._detect = stages.detect
        stages = stages._replace(detect=self._detect_or_fail)
        self._pipeline = Pipeline(camera, model.sizes, stages, Checkpoint.initial(camera))
        self._sampler = Sampler(camera, 160)
        self.health = CameraHealth(True, camera.max_delay)
        self.number, self.time, self.clock_offset = 0, 0.0, 1.8e9
        self.detector_works, self._is_undetected, self._image = True, False, None
        self.watched, self.unseen, self.transitions, self.events = [], [], [], []

    def _detect_or_fail(self, request):
        self._is_undetected = not self.detector_works
        if self.detector_works:
            return self._detect(request)
        return DetectReply([None] * len(request.canvases), 0.0, "the detector failed: no licence")

    def _film(self):
        image = (self._ground + self._noise.normal(0, 2, (90, 160, 1))).astype(np.uint8)
        left = round(70 + 50 * np.sin(self.time / 2))
        image[35:55, left : left + 20] = 255
        return image

    def play(self, seconds, frozen=False, every=1, keep_every=1):
        """`every` is the camera's own rate, and `keep_every` what overload leaves of it."""
        for _ in range(round(seconds * FPS / every / keep_every)):
            before, batch = self.time + self.clock_offset, FrameBatch()
            self.number, self.time = self.number + keep_every, self.time + every * keep_every / FPS
            self._image = self._image if frozen else self._film()
            frame = av.VideoFrame.from_ndarray(self._image, format="bgr24")
            frame.key_frame = self.number % FPS < keep_every
            stamp = self.time + self.clock_offset
            self._sampler.add(batch, decoded(frame, self.number, self.time, stamp))
            self._report(FeedStatus(), self._pipeline.process(batch))
            if frozen or keep_every >= FPS or self._is_undetected:
                self.unseen.append((before, stamp))

    def fail_detector(self, seconds):
        self.detector_works = False
        self.play(seconds)
        self.detector_works = True

    def skip(self, seconds):
        self.unseen.append((self.time + self.clock_offset, self.time + self.clock_offset + seconds))
        self.time += seconds

    def go_offline(self, seconds):
        self._report(
            FeedStatus(State.OFFLINE, "gone"), self._pipeline.process(FrameBatch(), self.time + 1)
        )
        self.skip(seconds)

    def step_clock(self, seconds):
        self.clock_offset += seconds

    def stop(self):
        self._report(FeedStatus(State.STOPPED), self._pipeline.flush())

    def _report(self, condition, outcome):
        update = self.health.note(condition, outcome, monotonic())
        self.watched += update.watched
        self.transitions += update.transitions
        self.events += outcome.counts.events


@pytest.mark.parametrize("seed", range(12))
def test_no_sequence_of_faults_makes_unseen_time_watched(seed):
    dice = random.Random(seed)
    camera = FaultyCamera(
        seed, preset=dice.choice(["balanced", "full"]), max_delay=dice.choice([0, 0.5])
    )
    faults = [
        lambda: camera.fail_detector(dice.uniform(0.2, 6)),
        lambda: camera.skip(dice.choice([1.1, 4, 600])),
        lambda: camera.go_offline(dice.uniform(1.1, 30)),
        lambda: camera.play(dice.uniform(6, 9), frozen=True),
        lambda: camera.play(dice.uniform(2, 8), keep_every=dice.choice([8, 16])),
        # Far enough that no two frames get the same label.
        lambda: camera.step_clock(dice.choice([-1, 1]) * dice.uniform(1e5, 1e8)),
    ]
    healthy = 5
    camera.play(healthy)
    for _ in range(10):
        dice.choice(faults)()
        healthy += (seconds := dice.choice([0, 0, 1, 3]))
        camera.play(seconds)
    camera.play(7)
    assert camera.health.is_seeing
    camera.stop()
    for start, end in camera.watched:
        overlaps = (min(end, last) - max(start, first) for first, last in camera.unseen)
        # A freeze is noticed at a sample, and one frame may lie between two of those.
        assert max(overlaps, default=0) <= 1 / FPS + 1e-3 and end - start < 30
    assert all(before[1] <= after[0] for before, after in pairwise(sorted(camera.watched)))
    assert camera.health.watched_seconds > 0.7 * healthy + 5
    is_fault = [transition.health.is_fault for transition in camera.transitions]
    assert is_fault == [True, False] * (len(is_fault) // 2)


@pytest.mark.parametrize(
    ("fault", "health", "cause"),
    [
        (lambda camera: camera.fail_detector(8), Verdict.DETECTOR_FAILED, "no licence"),
        (lambda camera: camera.play(8, frozen=True), Verdict.FROZEN, "frozen"),
        (lambda camera: camera.play(8, keep_every=FPS), Verdict.OVERLOADED, "dropped"),
        (lambda camera: camera.go_offline(8), Verdict.OFFLINE, "gone"),
    ],
)
def test_each_fault_is_named_once_and_makes_no_zone_exit(fault, health, cause):
    camera = FaultyCamera(preset="full", warper="none")
    camera.play(5)
    assert camera.health.is_seeing
    fault(camera)
    assert camera.health.verdict[0] is health and not camera.health.is_seeing
    camera.play(8)
    camera.stop()
    lost, back = camera.transitions
    assert (lost.health, cause in lost.cause, back.health) == (health, True, Verdict.SEEING)
    if health is not Verdict.OVERLOADED:
        assert not [found for found in camera.events if found.kind.startswith("zone")]


def test_long_bursts_of_drops_are_one_overload_and_not_many_outages():
    camera = FaultyCamera()
    for _ in range(4):
        camera.play(1.5)
        camera.play(6, keep_every=6 * FPS)
    assert [transition.health for transition in camera.transitions] == [Verdict.OVERLOADED]


def test_a_detector_that_never_works_watches_nothing():
    camera = FaultyCamera()
    camera.fail_detector(20)
    camera.stop()
    assert camera.watched == [] and camera.health.verdict[0] is Verdict.DETECTOR_FAILED


def test_a_silence_is_one_outage_whether_the_clock_or_the_next_frame_shows_it():
    for is_checked in (False, True):
        camera = FaultyCamera()
        camera.play(5)
        if is_checked:
            camera.transitions += camera.health.check(monotonic() + STALL_SECONDS + 2).transitions
        camera.skip(30)
        camera.play(2)
        lost, back = camera.transitions
        assert lost.health is (Verdict.STALLED if is_checked else Verdict.OFFLINE)
        assert back.stamp - lost.stamp == pytest.approx(30, abs=1)


@pytest.mark.parametrize(("every", "is_too_low"), [(2, False), (8, True), (16, True)])
def test_a_camera_with_too_few_frames_to_count_says_so(every, is_too_low):
    camera = FaultyCamera()
    camera.play(20, every=every)
    assert bool(camera.health.low_rate) == is_too_low and not camera.transitions


def test_three_frames_a_second_are_still_watched():
    camera = FaultyCamera()
    camera.play(12, keep_every=3)
    camera.stop()
    assert camera.health.watched_seconds > 11


@pytest.mark.parametrize(("floor_seconds", "is_starved"), [(1.5, False), (10, True)])
def test_a_camera_that_waits_too_long_for_the_detector_is_starved(floor_seconds, is_starved):
    camera = plan_cameras(load_config(None, ["rtsp://127.0.0.1:9/a"]))[0].camera
    change = np.ones((4, 4), bool)
    seen = [Observation(step / 4, (64, 64), 1, change) for step in range(24)]
    state = Checkpoint.initial(camera).schedule_state
    request = ScheduleRequest(state, seen, None, tariff=Tariff(20, floor_seconds))
    assert schedule(request).is_starved == is_starved


def ffmpeg(source, target, *options):
    command = [program("ffmpeg"), "-v", "error", "-i", source, *options, target]
    subprocess.run(command, check=True)
    return target


def frozen_times(video):
    camera = plan_cameras(load_config(None, [video]))[0].camera
    batches = Sampler(camera, 640).batches(open_recording(video).source_frames())
    return [m.time for batch in batches for m in batch.frames if m.coverage is Coverage.FROZEN]


X264 = ["-c:v", "libx264", "-preset", "veryfast", "-g"]
FREEZE = "fps=10,tpad=stop_mode=clone:stop_duration=12"
CLOCK = "drawbox=x=10:y=8:w=60:h=14:c=white:t=fill:enable='lt(mod(t,2),1)'"


@pytest.mark.parametrize(
    ("scene", "options"),
    [
        ("medium", ["-vf", FREEZE, *X264, "20"]),
        ("medium", ["-vf", FREEZE, *X264, "250"]),
        ("medium", ["-vf", FREEZE, *X264, "20", "-b:v", "400k"]),
        ("medium", ["-vf", f"{FREEZE},{CLOCK}", *X264, "20"]),
        ("static", ["-vf", FREEZE, *X264, "10"]),
        ("static", ["-vf", FREEZE, "-c:v", "mjpeg", "-q:v", "3"]),
    ],
)
def test_a_frozen_picture_is_noticed_however_it_is_encoded(scene_videos, tmp_path, scene, options):
    times = frozen_times(ffmpeg(scene_videos[scene], tmp_path / "frozen.mkv", *options))
    assert 6 < times[0] < 15 and times[-1] > 17.5


def test_a_still_scene_a_smart_codec_and_a_drawing_are_not_frozen(tmp_path):
    def parking():
        for step in range(200):
            left = 20 + 8 * min(step, 60)
            yield staged(("car", (left, 150, left + 80, 190)))

    def images(scene):
        return (image for image, _ in islice(scene.frames(), 200))

    write_video(tmp_path / "drawn.mp4", parking(), 10)
    write_video(still := tmp_path / "still.mp4", images(SCENES["static"]), 10)
    halting = Scene("halting", 7, speeds=(200.0, 0.0, 0.0, 0.0), phase_seconds=7, fps=10)
    write_video(tmp_path / "halting.mp4", images(halting), 10)
    ffmpeg(still, tmp_path / "smart.mp4", *X264, "40", "-crf", "36")
    ffmpeg(tmp_path / "halting.mp4", tmp_path / "smart-halting.mp4", *X264, "40", "-crf", "33")
    assert {video.name: frozen_times(video)[:1] for video in tmp_path.iterdir()} == {
        video.name: [] for video in tmp_path.iterdir()
    }


def test_every_output_of_a_recording_tells_of_its_hole_freeze_or_low_rate(
    tmp_path, demo_model, scene_videos, caplog
):
    video, keep_times = scene_videos["medium"], ["-fps_mode", "passthrough"]
    hole = ["-vf", "setpts='PTS+gte(T,3)*600/TB'", *keep_times]
    sources = {
        "whole": video,
        "hole": ffmpeg(video, tmp_path / "hole.mp4", *hole),
        "frozen": ffmpeg(video, tmp_path / "frozen.mp4", "-vf", FREEZE, *X264, "20"),
        "slow": ffmpeg(video, tmp_path / "slow.mp4", "-vf", "fps=1"),
    }
    cameras, out = (
        {name: {"source": path, **SHAPES} for name, path in sources.items()},
        tmp_path / "out",
    )
    list(afss.track(cameras, model=demo_model, out=out))
    summary = json.loads((out / "summary.json").read_text())["cameras"]

    def watched(name, interval):
        rows = counts(out, "--camera", name, "--interval", interval)
        return list(
            {row["start"]: (float(row["watched"]), row["in"] != "") for row in rows}.values()
        )

    def outages(name):
        events = read_lines(out / name / "events.jsonl")
        return [(e["type"], round(e["time"])) for e in events if e["type"].startswith("camera")]

    assert (outages("whole"), summary["whole"]["warnings"]) == ([], [])
    assert summary["whole"]["watched_seconds"] == summary["whole"]["video_seconds"]
    assert watched("hole", "1m") == [(0.049, True), *[(0, False)] * 9, (0.049, True)]
    assert outages("hole") == [("camera_offline", 3), ("camera_online", 603)]
    assert "no frames for 600 s" in summary["hole"]["warnings"][0]
    assert watched("frozen", "9s") == [(pytest.approx(6 / 9, abs=0.03), True), (0, False)]
    assert outages("frozen") == [("camera_offline", 6)]
    assert (summary["frozen"]["health"], summary["frozen"]["zones"]["all"]["occupancy"]) == (
        "frozen",
        None,
    )
    assert "too low a rate to count" in summary["slow"]["warnings"][0]
    assert "slow: 1 frames a second is too low" in caplog.text
