"""The detector's stage. It keeps nothing of any camera."""

import time
from typing import NamedTuple, cast

import numpy as np

from afss.engine.detectors.appearance import signatures
from afss.engine.detectors.canvas import Canvas
from afss.engine.detectors.model import of_classes
from afss.engine.errors import ModelError
from afss.engine.interfaces import Detector, FeatureReader, PrefersClasses
from afss.engine.records import MAX_DETECTIONS, Detections, Look


class DetectRequest(NamedTuple):
    canvases: list[Canvas]
    classes: tuple[int, ...] | None
    read_features: FeatureReader | None = None


class DetectReply(NamedTuple):
    looks: list[Look | None]
    """None for a canvas that the detector could not survive."""
    seconds: float
    error: str | None = None


def detect(request: DetectRequest, detector: Detector) -> DetectReply:
    started = time.perf_counter()
    looks: list[Look | None] = []
    for canvas in request.canvases:
        image, features = canvas.rgb(), None
        if request.read_features:
            found, features = request.read_features(detector, canvas, request.classes)
        # By its class, as a user's detector may pass unknown names on to one that it wraps.
        elif issubclass(type(detector), PrefersClasses):
            found = cast(PrefersClasses, detector).detect_classes(image, request.classes)
        else:
            found = detector.detect(image)
        found = of_classes(_checked(found, len(detector.classes)), request.classes)
        found = found.strongest(MAX_DETECTIONS)
        if len(found):
            found.appearance = signatures(image, found.boxes)
            found = canvas.to_picture(found)
        looks.append(Look(found, canvas.regions, features=features))
    return DetectReply(looks, time.perf_counter() - started)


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
