"""Searches for the weights of `RewardPolicy` that earn the most reward, with CMA-ES."""

from collections.abc import Callable, Sequence
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from cmaes import CMA

from afss.engine.errors import UsageError
from afss.engine.geometry import Array
from afss.engine.policies.reward import WEIGHT_COUNT, RewardPolicy
from afss.engine.training.episodes import Episode
from afss.engine.training.replay import Score, play

MIN_EPISODE_SECONDS = 4.0
_HELD_OUT_EVERY = 4
# One pass on another frame moves an episode's reward more than a small step in the weights does.
# A large population averages that out, where the usual dozen would follow it.
_POPULATION, _EPISODES_PER_GENERATION = 32, 3
_FIRST_STEP = 0.25
# In points of reward. It keeps a weight that the footage says nothing about from drifting.
_WEIGHT_DECAY = 1.5
_MAX_LATE_START_BATCHES = 3


class Trained(NamedTuple):
    weights: Array
    before: Score
    after: Score
    is_held_out: bool
    """Whether those scores are from episodes that the search did not see."""


def train(
    episodes: Sequence[Episode],
    cost_weight: float,
    generations: int,
    seed: int,
    progress: Callable[[int], None] = lambda generation: None,
) -> Trained:
    """Each episode's camera has a `RewardPolicy`. The same arguments give the same weights."""
    seen, held_out = split(episodes)
    rng, untrained = np.random.default_rng(seed), np.zeros(WEIGHT_COUNT)
    optimiser = CMA(untrained.copy(), _FIRST_STEP, seed=seed, population_size=_POPULATION)
    means, turns = [], cycle(rng.permutation(len(seen)))
    for generation in range(generations):
        # All candidates meet the same episodes, so that only their weights set them apart.
        chosen = [seen[index] for index in islice(turns, min(len(seen), _EPISODES_PER_GENERATION))]
        trials = [(episode, int(rng.choice(_starts(episode)))) for episode in chosen]
        losses = []
        for _ in range(_POPULATION):
            weights = optimiser.ask()
            reward = _mean_score(trials, weights).reward(cost_weight)
            losses.append((weights, _WEIGHT_DECAY * float(weights @ weights) - reward))
        optimiser.tell(losses)
        means.append(optimiser.mean.copy())
        progress(generation + 1)
    # The best candidate was mostly lucky, and the last mean still wanders.
    weights = np.mean(means[generations // 2 :], axis=0)
    before, after = (evaluate(held_out or seen, each) for each in (untrained, weights))
    return Trained(weights, before, after, bool(held_out))


def split(episodes: Sequence[Episode]) -> tuple[list[Episode], list[Episode]]:
    """Those to train on, and those to check the result on."""
    seen = [episode for episode in episodes if _seconds(episode) >= MIN_EPISODE_SECONDS]
    if not seen:
        raise UsageError(f"training needs at least {MIN_EPISODE_SECONDS:g} s of one video")
    held_out = seen[_HELD_OUT_EVERY - 1 :: _HELD_OUT_EVERY]
    del seen[_HELD_OUT_EVERY - 1 :: _HELD_OUT_EVERY]
    if not any(len(ids) for episode in seen for ids, _ in episode.reference.values()):
        raise UsageError("the detector tracks nothing to train on; check --model and --classes")
    return seen, held_out


def evaluate(episodes: Sequence[Episode], weights: Array) -> Score:
    return _mean_score([(each, start) for each in episodes for start in _starts(each)], weights)


def _seconds(episode: Episode) -> float:
    return episode.batches[-1].frames[-1].time - episode.batches[0].frames[0].time


def _starts(episode: Episode) -> range:
    """A later start moves every pass to other frames, which makes more of little footage."""
    return range(min(len(episode.batches) // 3, _MAX_LATE_START_BATCHES) + 1)


def _mean_score(trials: Sequence[tuple[Episode, int]], weights: Array) -> Score:
    scores = []
    for episode, start in trials:
        policy = episode.camera.policy
        assert isinstance(policy, RewardPolicy)
        scores.append(play(episode, policy.with_weights(weights), start))
    return Score(*np.mean(scores, axis=0).tolist())
