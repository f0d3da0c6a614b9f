"""Scores the frames of a user's videos, within limits that keep training short."""

import time
from copy import deepcopy
from itertools import islice

from afss.engine.camera import WARP_LONG_SIDE
from afss.engine.interfaces import Estimator
from afss.engine.records import Observation
from afss.engine.video.files import Recording
from afss.engine.video.picture import Picture

MAX_VIDEOS = 200
MAX_FRAMES = 50_000
MAX_READING_SECONDS = 360.0


def observe(recording: Recording, estimator: Estimator, share: float = 1.0) -> list[Observation]:
    """From its start, as far as its share of the limits reaches."""
    estimator, observations = deepcopy(estimator), []
    deadline = time.monotonic() + share * MAX_READING_SECONDS
    for info, frame in islice(recording.frames(), round(share * MAX_FRAMES)):
        picture = Picture.from_frame(frame, info.size, WARP_LONG_SIDE)
        observations.append(estimator.observe(picture, info.time))
        if time.monotonic() > deadline:
            break
    return observations
