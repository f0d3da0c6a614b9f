"""The paper's threshold policy, and its baselines. They count frames, as the paper does."""

from math import inf

from afss.engine.paper.estimators import CUT_SCORE
from afss.engine.records import Action, Decision, Observation, Tracks
from afss.engine.wording import suggestion

SCENE_THRESHOLDS = {
    "static": (0.003, 0.001),
    "traffic": (0.012, 0.006),
    "drone": (0.060, 0.030),
    "sports": (0.150, 0.050),
}
"""Table 1: `high` and `low` by the type of scene."""


class RefreshingPolicy:
    """FULL on the first frame and `refresh` frames after the last FULL, whatever else it does."""

    def __init__(self, refresh: int) -> None:
        if refresh < 1:
            raise ValueError("refresh must be at least 1")
        self.refresh = refresh
        self._since_full = inf

    def decide(self, seen: Observation, tracks: Tracks, price: float) -> Decision:
        self._since_full += 1
        action = Action.FULL if self._since_full >= self.refresh else self._choose(seen)
        if action is Action.FULL:
            self._since_full = 0
        return Decision(action)

    def _choose(self, seen: Observation) -> Action:
        raise NotImplementedError


class UniformPolicy(RefreshingPolicy):
    """FULL on one frame in `refresh`, and SKIP on the others."""

    def __init__(self, refresh: int = 5) -> None:
        super().__init__(refresh)

    def _choose(self, seen: Observation) -> Action:
        return Action.SKIP


class ThresholdPolicy(RefreshingPolicy):
    """Eq. 5: FULL from a score of `high`, WARP from `low`, and SKIP below.

    `scene` gives the thresholds that are not set. Raising them saves detections and loses objects.
    """

    def __init__(
        self,
        scene: str = "traffic",
        high: float | None = None,
        low: float | None = None,
        refresh: int = 12,
    ) -> None:
        super().__init__(refresh)
        if scene.lower() not in SCENE_THRESHOLDS:
            raise ValueError(f"scene {scene!r} is unknown; {suggestion(scene, SCENE_THRESHOLDS)}")
        usual_high, usual_low = SCENE_THRESHOLDS[scene.lower()]
        self.high = usual_high if high is None else high
        self.low = usual_low if low is None else low
        if not 0 <= self.low <= self.high <= 1 or not self.high:
            raise ValueError(
                f"low ({self.low}) and high ({self.high}) must be in that order, from 0 to 1"
            )

    def _choose(self, seen: Observation) -> Action:
        if is_scene_cut(seen) or seen.score >= self.high:
            return Action.FULL
        return Action.WARP if seen.score >= self.low else Action.SKIP


def is_scene_cut(seen: Observation) -> bool:
    return seen.cut or seen.score > CUT_SCORE
