"""Prepares a model. It is a process of its own, so that no lasting process imports torch.

Usage: `python -m afss.engine.detectors.build PATH FOLDER PRECISION`. It reports on standard output,
one JSON object a line.
"""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from afss.engine.detectors.network import CHECKED, Network, NetworkInfo
from afss.engine.errors import ModelError, describe
from afss.engine.system import privacy

_CALIBRATION_SIDE = 448


def build(path: Path, folder: Path, precision: str, report: Callable[..., None]) -> None:
    import openvino as ov

    from afss.engine.detectors import conversion, operations, quantization
    from afss.engine.detectors.check_classes import is_covered_by_the_check
    from afss.engine.detectors.yolo import YoloDetector

    def saved(model: ov.Model, facts: NetworkInfo) -> Network:
        ov.save_model(model, folder / "model.xml", compress_to_fp16=False)
        facts.save(folder)
        return Network.read(folder)

    report(step="Converting", done=0.05)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        model, facts = conversion.convert(path, Path(scratch), lambda names: report(classes=names))
        facts.gflops = operations.gflops(model, facts.only_size or operations.USUAL_SIZE)
        size = facts.only_size or (min(_CALIBRATION_SIDE, facts.input_size),) * 2
        if quantization.is_quantized(model):
            network = saved(model, replace(facts, precision="int8", reason="it came as INT8"))
        elif precision == "fp32":
            network = saved(model, replace(facts, reason="the settings ask"))
        elif not is_covered_by_the_check(facts.classes):
            network = saved(
                model, replace(facts, reason="the INT8 check does not cover its classes")
            )
        else:
            smaller = quantization.quantize(
                model, size, lambda share: report(step="Calibrating INT8", done=0.25 + 0.4 * share)
            )
            report(step="Checking INT8 against FP32", done=0.7)
            original = YoloDetector(saved(model, facts))
            network = saved(smaller, replace(facts, precision="int8", reason=CHECKED))
            if objection := quantization.objection_to_int8(YoloDetector(network), original, size):
                network = saved(model, replace(facts, reason=objection))

    detector = YoloDetector(network, privacy.cache_folder() / "compiled")
    sizes = facts.sizes(len(network.weights)).usual()
    for index, shape in enumerate(sizes):
        report(step="Compiling", done=0.8 + 0.2 * index / len(sizes))
        detector.request_for(shape)


def main() -> None:
    privacy.isolate_ultralytics()
    # The files are all here, and a config must not make Transformers fetch what it names.
    os.environ["HF_HUB_OFFLINE"] = "1"
    # The libraries print freely, so the reports keep the real standard output to themselves.
    channel = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    def report(**message: object) -> None:
        print(json.dumps(message), file=channel)

    path, folder, precision = sys.argv[1:]
    try:
        build(Path(path), Path(folder), precision, report)
    except Exception as error:
        named = isinstance(error, ModelError)
        report(error=describe(error) if named else f"cannot prepare {path}: {describe(error)}")
        raise


if __name__ == "__main__":
    main()
