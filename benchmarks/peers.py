"""The systems that AFSS is compared with, each on one thread.

Their tracks are cached, as they never change. Their cost is timed afresh on a sample of frames.
"""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from afss.bench.peer import cost_of, images, loaded, numbered, on_one_core, silence, tracked
from afss.engine.geometry import Array
from benchmarks.clips import Clip, digest

# Ultralytics' own settings file for each, and what is changed in it.
_TRACKERS: dict[str, tuple[str, dict[str, Any]]] = {
    "ByteTrack": ("bytetrack.yaml", {}),
    "TrackTrack": ("tracktrack.yaml", {}),
    "BoT-SORT with appearance": ("botsort.yaml", {"with_reid": True}),
}


@dataclass(frozen=True)
class Peer:
    """Ultralytics `track` with its `tracker`, or its detector under Norfair at `norfair_hz`."""

    int8: bool = False
    imgsz: int = 640
    vid_stride: int = 1
    norfair_hz: float | None = None
    tracker: str = "ByteTrack"

    @property
    def family(self) -> str:
        if self.tracker != "ByteTrack":
            return f"Ultralytics {self.tracker}"
        return "Norfair" if self.norfair_hz else "Ultralytics INT8" if self.int8 else "Stock peer"

    @property
    def name(self) -> str:
        if self.norfair_hz:
            return f"{self.family} {self.imgsz}, {self.norfair_hz:g} Hz"
        return f"{self.family} {self.imgsz}, stride {self.vid_stride}" if self.int8 else self.family


STOCK = Peer()
OTHER_TRACKERS = [Peer(tracker=name) for name in ("TrackTrack", "BoT-SORT with appearance")]
TUNED = [
    *(Peer(True, size, stride) for size in (640, 448, 320) for stride in (1, 2, 3)),
    *(Peer(True, size, norfair_hz=hz) for size in (640, 448, 320) for hz in (5, 10)),
]


class PeerRunner:
    def __init__(self, weights: Path, cache: Path) -> None:
        silence()
        self._weights, self._cache = weights, cache / f"peers-{digest(weights)}"
        self._cache.mkdir(parents=True, exist_ok=True)

    @on_one_core()
    def tracks(self, peer: Peer, clip: Clip, classes: tuple[str, ...]) -> Array:
        """One pass over the clip, as rows of `[frame, id, x1, y1, x2, y2]`."""
        path = self._cache / f"{peer.name}-{digest(clip.path)}-{'-'.join(classes)}.npy"
        if not path.exists():
            np.save(path, numbered(self._frames(peer, clip, classes)))
        return np.load(path)

    @on_one_core()
    def cost(self, peer: Peer, clip: Clip, classes: tuple[str, ...], seconds: float) -> float:
        return cost_of(self._frames(peer, clip, classes), clip.fps, seconds)

    def model(
        self, peer: Peer, size: tuple[int, int], classes: tuple[str, ...]
    ) -> tuple[Any, dict[str, Any]]:
        """The peer's YOLO for pictures of this size, and the arguments that it needs."""
        if not peer.int8:
            return loaded(self._weights, peer.imgsz, classes)
        shape = [-(-side * peer.imgsz // max(size) // 32) * 32 for side in size[::-1]]
        return loaded(self._int8_export(shape), shape, classes)

    def _int8_export(self, shape: list[int]) -> Path:
        """Ultralytics' own export, for one shape as that is fastest, calibrated as AFSS is."""
        from ultralytics import YOLO

        from afss.engine.detectors.calibration import calibration_images

        folder = self._cache / f"{shape[1]}x{shape[0]}"
        export = folder / "model_int8_openvino_model"
        if not (export / "metadata.yaml").exists():
            (folder / "images").mkdir(parents=True, exist_ok=True)
            for index, image in enumerate(calibration_images((448, 448))):
                cv2.imwrite(str(folder / "images" / f"{index}.jpg"), image[..., ::-1])
            model = YOLO(shutil.copyfile(self._weights, folder / "model.pt"))
            data = folder / "data.yaml"
            data.write_text(f"path: {folder}\ntrain: images\nval: images\nnc: {len(model.names)}\n")
            model.export(format="openvino", quantize=8, imgsz=shape, data=str(data), verbose=False)
        return export

    def _tracker_settings(self, peer: Peer) -> str:
        from ultralytics.utils import YAML
        from ultralytics.utils.checks import check_yaml

        name, changes = _TRACKERS[peer.tracker]
        YAML.save(self._cache / name, YAML.load(check_yaml(name)) | changes)
        return str(self._cache / name)

    def _frames(self, peer: Peer, clip: Clip, classes: tuple[str, ...]) -> Iterator[Array]:
        """For each frame, rows of `[id, x1, y1, x2, y2]`."""
        model, arguments = self.model(peer, clip.size, classes)
        if peer.norfair_hz:
            period = max(1, round(clip.fps / peer.norfair_hz))
            return _norfair(model, arguments, images(clip.path, period), period, clip.fps)
        frames = images(clip.path, peer.vid_stride)
        return tracked(model, arguments, frames, self._tracker_settings(peer))


def _norfair(
    model: Any, arguments: dict[str, Any], frames: Iterator[Array | None], period: int, fps: float
) -> Iterator[Array]:
    from norfair import Detection, Tracker

    tracker = Tracker(
        "iou", 0.8, hit_counter_max=max(round(fps * 0.6), 2 * period), initialization_delay=period
    )
    for image in frames:
        if image is None:
            objects = tracker.update()
        else:
            boxes = model.predict(image, conf=0.3, **arguments)[0].boxes.xyxy.numpy()
            objects = tracker.update([Detection(box.reshape(2, 2)) for box in boxes], period)
        yield np.array([[item.id, *item.estimate.ravel()] for item in objects]).reshape(-1, 5)
