"""Reads a user's model file into an OpenVINO graph, with the facts that go with it."""

import ast
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import openvino as ov
import yaml

from afss.engine.detectors.model import DEFAULT_INPUT_SIZE
from afss.engine.detectors.network import Facts, Output
from afss.engine.errors import ModelError, describe

ClassesCallback = Callable[[list[str]], None]


def convert(path: Path, scratch: Path, on_classes: ClassesCallback) -> tuple[ov.Model, Facts]:
    """`on_classes` hears the class names as early as they are known."""
    if path.is_dir():
        from afss.engine.detectors import transformer

        return transformer.convert(path, on_classes)
    graph = _export(path, scratch, on_classes) if path.suffix.lower() == ".pt" else path
    try:
        model = ov.Core().read_model(graph)
    except RuntimeError:
        raise ModelError(f"{path} is not an ONNX or OpenVINO model, or is damaged") from None
    facts = _facts(model, _metadata(model, graph), path)
    on_classes(facts.classes)
    return model, facts


def _export(path: Path, scratch: Path, on_classes: ClassesCallback) -> Path:
    from ultralytics import YOLO

    try:
        # Ultralytics writes its export beside the weights, where the user may have no rights.
        yolo = YOLO(shutil.copyfile(path, scratch / "weights.pt"))
    except Exception as error:
        cause = describe(error).replace(str(scratch / "weights.pt"), path.name)[:200]
        raise ModelError(f"{path} is not an Ultralytics checkpoint ({cause})") from None
    _require_detection(yolo.task, path)
    on_classes(list(yolo.names.values()))
    any_size = type(yolo).__name__ != "RTDETR"
    return Path(yolo.export(format="openvino", dynamic=any_size, device="cpu")) / "weights.xml"


def _require_detection(task: str | None, path: Path) -> None:
    if task != "detect":
        raise ModelError(f"{path} is a {task} model; AFSS needs a detection model")


def _metadata(model: ov.Model, graph: Path) -> dict[str, Any]:
    """What Ultralytics stores inside an ONNX file, or beside an OpenVINO one."""
    if graph.suffix.lower() == ".xml" and (beside := graph.with_name("metadata.yaml")).exists():
        return dict(yaml.safe_load(beside.read_bytes()))
    metadata: dict[str, Any] = {}
    for key in ("names", "imgsz", "stride", "task", "head"):
        if model.has_rt_info(["framework", key]):
            text = model.get_rt_info(["framework", key]).astype(str)
            metadata[key] = text if key in ("task", "head") else ast.literal_eval(text)
    if model.has_rt_info(["model_info", "labels"]):
        labels = model.get_rt_info(["model_info", "labels"]).astype(str)
        metadata["names"] = dict(enumerate(labels.split()))
    return metadata


def _facts(model: ov.Model, metadata: dict[str, Any], path: Path) -> Facts:
    _require_detection(metadata.get("task", "detect"), path)
    shape = model.inputs[0].partial_shape
    if len(model.inputs) != 1 or len(shape) != 4 or not shape[1].compatible(ov.Dimension(3)):
        raise ModelError(f"{path} takes {shape}; AFSS needs one input of (1, 3, height, width)")
    if not shape[0].compatible(ov.Dimension(1)):
        raise ModelError(f"{path} takes batches of {shape[0]}; export it with batch=1")
    is_fixed = shape[2].is_static and shape[3].is_static
    only_size = (shape[3].get_length(), shape[2].get_length()) if is_fixed else None
    input_size = max(metadata.get("imgsz", [DEFAULT_INPUT_SIZE]))
    sample = model.clone()
    sample.reshape([1, 3, *(only_size or (DEFAULT_INPUT_SIZE,) * 2)[::-1]])
    names = [str(name) for _, name in sorted(metadata.get("names", {}).items())]
    output, count = _output(sample, metadata.get("head"), len(names), path)
    classes = names or [str(index) for index in range(count)]
    return Facts(classes, output, input_size, max(metadata.get("stride", 32), 32), only_size)


def _output(model: ov.Model, head: str | None, class_count: int, path: Path) -> tuple[Output, int]:
    shapes = [output.partial_shape for output in model.outputs]
    if len(shapes) == 1 and len(shapes[0]) == 3:
        _, rows, columns = shapes[0]
        if columns == 6 and class_count:
            return ("queries" if head == "RTDETRDecoder" else "boxes"), class_count
        if rows.is_static and columns.is_static:
            count = rows.get_length() - 4
            if count == class_count or (not class_count and 0 < count < columns.get_length()):
                return "anchors", count
    raise ModelError(
        f"{path} has the unknown output {', '.join(map(str, shapes))}; AFSS reads Ultralytics' "
        "(1, 4 + classes, anchors) and (1, boxes, 6), or takes your own `detector`"
    )
