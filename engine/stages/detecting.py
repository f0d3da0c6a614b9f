"""The detector's stage. It keeps nothing of any camera."""

import time
from typing import NamedTuple

import numpy as np

from afss.engine.detectors.appearance import signatures
from afss.engine.detectors.canvas import Canvas
from afss.engine.errors import ModelError
from afss.engine.interfaces import Detector
from afss.engine.records import Detections, Look


class DetectRequest(NamedTuple):
    canvases: list[Canvas]
    classes: tuple[int, ...] | None
    wants_features: bool = False


class Looks(NamedTuple):
    looks: list[Look | None]
    """None for a canvas that the detector could not survive."""
    seconds: float
    error: str | None = None


def detect(request: DetectRequest, detector: Detector) -> Looks:
    started = time.process_time()
    looks: list[Look | None] = []
    for canvas in request.canvases:
        image = canvas.rgb()
        found = _checked(detector.detect(image), len(detector.classes))
        if request.classes is not None:
            found = found[(found.classes[:, None] == request.classes).any(axis=1)]
        if len(found):
            found.appearance = signatures(image, found.boxes)
            found = canvas.to_picture(found)
        looks.append(Look(found, canvas.regions))
    return Looks(looks, time.process_time() - started)


def _checked(found: Detections, class_count: int) -> Detections:
    """A user's detector may give lists, or numbers that would poison the tracker."""
    if not isinstance(found, Detections):
        raise ModelError(f"the detector returned {type(found).__name__}, not afss.Detections")
    boxes, scores = np.asarray(found.boxes, float).reshape(-1, 4), np.asarray(found.scores, float)
    classes = np.asarray(found.classes, np.intp)
    if not len(boxes) == len(scores) == len(classes):
        raise ModelError("the detector's boxes, scores and classes differ in length")
    if len(classes) and not 0 <= classes.min() <= classes.max() < class_count:
        raise ModelError(f"the detector gave a class outside its {class_count} names")
    usable = np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    return Detections(boxes, scores, classes)[usable]
