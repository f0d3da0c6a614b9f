"""Packs the regions that a policy asks for into detector inputs, and maps boxes back."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import cv2
import numpy as np

from afss.engine.detectors.input_sizes import InputSizes
from afss.engine.geometry import Array, Size, areas, whole_frame
from afss.engine.records import Decision, Detections, Region
from afss.engine.video.picture import Picture, stacked

_GAP = 8
_PADDING_YUV = (114, 128, 128)
# Regions grow to fill their canvas, which is free.
# Shrinking a tenth to fit a smaller canvas loses less than the larger one costs.
_FIT_FACTORS = (1.6, 1.35, 1.15, 1.0, 0.9)
_EDGE_PIXELS = 2.0
# In detector pixels. Raise it so that fewer objects are cut in every tile, with more tiles.
_TILE_OVERLAP = 128

Plan = tuple[Size, list["Tile"]]
"""A canvas's size, and what goes where on it."""


class Tile(NamedTuple):
    source: tuple[float, float, float, float]
    target: tuple[int, int, int, int]


@dataclass(slots=True)
class Canvas:
    """One detector input. It travels as I420, which is half the bytes of RGB."""

    pixels: Array
    tiles: list[Tile]
    picture_size: Size

    @property
    def area(self) -> int:
        return self.pixels.size * 2 // 3

    @property
    def regions(self) -> Array:
        return np.array([tile.source for tile in self.tiles], float)

    def rgb(self) -> Array:
        return cv2.cvtColor(self.pixels, cv2.COLOR_YUV2RGB_I420)

    def to_picture(self, found: Detections) -> Detections:
        """Move boxes into the picture's pixels, less those of objects that a tile's edge cut."""
        sources, targets = self.regions, np.array([tile.target for tile in self.tiles], float)
        centres = (found.boxes[:, None, :2] + found.boxes[:, None, 2:]) / 2
        holds = ((centres >= targets[:, :2]) & (centres < targets[:, 2:])).all(axis=2)
        owner = holds.argmax(axis=1)
        source, target = sources[owner], targets[owner]
        margins = (found.boxes - target) * (1, 1, -1, -1)
        inner_edges = source != whole_frame(self.picture_size)
        is_cut = (inner_edges & (margins < _EDGE_PIXELS)).any(axis=1)
        near, far = [0, 1, 0, 1], [2, 3, 2, 3]
        within = (found.boxes - target[:, near]) / (target[:, far] - target[:, near])
        boxes = source[:, near] + within.clip(0, 1) * (source[:, far] - source[:, near])
        moved = Detections(boxes, found.scores, found.classes, found.appearance)
        return moved[holds.any(axis=1) & ~is_cut & (areas(boxes) > 0)]


def compose(picture: Picture, decision: Decision, sizes: InputSizes) -> list[Canvas]:
    """The cheapest canvases that show what the decision asks for. Nearly always there is one."""
    plans = lay_out(picture.size, decision, sizes)
    if decision.max_zoom > sizes.long_side:
        zoom = max(zoom_of(tile, max(picture.size)) for _, tiles in plans for tile in tiles)
        picture = picture.at_zoom(zoom * _FIT_FACTORS[-1])
    return [_painted(picture, *plan) for plan in plans]


def zoom_of(tile: Tile, long_side: int) -> float:
    return long_side * (tile.target[2] - tile.target[0]) / (tile.source[2] - tile.source[0])


