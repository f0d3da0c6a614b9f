"""Train the demo's detector from scratch on synthetic scenes, then measure it on the demo's own.

    python scripts/train_demo_model.py                  # rewrites afss/demo/demo.pt; one core
    python scripts/train_demo_model.py --measure-only

The images imitate what the engine sends: compressed frames, scaled down, whole or as mosaics of
crops on grey. The model knows the demo's three kinds of object and nothing else.
"""

import argparse
import itertools
import math
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import av
import cv2
import numpy as np
import torch

from afss.demo import scenes
from afss.demo.drawing import CLASSES, Box, Image, draw_background, draw_object
from afss.demo.scenes import SCENES
from afss.engine.system.privacy import isolate_ultralytics

# Ultralytics reads its settings on import, so it is imported only inside functions, after this.
isolate_ultralytics()

SHIPPED_MODEL = Path(__file__).resolve().parents[1] / "afss" / "demo" / "demo.pt"
FRAME_SIZE = (640, 360)
PADDING = 114
FIRST_TRAINING_SEED = 1000  # above those of SCENES, which are held out
MIN_VISIBLE_SHARE = 0.25
STEPS_PER_POOL = 100
FRAMES_PER_POOL = 160
PEAK_LEARNING_RATE = 4e-3
# (images, height, width). The few wide inputs keep the model from relying on a nearby border.
BATCH_SHAPES = ((16, 160, 160), (12, 192, 192), (24, 128, 128), (16, 160, 160), (5, 224, 384))

