"""The paper's WARP: moves the last FULL frame's feature maps, and runs only the detection head."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from afss.engine.detectors.canvas import Canvas
from afss.engine.detectors.model import Model
from afss.engine.detectors.yolo import YoloDetector, decode
from afss.engine.errors import UsageError
from afss.engine.geometry import Array
from afss.engine.interfaces import Detector
from afss.engine.paper.estimators import dense_flow
from afss.engine.paper.head import Head, has_head
from afss.engine.paper.shifting import phase_shift, sampled
from afss.engine.records import Detections, Look, Observation


class Features(NamedTuple):
    """What a FULL frame leaves for a warper of feature maps."""

    maps: list[Array]
    """Channels, rows and columns, in half precision as they travel with the camera's state."""
    head: Head
    canvas: Canvas
    """Without its pixels."""
    classes: tuple[int, ...] | None


def read_features(
    detector: Detector, canvas: Canvas, classes: tuple[int, ...] | None
) -> tuple[Detections, Features]:
    assert isinstance(detector, YoloDetector), "`for_model` refuses any other"
    image = canvas.rgb()
    found, maps = detector.detect_with_maps(image, classes)
    head = Head.compiled(detector, (image.shape[1], image.shape[0]))
    bare = replace(canvas, pixels=np.empty((0, 0), np.uint8))
    return found, Features([values.astype(np.float16) for values in maps], head, bare, classes)


class FeatureWarper:
    """Measures motion against the FULL frame itself, so that it is all the motion since then."""

    read_features = staticmethod(read_features)

    def __init__(self) -> None:
        self._features: Features | None = None
        self._luma = np.empty((0, 0), np.uint8)

    def for_model(self, model: Model) -> Self:
        if not (model.network and has_head(model.network, model.sizes.for_picture((16, 9))[-1])):
            raise UsageError(
                f"warper: {model.name} exposes no feature maps, which `phase` and `dense` need; "
                "use a YOLO model, or set `warper` to `flow` or `none`"
            )
        return self

    def anchor(self, luma: Array, seen: Observation, look: Look) -> None:
        self._features, self._luma = look.features, luma

    def warp(self, luma: Array, seen: Observation) -> Detections | None:
        features = self._features
        if features is None or seen.size != features.canvas.picture_size:
            return None
        head = features.head
        if not head.path.exists():
            # The camera moved to a machine that has yet to see one of its FULL frames.
            return None
        motion = self._motion(self._luma, luma) / luma.shape[::-1]
        maps = [_moved(values, motion, features) for values in features.maps]
        found = decode(head.infer(maps), head.output, head.size, classes=features.classes)
        return features.canvas.to_picture(found)

    def _motion(self, before: Array, after: Array) -> Array:
        """A grid over `after`, of how far its content has come: `[dx, dy]` in pixels."""
        raise NotImplementedError


class PhaseWarper(FeatureWarper):
    """One shift for the whole picture, by phase correlation."""

    def _motion(self, before: Array, after: Array) -> Array:
        return np.array([[phase_shift(before, after)]])


class DenseWarper(FeatureWarper):
    """A shift for each cell, by Farnebäck flow."""

    def _motion(self, before: Array, after: Array) -> Array:
        return -dense_flow(after, before)


def _moved(values: Array, motion: Array, features: Features) -> Array:
    """Eqs. 12 and 13. `motion` is in shares of the picture, which the canvas shows in tiles."""
    rows, columns = values.shape[1:]
    stride = np.divide(features.head.size, (columns, rows))
    cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1)
    centres = (cells + 0.5) * stride
    sources = features.canvas.regions / (features.canvas.picture_size * 2)
    targets = np.array([tile.target for tile in features.canvas.tiles], float)
    # The padding moves with the nearest tile.
    points = centres[..., None, :]
    owner = np.abs(points - points.clip(targets[:, :2], targets[:, 2:])).sum(-1).argmin(-1)
    source, target = sources[owner], targets[owner]
    zoom = (target[..., 2:] - target[..., :2]) / (source[..., 2:] - source[..., :2])
    in_picture = source[..., :2] + (centres - target[..., :2]) / zoom
    grid = np.array(motion.shape[1::-1])
    at = (in_picture * grid).astype(np.intp).clip(0, grid - 1)
    origins = cells - motion[at[..., 1], at[..., 0]] * zoom / stride
    return sampled(values, origins[..., 0], origins[..., 1])
