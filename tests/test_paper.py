"""The published method: its estimators, policies, feature warp and presets."""

import pickle
import subprocess
import sys
from itertools import islice

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import afss
from afss.config.cameras import model_for, plan_cameras
from afss.config.loading import load_config
from afss.config.presets import PAPER_PRESETS
from afss.config.settings import Config
from afss.demo.scenes import SCENES
from afss.engine.camera import WARP_LONG_SIDE
from afss.engine.capture.sampler import Sampler
from afss.engine.components import build
from afss.engine.detectors.canvas import compose
from afss.engine.detectors.model import Model
from afss.engine.detectors.store import prepare_model
from afss.engine.errors import UsageError
from afss.engine.geometry import iou
from afss.engine.inline import run_inline
from afss.engine.paper import cnn, mlp
from afss.engine.paper.cloning import class_weights
from afss.engine.paper.feature_warp import read_features
from afss.engine.paper.shifting import phase_shift, sampled
from afss.engine.records import Action, Decision, Observation, Region, Tracks
from afss.engine.stages.detecting import DetectRequest, detect
from afss.engine.video.files import open_recording
from afss.engine.weights import load_weights, save_weights
from afss.evaluation.accuracy import score, track_rows
from afss.evaluation.labels import read_labels
from afss.results.frames import frame_results
from tests.support import DEMO_MODEL, run_afss
from tests.videos import picture_of

IMAGE = next(SCENES["static"].frames())[0]


