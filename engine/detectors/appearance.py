"""A cheap cue to identity: the colours down the middle of a box."""

import cv2
import numpy as np

from afss.engine.geometry import Array

_BANDS = 6
# Brightness changes with the light and the pose, so it counts for less than hue.
_RGB_TO_OPPONENT = np.array([[0.2, 1.0, 0.5], [0.2, -1.0, 0.5], [0.2, 0.0, -1.0]], np.float32) / 255


def signatures(image: Array, boxes: Array) -> Array:
    """One row per box. The distance between two rows says how unlike the objects look."""
    bands = np.zeros((len(boxes), _BANDS, 3), np.float32)
    rows, columns = image.shape[:2]
    for band, (x1, y1, x2, y2) in zip(bands, boxes.tolist(), strict=True):
        inset = (x2 - x1) / 4
        left = min(max(int(x1 + inset), 0), columns - 1)
        top = min(max(int(y1), 0), rows - 1)
        core = image[top : max(int(y2), top + 1), left : max(int(x2 - inset), left + 1)]
        # Two steps, because the area filter is slow unless the ratio is whole.
        sampled = cv2.resize(core, (8, _BANDS * 4))
        band[:] = cv2.resize(sampled, (1, _BANDS), interpolation=cv2.INTER_AREA)[:, 0]
    return (bands @ _RGB_TO_OPPONENT).reshape(len(boxes), _BANDS * 3)
