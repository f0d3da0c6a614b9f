"""Cameras that shake or travel."""

import cv2
import numpy as np
import pytest

from afss.engine.capture.stabiliser import Stabiliser
from afss.engine.components import build
from tests.videos import (
    SIZE,
    as_frames,
    background,
    ids_in,
    outcomes_of,
    picture_of,
    results_in,
    staged,
)


def moved(image, dx, dy):
    shift = np.array([[1.0, 0, dx], [0, 1, dy]])
    return cv2.warpAffine(image, shift, SIZE, borderMode=cv2.BORDER_REFLECT)


def shakes(offsets, fps=25):
    stabiliser, found = Stabiliser(), []
    stabiliser.lock_on(picture_of(background()), 0)
    for index, offset in enumerate(offsets, 1):
        picture = picture_of(moved(background(), *offset))
        found.append(stabiliser.shake_of(picture, index / fps) if stabiliser.is_active else (0, 0))
    return stabiliser, np.array(found)


@pytest.mark.parametrize("seed", range(3))
def test_shake_is_measured_to_a_fraction_of_a_pixel(seed):
    offsets = np.random.default_rng(seed).uniform(-6.4, 6.4, (60, 2))
    stabiliser, found = shakes(offsets)
    assert stabiliser.is_active and np.abs(found - offsets).max() < 0.7


@pytest.mark.parametrize(
    "path", [[(3 * n, 0) for n in range(12)], [(4, 2)] * 40, [(0.15 * n, 0) for n in range(10)]]
)
def test_a_camera_that_travels_settles_or_drifts_is_let_go(path):
    stabiliser, found = shakes(path, fps=5)
    assert found[3].any() and not found[-1].any() and not stabiliser.is_active


@pytest.mark.usefixtures("demo_model")
def test_boxes_follow_shake_on_every_frame_and_the_detector_does_no_more():
    def car(n):
        return np.array([100 + 2 * n, 150, 200 + 2 * n, 200])

    def run(offsets):
        images = [moved(staged(("car", car(n))), *offset) for n, offset in enumerate(offsets)]
        outcomes = outcomes_of(as_frames(images))
        results = results_in(outcomes)
        assert ids_in(results) == {1}
        errors = [
            np.abs(r.tracks[0].box - car(r.frame - 1) - np.tile(offsets[r.frame - 1], 2)).mean()
            for r in results[10:]
        ]
        # Noticing the shake costs one look at the whole picture, in the first batch.
        return np.mean(errors), sum(outcome.detector_pixels for outcome in outcomes[1:])

    still_error, still_pixels = run(np.zeros((130, 2)))
    error, pixels = run(np.random.default_rng(0).uniform(-6.4, 6.4, (130, 2)))
    # The samples fall on other frames, which may take a pass or two more.
    assert error < still_error + 0.7 and pixels < still_pixels + 2 * 128 * 128


@pytest.mark.parametrize("kind", ["difference", "farneback", "cnn"])
def test_the_papers_estimators_can_subtract_a_pan(kind):
    def last_seen(ego_motion):
        estimator = build("estimator", {"type": kind, "ego_motion": ego_motion})
        pictures = (picture_of(moved(background(), 6 * n, 0)) for n in range(4))
        return [estimator.observe(picture, n / 25) for n, picture in enumerate(pictures)][-1]

    plain, subtracted = last_seen(False), last_seen(True)
    assert subtracted.score < plain.score / 3
    assert plain.shift == (0, 0) and subtracted.shift == pytest.approx((6, 0), abs=0.3)
