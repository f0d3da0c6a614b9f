"""The times of a recording's frames, whatever its container does or does not store."""

import cv2
import numpy as np
import pytest

import afss
from afss.engine.video.files import open_recording
from tests.parts import Waits
from tests.videos import annotated, background, ffmpeg

EVEN = np.arange(30) / 10
X264 = "-c:v libx264 -x264-params b-adapt=0:keyint=12"
X265 = "-c:v libx265 -x265-params log-level=none:pools=none:b-adapt=0:keyint=12:open-gop=0"
WITH_B_FRAMES = {
    "h264": X264,
    "h265": f"{X265} -tag:v HEVC",
    "mpeg4": "-c:v mpeg4 -bf 2",
    "mpeg2": "-c:v mpeg2video -bf 2",
}


def filmed(path, options=""):
    """Three seconds at 10 fps."""
    ffmpeg("-f", "lavfi", "-i", "testsrc=160x96:10:d=3,format=yuv420p", *options.split(), path)
    return path


def with_hole(seconds):
    return f"-vf setpts='PTS+gte(T,1.5)*{seconds}/TB' -fps_mode passthrough"


def times_of(path, fps=None):
    return [info.time for info, _ in open_recording(path, fps).frames()]


@pytest.mark.parametrize("container", ["avi", "asf"])
@pytest.mark.parametrize("codec", WITH_B_FRAMES)
def test_b_frames_in_avi_and_asf_get_even_times(tmp_path, container, codec):
    path = filmed(tmp_path / f"a.{container}", WITH_B_FRAMES[codec])
    assert times_of(path) == pytest.approx(EVEN)


def test_packed_b_frames_get_even_times(tmp_path):
    times = times_of(filmed(tmp_path / "a.avi", "-c:v libxvid -bf 2"))
    assert len(times) >= 28
    assert times == pytest.approx(EVEN[: len(times)])


@pytest.mark.parametrize(
    ("first", "second"), [("h264", "mp4"), ("h264", "avi"), ("mp4", "avi"), ("avi", "mov")]
)
def test_b_frames_that_were_copied_without_their_display_times_get_even_times(
    tmp_path, first, second
):
    source, copy = filmed(tmp_path / f"a.{first}", X264), tmp_path / f"b.{second}"
    ffmpeg("-i", source, "-c", "copy", "-avoid_negative_ts", "make_zero", copy)
    assert times_of(copy) == pytest.approx(EVEN, abs=1e-3)


@pytest.mark.parametrize("container", ["avi", "asf", "mp4"])
@pytest.mark.parametrize("codec", [X264, f"{X264} -bf 0", "-c:v mpeg4 -bf 2", "-c:v mjpeg"])
def test_a_hole_stays_where_it_is_and_fps_leaves_timestamps_alone(tmp_path, container, codec):
    path = filmed(tmp_path / f"a.{container}", f"{codec} {with_hole(60)}")
    assert times_of(path, fps=7) == pytest.approx(EVEN + 60 * (EVEN >= 1.5))
    assert open_recording(path).warning is None


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("absurd.h264", f"{X264} -bsf:v h264_metadata=tick_rate=180000"),
        ("slow.264", f"{X264} -bsf:v h264_metadata=tick_rate=1/50"),
        ("untimed.hevc", f"{X265}:vui-timing-info=0"),
        ("untimed.mjpeg", ""),
    ],
)
def test_a_raw_stream_takes_fps_and_a_guess_is_announced(tmp_path, name, options):
    path = filmed(tmp_path / name, options)
    assert times_of(path, fps=7) == pytest.approx(np.arange(30) / 7)
    assert open_recording(path, fps=7).warning is None
    assert times_of(path) == pytest.approx(np.arange(30) / 25)
    assert "25 fps is assumed; set the `fps` key" in open_recording(path).warning


def test_a_raw_streams_own_rate_holds_unless_fps_corrects_it(tmp_path):
    path = filmed(tmp_path / "a.h264", X264)
    assert (times_of(path), open_recording(path).warning) == (pytest.approx(EVEN), None)
    assert times_of(path, fps=7) == pytest.approx(np.arange(30) / 7)


def test_a_run_announces_a_guessed_rate_in_its_log_and_summary(tmp_path, caplog):
    filmed(tmp_path / "untimed.mjpg", "-f mjpeg")
    session = afss.track(tmp_path, detector=Waits())
    (warning,) = session.summary["cameras"]["untimed"]["warnings"]
    assert "25 fps is assumed" in warning and warning in caplog.text


def test_an_image_folders_guessed_rate_is_announced(tmp_path):
    cv2.imwrite(str(tmp_path / "1.png"), background())
    assert "25 fps is assumed; set the `fps` key" in open_recording(tmp_path).warning
    assert open_recording(tmp_path, fps=7).warning is None
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=10\n")
    assert open_recording(tmp_path).warning is None


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.avi", f"{X264} {with_hole(60)}"), ("a.mjpeg", ""), ("a.mkv", with_hole(8 * 3600))],
)
def test_the_annotated_video_follows_the_same_times(tmp_path, name, options):
    path = filmed(tmp_path / name, options)
    drawn = annotated(path, tmp_path, fps=7)
    assert times_of(drawn) == pytest.approx(times_of(path, fps=7), abs=1e-3)