def _painted(picture: Picture, canvas: Size, tiles: list[Tile]) -> Canvas:
    planes = [
        np.full((canvas[1] // step, canvas[0] // step), value, np.uint8)
        for value, step in zip(_PADDING_YUV, (1, 2, 2), strict=True)
    ]
    for source, (x1, y1, x2, y2) in tiles:
        crops = picture.crop(source, (x2 - x1, y2 - y1))
        for plane, crop, step in zip(planes, crops, (1, 2, 2), strict=True):
            plane[y1 // step : y2 // step, x1 // step : x2 // step] = crop
    return Canvas(stacked(planes), tiles, picture.size)


def lay_out(size: Size, decision: Decision, sizes: InputSizes) -> list[Plan]:
    canvases, max_zoom = sizes.for_picture(size), float(sizes.long_side)
    if sizes.stretch:
        return [(canvases[0], [Tile((0, 0, *size), (0, 0, *canvases[0]))])]
    whole = canvases[-1]
    if sizes.larger and decision.max_zoom > max_zoom:
        canvases, max_zoom = sizes.for_magnifying(size), decision.max_zoom
    wanted = min(decision.zoom, max_zoom) / max(size)
    least_area = sum(_area_at(region, max(size), max_zoom) for region in decision.regions)
    for canvas in canvases:
        scale = min(canvas[0] / size[0], canvas[1] / size[1], max_zoom / max(size))
        if scale >= wanted * _FIT_FACTORS[-1]:
            return [_whole(size, canvas, scale)]
        if sizes.whole_zooms is not None or least_area > canvas[0] * canvas[1]:
            continue
        if tiles := _packed(decision.regions, canvas, max(size), max_zoom):
            return [(canvas, tiles)]
    overview = _whole(size, whole, min(whole[0] / size[0], whole[1] / size[1]))
    if max_zoom == sizes.long_side:
        return [overview]
    # The overview finds the objects that are too large to be whole in any tile.
    tilings = (_tiled(size, canvas, wanted) for canvas in sizes.larger)
    return [overview, *min(tilings, key=lambda plans: len(plans) * prod(plans[0][0]))]


def _whole(size: Size, canvas: Size, scale: float) -> Plan:
    width, height = (_even(side * scale) for side in size)
    left, top = (canvas[0] - width) // 4 * 2, (canvas[1] - height) // 4 * 2
    return canvas, [Tile((0, 0, *size), (left, top, left + width, top + height))]


def _tiled(size: Size, canvas: Size, scale: float) -> list[Plan]:
    """The fewest overlapping canvases that hold the whole picture at about this scale."""
    sides, room = np.array(size), np.array(canvas)
    overlap = np.minimum(_TILE_OVERLAP, room // 4)
    counts = np.maximum(np.ceil((sides * scale * _FIT_FACTORS[-1] - overlap) / (room - overlap)), 1)
    scale = min(scale, ((counts * (room - overlap) + overlap) / sides).min())
    width, height = np.minimum(np.ceil(room / scale), sides).astype(int).tolist()
    target = (0, 0, min(_even(width * scale), canvas[0]), min(_even(height * scale), canvas[1]))
    return [
        (canvas, [Tile((x, y, x + width, y + height), target)])
        for y in np.linspace(0, size[1] - height, int(counts[1])).round().tolist()
        for x in np.linspace(0, size[0] - width, int(counts[0])).round().tolist()
    ]


def _area_at(region: Region, long_side: int, max_zoom: float) -> float:
    """The fewest detector pixels that will do for the region."""
    (x1, y1, x2, y2), zoom = region
    return (x2 - x1) * (y2 - y1) * (min(zoom, max_zoom) * _FIT_FACTORS[-1] / long_side) ** 2


def _even(length: float) -> int:
    return max(2, round(length / 2) * 2)


def _packed(regions: Sequence[Region], canvas: Size, long_side: int, max_zoom: float) -> list[Tile]:
    """The regions on the canvas, as large as fits. Empty if they do not fit."""
    for factor in _FIT_FACTORS if regions else ():
        shapes = []
        for (x1, y1, x2, y2), zoom in regions:
            scale = min(min(zoom, max_zoom) * factor, max_zoom) / long_side
            shapes.append((_even((x2 - x1) * scale), _even((y2 - y1) * scale)))
        if targets := _place(shapes, canvas):
            return [Tile(r.box, target) for r, target in zip(regions, targets, strict=True)]
    return []


def _place(shapes: list[Size], canvas: Size) -> list[tuple[int, int, int, int]]:
    """Guillotine packing: tallest first, each into the smallest free space that holds it."""
    if sum(width * height for width, height in shapes) > canvas[0] * canvas[1]:
        return []
    free = [(0, 0, canvas[0] + _GAP, canvas[1] + _GAP)]
    placed = {}
    for index in sorted(range(len(shapes)), key=lambda index: -shapes[index][1]):
        width, height = shapes[index][0] + _GAP, shapes[index][1] + _GAP
        spaces = [space for space in free if space[2] >= width and space[3] >= height]
        if not spaces:
            return []
        x, y, room_x, room_y = space = min(spaces, key=lambda space: space[2] * space[3])
        free.remove(space)
        free += [(x + width, y, room_x - width, height), (x, y + height, room_x, room_y - height)]
        placed[index] = (x, y, x + width - _GAP, y + height - _GAP)
    return [placed[index] for index in range(len(shapes))]
