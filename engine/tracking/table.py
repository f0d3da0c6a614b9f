"""The default tracker's table, with a row for each track, by rising ID."""

from typing import Any

import numpy as np

from afss.engine.detectors.appearance import SIGNATURE_LENGTH
from afss.engine.geometry import Array, to_corners
from afss.engine.tracking import kalman

WITH_FLOW, COASTING = 0, 1
"""A track has two filters, which agree after each detection. The first takes in optical flow and
is the one shown. The second holds its course, as flow may have followed whatever hid the object.
"""

_COLUMNS: list[Any] = [
    ("filters", float, (5, 2, 4)),
    ("noise_scale", float),  # rises for an object that keeps surprising the filters
    ("last_position", float, 4),  # as filtered when it was last seen
    ("lag_covariance", float, (2, 2, 4)),  # of position and velocity, then and now
    ("flow_uncertainty", float),
    ("id", np.int64),
    ("tag", np.int64),  # the detection that the warper follows for it
    ("class", np.intp),
    ("class_lead", float),  # how far its class is ahead in the vote
    ("score", float),
    ("usual_score", float),
    ("support", float),  # what its detections add up to, less its misses
    ("credit", float),  # falls below 0 if it lives on weak detections in plain view
    ("signature", np.float32, SIGNATURE_LENGTH),
    ("signature_weight", float),  # in clear, strong detections
    ("confirmed", bool),
    ("hits", np.int64),
    ("misses", np.int64),  # passes over it since it was last seen
    ("miss_weight", float),  # the same, less what hid it, and each counting less than the last
    ("occlusion", float),  # the share of it that other tracks hide
    ("absence", float),  # seconds for which it was missing, less what hid it
    ("born_at", float),
    ("first_centre", float, 2),
    ("seen_at", float),
    ("missed_at", float),  # the first of its misses
    ("moved_at", float),  # when its pixels last changed
    ("disturbance", float),  # how many times over they changed since it was last seen
    ("resting_since", float),
    ("resting_centre", float, 2),
]
TRACK = np.dtype(_COLUMNS, align=True)


def filters_of(tracks: Array) -> Array:
    """A view that `kalman` takes. Its axes are the part, the track, the filter and the edge."""
    return tracks["filters"].swapaxes(0, 1)


def boxes_of(tracks: Array) -> Array:
    return to_corners(tracks["filters"][:, kalman.POSITION, WITH_FLOW])
