"""Converts a Hugging Face detector to a graph with the input of an Ultralytics export."""

from collections.abc import Callable
from dataclasses import replace
from math import ceil, log
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
import torch
import transformers

from afss.engine.detectors import runtime
from afss.engine.detectors.calibration import calibration_images
from afss.engine.detectors.model import DEFAULT_INPUT_SIZE
from afss.engine.detectors.network import NetworkInfo
from afss.engine.errors import ModelError, describe
from afss.engine.geometry import Size

NO_OBJECT_WEIGHT = 50
"""A softmax head is trained to discount "no object", and gives 0.9 to much that is not there.
With this weight back on it, its scores mean to the tracker what YOLO's do."""

_STRIDE = 32
_UNUSED_LABEL = "N/A"
# They differ in both sides and in shape, so that a trace that holds one size fails at the other.
_TRACE_SIZE, _TRIAL_SIZE = (320, 256), (224, 288)
_TOLERANCE = 0.01
_LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}


class Adapter(torch.nn.Module):
    """From RGB in 0 to 1, to columns of a centred box in shares and each class's score."""

    def __init__(self, model: Any, processor: Any, labels: list[int], is_softmax: bool) -> None:
        super().__init__()
        self.model, self.is_softmax = model, is_softmax
        self.gain = 255 * (processor.rescale_factor if processor.do_rescale else 1)
        mean, spread = (
            (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
        )
        self.mean, self.spread = (torch.tensor(v).float().view(-1, 1, 1) for v in (mean, spread))
        self.labels = torch.tensor(labels)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        output = self.model(pixel_values=(image * self.gain - self.mean) / self.spread)
        logits = output.logits
        if self.is_softmax:
            no_object = logits[..., -1:] + log(NO_OBJECT_WEIGHT)
            chances = torch.cat([logits[..., :-1], no_object], -1).softmax(-1)
        else:
            chances = logits.sigmoid()
        scores = chances.index_select(-1, self.labels)
        return torch.cat([output.pred_boxes, scores], -1).transpose(1, 2)


@torch.no_grad()
def convert(folder: Path, on_classes: Callable[[list[str]], None]) -> tuple[ov.Model, NetworkInfo]:
    model, processor = _load(folder)
    named = {i: name for i, name in sorted(model.config.id2label.items()) if name != _UNUSED_LABEL}
    classes = [str(name) for name in named.values()]
    on_classes(classes)
    own_size, is_fixed = _own_size(processor.size)
    size = own_size if is_fixed else _TRACE_SIZE
    is_softmax = _is_softmax(model, processor, size, folder)
    adapter = Adapter(model, processor, list(named), is_softmax).eval()
    facts = NetworkInfo(classes, "query scores", max(own_size), _STRIDE, None, regions=False)
    if is_softmax:
        # What the model itself gives even odds stays within reach of the tracker's options.
        facts.min_score = 1 / (1 + NO_OBJECT_WEIGHT)
    if not is_fixed:
        graph = ov.convert_model(adapter, example_input=_image(size), input=[1, 3, -1, -1])
        if _is_faithful(graph, adapter, _TRIAL_SIZE):
            return graph, facts
    example = _image(own_size)
    graph = ov.convert_model(adapter, example_input=example, input=list(example.shape))
    if not _is_faithful(graph, adapter, own_size):
        raise ModelError(f"{folder} ({type(model).__name__}) gives other results in OpenVINO")
    # A processor with `max_height` and `max_width` keeps the picture's shape instead.
    stretch = is_fixed and bool(processor.size.get("height"))
    return graph, replace(facts, only_size=own_size, stretch=stretch)


def _load(folder: Path) -> tuple[Any, Any]:
    settings, _ = transformers.PreTrainedConfig.get_config_dict(folder, **_LOCAL)
    kind = settings.get("model_type")
    if kind not in transformers.models.auto.modeling_auto.MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES:
        raise ModelError(
            f"{folder} is a {kind} model, which is no plain object detector of Transformers "
            f"{transformers.__version__}; AFSS gives no text prompts and runs no model's own code"
        )
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(folder, **_LOCAL)
        model, loading = transformers.AutoModelForObjectDetection.from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **_LOCAL
        )
    except Exception as error:
        raise ModelError(f"cannot load {folder} ({describe(error)[:200]})") from None
    if missing := sorted(loading["missing_keys"]):
        # Transformers fills them with random numbers.
        raise ModelError(f"{folder} lacks {len(missing)} of its weights, such as {missing[0]}")
    return model.eval(), processor


def _own_size(size: Any) -> tuple[Size, bool]:
    """The input that the model was trained on, and whether it was always that."""
    width, height = (
        size.get("width") or size.get("max_width"),
        size.get("height") or size.get("max_height"),
    )
    if width and height:
        return (width + width % 2, height + height % 2), True
    short = size.get("shortest_edge") or DEFAULT_INPUT_SIZE
    long = min(size.get("longest_edge") or np.inf, short * 4 / 3)
    return (ceil(long / _STRIDE) * _STRIDE, ceil(long * 3 / 4 / _STRIDE) * _STRIDE), False


def _image(size: Size) -> torch.Tensor:
    (image,) = calibration_images(size, 1)
    return torch.from_numpy(image).permute(2, 0, 1)[None].contiguous() / 255


def _is_softmax(model: Any, processor: Any, size: Size, folder: Path) -> bool:
    """Which reading of the logits gives the best score that the model's own processor gives."""
    output = model(pixel_values=_image(size))
    logits, boxes = output.get("logits"), output.get("pred_boxes")
    if logits is not None and boxes is not None and boxes.shape == (*logits.shape[:2], 4):
        (found,) = processor.post_process_object_detection(output, threshold=0.0)
        # Only a softmax head has a logit for "no object", though not every config counts it out.
        for is_softmax, chances in (
            (True, logits.softmax(-1)[..., :-1]),
            (False, logits.sigmoid()),
        ):
            if chances.numel() and torch.isclose(chances.max(), found["scores"].max(), atol=0):
                return is_softmax
    shapes = [
        f"{key} {list(value.shape)}" for key, value in output.items() if torch.is_tensor(value)
    ]
    raise ModelError(
        f"{folder} has the unknown output {', '.join(shapes[:3])}; AFSS reads `pred_boxes` with "
        "softmax or sigmoid `logits`, or takes your own `detector`"
    )


def _is_faithful(graph: ov.Model, adapter: Adapter, size: Size) -> bool:
    image, sized = _image(size), graph.clone()
    try:
        sized.reshape(list(image.shape))
        wanted, got = adapter(image)[0].numpy(), runtime.compiled(sized)(image.numpy())[0][0]
    except (RuntimeError, ValueError):
        return False
    # A model that picks its queries by score may order them otherwise, and break ties otherwise.
    errors = np.abs(wanted.T[:, None] - got.T).max(axis=2).min(axis=1)
    return bool(np.quantile(errors, 0.9) < _TOLERANCE)
