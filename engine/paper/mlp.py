"""The paper's PolicyMLP: 7 features, two hidden layers and 803 parameters. It runs on NumPy."""

from collections import deque
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from afss.engine.geometry import Array
from afss.engine.paper.thresholds import RefreshingPolicy, is_scene_cut
from afss.engine.records import Action, Decision, Observation, Tracks
from afss.engine.weights import load_weights

KIND = "policy"
SHIPPED = Path(__file__).with_name("mlp.npz")
ACTIONS = (Action.FULL, Action.WARP, Action.SKIP)
# The paper's own sum of 803 holds only without the first layer's 32 biases, so they are left out.
LAYERS = ((32, 7), (16, 32), (3, 16))
SHAPES: dict[str, tuple[int, ...]] = {
    **{f"weight{index}": shape for index, shape in enumerate(LAYERS)},
    **{f"bias{index}": shape[:1] for index, shape in enumerate(LAYERS) if index},
    "refresh": (),
}
_RECENT_FRAMES = 10


class Context:
    """What the network knows of the past."""

    def __init__(self) -> None:
        self._scores: deque[float] = deque(maxlen=_RECENT_FRAMES)
        self._since_full = self._warp_run = self._skip_run = 0

    def features(self, score: float) -> Array:
        """Take the next frame's score.

        Gives that score, the frames since FULL, the lengths of the current WARP and SKIP runs, the
        recent scores' mean and deviation, and the score's change.
        """
        change = score - self._scores[-1] if self._scores else 0.0
        self._scores.append(score)
        recent = np.array(self._scores)
        counts = self._since_full + 1, self._warp_run, self._skip_run
        return np.array([score, *counts, recent.mean(), recent.std(), change], np.float32)

    def note(self, action: Action) -> None:
        self._since_full = 0 if action is Action.FULL else self._since_full + 1
        self._warp_run = self._warp_run + 1 if action is Action.WARP else 0
        self._skip_run = self._skip_run + 1 if action is Action.SKIP else 0


def logits(weights: Mapping[str, Array], features: Array) -> Array:
    """Eqs. 6 to 8 for one row of features or many, with a column for each of `ACTIONS`."""
    values = features @ weights["weight0"].T
    for index in range(1, len(LAYERS)):
        values = np.maximum(values, 0) @ weights[f"weight{index}"].T + weights[f"bias{index}"]
    return values


class MlpPolicy(RefreshingPolicy):
    """`weights` is a file from `afss train`. The forced refresh and scene cuts overrule it."""

    def __init__(self, weights: str = str(SHIPPED), refresh: int | None = None) -> None:
        self._weights = load_weights(Path(weights).expanduser(), KIND, SHAPES)
        super().__init__(int(self._weights["refresh"]) if refresh is None else refresh)
        self._context = Context()
        self._features = np.empty(0, np.float32)

    def decide(self, seen: Observation, tracks: Tracks, price: float) -> Decision:
        self._features = self._context.features(seen.score)
        decision = super().decide(seen, tracks, price)
        self._context.note(decision.action)
        return decision

    def _choose(self, seen: Observation) -> Action:
        if is_scene_cut(seen):
            return Action.FULL
        return ACTIONS[logits(self._weights, self._features).argmax()]
