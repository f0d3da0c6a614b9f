"""Counts a network's arithmetic. Unlike a timing, the count is the same on every run."""

from math import prod

from afss.engine.detectors.runtime import ov
from afss.engine.geometry import Size

USUAL_SIZE = (640, 384)


def gflops(model: ov.Model, size: Size | None = None) -> float:
    """Billions of operations on one input, counting a multiply-add as two."""
    if size:
        model = model.clone()
        model.reshape([1, 3, size[1], size[0]])
    return round(2e-9 * sum(map(_multiply_adds, model.get_ops())), 2)


def _multiply_adds(node: ov.Node) -> int:
    kind = node.get_type_name()
    if kind not in ("Convolution", "GroupConvolution", "MatMul", "ScaledDotProductAttention"):
        return 0
    # A length that depends on the picture's content counts as its least.
    output, first, second = (
        [max(length.get_min_length(), 1) for length in port.get_partial_shape()]
        for port in (node.output(0), node.input(0), node.input(1))
    )
    if kind == "MatMul":
        return prod(output) * first[-2 if node.get_attributes()["transpose_a"] else -1]
    if kind == "ScaledDotProductAttention":
        return (prod(first) + prod(output)) * second[-2]
    return prod(output) * prod(second) // output[1]
