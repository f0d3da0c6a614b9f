"""Very small and very large inputs with exact answers. Their seeds are used nowhere else."""

import shutil
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from afss.counts.identity import CameraRecord, ShapeRecord
from afss.counts.store import LIVE_BUCKET_SECONDS, STORE_FILE, Amount, CountKey, Span, Store
from afss.demo.scenes import Scene, write_video
from afss.engine.geometry import Array
from afss.evaluation.accuracy import score
from afss.evaluation.inputs import read_tracks
from benchmarks.clips import Clip, looped

_NEW_YEAR_2026 = 1_767_225_600


@dataclass(frozen=True)
class Footage:
    """A scene that is enlarged `zoom` times, and played `passes` times over."""

    scene: Scene
    seconds: int
    zoom: int = 1
    passes: int = 1

    def __str__(self) -> str:
        width, height = (side * self.zoom for side in self.scene.size)
        return f"{self.seconds * self.passes} s, {width}x{height}, {self.scene.fps:g} fps"

    def video(self, work: Path) -> Path:
        path = self._encoded(work)
        return looped(Clip(path), self.seconds * self.passes, work) if self.passes > 1 else path

    def accuracy(self, tracks_file: Path, work: Path) -> str:
        """Of the last pass, which would show any drift."""
        tracks = read_tracks(tracks_file)
        tracks[:, 0] -= (self.passes - 1) * self.seconds * self.scene.fps
        found = score(tracks[tracks[:, 0] > 0], np.load(self._encoded(work).with_suffix(".npy")))
        return f"MOTA {100 * found.mota:.1f}, IDF1 {100 * found.idf1:.1f}"

    def _encoded(self, work: Path) -> Path:
        path = work / f"{self.scene.name}-{self.scene.seed}-{self.seconds}.mp4"
        # The truth is written last, so it marks a whole video.
        if not path.with_suffix(".npy").exists():
            rows: list[Array] = []

            def labelled(number: int, image: Array, ids: Array, boxes: Array) -> Array:
                rows.append(np.column_stack([np.full(len(ids), number), ids, boxes * self.zoom]))
                return cv2.resize(image, None, fx=self.zoom, fy=self.zoom)

            frames = enumerate(self.scene.frames(self.seconds), start=1)
            images = (labelled(n, image, truth.ids, truth.boxes) for n, (image, truth) in frames)
            write_video(path, images, self.scene.fps)
            np.save(path.with_suffix(".npy"), np.concatenate(rows))
        return path


SHORT = Footage(Scene("short", seed=801), 2)
PLAIN = Footage(Scene("plain", seed=802, speeds=(80.0,)), 20)
HOUR = Footage(Scene("hour", seed=803, objects=4, speeds=(30.0,), fps=5), 60, passes=60)
UHD = Footage(Scene("4k", seed=804), 6, zoom=6)
CROWD = Footage(Scene("crowd", seed=805, objects=150, size=(1920, 1080)), 6)


def copies(video: Path, count: int) -> list[Path]:
    folder = video.with_name(f"{video.stem}-copies")
    folder.mkdir(exist_ok=True)
    return [Path(shutil.copy(video, folder / f"{number:03}.mp4")) for number in range(count)]


def store(work: Path, cameras: int, hours: int) -> tuple[Path, int]:
    """Live cameras whose line was crossed once each way every minute, and the crossings in all."""
    folder, minutes = work / f"store-{cameras}-{hours}", 60 * hours
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        end = _NEW_YEAR_2026 + minutes * LIVE_BUCKET_SECONDS
        times = range(_NEW_YEAR_2026, end, LIVE_BUCKET_SECONDS)
        with closing(Store(partial / STORE_FILE)) as stored, stored.connection:
            for number in range(1, cameras + 1):
                camera = CameraRecord(number, number, f"camera-{number}", is_live=True)
                stored.register([camera, ShapeRecord(number, 0, number, "line", "middle")])
                keys = [CountKey(number, number, way, "car") for way in ("in", "out")]
                counts = {(key, time): Amount(1) for time in times for key in keys}
                stored.add(dict.fromkeys(keys, Amount(minutes)), counts)
                stored.extend({Span(number, True, _NEW_YEAR_2026, f"[{number}]"): end}, 0)
        partial.rename(folder)
    return folder, 2 * cameras * minutes