# YOLOv8's layers, numbered as in the original, with fewer channels and no repeats.
ARCHITECTURE = {
    "nc": len(CLASSES),
    "backbone": [
        [-1, 1, "Conv", [8, 3, 2]],
        [-1, 1, "Conv", [16, 3, 2]],
        [-1, 1, "C2f", [16, True]],
        [-1, 1, "Conv", [32, 3, 2]],
        [-1, 1, "C2f", [32, True]],
        [-1, 1, "Conv", [64, 3, 2]],
        [-1, 1, "C2f", [64, True]],
        [-1, 1, "Conv", [96, 3, 2]],
        [-1, 1, "C2f", [96, True]],
        [-1, 1, "SPPF", [96, 5]],
    ],
    "head": [
        [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
        [[-1, 6], 1, "Concat", [1]],
        [-1, 1, "C2f", [64]],
        [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
        [[-1, 4], 1, "Concat", [1]],
        [-1, 1, "C2f", [32]],
        [-1, 1, "Conv", [32, 3, 2]],
        [[-1, 12], 1, "Concat", [1]],
        [-1, 1, "C2f", [64]],
        [-1, 1, "Conv", [64, 3, 2]],
        [[-1, 9], 1, "Concat", [1]],
        [-1, 1, "C2f", [96]],
        [[15, 18, 21], 1, "Detect", ["nc"]],
    ],
}


@dataclass
class Frame:
    image: Image
    owners: Image
    """For each pixel, the number of the object that shows there, from 1; 0 for background."""
    classes: list[int]
    boxes: list[Box]
    areas: list[int]


def compressed(images: Iterable[Image]) -> Iterator[Image]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "clip.mp4")
        scenes.write_video(path, images)
        with av.open(str(path)) as container:
            container.streams.video[0].thread_count = 1
            for frame in container.decode(video=0):
                yield frame.to_ndarray(format="bgr24")


def random_frame(background: Image, looks: list[int], rng: np.random.Generator) -> Frame:
    """Objects in more sizes and proportions than the scenes have, since tests script their own."""
    image = background.copy()
    if rng.random() < 0.12:
        image[:] = rng.uniform(0, 230) + rng.uniform(0, 25, 3)
    frame = Frame(image, np.zeros(image.shape[:2], np.uint8), [], [], [])
    empty = rng.random() < 0.08
    for number in range(1, 1 if empty else int(rng.integers(8, 24))):
        index = int(rng.integers(len(CLASSES)))
        shortest, aspect = ((42, 2.05), (34, 0.8), (26, 1.0))[index]
        length = shortest * (124 / shortest) ** (rng.random() ** (2 if index == 2 else 1))
        aspect *= math.exp(rng.normal(0, 0.3 if rng.random() < 0.25 else 0.04))
        half = np.array([aspect, 1.0]) * length / max(aspect, 1.0) / 2
        angle = 0.0
        if CLASSES[index] == "car":
            angle = rng.uniform(0, math.tau) if rng.random() < 0.8 else rng.integers(4) * np.pi / 2
        centre = rng.uniform(0.02, 0.98, 2) * FRAME_SIZE
        before = image.copy()
        upright = [*(centre - half), *(centre + half)]
        look = looks[rng.integers(len(looks))]
        box = draw_object(image, CLASSES[index], upright, look, angle)
        x1, y1, x2, y2 = (max(0, round(edge)) for edge in box)
        covered = cv2.absdiff(image[y1:y2, x1:x2], before[y1:y2, x1:x2]).any(axis=2)
        frame.owners[y1:y2, x1:x2][covered] = number
        frame.classes.append(index)
        frame.boxes.append(box)
        frame.areas.append(int(covered.sum()))
    gain = rng.uniform(0.85, 1.15) if rng.random() < 0.8 else rng.uniform(0.35, 0.85)
    if empty and rng.random() < 0.6:
        gain = rng.uniform(0, 0.3)
    frame.image = cv2.convertScaleAbs(image, alpha=gain)
    if empty or rng.random() < 0.3:
        sigma = rng.uniform(1, 25 if empty else 8)
        noise = rng.standard_normal((*image.shape[:2], rng.choice([1, 3])), np.float32)
        frame.image = np.clip(frame.image + sigma * noise, 0, 255).astype(np.uint8)
    return frame


def random_pool(rng: np.random.Generator) -> list[Frame]:
    # Backgrounds and looks are slow to draw, so the frames of one pool share a few of them.
    seeds = rng.integers(FIRST_TRAINING_SEED, 2**31, 96).tolist()
    backgrounds = [draw_background(FRAME_SIZE, seed) for seed in seeds[:16]]
    pool = [
        random_frame(backgrounds[index % len(backgrounds)], seeds, rng)
        for index in range(FRAMES_PER_POOL)
    ]
    most = pool[: FRAMES_PER_POOL * 3 // 4]
    for frame, image in zip(most, compressed(frame.image for frame in most), strict=True):
        frame.image = image
    return pool


def fill_cell(cell: Image, frame: Frame, rng: np.random.Generator) -> Iterator[list[float]]:
    """Copy a scaled crop into `cell`; yield class and box of each object that shows enough."""
    height, width = cell.shape[:2]
    smallest = max(0.33, width / FRAME_SIZE[0], height / FRAME_SIZE[1])
    scale = 1.0 if rng.random() < 0.2 else smallest ** rng.random()
    span = np.rint(np.array([width, height]) / scale).astype(int)
    corner = rng.integers(0, FRAME_SIZE - span + 1)
    window = np.s_[corner[1] : corner[1] + span[1], corner[0] : corner[0] + span[0]]
    method = cv2.INTER_AREA if rng.random() < 0.4 else cv2.INTER_LINEAR
    cell[:] = cv2.resize(frame.image[window], (width, height), interpolation=method)
    showing = np.bincount(frame.owners[window].ravel(), minlength=len(frame.areas) + 1)[1:]
    for index, box, area, shown in zip(
        frame.classes, frame.boxes, frame.areas, showing, strict=True
    ):
        if shown > MIN_VISIBLE_SHARE * area:
            corners = np.clip((np.reshape(box, (2, 2)) - corner) / span, 0, 1) * (width, height)
            yield [index, *corners.ravel()]


def random_cells(width: int, height: int, rng: np.random.Generator) -> list[tuple[int, ...]]:
    """Boxes to fill with crops: the whole input, a padded part of it, or a mosaic."""
    layout = rng.random()
    if layout < 0.6:
        return [(0, 0, width, height)]
    if layout < 0.75:
        left, top, right, bottom = (rng.integers(0, 36, 4) * rng.integers(0, 2, 4)).tolist()
        return [(left, top, width - right, height - bottom)]
    gap = int(rng.integers(0, 17))
    split = int(rng.uniform(0.35, 0.65) * width)
    cells: list[tuple[int, ...]] = []
    for left, right in ((0, split - gap // 2), (split + gap // 2, width)):
        bottom = int(rng.uniform(0.4, 1) * height)
        cells.append((left, 0, right, bottom))
        if height - bottom - gap >= 40:
            cells.append((left, bottom + gap, right, height))
    return cells


def random_batch(
    pool: list[Frame], shape: tuple[int, int, int], rng: np.random.Generator
) -> dict[str, torch.Tensor]:
    _, height, width = shape
    images = np.full((*shape, 3), PADDING, np.uint8)
    rows = []
    for position, image in enumerate(images):
        for left, top, right, bottom in random_cells(width, height, rng):
            frame = pool[rng.integers(len(pool))]
            for index, x1, y1, x2, y2 in fill_cell(image[top:bottom, left:right], frame, rng):
                centre = (left + (x1 + x2) / 2, top + (y1 + y2) / 2)
                rows.append([position, index, *centre, x2 - x1, y2 - y1])
        cv2.cvtColor(image, cv2.COLOR_BGR2RGB, image)
    labels = torch.tensor(rows, dtype=torch.float32).reshape(-1, 6)
    return {
        "img": torch.from_numpy(images).permute(0, 3, 1, 2) / 255,
        "batch_idx": labels[:, 0],
        "cls": labels[:, 1],
        "bboxes": labels[:, 2:] / torch.tensor([width, height, width, height]),
    }


def new_model() -> Any:
    from ultralytics.nn.tasks import DetectionModel

    model: Any = DetectionModel(ARCHITECTURE, verbose=False)
    model.names = dict(enumerate(CLASSES))
    return model


def train(steps: int, bfloat16: bool) -> dict[str, torch.Tensor]:
    from ultralytics.utils.loss import v8DetectionLoss

    torch.manual_seed(0)
    rng = np.random.default_rng(FIRST_TRAINING_SEED)
    model = new_model().to(memory_format=torch.channels_last).train()
    model.args = SimpleNamespace(box=7.5, cls=1.0, dfl=1.5)
    criterion = v8DetectionLoss(model)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    groups = [
        {"params": [weight for weight in weights if weight.ndim > 1], "weight_decay": 0.03},
        {"params": [weight for weight in weights if weight.ndim == 1], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, PEAK_LEARNING_RATE, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / 100, 1.0, (1 - step / steps) / 0.7)
    )
    shapes = itertools.cycle(BATCH_SHAPES)
    started = time.monotonic()
    for first in range(0, steps, STEPS_PER_POOL):
        pool = random_pool(rng)
        losses = []
        for _ in range(min(STEPS_PER_POOL, steps - first)):
            batch = random_batch(pool, next(shapes), rng)
            with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
                outputs = model(batch["img"])
            # The loss runs in float32: bfloat16 cannot tell neighbouring pixels apart above 256.
            outputs.update(boxes=outputs["boxes"].float(), scores=outputs["scores"].float())
            loss = criterion(outputs, batch)[0].sum() / len(batch["img"])
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 10.0)
            optimiser.step()
            schedule.step()
            losses.append(loss.item())
        elapsed = time.monotonic() - started
        print(f"step {first + len(losses)}, {elapsed:.0f} s: loss {np.mean(losses):.3f}")
    return dict(model.state_dict())


def save(state: dict[str, torch.Tensor], path: Path) -> None:
    """Ultralytics' own saver would record the date, paths and git details of this machine."""
    model = new_model()
    model.load_state_dict(state)
    checkpoint = {
        "model": model.eval().half().requires_grad_(False),
        "train_args": {"task": "detect", "imgsz": 640},
    }
    # Given a name instead of a stream, torch would write that name into the archive.
    with path.open("wb") as stream:
        torch.save(checkpoint, stream)


def count_matches(found: Image, truth: scenes.Truth) -> int:
    """Match rows of (x1, y1, x2, y2, score, class) one to one: same class, IoU of 0.5 or more."""
    free = np.ones(len(truth.ids), bool)
    true_areas = np.prod(truth.boxes[:, 2:] - truth.boxes[:, :2], axis=1)
    for row in found:
        sides = np.minimum(row[2:4], truth.boxes[:, 2:]) - np.maximum(row[:2], truth.boxes[:, :2])
        shared = np.prod(sides.clip(min=0), axis=1)
        overlap = shared / (true_areas + np.prod(row[2:4] - row[:2]) - shared)
        overlap *= free & (truth.classes == row[5])
        if overlap.max() >= 0.5:
            free[overlap.argmax()] = False
    return int((~free).sum())


def measure(path: Path, seconds: float = 20, every: int = 5) -> None:
    """Print precision and recall on the five scenes after H.264. Hidden objects count as missed."""
    from ultralytics import YOLO

    model: Any = YOLO(path)
    samples = []
    for scene in SCENES.values():
        images = compressed(image for image, _ in scene.frames(seconds))
        truths = (truth for _, truth in scene.frames(seconds))
        samples += list(itertools.islice(zip(images, truths, strict=True), 0, None, every))
    objects = sum(len(truth.ids) for _, truth in samples)
    print(f"{len(samples)} frames, {objects} objects")
    for width in (640, 320, 224):
        results = []
        for image, truth in samples:
            result = model.predict(image, imgsz=width, conf=0.1, verbose=False)[0]
            results.append((result.boxes.data.numpy(), truth))
        for threshold in (0.1, 0.5, 0.7):
            kept = [(found[found[:, 4] >= threshold], truth) for found, truth in results]
            matches = sum(count_matches(found, truth) for found, truth in kept)
            precision = matches / max(1, sum(len(found) for found, _ in kept))
            print(
                f"scale {width / FRAME_SIZE[0]:.2f}, score >= {threshold}: "
                f"precision {precision:.4f}, recall {matches / objects:.4f}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", type=Path, default=SHIPPED_MODEL)
    parser.add_argument("--steps", type=int, default=8000)
    parser.add_argument("--float32", action="store_true", help="faster on CPUs without bfloat16")
    parser.add_argument("--measure-only", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    if not arguments.measure_only:
        save(train(arguments.steps, bfloat16=not arguments.float32), arguments.model)
    measure(arguments.model)


if __name__ == "__main__":
    main()
