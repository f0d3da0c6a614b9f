import re
import time
from dataclasses import replace

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afss.bench.advice import Advice, Measured, Targets
from afss.bench.capacity import Cost, Machine
from afss.bench.quality import Comparison, agreement, mota, unrolled
from afss.bench.report import html_report
from afss.bench.samples import record_clips
from afss.bench.study import groups_of
from afss.bench.trial import run_live
from afss.config.cameras import plan_cameras
from afss.config.loading import load_config
from afss.demo.scenes import SCENES, write_scene
from afss.engine.errors import SourceError
from afss.engine.records import Detections
from tests.cameras import http_camera, jpeg, planned, watching
from tests.rtsp import USER, rtsp_server
from tests.support import DEMO_MODEL, free_port, run_afss
from tests.videos import ffmpeg

COST = Cost(0.1, {"capture": 0.05, "detector": 0.04, "warp": 0.01}, 500, 100, 100)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_scene(SCENES["medium"], tmp_path_factory.mktemp("scene"), 3)[0]


def advice_for(targets, **changes):
    presets = [
        Measured(
            name, replace(COST, cores_by_role={"capture": cores}), share, None, fps, 0.1, False
        )
        for name, cores, share, fps in (
            ("accurate", 0.2, 97, 25),
            ("fast", 0.05, 70, 10),
            ("balanced", 0.1, 90, 10),
        )
    ]
    presets = [replace(measured, **changes) for measured in presets]
    return Advice(presets, Machine(2, 8000), targets, None, {"<i>gate": "h264"}, 1, "<b>.pt", 15)


@pytest.mark.parametrize(
    ("box", "expected"),
    [
        (Machine(2.1, 8000), (13, "CPU")),
        (Machine(2, 1550), (5, "memory")),
        (Machine(0.1, 8000), (0, "CPU")),
        (Machine(64, 1e6), (70, "the warp process")),
    ],
)
def test_capacity_is_the_tightest_bound(box, expected):
    assert COST.capacity(box) == expected


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        (Targets(), "balanced"),
        (Targets(60), "fast"),
        (Targets(95), "accurate"),
        (Targets(60, 20), "accurate"),
        (Targets(99), None),
    ],
)
def test_the_cheapest_preset_that_meets_the_targets_is_recommended(targets, expected):
    best = advice_for(targets).recommended
    assert (best and best.preset) == expected


def test_an_overloaded_trial_or_an_empty_scene_recommends_nothing():
    assert "not even one camera" in advice_for(Targets(0), is_overloaded=True).verdict()
    assert "nothing was there" in advice_for(Targets(), agreement=None).verdict()


def test_the_report_is_one_file_in_which_names_stay_text():
    page = html_report(advice_for(Targets()))
    assert "&lt;i&gt;gate" in page and "<i>" not in page and "<b>" not in page
    assert re.findall(r'(?:src|href)="(\w+):', page) == ["data", "data"]


@given(st.integers(1, 16), st.integers(1, 16))
def test_groups_weigh_every_sample_the_same(count, size):
    groups = groups_of(range(count), size)
    uses = np.bincount([sample for group in groups for sample in group.values()], minlength=count)
    assert max(map(len, groups)) <= size and uses.min() == uses.max() > 0


def test_a_reference_follows_the_loop():
    rows = np.array(
        [[frame, 1, 20 * frame, 0, 20 * frame + 10, 10] for frame in range(1, 9)], float
    )
    looped = unrolled(rows, [7, 8, 11, 12], period=10)
    assert looped[:, :3].tolist() == [[7, 1, 140], [8, 1, 160], [11, 3, 20], [12, 3, 40]]
    same, missed = Comparison(looped, looped, 2), Comparison(looped[:0], looped, 2)
    assert agreement([same]) == mota([same]) == 100
    assert agreement([same, missed]) == mota([same, missed]) == 50


def pictures(path):
    with av.open(str(path)) as container:
        return [hash(frame.to_ndarray().tobytes()) for frame in container.decode(video=0)]


