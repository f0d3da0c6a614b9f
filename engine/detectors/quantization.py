"""Makes an INT8 network, and judges it against FP32 on this machine."""

import time
from collections.abc import Callable, Iterator

import numpy as np
import openvino as ov

from afss.engine.detectors.calibration import CHECK_SEED, calibration_images
from afss.engine.geometry import Array, Size, iou
from afss.engine.interfaces import Detector
from afss.engine.records import Detections

_CHECK_IMAGES = 24
_CONFIDENT = 0.5
_STILL_FOUND = 0.25
_MIN_DETECTIONS = 30
_MIN_AGREEMENT = 0.9


def is_quantized(model: ov.Model) -> bool:
    return any(node.get_type_name() == "FakeQuantize" for node in model.get_ops())


def quantize(model: ov.Model, size: Size, on_progress: Callable[[float], None]) -> ov.Model:
    # It takes seconds to import, which FP32 and a bad model should not wait for.
    import nncf

    images = calibration_images(size)

    class Inputs:
        def __len__(self) -> int:
            return len(images)

        def __iter__(self) -> Iterator[Array]:
            for index, image in enumerate(images):
                on_progress(index / len(images))
                yield image.transpose(2, 0, 1)[None].astype(np.float32) / 255

    return nncf.quantize(
        model.clone(),
        nncf.Dataset(Inputs()),
        preset=nncf.QuantizationPreset.MIXED,
        subset_size=len(images),
        ignored_scope=nncf.Scope(names=_decoding_nodes(model), validate=False),
    )


def _decoding_nodes(model: ov.Model) -> list[str]:
    """All that follows the last learned convolutions. Eight bits cannot hold a pixel position."""
    names: set[str] = set()
    waiting = list(model.get_results())
    while waiting:
        node = waiting.pop()
        kind, name = node.get_type_name(), node.get_friendly_name()
        # The convolution after a softmax only takes the mean of a box edge's distribution.
        is_learned = kind == "Convolution" and not _follows_softmax(node)
        if name not in names and not is_learned and kind not in ("ShapeOf", "Constant"):
            names.add(name)
            waiting += [value.get_node() for value in node.input_values()]
    return sorted(names)


def _follows_softmax(node: ov.Node) -> bool:
    source = node.input_value(0).get_node()
    while source.get_type_name() in ("Transpose", "Reshape"):
        source = source.input_value(0).get_node()
    return source.get_type_name() == "Softmax"


def objection_to_int8(int8: Detector, fp32: Detector, size: Size) -> str | None:
    """Why INT8 should not be used, or None if it is as good and faster."""
    images = calibration_images(size, _CHECK_IMAGES, CHECK_SEED)
    seconds: list[list[float]] = [[], []]
    kept, total = np.zeros(2), np.zeros(2)
    for image in images:
        found = []
        for times, detector in zip(seconds, (int8, fp32), strict=True):
            started = time.process_time()
            found.append(detector.detect(image))
            times.append(time.process_time() - started)
        for side in (0, 1):
            repeated = _repeated(found[side], found[1 - side])
            kept[side] += repeated.sum()
            total[side] += len(repeated)
    if total[1] < _MIN_DETECTIONS:
        return f"the check saw too few detections ({total[1]:.0f}) to judge INT8"
    if (agreement := (kept / np.maximum(total, 1)).min()) < _MIN_AGREEMENT:
        return f"INT8 agreed on only {agreement:.0%} of the detections"
    if np.median(seconds[0]) >= np.median(seconds[1]):
        return "INT8 is no faster on this CPU"
    return None


def _repeated(found: Detections, other: Detections) -> Array:
    """For each confident detection, whether the other network has it too."""
    found, other = found[found.scores >= _CONFIDENT], other[other.scores >= _STILL_FOUND]
    same_class = found.classes[:, None] == other.classes
    return ((iou(found.boxes, other.boxes) >= 0.6) & same_class).any(axis=1)
