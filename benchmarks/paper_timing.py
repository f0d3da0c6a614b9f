"""The cost of the method's parts, and of backbones for which there are no trained weights."""

import tempfile
from collections.abc import Callable, Iterable
from itertools import islice, pairwise
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple

import numpy as np

from afss.engine.camera import WARP_LONG_SIDE
from afss.engine.components import build
from afss.engine.detectors import runtime
from afss.engine.detectors.operations import gflops
from afss.engine.detectors.runtime import ov
from afss.engine.paper.estimators import dense_flow
from afss.engine.paper.head import head_of
from afss.engine.paper.shifting import phase_shift
from afss.engine.records import Observation, Tracks
from afss.engine.video.files import open_recording
from afss.engine.video.picture import Picture
from afss.results.frames import Track
from afss.results.video import draw_tracks
from benchmarks.clips import Clip
from benchmarks.paper_runs import timed

_CALLS = 250
_SIDE = 640


class Backbone(NamedTuple):
    parameters: int
    gflops: tuple[float, float]
    milliseconds: tuple[float, float]
    """Both are for the whole network, then for its head."""


def _mean_ms(work: Callable[..., object], inputs: Iterable[tuple[Any, ...]]) -> float:
    return 1000 * mean(timed(work, *arguments)[1] for arguments in inputs)


def components(clip: Clip) -> dict[str, float]:
    """Milliseconds a call. An estimator's time includes shrinking the frame."""
    frames = list(islice(open_recording(clip.path).frames(), _CALLS))

    def pictures() -> list[Picture]:
        return [Picture.from_frame(frame, info.size, _SIDE) for info, frame in frames]

    times = {
        name: _mean_ms(build("estimator", name).observe, [(p, 0.0) for p in pictures()])
        for name in ("difference", "farneback", "cnn")
    }
    seen = Observation(0.0, clip.size, 0.008)
    times["PolicyMLP"] = _mean_ms(
        build("policy", "mlp").decide, [(seen, Tracks.none(seen), 1.0)] * _CALLS
    )
    pairs = list(pairwise(picture.luma(WARP_LONG_SIDE) for picture in pictures()))
    times["phase correlation"] = _mean_ms(phase_shift, pairs)
    times["dense flow"] = _mean_ms(dense_flow, pairs)
    tracks = [Track(n, "car", 0.9, (60 * n, 100, 60 * n + 50, 200)) for n in range(8)]
    times["drawing"] = _mean_ms(
        lambda picture: draw_tracks(picture.bgr(), tracks, clip.size), zip(pictures(), strict=True)
    )
    return times


def backbone(size: str) -> Backbone:
    """An untrained YOLOv8 at 640x640, in FP32."""
    from ultralytics import YOLO

    yolo = YOLO(f"yolov8{size}.yaml")
    parameters = sum(values.numel() for values in yolo.model.parameters())  # type: ignore[union-attr]
    with tempfile.TemporaryDirectory() as folder:
        yolo.save(Path(folder) / "untrained.pt")
        exported = YOLO(Path(folder) / "untrained.pt").export(format="openvino", imgsz=_SIDE)
        whole, cut = (ov.Core().read_model(Path(exported) / "untrained.xml") for _ in range(2))
        head = head_of(cut)
        return Backbone(parameters, (gflops(whole), gflops(head)), (_run_ms(whole), _run_ms(head)))


def _run_ms(graph: ov.Model) -> float:
    request = runtime.compiled(graph).create_infer_request()
    inputs = [np.random.default_rng(0).random(port.shape, np.float32) for port in graph.inputs]
    return 1000 * median(timed(request.infer, inputs)[1] for _ in range(3))
