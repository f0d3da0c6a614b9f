"""The detector's stage. It keeps nothing of any camera."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from afss.engine.detectors.appearance import signatures
from afss.engine.detectors.canvas import Canvas
from afss.engine.detectors.model import of_classes
from afss.engine.errors import ModelError
from afss.engine.geometry import Array
from afss.engine.interfaces import Detector
from afss.engine.records import MAX_DETECTIONS, Detections, Look

if TYPE_CHECKING:
    from afss.engine.detectors.head import Head


class Features(NamedTuple):
    """What a FULL frame leaves for a warper of feature maps."""

    maps: list[Array]
    """Channels, rows and columns, in half precision as they travel with the camera's state."""
    head: "Head"
    canvas: Canvas
    """Without its pixels."""
    classes: tuple[int, ...] | None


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
    started = time.perf_counter()
    looks: list[Look | None] = []
    # A user's detector takes the image alone, even one that wraps a built-in detector.
    wanted = {"classes": request.classes} if hasattr(type(detector), "takes_classes") else {}
    for canvas in request.canvases:
        image, features = canvas.rgb(), None
        if request.wants_features and hasattr(detector, "detect_with_features"):
            found, maps, head = detector.detect_with_features(image, **wanted)
            bare = replace(canvas, pixels=np.empty((0, 0), np.uint8))
            features = Features(maps, head, bare, request.classes)
        else:
            found = detector.detect(image, **wanted)
        found = of_classes(_checked(found, len(detector.classes)), request.classes)
        if len(found) > MAX_DETECTIONS:
            found = found[np.argsort(-found.scores, kind="stable")[:MAX_DETECTIONS]]
        if len(found):
            found.appearance = signatures(image, found.boxes)
            found = canvas.to_picture(found)
        looks.append(Look(found, canvas.regions, features=features))
    return Looks(looks, time.perf_counter() - started)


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
