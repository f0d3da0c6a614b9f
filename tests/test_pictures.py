"""Pictures have the orientation and the colours that FFmpeg shows."""

import cv2
import numpy as np
import pytest

from afss.engine.detectors.canvas import compose
from afss.engine.detectors.input_sizes import InputSizes
from afss.engine.records import Action, Decision
from afss.engine.video.files import open_recording
from afss.engine.video.picture import Picture
from tests.videos import annotated, encode, ffmpeg, with_display_matrix

SIDE = 32
BGR = [
    [(20, 20, 230), (20, 230, 20), (230, 20, 20), (10, 10, 10)],
    [(0, 255, 255), (255, 0, 255), (120, 150, 200), (245, 245, 245)],
]
PATCHES = np.array(BGR, np.uint8).repeat(SIDE, 0).repeat(SIDE, 1)


def patch_colours(image):
    return image[SIDE // 2 :: SIDE, SIDE // 2 :: SIDE].astype(int)


def as_ffmpeg_shows(path):
    ffmpeg("-i", path, "-frames:v", 1, "-pix_fmt", "rgb24", path.with_suffix(".png"))
    return patch_colours(cv2.imread(str(path.with_suffix(".png"))))


def assert_every_view_is_ffmpegs(path):
    wanted = as_ffmpeg_shows(path)
    info, frame = next(open_recording(path).frames())
    picture = Picture.from_frame(frame, info.size, 640)
    (canvas,) = compose(picture, Decision(Action.FULL), InputSizes(max(info.size)))
    for image in (picture.bgr(), picture.moved(1, 1).bgr(), canvas.rgb()[..., ::-1]):
        assert patch_colours(image) == pytest.approx(wanted, abs=4)
    assert as_ffmpeg_shows(annotated(path, path.parent)) == pytest.approx(wanted, abs=8)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_all_eight_orientations(tmp_path, degrees, mirrored):
    plain = encode(tmp_path / "a.mp4", [PATCHES] * 2, pixel_format="yuv444p")
    assert_every_view_is_ffmpegs(with_display_matrix(plain, tmp_path / "b.mp4", degrees, mirrored))


@pytest.mark.parametrize(
    "options",
    [
        "-pix_fmt yuv420p",
        "-pix_fmt yuv420p -colorspace bt709",
        "-pix_fmt yuvj420p -colorspace bt709",
        "-pix_fmt yuv422p -colorspace bt709",
        "-pix_fmt yuv420p -colorspace smpte240m",
        "-pix_fmt yuv420p10le -colorspace bt2020nc",
        "-pix_fmt yuv444p10le -colorspace bt2020nc -color_range pc",
        "-pix_fmt yuv420p -c:v ffv1 -colorspace bt709 -color_range pc",
        "-pix_fmt yuvj420p -c:v mjpeg",
        "-pix_fmt yuvj422p -c:v mjpeg",
        "-pix_fmt gray -c:v png",
        "-c:v libx264rgb",
        "-pix_fmt bgr0 -c:v ffv1 -colorspace bt709",
    ],
)
def test_each_colour_matrix_and_range(tmp_path, options):
    cv2.imwrite(str(tmp_path / "patches.png"), PATCHES)
    ffmpeg("-i", tmp_path / "patches.png", *options.split(), tmp_path / "a.mkv")
    assert_every_view_is_ffmpegs(tmp_path / "a.mkv")
