"""Runs a prepared Ultralytics network on OpenVINO, on one thread."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from afss.engine import privacy
from afss.engine.atomic import write_atomically
from afss.engine.detectors.network import Network, Output, fingerprint
from afss.engine.geometry import Array, Size, iou, to_corners
from afss.engine.records import Detections

privacy.silence_libraries()

import openvino as ov  # noqa: E402
from openvino.preprocess import PrePostProcessor  # noqa: E402

MIN_SCORE = 0.1
MAX_DETECTIONS = 500
_SAME_CLASS_OVERLAP = 0.65
# One vehicle often gets both a car box and a truck box.
_ANY_CLASS_OVERLAP = 0.8
_MAX_COMPILED_SIZES = 32
_SETTINGS = {
    "INFERENCE_NUM_THREADS": 1,
    "ENABLE_CPU_PINNING": False,
    # Half precision, the default on some CPUs, rounds box coordinates to several pixels.
    "INFERENCE_PRECISION_HINT": "f32",
}


class YoloDetector:
    """Compiles the network once for each input size, and keeps that in `cache` if given."""

    def __init__(self, network: Network, cache: Path | None = None) -> None:
        self.classes = network.facts.classes
        self._network, self._core = network, ov.Core()
        self._cache = cache and cache / fingerprint(network.graph, network.weights)
        self.request_for = lru_cache(_MAX_COMPILED_SIZES)(self._request_for)

    def detect(self, image: Array) -> Detections:
        size = image.shape[1], image.shape[0]
        outputs = self.request_for(size).infer(image[None], share_inputs=True, share_outputs=True)
        return decode(outputs[0][0], self._network.facts.output, size)

    def _request_for(self, size: Size) -> ov.InferRequest:
        blob = self._cache and self._cache / f"{size[0]}x{size[1]}.blob"
        if blob:
            with suppress(OSError, RuntimeError):
                return self._core.import_model(
                    blob.read_bytes(), "CPU", _SETTINGS
                ).create_infer_request()
        compiled = self._core.compile_model(self._for_size(size), "CPU", _SETTINGS)
        if blob:
            # Without room for the cache, the next start is only slower.
            with suppress(OSError):
                blob.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(blob, compiled.export_model().getvalue())
        return compiled.create_infer_request()

    def _for_size(self, size: Size) -> ov.Model:
        model = self._core.read_model(self._network.graph, self._network.weights)
        model.reshape([1, 3, size[1], size[0]])
        steps = PrePostProcessor(model)
        steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
        steps.input().model().set_layout(ov.Layout("NCHW"))
        steps.input().preprocess().convert_element_type(ov.Type.f32).scale(255.0)
        return steps.build()


def decode(raw: Array, output: Output, size: Size) -> Detections:
    """One image's network output as detections, strongest first and free of duplicates."""
    if output == "anchors":
        raw = raw[:, raw[4:].max(axis=0) >= MIN_SCORE]
        found = Detections(to_corners(raw[:4].T), raw[4:].max(axis=0), raw[4:].argmax(axis=0))
    else:
        raw = raw[raw[:, 4] >= MIN_SCORE]
        boxes = raw[:, :4] if output == "boxes" else to_corners(raw[:, :4]) * (size * 2)
        found = Detections(boxes, raw[:, 4], raw[:, 5].astype(np.intp))
    if not len(found):
        return found
    rectangles = np.concatenate([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]], 1)
    kept = cv2.dnn.NMSBoxesBatched(rectangles, found.scores, found.classes, 0, _SAME_CLASS_OVERLAP)  # type: ignore[arg-type]
    found = found[np.asarray(kept)[:MAX_DETECTIONS]]
    return found[~np.tril(iou(found.boxes, found.boxes) > _ANY_CLASS_OVERLAP, -1).any(axis=1)]
