"""Ultralytics' `track` as its users run it, on one core. Calling any of this imports torch."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from afss.engine.detectors.model import class_indices
from afss.engine.geometry import Array
from afss.engine.system import privacy

_NO_TRACKS = np.empty((0, 5))
_WARM_UP_FRAMES = 6


@contextmanager
def on_one_core() -> Iterator[None]:
    """Ultralytics cannot limit OpenVINO's threads, and spare ones would spin on its bill."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def silence() -> None:
    """Call it before Ultralytics is imported."""
    privacy.isolate_ultralytics()
    os.environ["YOLO_VERBOSE"] = "false"


def loaded(
    weights: Path, imgsz: int | list[int], classes: Sequence[str] | None
) -> tuple[Any, dict[str, Any]]:
    """The YOLO, and the arguments that it needs."""
    import torch
    from ultralytics import YOLO

    model = YOLO(weights, task="detect")
    # Ultralytics sets the thread counts when it first predicts.
    model.add_callback("on_predict_start", lambda _: torch.set_num_threads(1))
    cv2.setNumThreads(1)
    indices = list(class_indices(classes, list(model.names.values()))) if classes else None
    return model, {"imgsz": imgsz, "classes": indices, "verbose": False, "device": "cpu"}


def images(video: Path, stride: int = 1) -> Iterator[Array | None]:
    """Reads as Ultralytics does: every frame is decoded, and every `stride`th converted."""
    capture = cv2.VideoCapture(str(video), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    index = 0
    while capture.grab():
        yield None if index % stride else capture.retrieve()[1]
        index += 1


def tracked(
    model: Any, arguments: dict[str, Any], frames: Iterable[Array | None], tracker: str
) -> Iterator[Array]:
    """For each frame, rows of `[id, x1, y1, x2, y2]`. Boxes are held where there is no image."""
    held = _NO_TRACKS
    for image in frames:
        if image is not None:
            boxes = model.track(image, persist=True, tracker=tracker, **arguments)[0].boxes
            held = boxes.data.numpy()[:, [4, 0, 1, 2, 3]] if boxes.is_track else _NO_TRACKS
        yield held


def numbered(frames: Iterable[Array]) -> Array:
    """As rows of `[frame, id, x1, y1, x2, y2]`."""
    return np.concatenate([np.insert(rows, 0, n, axis=1) for n, rows in enumerate(frames, 1)])


def cost_of(frames: Iterator[Array], fps: float, seconds: float) -> float:
    """CPU milliseconds per second of video, decoding included and warm-up left out."""
    list(islice(frames, _WARM_UP_FRAMES))
    # A multiple of every stride.
    count, started = max(round(seconds * fps / 6), 1) * 6, time.process_time()
    count = sum(1 for _ in islice(frames, count))
    return 1000 * (time.process_time() - started) * fps / max(count, 1)
