"""Seeded synthetic sequences with exact ground truth: cars, robots and balls on a plaza.

Sizes are (width, height). Boxes are (x1, y1, x2, y2) in pixel edges, so (0, 0, 2, 2) covers four
pixels. A true box is the object's whole extent, even while another object hides it.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from afss.demo.drawing import CLASSES, Image, draw_background, paste, sprite_of
from afss.engine.geometry import Size

_LENGTHS = {"car": (66, 98), "robot": (48, 78), "ball": (28, 54)}
_ASPECTS = {"car": (1.0, 0.48), "robot": (0.8, 1.0), "ball": (1.0, 1.0)}
_STEERING_PER_FRAME = math.radians(4)
_NOISE_ROWS = 64
_KEY_FRAME_SECONDS = 2


class Truth(NamedTuple):
    """One row per object, from back to front. IDs start at 1; classes index `CLASSES`."""

    ids: NDArray[np.int64]
    classes: NDArray[np.int64]
    boxes: NDArray[np.float32]


@dataclass(frozen=True)
class Scene:
    """Objects on elastic random walks. Equal fields give equal frames."""

    name: str
    seed: int = 0
    objects: int = 6
    speeds: tuple[float, ...] = (50.0,)
    """Typical speed in pixels a second. Several take turns, each for `phase_seconds`."""
    phase_seconds: float = 3.0
    size: Size = (640, 360)
    fps: float = 25
    noise: float = 1.5
    """Standard deviation of the sensor noise, in grey levels."""

    def frames(self, seconds: float | None = None) -> Iterator[tuple[Image, Truth]]:
        """Yield BGR images with their truth, without end unless `seconds` is given."""
        rng = np.random.default_rng(self.seed)
        # A generator of its own, so that the noise level does not change the paths.
        sensor = _Sensor(self.size, self.noise, np.random.default_rng([self.seed, 1]))
        background = draw_background(self.size, self.seed)
        # Large kinds go at the back, so that few objects are ever hidden whole.
        classes = np.sort(np.arange(self.objects, dtype=np.int64) % len(CLASSES))
        ids = np.arange(1, self.objects + 1, dtype=np.int64)
        starts = _spread_out(self.objects, self.size, rng)
        walkers = [_Walker(CLASSES[c], at, rng) for c, at in zip(classes, starts, strict=True)]
        speed = self.speeds[0]
        for index in itertools.count() if seconds is None else range(round(seconds * self.fps)):
            wanted = self.speeds[int(index / self.fps / self.phase_seconds) % len(self.speeds)]
            speed += (wanted - speed) * min(1.0, 6 / self.fps)
            image = background.copy()
            boxes = np.empty((self.objects, 4), np.float32)
            for row, walker in enumerate(walkers):
                walker.advance(speed / self.fps, self.size, rng)
                boxes[row] = paste(image, walker.sprite, walker.centre, walker.angle)
            yield sensor.expose(image), Truth(ids.copy(), classes.copy(), boxes)


SCENES = {
    scene.name: scene
    for scene in (
        Scene("static", seed=1, objects=6, speeds=(0.0,)),
        Scene("low", seed=2, objects=6, speeds=(40.0,)),
        Scene("medium", seed=3, objects=7, speeds=(110.0,)),
        Scene("fast", seed=4, objects=9, speeds=(220.0,)),
        Scene("mixed", seed=5, objects=8, speeds=(230.0, 0.0)),
    )
}


def write_video(path: str | Path, images: Iterable[Image], fps: float = 25) -> None:
    """Encode BGR images of one even size as a camera would: H.264, no B-frames, fixed GOP."""
    remaining = iter(images)
    first = next(remaining, None)
    if first is None:
        raise ValueError("a video needs at least one image")
    height, width = first.shape[:2]
    if width % 2 or height % 2:
        raise ValueError(f"yuv420p needs an even width and height, not {width}x{height}")
    interval = max(1, round(_KEY_FRAME_SECONDS * fps))
    options = {
        "preset": "superfast",
        "crf": "23",
        "x264-params": f"keyint={interval}:scenecut=0:bframes=0:threads=1",
    }
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height, stream.pix_fmt = width, height, "yuv420p"
        for index, image in enumerate(itertools.chain([first], remaining)):
            planes: Image = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
            frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def write_scene(scene: Scene, folder: str | Path, seconds: float) -> tuple[Path, Path]:
    """Write NAME.mp4 and NAME.gt.txt, and return both paths.

    The truth has MOT17's nine columns. Frames and pixels count from 1, as in `tracks.txt`.
    Class and visibility are always 1, so that MOT tools score every object.
    """
    Path(folder).mkdir(parents=True, exist_ok=True)
    video, labels = Path(folder, f"{scene.name}.mp4"), Path(folder, f"{scene.name}.gt.txt")
    rows: list[str] = []

    def images() -> Iterator[Image]:
        for number, (image, truth) in enumerate(scene.frames(seconds), start=1):
            for identity, (x1, y1, x2, y2) in zip(truth.ids, truth.boxes.tolist(), strict=True):
                box = f"{x1 + 1:.2f},{y1 + 1:.2f},{x2 - x1:.2f},{y2 - y1:.2f}"
                rows.append(f"{number},{identity},{box},1,1,1\n")
            yield image

    write_video(video, images(), scene.fps)
    labels.write_text("".join(rows), encoding="ascii")
    return video, labels


class _Walker:
    def __init__(self, kind: str, centre: NDArray[np.float64], rng: np.random.Generator) -> None:
        length = rng.uniform(*_LENGTHS[kind])
        width, height = (round(length * share) for share in _ASPECTS[kind])
        self.sprite = sprite_of(kind, (width, height), int(rng.integers(2**31)))
        self.centre = centre
        self.heading = rng.uniform(0, math.tau)
        self.steers = kind == "car"
        self.angle = self.heading if self.steers else 0.0
        self.pace = rng.uniform(0.75, 1.25)

    def advance(self, distance: float, size: Size, rng: np.random.Generator) -> None:
        # Scaled by the distance, so that a path bends alike at any speed and frame rate.
        self.heading += rng.normal(0, 0.03 * math.sqrt(abs(distance)))
        if self.steers:
            # A car backs away from an edge: spinning round at once would make its box jump.
            turn = math.remainder(self.heading - self.angle, math.pi)
            limit = min(_STEERING_PER_FRAME, 0.03 * abs(distance))
            self.angle += max(-limit, min(limit, turn))
        direction = np.array([math.cos(self.heading), math.sin(self.heading)])
        moved = self.centre + direction * distance * self.pace
        low, high = self.sprite.extent(self.angle)
        self.centre = np.clip(moved, -low, size - high)
        inwards = self.centre - moved
        direction = np.where(inwards != 0, np.copysign(direction, inwards), direction)
        self.heading = math.atan2(direction[1], direction[0])


class _Sensor:
    """Adds random windows of one noise field; fresh noise would cost more than all the drawing."""

    def __init__(self, size: Size, sigma: float, rng: np.random.Generator) -> None:
        shape = (size[1] + _NOISE_ROWS, size[0], 3)
        field = np.rint(sigma * rng.standard_normal(shape, np.float32)).ravel()
        self._brighter = np.clip(field, 0, 255).astype(np.uint8)
        self._darker = np.clip(-field, 0, 255).astype(np.uint8)
        self._rng = rng

    def expose(self, image: Image) -> Image:
        start = int(self._rng.integers(self._darker.size - image.size))
        window = slice(start, start + image.size)
        cv2.add(image, self._brighter[window].reshape(image.shape), image)
        return cv2.subtract(image, self._darker[window].reshape(image.shape), image)


def _spread_out(count: int, size: Size, rng: np.random.Generator) -> list[NDArray[np.float64]]:
    """Starting points far apart, so that a still scene hides nothing for ever."""
    points: list[NDArray[np.float64]] = []
    for _ in range(count):
        candidates = rng.uniform(0.12, 0.88, (12, 2)) * size
        room = [min((math.dist(c, p) for p in points), default=0.0) for c in candidates]
        points.append(candidates[np.argmax(room)])
    return points