def test_a_camera_is_sampled_without_encoding_and_its_password_stays_secret(video, tmp_path):
    with rtsp_server(tmp_path) as server:
        server.publish(video, "open")
        (sample,) = record_clips(plan_cameras(load_config(None, [server.url("open")])), 2, tmp_path)
        refused = plan_cameras(load_config(None, [server.url("gate", f"{USER}:hunter2@")]))
        with pytest.raises(SourceError, match="password was refused") as error:
            record_clips(refused, 2, tmp_path)
    assert "hunter2" not in str(error.value)
    copied = pictures(sample.path)
    assert len(copied) == sample.frames > 10 and set(copied) <= set(pictures(video))


def test_a_raw_webcam_is_sampled_and_its_packets_leave_the_drivers_buffers(tmp_path, monkeypatch):
    clip = tmp_path / "yuyv.nut"
    ffmpeg(
        "-f", "lavfi", "-i", "testsrc=s=96x64:d=1", "-pix_fmt", "yuyv422", "-c:v", "rawvideo", clip
    )
    real_open, buffers = av.open, []

    class Device:
        """There is no webcam here. As a driver does, this takes its buffers away when closed."""

        def __init__(self):
            self._container = real_open(str(clip))
            self.streams, self.format = self._container.streams, self._container.format

        def demux(self):
            for packet in self._container.demux():
                buffers.append(packet)
                yield packet

        def __enter__(self):
            return self

        def __exit__(self, *error):
            for packet in filter(lambda packet: packet.size, buffers):
                packet.update(bytes(packet.size))

    monkeypatch.setattr(av, "open", lambda *a, **k: Device() if "v4l2" in a else real_open(*a, **k))
    (sample,) = record_clips([planned("/dev/video0")], 2, tmp_path)
    assert pictures(sample.path) == pictures(clip) and "25 fps" in sample.description
    with watching("/dev/video0") as watch:
        watch.outage()
        assert [hash(frame.to_ndarray().tobytes()) for frame in watch.frames(25)] == pictures(clip)


def test_snapshots_are_sampled(tmp_path):
    with http_camera(lambda request: request.reply(jpeg())) as camera:
        (sample,) = record_clips([planned(camera.url, fps=20)], 2, tmp_path)
    assert len(pictures(sample.path)) == sample.frames > 1 and "64x48 mjpeg" in sample.description


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--presets", "fats"], "fast"),
        (["--seconds", "nan"], "--seconds"),
        (["--min-accuracy", "0.9"], "percent"),
        (["--report", __file__], "exists"),
    ],
)
def test_bad_options_are_named(arguments, cause):
    done = run_afss("bench", "gate.mp4", *arguments)
    assert done.returncode == 2 and cause in done.stderr and done.stderr.count("\n") == 1


def test_bench_scores_live_cameras_and_leaves_the_site_alone(video, tmp_path):
    (tmp_path / "site.yaml").write_text(f"""
model: {DEMO_MODEL}
precision: fp32
output: {{dir: results}}
events: {{dir: totals, webhook: "http://127.0.0.1:{free_port()}/"}}
cameras:
  gate: {{source: {video}, lines: {{door: [[0.5, 0], [0.5, 1]]}}}}
""")
    report = tmp_path / "report.html"
    options = ["--presets", "balanced", "--seconds", 3, "--min-fps", 500, "--report", report]
    done = run_afss("bench", "--config", tmp_path / "site.yaml", *options)
    assert done.returncode == 1 and "No preset" in done.stdout, done.stderr
    row = next(line for line in done.stdout.splitlines() if line.startswith("balanced"))
    assert float(re.search(r"Every frame gives ([\d.]+)%", done.stdout)[1]) > 60
    if "overload" not in row:
        assert min(map(float, re.findall(r"(-?[\d.]+)%", row)[:2])) > 50
    assert {path.name for path in tmp_path.iterdir()} == {"site.yaml", "report.html"}
    assert "webhook" not in done.stderr and "balanced" in report.read_text()


def test_a_trial_whose_detector_time_is_cut_is_not_believed(video):
    class Slow:
        classes = ("car",)

        def detect(self, image):
            time.sleep(0.3)
            return Detections.empty()

    config = load_config(None, [video], detector=Slow(), preset="full", loop=True)
    assert run_live(config, 3, may_give_up=True) is None
