"""A fixed set of images for calibrating and checking INT8, which needs no download."""

from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from afss.engine.geometry import Array, Size

CALIBRATION_SEED, CHECK_SEED = 0, 1


def ultralytics_folder() -> Path:
    """Found without importing it, which would import torch."""
    package = find_spec("ultralytics")
    assert package and package.origin
    return Path(package.origin).parent


def calibration_images(size: Size, count: int = 48, seed: int = CALIBRATION_SEED) -> list[Array]:
    """Seeded crops, scales and exposures, in RGB, of the two photos that Ultralytics ships."""
    paths = sorted((ultralytics_folder() / "assets").glob("*.jpg"))
    photos = [cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB) for path in paths]
    random = np.random.default_rng(seed)
    images = []
    for index in range(count):
        photo = photos[index % len(photos)]
        assert photo is not None
        scale = max(size) / max(photo.shape) * 2 ** random.uniform(-1.7, 0.7)
        photo = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        # A small photo is mirrored outward, which fills the image with small objects.
        spare = np.maximum(np.subtract(size[::-1], photo.shape[:2]), 0)
        photo = np.pad(photo, [(0, spare[0]), (0, spare[1]), (0, 0)], "symmetric")
        top, left = random.integers(np.subtract(photo.shape[:2], size[::-1]) + 1)
        crop = photo[top : top + size[1], left : left + size[0]][:, :: random.choice([-1, 1])]
        exposed = crop * 2 ** random.uniform(-1.2, 0.4) + random.normal(0, 2, crop.shape)
        images.append(exposed.clip(0, 255).astype(np.uint8))
    return images
