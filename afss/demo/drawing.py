"""Draws the scenes' plaza and their objects, with the true box of each."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from afss.engine.geometry import Size

Image = NDArray[Any]
Box = tuple[float, float, float, float]
Colour = tuple[float, ...]

CLASSES = ("car", "robot", "ball")

# Sprites are BGRA with premultiplied alpha, which scales and rotates without fringes.
_INK = (30, 27, 25, 255)
_WHITE = (245, 245, 245, 255)
_STEEL = (170, 162, 155, 255)
_GLASS = (78, 56, 38, 255)
_LAMP = (150, 240, 255, 255)


class Sprite(NamedTuple):
    pixels: Image
    outline: NDArray[np.float64]
    """Convex hull, relative to the centre."""

    def extent(self, angle: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Top left and bottom right corner after turning, relative to the centre."""
        turned = self.outline @ _rotation(angle).T
        return turned.min(axis=0), turned.max(axis=0)


def draw_background(size: Size, seed: int) -> Image:
    """A paved plaza from above, with lawns, trees and a street."""
    width, height = size
    rng = np.random.default_rng([seed, 2])
    stone = rng.uniform(150, 185) + rng.uniform(-1, 1.6) * np.array([-9.0, 0.0, 7.0])
    image = _paving(size, int(rng.integers(18, 32)), stone, rng)
    street_top = int(rng.uniform(0.28, 0.45) * height)
    street_bottom = street_top + int(0.3 * height)
    for top, bottom in ((0, street_top), (street_bottom, height)):
        for left in (0.03, 0.53):
            x = int((left + rng.uniform(0, 0.14)) * width)
            lawn = (x, top + 18, x + int(rng.uniform(0.16, 0.3) * width), bottom - 22)
            if lawn[3] - lawn[1] > 20:
                _draw_lawn(image, lawn, rng)
    _draw_street(image, street_top, street_bottom, rng)
    shade = 1 + 0.035 * _clouds(size, 110, rng) + 0.02 * _clouds(size, 4, rng)
    return np.clip(image * shade[..., None], 0, 255).astype(np.uint8)


def draw_object(
    image: Image, kind: str, box: Sequence[float], seed: int, angle: float = 0.0
) -> Box:
    """Draw an object that fills `box`, in place, and return its true box.

    `seed` picks the colours and markings. The box may be fractional or reach outside the image.
    A car lies along the box's longer side. `angle` then turns the object clockwise, in radians;
    only then does the result differ from `box` by more than the rounding of its size.
    """
    if kind not in CLASSES:
        raise ValueError(f"unknown kind {kind!r}; choose from {', '.join(CLASSES)}")
    x1, y1, x2, y2 = map(float, box)
    width, height = round(x2 - x1), round(y2 - y1)
    if min(width, height) < 1:
        raise ValueError(f"box {(x1, y1, x2, y2)} is smaller than a pixel")
    if kind == "car" and height > width:
        width, height, angle = height, width, angle + math.pi / 2
    sprite = sprite_of(kind, (width, height), int(seed))
    return paste(image, sprite, ((x1 + x2) / 2, (y1 + y2) / 2), angle)


def _rotation(angle: float) -> NDArray[np.float64]:
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin], [sin, cos]])


def paste(
    image: Image, sprite: Sprite, centre: tuple[float, float] | NDArray[np.float64], angle: float
) -> Box:
    low, high = sprite.extent(angle)
    (x1, y1), (x2, y2) = (low + centre).tolist(), (high + centre).tolist()
    left, top = max(0, math.floor(x1)), max(0, math.floor(y1))
    right, bottom = min(image.shape[1], math.ceil(x2)), min(image.shape[0], math.ceil(y2))
    if left < right and top < bottom:
        rotation = _rotation(angle)
        # warpAffine addresses the middles of pixels, half a pixel from their edges.
        pivot = np.array(sprite.pixels.shape[1::-1]) / 2 - 0.5
        shift = np.subtract(centre, (left + 0.5, top + 0.5)) - rotation @ pivot
        matrix = np.column_stack([rotation, shift])
        patch = cv2.warpAffine(sprite.pixels, matrix, (right - left, bottom - top))
        clear = cv2.cvtColor(255 - patch[..., 3], cv2.COLOR_GRAY2BGR)
        behind = cv2.multiply(image[top:bottom, left:right], clear, scale=1 / 255)
        image[top:bottom, left:right] = cv2.add(behind, cv2.cvtColor(patch, cv2.COLOR_BGRA2BGR))
    return x1, y1, x2, y2


