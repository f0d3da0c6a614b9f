"""Training on the reward: the cached pass, its replay, the search and the command."""

from dataclasses import replace

import numpy as np
import pytest

from afss.config.loading import load_config
from afss.demo.scenes import Scene, write_scene
from afss.engine.capture.sampler import Sampler
from afss.engine.components import build
from afss.engine.detectors.canvas import Canvas, Tile
from afss.engine.detectors.store import prepare_model
from afss.engine.errors import UsageError
from afss.engine.inline import run_inline
from afss.engine.paper import mlp
from afss.engine.policies import reward
from afss.engine.policies.fixed import FixedRatePolicy
from afss.engine.policies.need import NeedPolicy
from afss.engine.records import Action, Detections, Tracks
from afss.engine.training import episodes, search
from afss.engine.training.replay import agreement, play, recalled, scored
from afss.engine.video.files import open_recording
from afss.engine.weights import load_weights, save_weights
from afss.training import record
from tests.support import run_afss

PACE, ZOOM, SURVEY = np.eye(reward.WEIGHT_COUNT)[[0, len(reward.FEATURES), -1]]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    scene = Scene("walk", seed=31, objects=4, speeds=(90.0,), fps=10)
    return write_scene(scene, tmp_path_factory.mktemp("training"), 5)[0]


@pytest.fixture(scope="module")
def episode(video, demo_model):
    ((only,),) = record([video], load_config(model=demo_model))
    return only


def weighted(weights):
    return reward.RewardPolicy().with_weights(weights)


def test_a_replay_gives_what_the_real_detector_gives(episode, video, demo_model):
    detector = prepare_model(demo_model).load()
    for policy, tolerance in ((FixedRatePolicy(2), 1e-6), (NeedPolicy(), 0.15)):
        camera = replace(episode.camera, policy=policy)
        batches = Sampler(camera, episode.sizes.long_side).batches(open_recording(video).frames())
        real = scored(episode, list(run_inline(camera, batches, detector, episode.sizes)))
        assert real.accuracy > 70
        assert play(episode, policy) == pytest.approx(real, rel=tolerance)


def test_the_reference_has_every_frame(episode):
    assert sorted(episode.reference) == list(range(1, 51))
    assert len(episode.views) == 25


def test_a_recalled_look_has_only_whole_objects_at_its_zoom():
    boxes = np.array([[10, 10, 30, 30], [90, 10, 120, 30], [200, 10, 220, 30]], float)
    near = Detections(boxes, np.ones(3), np.zeros(3, int), np.zeros((3, 18)))
    views = episodes.Views([160.0, 640.0], [Detections.empty(), near])

    def found(side, frame=1):
        canvas = Canvas(np.empty(0), [Tile((0, 0, 100, 100), (0, 0, side, side))], (640, 360))
        return recalled(views, canvas, frame).detections.boxes.tolist()

    assert (found(100), found(25)) == ([[10, 10, 30, 30]], [])
    assert sum(len(found(50, frame)) for frame in range(90)) == pytest.approx(30, abs=2)


@pytest.mark.parametrize(
    ("ids", "shift", "expected"),
    [
        ([[7], [7], [7], [7]], 0, 1),
        ([[7], [7], [8], [8]], 0, 1 / 2),
        ([[7], [7], [], []], 0, 2 / 3),
        ([[7, 8]] * 4, 0, 2 / 3),
        ([[7]] * 4, 10, 1 / 2),
        ([[7]] * 4, 30, 0),
        ([[]] * 4, 0, 0),
    ],
)
def test_agreement_counts_switches_misses_strays_and_loose_boxes(ids, shift, expected):
    def frame(ids, x):
        return np.array(ids, int), np.tile([x, 0.0, x + 30, 30], (len(ids), 1))

    frames = {number: frame(each, shift) for number, each in enumerate(ids)}
    assert agreement(frames, dict.fromkeys(frames, frame([1], 0)), 0) == pytest.approx(expected)


