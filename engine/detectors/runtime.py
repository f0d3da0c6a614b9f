"""OpenVINO as the engine uses it: silent, on one thread, and with compiled models kept on disk."""

from functools import cache
from pathlib import Path

from afss.engine.detectors.network import Network
from afss.engine.geometry import Size
from afss.engine.system import privacy
from afss.engine.system.files import write_atomically

privacy.silence_libraries()

import openvino as ov  # noqa: E402
import openvino.opset13  # noqa: E402

_SETTINGS = {
    "INFERENCE_NUM_THREADS": 1,
    "ENABLE_CPU_PINNING": False,
    # Half precision, the default on some CPUs, rounds box coordinates to several pixels.
    "INFERENCE_PRECISION_HINT": "f32",
}
_core = cache(ov.Core)


def read_graph(network: Network, size: Size) -> ov.Model:
    model = _core().read_model(network.graph, network.weights)
    model.reshape([1, 3, size[1], size[0]])
    return model


def taking_images(model: ov.Model) -> ov.Model:
    """The model with an input of RGB bytes."""
    steps = ov.preprocess.PrePostProcessor(model)
    steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    steps.input().preprocess().convert_element_type(ov.Type.f32).scale(255.0)
    return steps.build()


def compiled(model: ov.Model) -> ov.CompiledModel:
    return _core().compile_model(model, "CPU", _SETTINGS)


def keep(model: ov.CompiledModel, blob: Path) -> None:
    blob.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(blob, model.export_model().getvalue())


def imported(blob: Path) -> ov.InferRequest | None:
    """What `keep` wrote, or None if that is missing or damaged."""
    try:
        return _core().import_model(blob.read_bytes(), "CPU", _SETTINGS).create_infer_request()
    except (OSError, RuntimeError):
        return None