@lru_cache(maxsize=256)
def sprite_of(kind: str, size: Size, seed: int) -> Sprite:
    artwork, outline = _artwork(kind, seed)
    return Sprite(cv2.resize(artwork, size, interpolation=cv2.INTER_AREA), outline * size)


@lru_cache(maxsize=512)
def _artwork(kind: str, seed: int) -> tuple[Image, NDArray[np.float64]]:
    """The object at full resolution, and its hull in a unit square about the origin."""
    rng = np.random.default_rng([seed, 3])
    canvas = _PAINTERS[kind](rng)
    height, width = canvas.shape[:2]
    y, x = np.ogrid[:height, :width]
    light = 1.14 - 0.7 * ((x / width - 0.38) ** 2 + (y / height - 0.32) ** 2)
    # The mottling gives optical flow a grip on otherwise flat paint.
    light = light + 0.05 * _clouds((width, height), 9, rng)
    canvas[..., :3] = np.minimum(canvas[..., :3] * light[..., None], canvas[..., 3:])
    hull = cv2.convexHull(cv2.findNonZero(canvas[..., 3])).reshape(-1, 2).astype(np.float64)
    return canvas, hull / (width - 1, height - 1) - 0.5


def _paint(hue: float, rng: np.random.Generator) -> Colour:
    hsv = np.array([[[hue % 180, rng.uniform(160, 245), rng.uniform(170, 245)]]], np.uint8)
    return (*cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)[0, 0].tolist(), 255)


def _dimmed(colour: Colour, factor: float) -> Colour:
    return (*(channel * factor for channel in colour[:3]), 255)


def _panel(
    canvas: Image, box: tuple[int, int, int, int], radius: int, colour: Colour, edge: int = 0
) -> None:
    """A filled rounded rectangle, with a dark rim `edge` pixels wide."""
    x1, y1, x2, y2 = box
    if edge:
        _panel(canvas, box, radius, _INK)
        _panel(canvas, (x1 + edge, y1 + edge, x2 - edge, y2 - edge), radius - edge, colour)
        return
    cv2.rectangle(canvas, (x1 + radius, y1), (x2 - radius, y2), colour, -1)
    cv2.rectangle(canvas, (x1, y1 + radius), (x2, y2 - radius), colour, -1)
    for corner in itertools.product((x1 + radius, x2 - radius), (y1 + radius, y2 - radius)):
        cv2.circle(canvas, corner, radius, colour, -1)


def _paint_car(rng: np.random.Generator) -> Image:
    canvas = np.zeros((96, 200, 4), np.uint8)
    body = _paint(rng.uniform(0, 180), rng)
    for x in (26, 138):
        _panel(canvas, (x, 0, x + 36, 95), 5, _INK)
    _panel(canvas, (0, 5, 199, 90), 26, body, edge=3)
    stripe = _WHITE if rng.random() < 0.6 else _dimmed(body, 0.6)
    rear = int(rng.integers(22, 44))
    for y in (36, 52):
        cv2.rectangle(canvas, (4, y), (195, y + 7), stripe, -1)
    _panel(canvas, (rear, 15, 146, 80), 20, _GLASS)
    for corner in itertools.product((rear + 5, 141), (18, 77)):
        cv2.line(canvas, corner, (84, 48), body, 4)
    cv2.line(canvas, (126, 52), (136, 32), (190, 160, 125, 255), 4)
    _panel(canvas, (rear + 20, 23, 116, 72), 8, body)
    _panel(canvas, (88, 34, 106, 61), 4, _GLASS)
    for y in (24, 71):
        cv2.ellipse(canvas, (186, y), (6, 10), 0, 0, 360, _LAMP, -1)
        cv2.ellipse(canvas, (10, y), (4, 9), 0, 0, 360, (40, 30, 225, 255), -1)
    return canvas


def _paint_robot(rng: np.random.Generator) -> Image:
    canvas = np.zeros((160, 128, 4), np.uint8)
    hue = rng.uniform(0, 180)
    body, trim = _paint(hue, rng), _paint(hue + 90, rng)
    _panel(canvas, (54, 50, 73, 135), 0, _INK)
    _panel(canvas, (8, 128, 119, 159), 15, _INK)
    for x in range(24, 112, 20):
        cv2.circle(canvas, (x, 144), 7, _STEEL, -1)
    for x in (0, 107):
        _panel(canvas, (x, 70, x + 20, 120), 9, _STEEL, edge=3)
    _panel(canvas, (18, 64, 109, 130), 12, body, edge=3)
    _panel(canvas, (36, 76, 91, 118), 6, _WHITE, edge=3)
    for x in (44, 58, 72):
        cv2.rectangle(canvas, (x, int(rng.integers(83, 102))), (x + 10, 111), trim, -1)
    _panel(canvas, (10, 18, 117, 42), 6, trim, edge=3)
    _panel(canvas, (20, 0, 107, 60), 16, body, edge=3)
    _panel(canvas, (30, 12, 97, 49), 12, _INK)
    for x in (48, 79):
        cv2.circle(canvas, (x, 30), 10, (255, 245, 170, 255), -1)
    return canvas


