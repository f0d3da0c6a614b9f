"""Parts of the picture whose change the scheduler ignores."""

from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np

from afss.engine.counting.layout import Shape
from afss.engine.geometry import Array
from afss.engine.records import Observation

_SUBCELLS = 8


def masked(seen: Observation, masks: tuple[Shape, ...]) -> Observation:
    if not masks or seen.change is None:
        return seen
    change = seen.change & _unmasked_cells(masks, seen.change.shape)
    kept = np.count_nonzero(change) / (np.count_nonzero(seen.change) or 1)
    return replace(seen, change=change, score=seen.score * kept)


@lru_cache(512)
def _unmasked_cells(masks: tuple[Shape, ...], shape: tuple[int, int]) -> Array:
    """A cell that a mask's edge runs through counts as masked, or its rim would still trigger."""
    rows, columns = shape
    fine = np.zeros((rows * _SUBCELLS, columns * _SUBCELLS), np.uint8)
    for mask in masks:
        cv2.fillPoly(fine, [np.multiply(mask.points, fine.shape[::-1]).astype(np.int32)], 255)
    return cv2.resize(fine, (columns, rows), interpolation=cv2.INTER_AREA) < 255 / 6
