"""Reads a user's model file into an OpenVINO graph, with the facts that go with it."""

import ast
import shutil
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any

import openvino as ov
from ruamel.yaml import YAML

from afss.engine.detectors.model import DEFAULT_INPUT_SIZE
from afss.engine.detectors.network import NetworkInfo
from afss.engine.detectors.outputs import readable
from afss.engine.errors import ModelError, describe

ClassesCallback = Callable[[list[str]], None]


def convert(path: Path, scratch: Path, on_classes: ClassesCallback) -> tuple[ov.Model, NetworkInfo]:
    """`on_classes` hears the class names as early as they are known."""
    if path.is_dir():
        from afss.engine.detectors import transformer

        return transformer.convert(path, on_classes)
    graph = _export(path, scratch, on_classes) if path.suffix.lower() == ".pt" else path
    try:
        model = ov.Core().read_model(graph)
    except RuntimeError:
        raise ModelError(f"{path} is not an ONNX or OpenVINO model, or is damaged") from None
    model, facts = _with_facts(model, _metadata(model, graph), path)
    on_classes(facts.classes)
    return model, facts


def _export(path: Path, scratch: Path, on_classes: ClassesCallback) -> Path:
    from ultralytics import YOLO

    # Ultralytics writes its export beside the weights, where the user may have no rights.
    shutil.copyfile(path, scratch / "weights.pt")
    # It also drops apostrophes from a path, so it is shown no folders.
    with chdir(scratch):
        try:
            yolo = YOLO("weights.pt")
        except Exception as error:
            cause = describe(error).replace("weights.pt", path.name)[:200]
            raise ModelError(f"{path} is not an Ultralytics checkpoint ({cause})") from None
        _require_detection(yolo.task, path)
        on_classes(list(yolo.names.values()))
        any_size = type(yolo).__name__ != "RTDETR"
        exported = yolo.export(format="openvino", dynamic=any_size, device="cpu")
        return Path(exported, "weights.xml").absolute()


def _require_detection(task: str | None, path: Path) -> None:
    if task != "detect":
        raise ModelError(f"{path} is a {task} model; AFSS needs a detection model")


def _metadata(model: ov.Model, graph: Path) -> dict[str, Any]:
    """What Ultralytics stores inside an ONNX file, or beside an OpenVINO one."""
    if graph.suffix.lower() == ".xml" and (beside := graph.with_name("metadata.yaml")).exists():
        return dict(YAML(typ="safe").load(beside.read_bytes()))
    metadata: dict[str, Any] = {}
    for key in ("names", "imgsz", "stride", "task"):
        if model.has_rt_info(["framework", key]):
            text = model.get_rt_info(["framework", key]).astype(str)
            metadata[key] = text if key == "task" else ast.literal_eval(text)
    if model.has_rt_info(["model_info", "labels"]):
        labels = model.get_rt_info(["model_info", "labels"]).astype(str)
        metadata["names"] = dict(enumerate(labels.split()))
    return metadata


def _with_facts(
    model: ov.Model, metadata: dict[str, Any], path: Path
) -> tuple[ov.Model, NetworkInfo]:
    _require_detection(metadata.get("task", "detect"), path)
    shape = model.inputs[0].partial_shape
    if len(model.inputs) != 1 or len(shape) != 4 or not shape[1].compatible(ov.Dimension(3)):
        raise ModelError(f"{path} takes {shape}; AFSS needs one input of (1, 3, height, width)")
    if not shape[0].compatible(ov.Dimension(1)):
        raise ModelError(f"{path} takes batches of {shape[0]}; export it with batch=1")
    is_fixed = shape[2].is_static and shape[3].is_static
    only_size = (shape[3].get_length(), shape[2].get_length()) if is_fixed else None
    trained_size = metadata.get("imgsz", [DEFAULT_INPUT_SIZE])
    names = _names(metadata)
    size = only_size or (DEFAULT_INPUT_SIZE, DEFAULT_INPUT_SIZE)
    model, output, count = readable(model, size, len(names), path)
    classes = names or [str(index) for index in range(count)]
    facts = NetworkInfo(
        classes, output, max(trained_size), max(metadata.get("stride", 32), 32), only_size
    )
    # Of these exports, only RT-DETR's give boxes in shares.
    if output in ("queries", "query scores"):
        facts.only_size, facts.stretch = only_size or (trained_size[-1], trained_size[0]), True
    return model, facts


def _names(metadata: dict[str, Any]) -> list[str]:
    """Older YOLOv5 exports list them, and all others number them."""
    names = metadata.get("names", [])
    if isinstance(names, dict):
        names = [name for _, name in sorted(names.items())]
    return [str(name) for name in names]
