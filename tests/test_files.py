"""Recordings as people really have them."""

import wave
from itertools import pairwise

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from afss.engine.errors import SourceError
from afss.engine.video.decoding import StreamClock
from afss.engine.video.files import open_recording
from tests.videos import encode, ffmpeg, ids_in, results_of, staged, with_display_matrix

pytestmark = pytest.mark.usefixtures("demo_model")


def car_at(frame):
    return np.array([100 + 3 * frame, 150, 200 + 3 * frame, 200])


def drive(frames=50):
    return [staged(("car", car_at(frame))) for frame in range(frames)]


def assert_follows_the_car(results, scale=lambda frame: 1, count=50):
    assert [result.frame for result in results] == list(range(1, count + 1))
    assert len(ids_in(results)) == 1
    for result in results[: count - 10]:
        (track,) = result.tracks
        assert np.divide(track.box, scale(result.frame)) == pytest.approx(
            car_at(result.frame - 1), abs=14
        )


def test_resolution_and_pixel_format_change_mid_stream(tmp_path):
    images = drive()
    first = encode(tmp_path / "a.h264", images[:25])
    larger = [cv2.resize(image, None, fx=2, fy=2) for image in images[25:]]
    second = encode(tmp_path / "b.h264", larger, pixel_format="yuv444p10le")
    (tmp_path / "both.h264").write_bytes(first.read_bytes() + second.read_bytes())
    assert_follows_the_car(results_of(tmp_path / "both.h264"), lambda frame: 1 + (frame > 25))


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_rotation_tag_is_applied_as_a_player_does(tmp_path, degrees):
    turned = [np.rot90(image, -degrees // 90).copy() for image in drive()]
    plain = encode(tmp_path / "a.mp4", turned)
    tagged = with_display_matrix(plain, tmp_path / "tagged.mp4", degrees)
    ffmpeg("-i", tagged, "-frames:v", 1, tmp_path / "as-played.png")
    assert cv2.absdiff(cv2.imread(str(tmp_path / "as-played.png")), drive(1)[0]).mean() < 6
    assert_follows_the_car(results_of(tagged))


def test_pixels_that_are_not_square_are_stretched_as_a_player_does(tmp_path):
    squeezed = encode(tmp_path / "a.mp4", [cv2.resize(image, (480, 360)) for image in drive()])
    ffmpeg("-i", squeezed, "-c", "copy", "-aspect", "16:9", tmp_path / "wide.mp4")
    assert_follows_the_car(results_of(tmp_path / "wide.mp4"))


def test_time_comes_from_the_timestamps_of_a_variable_rate(tmp_path):
    times = [5000 + 20 * n if n < 25 else 5500 + 100 * (n - 25) for n in range(50)]
    results = results_of(encode(tmp_path / "a.mkv", drive(), times))
    assert [result.time for result in results] == pytest.approx([t / 1000 - 5 for t in times])


def test_timestamps_that_start_again_or_are_missing(tmp_path):
    images = drive()
    halves = [encode(tmp_path / f"{n}.ts", images[n : n + 25]).read_bytes() for n in (0, 25)]
    (tmp_path / "joined.ts").write_bytes(b"".join(halves))
    for path in (tmp_path / "joined.ts", encode(tmp_path / "raw.h264", images)):
        results = results_of(path)
        assert_follows_the_car(results)
        assert [result.time for result in results] == pytest.approx(np.arange(50) / 25)


def test_a_wrong_frame_count_and_an_absurd_rate_are_read_to_the_end(tmp_path):
    path = encode(tmp_path / "a.avi", drive(), times=list(range(50)))
    data = bytearray(path.read_bytes())
    length_field = data.index(b"strh") + 40
    data[length_field : length_field + 4] = (7).to_bytes(4, "little")
    path.write_bytes(data)
    assert open_recording(path).frame_count == 7
    assert len(results_of(path)) == 50


@given(st.lists(st.none() | st.floats(-1e6, 1e6), min_size=2, max_size=50))
def test_the_clock_only_goes_on(timestamps):
    times = list(map(StreamClock(25).tick, timestamps))
    assert times[0] == 0 and all(a < b for a, b in pairwise(times))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
@pytest.mark.parametrize("harm", ["cut", "overwritten"])
def test_damage_is_named_after_all_that_decodes(tmp_path, name, harm):
    random = np.random.default_rng(0)
    noisy = [cv2.add(image, random.integers(0, 30, image.shape, np.uint8)) for image in drive()]
    path = encode(tmp_path / name, noisy, **({"movflags": "+faststart"} if "mp4" in name else {}))
    data, middle = path.read_bytes(), path.stat().st_size * 6 // 10
    path.write_bytes(
        data[:middle] + (b"" if harm == "cut" else bytes(9000) + data[middle + 9000 :])
    )
    frames = []
    with pytest.raises(SourceError, match=r"is damaged near frame \d+"):
        frames += open_recording(path).frames()
    assert len(frames) >= (15 if harm == "cut" else 35)


def test_a_strange_path_and_a_tag_that_is_not_utf8_change_nothing(tmp_path):
    clean = encode(tmp_path / "a.mp4", drive())
    ffmpeg("-i", clean, "-c", "copy", "-metadata", "title=XXXX", tmp_path / "b.mov")
    strange = tmp_path / "Hof 門 100%d: rtsp.MOV"
    strange.write_bytes((tmp_path / "b.mov").read_bytes().replace(b"XXXX", b"\xff\xfe\xe9\x80"))
    assert results_of(strange) == results_of(clean)


def test_an_image_folder_is_read_in_natural_order(tmp_path):
    for index, image in enumerate(drive()):
        cv2.imwrite(str(tmp_path / f"shot{index}.{('jpg', 'PNG')[index % 2]}"), image[:359, :639])
    (tmp_path / "._shot0.jpg").write_bytes(b"resource fork")
    assert_follows_the_car(results_of(tmp_path))


def test_a_mot_sequence_gives_its_frame_rate_and_a_damaged_image_is_named(tmp_path):
    (tmp_path / "img1").mkdir()
    (tmp_path / "seqinfo.ini").write_bytes(
        b"\xef\xbb\xbf[Sequence]\r\nimDir=img1\r\nframeRate=10\r\n"
    )
    for index, image in enumerate(drive(4), 1):
        cv2.imwrite(str(tmp_path / "img1" / f"{index:06}.jpg"), image)
    (tmp_path / "img1" / "000002.jpg").write_bytes(b"")
    frames = []
    with pytest.raises(SourceError, match=r"000002\.jpg"):
        frames += open_recording(tmp_path).frames()
    assert [(info.number, info.time) for info, _ in frames] == [(1, 0), (3, 0.2), (4, 0.3)]


@pytest.mark.parametrize("side", [8200, 14000])
def test_a_huge_image_is_refused_before_it_is_decoded(tmp_path, monkeypatch, side):
    Image.new("1", (side, side)).save(tmp_path / "1.png")
    monkeypatch.delattr("cv2.imdecode")
    with pytest.raises(SourceError, match="over the limit of 8192x8192"):
        next(open_recording(tmp_path).frames())


def test_what_is_no_video_is_refused_at_once(tmp_path):
    (tmp_path / "notes.txt").write_text("some words\n" * 500)
    (tmp_path / "junk.mp4").write_bytes(b"junk" * 500)
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "folder").mkdir()
    with wave.open(str(tmp_path / "sound.wav"), "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))
    causes = {
        "notes.txt": "no video",
        "junk.mp4": "not a video",
        "empty.mp4": "empty",
        "folder": "no images",
        "sound.wav": "no video",
        "missing.mp4": "No such file",
    }
    for name, cause in causes.items():
        with pytest.raises(SourceError, match=f"{name}.*{cause}"):
            open_recording(tmp_path / name)


@pytest.mark.parametrize("size", [(2, 2), (16, 900), (900, 16)])
def test_odd_shapes_give_a_result_for_every_frame(tmp_path, size):
    images = [cv2.resize(image, size) for image in drive(30)]
    assert len(results_of(encode(tmp_path / "a.mp4", images))) == 30
