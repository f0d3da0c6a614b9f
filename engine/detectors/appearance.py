"""A cheap cue to identity: the shades and colours down the middle of a box.

It tells objects apart better than pooled feature maps of the detector do, and suits any detector.
"""

import cv2
import numpy as np

from afss.engine.geometry import Array

_BANDS, _ROWS_PER_BAND, _COLUMNS = 4, 6, 6
# The square root of brightness is shared between the two nearest of these, so that a little more
# light moves a signature only a little.
_SHADES, _SHADE_WIDTH = np.linspace(0.2, 1, 6, dtype=np.float32), 0.16
# Red, green, yellow and blue.
_HUES = np.array([[1, -1, 0.5, -0.5], [-1, 1, 0.5, -0.5], [0, 0, -1, 1]], np.float32)
# In grey levels. Raise it to trust the hue of dark pixels less.
_DARK_LEVEL = 40
_HUE_WEIGHT = 2
SIGNATURE_LENGTH = _BANDS * (len(_SHADES) + _HUES.shape[1])
TYPICAL_SIGNATURE = np.full(SIGNATURE_LENGTH, 1 / len(_SHADES), np.float32)
"""Of an object with as much of each shade, and a faint tint."""


def signatures(image: Array, boxes: Array) -> Array:
    """One row per box: for each band from top to bottom, how much it has of each shade and hue."""
    patches = np.empty((len(boxes), _BANDS * _ROWS_PER_BAND, _COLUMNS, 3), np.uint8)
    rows, columns = image.shape[:2]
    for patch, (x1, y1, x2, y2) in zip(patches, boxes.tolist(), strict=True):
        inset = (x2 - x1) / 4
        left = min(max(round(x1 + inset), 0), columns - 1)
        top = min(max(round(y1), 0), rows - 1)
        core = image[top : max(round(y2), top + 1), left : max(round(x2 - inset), left + 1)]
        patch[:] = cv2.resize(core, patch.shape[1::-1])
    pixels = patches.reshape(len(boxes), _BANDS, -1, 3).astype(np.float32)
    grey = pixels @ np.full((3, 1), 1 / 3, np.float32)
    shades = np.maximum(1 - np.abs(np.sqrt(grey / 255) - _SHADES) / _SHADE_WIDTH, 0)
    hues = _HUE_WEIGHT * np.sqrt(np.maximum(pixels @ _HUES / (grey + _DARK_LEVEL), 0))
    return np.concatenate([shades, hues], axis=3).mean(axis=2).reshape(len(boxes), -1)