def test_the_weights_scale_the_default_policy(episode):
    default = play(episode, NeedPolicy(object_pixels=26))
    assert play(episode, weighted(0 * PACE)) == default
    assert play(episode, weighted(PACE)).cost > default.cost > play(episode, weighted(-PACE)).cost
    assert play(episode, weighted(-ZOOM)).cost < default.cost
    assert play(episode, weighted(np.log(2) * SURVEY)) == play(
        episode, NeedPolicy(object_pixels=26, survey_seconds=3)
    )
    assert play(episode, weighted(1e30 * PACE)) == play(episode, weighted(2 * PACE))


def test_the_shipped_policy_heeds_the_price(episode):
    def looks(price):
        policy = build("policy", "reward")
        observations = [sample.seen for batch in episode.batches for sample in batch.samples]
        decisions = [policy.decide(seen, Tracks.none(seen), price) for seen in observations]
        assert all(decision.need is not None for decision in decisions)
        return sum(decision.action is Action.FULL for decision in decisions)

    assert looks(0.5) > looks(1) > looks(4)


def test_the_search_follows_the_reward(episode):
    thrifty, lavish = (search.train([episode], weight, 3, seed=1) for weight in (100, 0))
    assert thrifty.after.cost < thrifty.before.cost
    assert thrifty.after.reward(100) > thrifty.before.reward(100)
    assert lavish.after.accuracy > thrifty.after.accuracy


def test_held_out_episodes_are_not_trained_on(episode):
    many = [replace(episode) for _ in range(9)]
    seen, held_out = search.split(many)
    assert (len(seen), len(held_out)) == (7, 2)
    assert {*map(id, seen + held_out)} == {*map(id, many)}


def test_footage_that_teaches_nothing_is_refused(episode):
    with pytest.raises(UsageError, match="at least 4 s"):
        search.split([replace(episode, batches=episode.batches[:1])])
    with pytest.raises(UsageError, match="tracks nothing"):
        search.split([replace(episode, reference={1: (np.empty(0), np.empty((0, 4)))})])


@pytest.mark.parametrize(("limit", "value"), [("MAX_SAMPLES", 5), ("MAX_READING_SECONDS", 0)])
def test_reading_stops_at_its_limits(video, demo_model, monkeypatch, limit, value):
    monkeypatch.setattr(episodes, limit, value)
    ((cut,),) = record([video], load_config(model=demo_model))
    assert 0 < len(cut.reference) < 20


def test_a_wrong_file_is_named(tmp_path):
    save_weights(tmp_path / "short.npz", reward.KIND, {"weights": np.zeros(3)})
    for policy, path, cause in (
        ("reward", mlp.SHIPPED, "another kind"),
        ("mlp", reward.SHIPPED, "another kind"),
        ("reward", tmp_path / "short.npz", "damaged"),
    ):
        with pytest.raises(UsageError, match=cause):
            build("policy", {"type": policy, "weights": str(path)})


def test_the_command_repeats_a_seed_and_its_config_runs(episode, video, demo_model, tmp_path):
    out = tmp_path / "site.npz"
    options = ["--model", demo_model, "--generations", 1, "--seed", 4, "--cost-weight", 9]
    done = run_afss("train", video, "--method", "reward", "-o", out, *options)
    assert done.returncode == 0, done.stderr
    stored = load_weights(out, reward.KIND, {"weights": PACE.shape})["weights"]
    assert stored == pytest.approx(search.train([episode], 9, 1, seed=4).weights, abs=1e-6)
    (tmp_path / "site.yaml").write_text(done.stdout.splitlines()[-1])
    policy = build("policy", load_config(tmp_path / "site.yaml").policy)
    assert play(episode, policy) == play(episode, weighted(stored))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--classes", "car"], "--classes needs --method reward"),
        (["--method", "reward", "--scene", "drone"], "--scene needs --method clone"),
        (["--method", "reward", "--cost-weight", "nan"], "--cost-weight"),
    ],
)
def test_the_command_refuses_what_it_would_ignore(video, tmp_path, options, cause):
    done = run_afss("train", video, "-o", tmp_path / "site.npz", *options)
    assert (done.returncode, cause in done.stderr, done.stderr.count("\n")) == (2, True, 1)
