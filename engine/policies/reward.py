"""A policy whose pace and zoom are trained on accuracy minus cost. It runs on NumPy."""

from copy import copy
from dataclasses import replace
from math import exp, inf, log, sqrt
from pathlib import Path

import numpy as np

from afss.engine.geometry import Array, areas
from afss.engine.policies.need import NeedPolicy
from afss.engine.records import Decision, Observation, Tracks
from afss.engine.weights import load_weights

KIND = "reward policy"
SHIPPED = Path(__file__).with_name("reward.npz")
FEATURES = ("bias", "change", "need", "crowd", "doubt", "speed", "hidden", "size")
WEIGHT_COUNT = 2 * len(FEATURES) + 1
"""A row for the pace of passes, a row for their zoom, and one weight for the pace of full scans."""
# Footage unlike the training videos must neither blind a camera nor flood the detector.
_PACE_LIMIT, _ZOOM_LIMIT = log(4), log(2)
_USUAL_SIZE = 0.1


class RewardPolicy(NeedPolicy):
    """Scales how often and how closely `NeedPolicy` detects, by learned functions of the scene.

    `weights` is a file from `afss train --method reward`. The other options are `NeedPolicy`'s, and
    training uses these defaults, which stored weights depend on. With all weights at zero the two
    policies are the same for the same options.
    """

    def __init__(
        self,
        weights: str = str(SHIPPED),
        rate: float = 1.5,
        object_pixels: float = 26.0,
        survey_seconds: float = 6.0,
    ) -> None:
        super().__init__(rate, object_pixels, survey_seconds)
        self._scan_pace, self._unscaled_need, self._described_at = 1.0, 0.0, -inf
        self._track_features: list[float] = []
        shapes = {"weights": (WEIGHT_COUNT,)}
        self._adopt(load_weights(Path(weights).expanduser(), KIND, shapes)["weights"])

    def with_weights(self, weights: Array) -> "RewardPolicy":
        policy = copy(self)
        policy._adopt(weights)
        return policy

    def decide(self, seen: Observation, tracks: Tracks, price: float) -> Decision:
        pace, zoom = (self._rows @ self.features(seen, tracks)).tolist()
        pace, zoom = _factor(pace, _PACE_LIMIT), _factor(zoom, _ZOOM_LIMIT)
        decision = super().decide(seen, tracks, price / pace)
        self._unscaled_need = decision.need or 0.0
        return replace(
            decision,
            regions=tuple(region._replace(zoom=zoom * region.zoom) for region in decision.regions),
            zoom=zoom * decision.zoom,
            need=pace * self._unscaled_need,
        )

    def features(self, seen: Observation, tracks: Tracks) -> Array:
        """The values of `FEATURES`, from -1 to 1. Stored weights depend on their exact form."""
        if tracks.time != self._described_at:
            self._described_at, self._track_features = tracks.time, _described(tracks)
        change, need = 4 * sqrt(seen.score) - 1, log(self._unscaled_need + 0.3)
        return np.array([1, change, need, *self._track_features]).clip(-1, 1)

    def _adopt(self, weights: Array) -> None:
        self._rows = weights[:-1].reshape(2, len(FEATURES))
        scan_pace = _factor(float(weights[-1]), _PACE_LIMIT)
        self._scan_seconds *= self._scan_pace / scan_pace
        self._scan_pace = scan_pace


def _factor(logarithm: float, limit: float) -> float:
    return exp(min(max(logarithm, -limit), limit))


def _described(tracks: Tracks) -> list[float]:
    """How many the tracks are, and on average how uncertain, fast, hidden and large."""
    if not len(tracks):
        return [-1, 0, 0, 0, 0]
    sides = np.sqrt(np.maximum(areas(tracks.boxes), 1))
    speeds = np.abs(tracks.velocities[:, :2]).sum(axis=1) / sides
    return [
        2 * len(tracks) / (len(tracks) + 4) - 1,
        2 * tracks.doubt.mean() - 1,
        log(speeds.mean() + 0.3),
        1 - tracks.visible.mean(),
        np.log(sides / (_USUAL_SIZE * max(tracks.size))).mean(),
    ]
