"""Cuts a YOLO graph where its detection head begins, so that the head can run alone."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from afss.engine.detectors.feature_maps import head_inputs
from afss.engine.detectors.network import Network, Output
from afss.engine.detectors.runtime import compiled, imported, keep, ov, read_graph
from afss.engine.detectors.yolo import YoloDetector
from afss.engine.errors import ModelError
from afss.engine.geometry import Array, Size
from afss.engine.system.privacy import cache_folder

_MAX_LOADED_HEADS = 16


def head_of(model: ov.Model) -> ov.Model:
    """Takes the model apart. Its input size must be fixed."""
    maps = head_inputs(model)
    parameters = [ov.opset13.parameter(source.get_partial_shape(), np.float32) for source in maps]
    for source, parameter in zip(maps, parameters, strict=True):
        source.replace(parameter.output(0))
    return ov.Model(model.get_results(), parameters)


def has_head(network: Network, size: Size) -> bool:
    try:
        return bool(head_of(read_graph(network, size)).inputs)
    except RuntimeError:
        # The output draws on more than those maps.
        return False


@dataclass(frozen=True, slots=True)
class Head:
    """Names a head that a detector compiled into the cache, so its weights never travel.

    A camera's warp actor is always on the same machine as its detectors.
    """

    name: str
    output: Output
    size: Size

    @classmethod
    def compiled(cls, detector: YoloDetector, size: Size) -> "Head":
        network = detector.network
        head = cls(f"{detector.key}/{size[0]}x{size[1]}-head.blob", network.facts.output, size)
        if not head.path.exists():
            keep(compiled(head_of(read_graph(network, size))), head.path)
        return head

    @property
    def path(self) -> Path:
        return cache_folder() / "compiled" / self.name

    def infer(self, maps: list[Array]) -> Array:
        return _loaded(self.path).infer([values[None] for values in maps])[0][0]


@lru_cache(_MAX_LOADED_HEADS)
def _loaded(path: Path) -> ov.InferRequest:
    if request := imported(path):
        return request
    # The detector then makes it again.
    path.unlink(missing_ok=True)
    raise ModelError(f"the compiled detection head {path} was damaged; run again")
