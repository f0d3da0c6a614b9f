"""How alike two signatures are, by a measure that each camera learns with no labels."""

import numpy as np

from afss.engine.detectors.appearance import SIGNATURE_LENGTH, TYPICAL_SIGNATURE
from afss.engine.geometry import Array
from afss.engine.tracking.running_mean import RunningMean

# How much one object's signature varies before anything is known, and at least. Raise the second
# to lean less on parts of the signature that have hardly varied so far.
_FIRST_SPREAD, _LEAST_SPREAD = 0.08, 0.01
# In detections. Raise them to trust that first guess for longer, and to follow the light slower.
_PRIOR_COUNT, _MEMORY_COUNT = 10, 300
# The same for the camera's mean signature, in objects.
_PRIOR_OBJECTS, _MEMORY_OBJECTS = 2, 50
# Two signatures that are both near that mean are alike, though what is left of them is only noise.
# Raise this squared length of a part that all share to call more of them alike.
_SHARED_PART = 5.0
# A track's signature is the mean of this many clear, strong detections. Raise it to forget slower.
_MAX_TRACK_WEIGHT = 3.5
# A detection and a track of these weights teach how signatures vary. Raise them to learn from
# fewer and cleaner pairs.
_TEACHING_WEIGHT, _TAUGHT_WEIGHT = 0.35, 0.7


class Likeness:
    """Discounts what all of a camera's objects share, and what varies within one track."""

    def __init__(self) -> None:
        self._mean = RunningMean(TYPICAL_SIGNATURE, _PRIOR_OBJECTS, _MEMORY_OBJECTS)
        first = np.full(SIGNATURE_LENGTH, _FIRST_SPREAD**2, np.float32)
        self._variance = RunningMean(first, _PRIOR_COUNT, _MEMORY_COUNT)

    def between(self, first: Array, second: Array) -> Array:
        """For each pair, from -1 to 1. Strangers get about 0."""
        whitened = np.concatenate([first, second]) - self._mean.value
        whitened /= np.sqrt(self._variance.value) + _LEAST_SPREAD
        lengths, split = np.sqrt((whitened * whitened).sum(axis=1) + _SHARED_PART), len(first)
        products = whitened[:split] @ whitened[split:].T + _SHARED_PART
        return products / (lengths[:split, None] * lengths[split:])

    def note_objects(self, signatures: Array) -> None:
        self._mean.add(signatures)

    def blend(self, tracks: Array, signatures: Array, weights: Array) -> None:
        """Take these signatures into the tracks' own."""
        differences, known = signatures - tracks["signature"], tracks["signature_weight"]
        self._variance.add(
            differences[(weights > _TEACHING_WEIGHT) & (known > _TAUGHT_WEIGHT)] ** 2
        )
        known[:] = np.minimum(known + weights, _MAX_TRACK_WEIGHT)
        tracks["signature"] += np.minimum(weights / known, 1)[:, None] * differences