def _paint_ball(rng: np.random.Generator) -> Image:
    canvas = np.zeros((129, 129, 4), np.uint8)
    centre = (64, 64)
    hue, start = rng.uniform(0, 180), rng.uniform(0, 360)
    cv2.circle(canvas, centre, 64, _INK, -1)
    cv2.circle(canvas, centre, 60, _WHITE, -1)
    segments = int(rng.integers(3, 5))
    for index in range(segments):
        colour = _paint(hue + index * 180 / segments, rng)
        turn = start + index * 360 / segments
        cv2.ellipse(canvas, centre, (60, 60), turn, 0, 230 / segments, colour, -1)
    cv2.circle(canvas, centre, 14, _INK, -1)
    cv2.circle(canvas, centre, 11, _WHITE, -1)
    return canvas


_PAINTERS: dict[str, Callable[[np.random.Generator], Image]] = {
    "car": _paint_car,
    "robot": _paint_robot,
    "ball": _paint_ball,
}


def _clouds(size: Size, grain: int, rng: np.random.Generator) -> Image:
    """Smooth noise of about unit spread, with features `grain` pixels wide."""
    coarse = rng.standard_normal((size[1] // grain + 2, size[0] // grain + 2), np.float32)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def _paving(size: Size, tile: int, stone: NDArray[np.float64], rng: np.random.Generator) -> Image:
    y, x = np.ogrid[: size[1], : size[0]]
    staggered = x + (y // tile % 2) * tile
    tones = rng.normal(1, 0.03, (size[1] // tile + 1, size[0] // tile + 2))
    tone = tones[y // tile, staggered // (2 * tile)]
    tone[(y % tile == 0) | (staggered % (2 * tile) == 0)] = 0.86
    return np.clip(tone[..., None] * stone, 0, 255).astype(np.uint8)


def _draw_lawn(image: Image, box: tuple[int, int, int, int], rng: np.random.Generator) -> None:
    x1, y1, x2, y2 = box
    _panel(image, (x1 - 3, y1 - 3, x2 + 3, y2 + 3), 11, (200, 205, 208))
    _panel(image, box, 8, (88, rng.uniform(135, 155), rng.uniform(100, 122)))
    for _ in range(int(rng.integers(2, 5))):
        radius = rng.uniform(11, 21)
        trunk = rng.uniform((x1, y1 + 8), (x2, y2 - 8))
        # Shadow first, then ever smaller and lighter leaves towards the sun.
        for offset, green, leaf in ((4, 72, 0.45), (0, 98, 0.4), (-1, 120, 0.24), (-3, 146, 0.12)):
            for x, y in trunk + offset + rng.uniform(-0.65, 0.65, (16, 2)) * radius:
                colour = (0.5 * green, green + rng.uniform(-8, 8), 0.62 * green)
                cv2.circle(image, (int(x), int(y)), round(leaf * radius), colour, -1, cv2.LINE_AA)


def _draw_street(image: Image, top: int, bottom: int, rng: np.random.Generator) -> None:
    width = image.shape[1]
    grey, marking = rng.uniform(84, 108), (205, 208, 208)
    cv2.rectangle(image, (0, top - 4), (width, bottom + 4), (196, 200, 202), -1)
    cv2.rectangle(image, (0, top), (width, bottom), (grey + 6, grey + 2, grey), -1)
    for y in (top + 6, bottom - 6):
        cv2.line(image, (0, y), (width, y), (95, 170, 190))
    crossing, middle = int(rng.uniform(0.15, 0.8) * width), (top + bottom) // 2
    for x in range(8, width, 44):
        if not crossing - 34 < x < crossing + 54:
            cv2.rectangle(image, (x, middle - 1), (x + 22, middle + 1), marking, -1)
    for y in range(top + 12, bottom - 15, 13):
        cv2.rectangle(image, (crossing, y), (crossing + 44, y + 6), marking, -1)
