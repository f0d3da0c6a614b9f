"""Behavioural cloning: fits PolicyMLP to the choices of a threshold policy."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from afss.engine.errors import UsageError
from afss.engine.geometry import Array
from afss.engine.paper.mlp import ACTIONS, LAYERS, Context, logits
from afss.engine.paper.thresholds import ThresholdPolicy
from afss.engine.records import Observation, Tracks

MIN_FRAMES = 100
EPOCHS = 50
_STEPS_PER_EPOCH = 100
_HELD_OUT_EVERY = 5


class Clone(NamedTuple):
    weights: dict[str, Array]
    shares: list[float]
    """Of each of `ACTIONS` among the teacher's choices."""
    agreement: float
    """With the teacher, on the fifth of the frames that was not trained on."""


def demonstrations(
    videos: Sequence[Sequence[Observation]], teacher: ThresholdPolicy
) -> tuple[Array, Array]:
    """The features of each frame but a video's first, and the index of the teacher's action."""
    rows, labels = [], []
    for video in videos:
        policy, context = deepcopy(teacher), Context()
        for index, seen in enumerate(video):
            features = context.features(seen.score)
            action = policy.decide(seen, Tracks.none(seen), 1.0).action
            context.note(action)
            if index:
                rows.append(features)
                labels.append(ACTIONS.index(action))
    return np.array(rows), np.array(labels, np.int64)


def class_weights(labels: Array) -> Array:
    """Eq. 9: each action that occurs weighs the same in the loss, however rare it is."""
    counts = np.bincount(labels, minlength=len(ACTIONS))
    return np.where(counts, len(labels) / (len(ACTIONS) * np.maximum(counts, 1)), 0)


def clone(videos: Sequence[Sequence[Observation]], teacher: ThresholdPolicy) -> Clone:
    """The same frames give the same weights."""
    if (frames := sum(map(len, videos))) < MIN_FRAMES + len(videos):
        raise UsageError(f"training needs over {MIN_FRAMES} frames, and these videos have {frames}")
    features, labels = demonstrations(videos, teacher)
    held_out = np.random.default_rng(0).permutation(len(labels)) % _HELD_OUT_EVERY == 0
    # Scores have a long tail, so their own deviation would blur the thresholds.
    units = np.array([teacher.high / 4, *[teacher.refresh / 4] * 3, *[teacher.high] * 3], "f")
    weights = _fitted(features[~held_out] / units, labels[~held_out])
    weights["weight0"] /= units
    weights["refresh"] = np.array(teacher.refresh)
    chosen = logits(weights, features[held_out]).argmax(axis=1)
    shares = np.bincount(labels, minlength=len(ACTIONS)) / len(labels)
    return Clone(weights, shares.tolist(), float((chosen == labels[held_out]).mean()))


def _fitted(features: Array, labels: Array) -> dict[str, Array]:
    import torch
    from torch import nn

    # More threads only wait for each other on a network this small.
    torch.set_num_threads(1)
    torch.manual_seed(0)
    layers = [nn.Linear(*shape[::-1], bias=index > 0) for index, shape in enumerate(LAYERS)]
    network = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
    loss = nn.CrossEntropyLoss(torch.tensor(class_weights(labels), dtype=torch.float32))
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    slowing = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, EPOCHS)
    rows, wanted = torch.from_numpy(features), torch.from_numpy(labels)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(labels)).split(max(16, len(labels) // _STEPS_PER_EPOCH)):
            optimiser.zero_grad()
            loss(network(rows[batch]), wanted[batch]).backward()
            optimiser.step()
        slowing.step()
    return arrays_of(layers)


def arrays_of(layers: Sequence[Any]) -> dict[str, Array]:
    """The parameters of torch layers, under the names that weights files use."""
    return {
        f"{name}{index}": values.detach().numpy()
        for index, layer in enumerate(layers)
        for name, values in layer.named_parameters()
    }
