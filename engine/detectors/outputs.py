"""Works out how an exported graph lays out its boxes and scores. Shapes alone do not tell."""

from pathlib import Path

import numpy as np

from afss.engine.detectors import runtime
from afss.engine.detectors.calibration import calibration_images
from afss.engine.detectors.network import Output
from afss.engine.detectors.runtime import ov
from afss.engine.errors import ModelError
from afss.engine.geometry import Array, Size

_MAX_SHARE = 2
# Offsets from a grid cell, which still need decoding, stay below this.
_MIN_LARGEST_PIXEL = 16


def readable(
    model: ov.Model, size: Size, class_count: int, path: Path
) -> tuple[ov.Model, Output, int]:
    """The model with an output that `decode` reads, that output's kind, and the number of classes.

    `class_count` is 0 for a model without names.
    """
    sample = model.clone()
    sample.reshape([1, 3, size[1], size[0]])
    shapes = [output.partial_shape for output in sample.outputs]
    if len(shapes) == 1 and len(shapes[0]) == 3:
        _, rows, columns = shapes[0]
        if class_count and any(columns == n for n in (6, 4 + class_count, 5 + class_count)):
            request = runtime.compiled(runtime.taking_images(sample))
            table = request(calibration_images(size, 1)[0][None])[0][0]
            if found := _with_a_row_per_box(model, table, class_count):
                return *found, class_count
        elif rows.is_static and columns.is_static:
            count = rows.get_length() - 4
            if count == class_count or (not class_count and 0 < count < columns.get_length()):
                return model, "anchors", count
    raise ModelError(
        f"{path} has the unknown output {', '.join(map(str, shapes))}; AFSS reads "
        "(1, 4 + classes, anchors) and, from an export that holds its class names, (1, boxes, 6) "
        "and YOLOv5's (1, anchors, 5 + classes), or takes your own `detector`"
    )


def _with_a_row_per_box(
    model: ov.Model, table: Array, class_count: int
) -> tuple[ov.Model, Output] | None:
    """`table` is its output for a photo. Six columns may end in a class's number or in a score."""
    columns, largest = table.shape[1], np.abs(table[:, :4]).max(initial=0)
    in_shares = 0 < largest <= _MAX_SHARE
    # Some exports fill their unused rows with -1.
    if columns == 6 and np.isin(table[:, 5], range(-1, class_count)).all():
        return model, "queries" if in_shares else "boxes"
    are_scores = (np.abs(table[:, 4:] - 0.5) < 0.6).all()
    if are_scores and columns == 4 + class_count and in_shares:
        return _with_a_column_per_box(model, has_objectness=False), "query scores"
    if are_scores and columns - class_count in (4, 5) and largest >= _MIN_LARGEST_PIXEL:
        return _with_a_column_per_box(model, columns == 5 + class_count), "anchors"
    return None


def _with_a_column_per_box(model: ov.Model, has_objectness: bool) -> ov.Model:
    """YOLOv5 scores "any object" apart. A class's score is the product of the two."""
    ops = ov.opset13
    table = ops.transpose(model.get_results()[0].input_value(0), np.array([0, 2, 1]))
    if has_objectness:
        boxes, objectness, scores = ops.variadic_split(table, 1, np.array([4, 1, -1])).outputs()
        table = ops.concat([boxes, ops.multiply(objectness, scores)], 1)
    return ov.Model([table], model.get_parameters())
