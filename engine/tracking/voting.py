"""A track's class is a vote over its detections."""

import numpy as np

from afss.engine.geometry import Array
from afss.engine.records import Detections

# In summed scores. Raise it to make an old track slower to change its class.
_MAX_CLASS_LEAD = 20.0


def vote(tracks: Array, found: Detections) -> None:
    """Boyer-Moore's majority vote, weighted by score, which needs no count for each class."""
    lead = tracks["class_lead"] + np.where(tracks["class"] == found.classes, 1, -1) * found.scores
    tracks["class"] = np.where(lead < 0, found.classes, tracks["class"])
    tracks["class_lead"] = np.minimum(np.abs(lead), _MAX_CLASS_LEAD)
