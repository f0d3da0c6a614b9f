from dataclasses import replace

import av
import cv2
import numpy as np
import pytest

from afss.demo.drawing import CLASSES, draw_background, draw_object
from afss.demo.scenes import SCENES, Scene, write_scene, write_video
from afss.evaluation.labels import read_labels


def motion_scores(name, seconds):
    lumas = [
        cv2.resize(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (80, 45), interpolation=cv2.INTER_AREA)
        for image, _ in SCENES[name].frames(seconds)
    ]
    return np.abs(np.diff(np.array(lumas, float), axis=0)).mean(axis=(1, 2)) / 255


def changed_box(before, after):
    rows, columns = np.nonzero((before != after).any(axis=2))
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


def test_the_seed_decides_every_byte(tmp_path):
    def written(scene, folder):
        return [path.read_bytes() for path in write_scene(scene, tmp_path / folder, 0.4)]

    first = written(SCENES["fast"], "first")
    assert written(SCENES["fast"], "again") == first
    other = written(replace(SCENES["fast"], seed=99), "other")
    assert other[0] != first[0] and other[1] != first[1]


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("box", [(20, 30, 110, 75), (50, 10, 80, 70)])
def test_an_object_fills_its_box(kind, box):
    background = draw_background((160, 120), 0)
    image = background.copy()
    assert draw_object(image, kind, box, 7) == pytest.approx(box)
    assert changed_box(background, image) == box


def test_an_object_may_leave_the_image():
    blank = np.zeros((60, 60, 3), np.uint8)
    image = blank.copy()
    draw_object(image, "ball", (70, 10, 110, 50), 0)
    assert not image.any()
    draw_object(image, "ball", (-20, 10, 20, 50), 0)
    assert changed_box(blank, image) == (0, 10, 20, 50)


def test_truth_matches_the_pixels_of_a_turning_bouncing_car():
    scene = Scene("one", seed=8, objects=1, speeds=(300,), size=(240, 160), noise=0)
    background = draw_background(scene.size, scene.seed)
    for image, truth in scene.frames(4):
        assert changed_box(background, image) == pytest.approx(truth.boxes[0], abs=1.5)


def test_objects_stay_in_view_and_never_jump():
    scene = SCENES["fast"]
    boxes = np.array([truth.boxes for _, truth in scene.frames(8)])
    assert (boxes >= 0).all() and (boxes[..., 2:] <= scene.size).all()
    assert np.abs(np.diff(boxes, axis=0)).max() < 2 * scene.speeds[0] / scene.fps


def test_scores_span_the_thresholds_of_the_paper():
    static, low, medium, fast = (motion_scores(n, 3) for n in ("static", "low", "medium", "fast"))
    assert static.max() < 0.002 < low.mean() < 0.006 < medium.mean() < 0.012 < fast.mean()
    phases = [np.median(part) for part in np.array_split(motion_scores("mixed", 12), 4)]
    assert min(phases[::2]) > 0.012 and max(phases[1::2]) < 0.002


def test_written_scene_is_camera_like_video_with_mot_truth(tmp_path):
    scene = Scene("small", objects=2, size=(240, 160), fps=10)
    video, labels = write_scene(scene, tmp_path, 4.5)
    with av.open(str(video)) as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.format.name) == ("h264", "yuv420p")
        assert not stream.codec_context.has_b_frames
        frames = list(container.decode(stream))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(45) / 10)
    assert [frame.time for frame in frames if frame.key_frame] == [0, 2, 4]

    image, truth = next(scene.frames())
    assert cv2.absdiff(frames[0].to_ndarray(format="bgr24"), image).mean() < 6
    rows = np.loadtxt(labels, delimiter=",")
    assert rows.shape == (90, 9) and (rows[:, 6:] == 1).all()
    assert rows[:2, :2].tolist() == [[1, 1], [1, 2]]
    assert rows[:2, 2:4] == pytest.approx(truth.boxes[:, :2] + 1, abs=0.01)
    assert read_labels(labels).truth[:2, 2:] == pytest.approx(truth.boxes, abs=0.02)


@pytest.mark.parametrize("images", [[], [np.zeros((33, 32, 3), np.uint8)]])
def test_unwritable_video_is_refused_before_a_file_appears(tmp_path, images):
    with pytest.raises(ValueError):
        write_video(tmp_path / "clip.mp4", images)
    assert not list(tmp_path.iterdir())
