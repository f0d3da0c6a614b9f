"""The paper's third estimator: a small CNN that imitates the flow score. It runs on NumPy."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from afss.engine.geometry import Array
from afss.engine.paper.estimators import DifferenceEstimator
from afss.engine.weights import load_weights

KIND = "complexity CNN"
SHIPPED = Path(__file__).with_name("cnn.npz")
LAYERS = ((16, 2, 3, 3), (32, 16, 3, 3), (64, 32, 3, 3), (8, 64, 1, 1), (1, 8, 1, 1))
"""Convolutions, as outputs, inputs and kernel. Those of 3x3 have a stride of 2."""
SHAPES: dict[str, tuple[int, ...]] = {
    **{f"weight{index}": shape for index, shape in enumerate(LAYERS)},
    **{f"bias{index}": shape[:1] for index, shape in enumerate(LAYERS)},
}
OUTPUT_SCALE = 0.01


def network_input(previous: Array, luma: Array) -> Array:
    """The picture and its change, channels last. The root lifts faint change."""
    change = np.sqrt(cv2.absdiff(previous, luma).astype(np.float32)) / 4
    return np.stack([luma.astype(np.float32) / 64 - 2, change], axis=-1)


def predict(weights: Mapping[str, Array], values: Array) -> float:
    """Each cell of the last layer estimates its own motion, and the score is their mean."""
    for index, (outputs, _, side, _) in enumerate(LAYERS):
        if index:
            values = np.maximum(values, 0)
        if side > 1:
            padded = np.pad(values, [(1, 1), (1, 1), (0, 0)])
            values = sliding_window_view(padded, (side, side), (0, 1))[::2, ::2]
        rows, columns = values.shape[:2]
        kernels = weights[f"weight{index}"].reshape(outputs, -1)
        values = values.reshape(rows * columns, -1) @ kernels.T + weights[f"bias{index}"]
        values = values.reshape(rows, columns, outputs)
    return float(np.logaddexp(0, values).mean()) * OUTPUT_SCALE


@cache
def shipped_weights() -> dict[str, Array]:
    return load_weights(SHIPPED, KIND, SHAPES)


class CnnEstimator(DifferenceEstimator):
    """Estimates the flow score from two 80x45 pictures, with 23,969 parameters."""

    def _score(self, previous: Array, luma: Array) -> float:
        return predict(shipped_weights(), network_input(previous, luma))