def shifted(image, dx, dy):
    matrix = np.array([[1, 0, dx], [0, 1, dy]], float)
    return cv2.warpAffine(image, matrix, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def observed(name, images):
    estimator = build("estimator", name)
    return [estimator.observe(picture_of(image), 0.0) for image in images]


def actions(policy, scores):
    policy = build("policy", policy)
    seen = [Observation(0.0, (640, 360), value) for value in scores]
    return "".join(policy.decide(one, Tracks.none(one), 1.0).action[0] for one in seen)


@pytest.fixture(scope="module")
def model():
    return prepare_model(DEMO_MODEL, "fp32", 640)


@pytest.fixture(scope="module")
def detector(model):
    return model.load()


def test_the_difference_is_the_mean_luma_change_with_its_moving_average():
    levels = [100, 120, 120, 200]
    seen = observed("difference", [np.full((90, 160, 3), level, np.uint8) for level in levels])
    first = 0.7 * 20 / 255
    expected = [0, first, 0.3 * first, 0.09 * first + 0.7 * 80 / 255]
    assert [one.score for one in seen] == pytest.approx(expected, abs=1 / 255)
    assert [one.cut for one in seen] == [True, False, False, True]


@pytest.mark.parametrize("name", ["difference", "farneback", "cnn"])
def test_scores_rise_with_motion(name):
    still, slow, fast = (observed(name, [IMAGE, shifted(IMAGE, d, 0)])[1].score for d in (0, 2, 8))
    assert still < 0.001 < slow < fast / 1.5


def test_the_shipped_cnn_follows_flow_on_scenes_that_it_never_saw():
    assert sum(array.size for array in cnn.shipped_weights().values()) == 23_969
    scores = {"cnn": [], "farneback": []}
    for scene in SCENES.values():
        images = [image for image, _ in islice(scene.frames(), 12)]
        for name, values in scores.items():
            values += [seen.score for seen in observed(name, images)]
    assert np.corrcoef(*scores.values())[0, 1] > 0.9


@pytest.mark.parametrize(
    ("policy", "scores", "expected"),
    [
        ("threshold", [0, 0.0059, 0.006, 0.0119, 0.012, 0], "FSWWFS"),
        ({"type": "threshold", "refresh": 3}, [0, 0, 0.007, 0, 0.02, 0, 0, 0], "FSWFFSSF"),
        ({"type": "threshold", "scene": "Drone"}, [0, 0.029, 0.03, 0.06], "FSWF"),
        ({"type": "threshold", "high": 0.9, "low": 0.1}, [0, 0.2, 0.21], "FWF"),
        ("uniform", [0.5] * 11, "FSSSSFSSSSF"),
        ("mlp", [0] * 13 + [0.009, 0.03, 0.5], "F" + "S" * 11 + "FWFF"),
    ],
)
def test_policies(policy, scores, expected):
    assert actions(policy, scores) == expected


@pytest.mark.parametrize(
    ("role", "choice", "message"),
    [
        ("policy", {"type": "threshold", "scene": "trafic"}, "did you mean 'traffic'"),
        ("policy", {"type": "threshold", "high": 0.001}, "in that order"),
        ("policy", {"type": "uniform", "refresh": 0}, "at least 1"),
        ("policy", {"type": "mlp", "weights": "absent.npz"}, "cannot read absent.npz"),
        ("policy", {"type": "mlp", "weights": str(cnn.SHIPPED)}, "another kind"),
        ("estimator", {"type": "difference", "alpha": 0}, "alpha"),
    ],
)
def test_bad_options_are_named(role, choice, message):
    with pytest.raises(UsageError, match=message):
        build(role, choice)


def test_the_shipped_policy_has_803_parameters_and_imitates_its_teacher():
    weights = load_weights(mlp.SHIPPED, mlp.KIND, mlp.SHAPES)
    assert sum(array.size for name, array in weights.items() if name != "refresh") == 803
    scores = 0.008 * np.exp(np.sin(np.arange(600) / 17))
    pairs = zip(actions("mlp", scores), actions("threshold", scores), strict=True)
    assert np.mean([student == teacher for student, teacher in pairs]) > 0.85


def test_a_weights_file_must_be_plain_current_and_small(tmp_path):
    good = load_weights(mlp.SHIPPED, mlp.KIND, mlp.SHAPES)
    (tmp_path / "pickle.npz").write_bytes(pickle.dumps(good))
    np.savez(tmp_path / "object.npz", version=1, kind="policy", **good | {"bias1": np.array([{}])})
    np.savez(tmp_path / "newer.npz", version=2, kind="policy", **good)
    np.savez_compressed(tmp_path / "huge.npz", zeros=np.zeros(1 << 20))
    save_weights(tmp_path / "nan.npz", mlp.KIND, good | {"bias2": np.full(3, np.nan)})
    causes = {"pickle": "zip", "object": "pickle", "newer": "is 2", "huge": "MiB", "nan": "bias2"}
    for name, cause in causes.items():
        with pytest.raises(UsageError, match=rf"is not a policy file \(.*{cause}"):
            build("policy", {"type": "mlp", "weights": str(tmp_path / f"{name}.npz")})


def test_class_weights_even_out_the_actions():
    assert class_weights(np.array([0] + [2] * 5)).tolist() == [2, 0, 0.4]


def test_train_fits_the_thresholds_that_it_is_given(scene_videos, tmp_path):
    out = tmp_path / "site.npz"
    command = ["train", *scene_videos.values(), "-o", out, "--high", 0.004, "--low", 0.001]
    done = run_afss(*command, "--refresh", 7)
    assert done.returncode == 0, done.stderr
    trained = {"type": "mlp", "weights": str(out)}
    assert actions(trained, [0] * 8) == "FSSSSSSF"
    assert actions(trained, [0.0022] * 16).count("W") >= 11
    assert actions(trained, [0.0055] * 16).count("F") >= 14
    again = run_afss(*command)
    assert (again.returncode, "--overwrite" in again.stderr) == (2, True)
    missing = run_afss("train", tmp_path / "absent.mp4", "-o", tmp_path / "other.npz")
    assert (missing.returncode, missing.stderr.count("\n")) == (1, 1)


@given(st.floats(-25, 25), st.floats(-15, 15))
def test_phase_correlation_finds_a_known_shift(dx, dy):
    before, after = (
        picture_of(image).luma(320) for image in (IMAGE, shifted(IMAGE, 2 * dx, 2 * dy))
    )
    assert phase_shift(before, after) == pytest.approx((dx, dy), abs=0.2)


def test_a_blank_picture_has_no_shift():
    assert phase_shift(*np.zeros((2, 45, 80), np.uint8)) == (0, 0)


def test_sampling_is_bilinear_with_zeros_outside():
    values = np.array([[[4.0, 8.0], [12.0, 16.0]]])
    x, y = np.array([[0, 0.25, 0.5, -0.5, 1.5, 9, -9]]), np.array([[0, 0, 0.5, 0, 1, 0, 0]])
    assert sampled(values, x, y).tolist() == [[[4, 5, 10, 2, 8, 0, 0]]]


def overlap_error_bound(error, width, height):
    """The paper's Eq. 14: the most IoU that a box loses when its shift is wrong by `error`."""
    return 2 * (abs(error[0]) + abs(error[1])) / min(width, height)


@given(st.floats(-60, 60), st.floats(-60, 60), st.floats(2, 300), st.floats(2, 300))
def test_the_error_bound_holds_for_any_box(dx, dy, width, height):
    box = np.array([[0, 0, width, height]])
    loss = 1 - iou(box, box + np.tile([dx, dy], 2))[0, 0]
    assert loss <= overlap_error_bound((dx, dy), width, height) + 1e-6


WHOLE = Decision(Action.FULL)
PART = Decision(Action.FULL, (Region((200, 0, 640, 360), 640),))


@pytest.mark.parametrize(
    ("name", "decision", "shift"),
    [
        ("phase", WHOLE, (0, 0)),
        ("phase", WHOLE, (13, -7)),
        ("phase", PART, (-11, 6)),
        ("dense", WHOLE, (9, 5)),
    ],
)
def test_the_head_finds_the_objects_where_a_known_shift_put_them(
    model, detector, name, decision, shift
):
    picture, seen = picture_of(IMAGE), Observation(0.0, (640, 360), 0.0)
    request = DetectRequest(
        compose(picture, decision, model.sizes), None, read_features=read_features
    )
    (look,) = detect(request, detector).looks
    warper = build("warper", name).for_model(model)
    warper.anchor(picture.luma(WARP_LONG_SIDE), seen, look)
    # Half way first: the second shift must count from the FULL frame, not from this one.
    for share in (0.5, 1):
        warper = pickle.loads(pickle.dumps(warper))
        moved = picture_of(shifted(IMAGE, *np.multiply(shift, share)))
        warped = warper.warp(moved.luma(WARP_LONG_SIDE), seen)
    boxes = look.detections.boxes[look.detections.scores > 0.5]
    overlap = iou(boxes + shift * 2, warped.boxes).max(axis=1)
    assert len(boxes) >= 3
    if shift == (0, 0):
        assert overlap.min() > 0.99
    else:
        assert overlap.mean() > max(0.85, iou(boxes + shift * 2, boxes).max(axis=1).mean() + 0.2)


class Blind:
    classes = ("thing",)

    def detect(self, image):
        return afss.Detections.empty()


def test_a_detector_without_features_is_refused_before_the_run(scene_videos):
    with pytest.raises(UsageError, match=r"Blind exposes no feature maps.*`none`"):
        afss.track(scene_videos["low"], preset="paper-balanced", detector=Blind())
    (plan,) = plan_cameras(load_config(None, ["a.mp4"], preset="paper-balanced", warper="none"))
    assert plan.for_model(Model.of(Blind())).warper.warp(IMAGE, None) is None


@pytest.mark.parametrize(
    ("top_level", "presets", "is_pinned"),
    [
        (None, ["paper-full", None], False),
        (None, ["paper-full", "paper-mlp"], True),
        ("paper-full", ["fast", None], True),
    ],
)
def test_one_cameras_preset_leaves_the_others_model_alone(top_level, presets, is_pinned):
    cameras = {f"c{n}": {"source": "a.mp4", "preset": preset} for n, preset in enumerate(presets)}
    config = Config(cameras=cameras, preset=top_level, model=DEMO_MODEL)
    model = model_for(config, plan_cameras(config))
    assert (model.precision == "FP32, as the settings ask") == is_pinned


@pytest.mark.parametrize("preset", PAPER_PRESETS)
def test_presets_are_pinned_to_the_paper(preset):
    config = load_config(None, ["a.mp4"], preset=preset, model=DEMO_MODEL)
    (plan,) = plan_cameras(config)
    model = model_for(config, [plan])
    assert (model.network.facts.precision, model.sizes.long_side) == ("fp32", 640)
    assert (plan.camera.max_delay, plan.camera.sample_interval) == (0, 0)
    tracker = {"high": 0.5, "low": 0.1, "lost_frames": 30, "plain": True}
    assert tracker.items() <= plan.settings.tracker.items()
    refresh = {"full": 1, "skip5": 5, "conservative": 15, "aggressive": 8}.get(preset[6:], 12)
    assert actions(plan.settings.policy, [0] * 20).index("F", 1) == refresh


def test_the_learned_parts_and_the_feature_warp_import_no_torch():
    code = (
        "import sys; from afss.engine.components import build; from afss.engine.paper import "
        "cnn; cnn.shipped_weights(); build('policy', 'mlp'); build('warper', 'phase'); "
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], timeout=120).returncode == 0


def test_the_actors_run_the_method_and_agree_with_one_process(scene_videos, model, detector):
    policy = {"high": 0.02, "low": 0.0005, "refresh": 4}
    video = scene_videos["low"]
    session = afss.track(video, preset="paper-balanced", model=DEMO_MODEL, policy=policy)
    results = list(session)
    assert {result.action for result in results} >= {Action.FULL, Action.WARP}
    assert score(track_rows(results), read_labels(video.with_suffix(".gt.txt")).truth).mota > 0.85
    camera = session.site.running["low"]
    runs = Sampler(camera, 640).batches(islice(open_recording(video).frames(), 50))
    outcomes = run_inline(camera, runs, detector, model.sizes)
    inline = [r for each in outcomes for r in frame_results("low", each.tracked, model.classes)]
    assert inline == results[:50]
