"""Runs a prepared network on OpenVINO, on one thread."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from afss.engine.detectors import runtime
from afss.engine.detectors.feature_maps import head_inputs
from afss.engine.detectors.model import Classes, of_classes
from afss.engine.detectors.network import MIN_SCORE, Network, Output, fingerprint
from afss.engine.detectors.runtime import ov
from afss.engine.geometry import Array, Size, iou, to_corners
from afss.engine.records import MAX_DETECTIONS, Detections

_SAME_CLASS_OVERLAP = 0.65
# One vehicle often gets both a car box and a truck box.
_ANY_CLASS_OVERLAP = 0.8
# A class that was not asked for takes an object only if it scores over 1.5 times as much. So a
# vehicle that is truck 0.62 and car 0.60 is a car to whoever counts cars, and a plain truck is not.
_UNWANTED_WEIGHT = 2 / 3
_MAX_COMPILED_SIZES = 32


class YoloDetector:
    """Compiles the network once for each input size, and keeps that in `cache` if given."""

    def __init__(self, network: Network, cache: Path | None = None) -> None:
        self.classes: Sequence[str] = network.facts.classes
        self.network, self.key = network, fingerprint(network.graph, network.weights)
        self._cache = cache and cache / self.key
        self.request_for = lru_cache(_MAX_COMPILED_SIZES)(self._request_for)

    def warm_up(self, sizes: Sequence[Size]) -> None:
        for size in sizes:
            self.request_for(size)

    def detect(self, image: Array) -> Detections:
        return self.detect_classes(image, None)

    def detect_classes(self, image: Array, classes: Classes) -> Detections:
        return self._infer(self.request_for(_size_of(image)), image, classes)[0]

    def detect_with_maps(self, image: Array, classes: Classes) -> tuple[Detections, list[Array]]:
        """Also gives the feature maps that the head took. They last until the next call."""
        return self._infer(self.request_for(_size_of(image), with_features=True), image, classes)

    def _infer(
        self, request: ov.InferRequest, image: Array, classes: Classes
    ) -> tuple[Detections, list[Array]]:
        raw, *maps = request.infer(image[None], share_inputs=True, share_outputs=True).to_tuple()
        facts = self.network.facts
        found = decode(raw[0], facts.output, _size_of(image), facts.min_score, classes)
        return found, [values[0] for values in maps]

    def _request_for(self, size: Size, with_features: bool = False) -> ov.InferRequest:
        name = f"{size[0]}x{size[1]}{'-features' if with_features else ''}.blob"
        if self._cache and (request := runtime.imported(self._cache / name)):
            return request
        graph = runtime.read_graph(self.network, size)
        if with_features:
            graph.add_outputs(head_inputs(graph))
        compiled = runtime.compiled(runtime.taking_images(graph))
        if self._cache:
            # Without room for the cache, the next start is only slower.
            with suppress(OSError):
                runtime.keep(compiled, self._cache / name)
        return compiled.create_infer_request()


def _size_of(image: Array) -> Size:
    return image.shape[1], image.shape[0]


def decode(
    raw: Array, output: Output, size: Size, min_score: float = MIN_SCORE, classes: Classes = None
) -> Detections:
    """One image's network output as detections, strongest first and free of duplicates."""
    if output in ("anchors", "query scores"):
        raw = raw[:, raw[4:].max(axis=0) >= min_score]
        scores = _weighted(raw[4:].T, np.arange(len(raw) - 4), classes)
        found = Detections(raw[:4].T, scores.max(axis=1), scores.argmax(axis=1))
    else:
        raw = raw[raw[:, 4] >= min_score]
        labels = raw[:, 5].astype(np.intp)
        found = Detections(raw[:, :4], _weighted(raw[:, 4], labels, classes), labels)
    if output != "boxes":
        found.boxes = to_corners(found.boxes)
    if output in ("queries", "query scores"):
        found.boxes = found.boxes * (size * 2)
    return of_classes(_without_duplicates(found[found.scores >= min_score]), classes)


def _weighted(scores: Array, labels: Array, classes: Classes) -> Array:
    if classes is None:
        return scores
    return np.where(np.isin(labels, classes), scores, scores * _UNWANTED_WEIGHT)


def _without_duplicates(found: Detections) -> Detections:
    if not len(found):
        return found
    rectangles = np.concatenate([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]], 1)
    kept = cv2.dnn.NMSBoxesBatched(rectangles, found.scores, found.classes, 0, _SAME_CLASS_OVERLAP)  # type: ignore[arg-type]
    found = found[np.asarray(kept)[:MAX_DETECTIONS]]
    overlaps_stronger = np.tril(iou(found.boxes, found.boxes) > _ANY_CLASS_OVERLAP, -1)
    return found[np.flatnonzero(~overlaps_stronger.any(axis=1))]
