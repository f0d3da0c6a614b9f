"""The geometry of a layout's lines and zones, in shares of the picture."""

from functools import lru_cache
from math import dist, hypot, inf
from zlib import crc32

import numpy as np

from afss.engine.counting.layout import Layout, Point, Shape
from afss.engine.geometry import Array

_BORDER = 0.01
_MAX_CELLS = 1 << 18

Edge = tuple[Point, Point]


def edges_of(points: tuple[Point, ...]) -> list[Edge]:
    return list(zip(points, [*points[1:], points[0]], strict=True))


def enclosed_area(points: tuple[Point, ...]) -> float:
    return abs(sum(x1 * y2 - x2 * y1 for (x1, y1), (x2, y2) in edges_of(points))) / 2


class Line:
    """Its inside is to the right of one who walks from its first point to its second."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        (self._x, self._y), (x2, y2) = shape.points
        self._length = dist(*shape.points)
        self._dx, self._dy = (x2 - self._x) / self._length, (y2 - self._y) / self._length
        middle = (self._x + x2) / 2, (self._y + y2) / 2
        # Near the picture's edge there is no room for a whole margin.
        self._margins = [_room(middle, (-self._dy * way, self._dx * way)) / 4 for way in (-1, 1)]

    def _offset(self, x: float, y: float) -> float:
        return self._dx * (y - self._y) - self._dy * (x - self._x)

    def is_clear(self, x: float, y: float, margin: float) -> bool:
        offset = self._offset(x, y)
        return abs(offset) >= min(margin, self._margins[offset > 0])

    def is_met(self, start: Point, end: Point) -> bool:
        """Whether a step from one side to the other passes between the line's ends."""
        before, after = self._offset(*start), self._offset(*end)
        share = before / (before - after) if before != after else 0
        x, y = start[0] + share * (end[0] - start[0]), start[1] + share * (end[1] - start[1])
        return 0 <= self._dx * (x - self._x) + self._dy * (y - self._y) <= self._length


def _room(point: Point, heading: Point) -> float:
    """The distance to the picture's edge."""
    return min(
        ((step > 0) - at) / step if step else inf for at, step in zip(point, heading, strict=True)
    )


class Zone:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        edges = [edge for edge in edges_of(shape.points) if edge[0] != edge[1]]
        # A narrow zone has no room for a whole margin.
        self._margin = enclosed_area(shape.points) / sum(dist(*edge) for edge in edges) / 2
        # Boxes are cut off at the picture's border, so none could get clear of an edge there.
        self._edges = [
            (x1, y1, x2 - x1, y2 - y1, (x2 - x1) ** 2 + (y2 - y1) ** 2)
            for (x1, y1), (x2, y2) in edges
            if max(x1, x2) > _BORDER and min(x1, x2) < 1 - _BORDER
            if max(y1, y2) > _BORDER and min(y1, y2) < 1 - _BORDER
        ]

    def is_clear(self, x: float, y: float, margin: float) -> bool:
        margin = min(margin, self._margin)
        for x1, y1, dx, dy, squared_length in self._edges:
            along = ((x - x1) * dx + (y - y1) * dy) / squared_length
            along = 0 if along < 0 else 1 if along > 1 else along
            if hypot(x - x1 - along * dx, y - y1 - along * dy) < margin:
                return False
        return True


class Boundaries:
    """All of a layout's lines, then its zones. Bit `i` of a set of sides stands for `shapes[i]`."""

    def __init__(self, layout: Layout) -> None:
        self.lines, self.zones = list(map(Line, layout.lines)), list(map(Zone, layout.zones))
        self.shapes: list[Line | Zone] = [*self.lines, *self.zones]
        self.line_bits = (1 << len(self.lines)) - 1
        self.keys = [crc32(repr((item.shape, layout.anchor)).encode()) for item in self.shapes]
        """The same for the same shape in any layout and any process."""
        drop = 1 if layout.anchor == "bottom" else 0.5
        self._to_anchor = np.array([[0.5, 0], [0, 1 - drop], [0.5, 0], [0, drop]])
        self._refused: dict[int, int] = {}

        x1, y1, x2, y2 = np.reshape([line.points for line in layout.lines], (-1, 4)).T[..., None]
        self._line_terms = y1 - y2, x2 - x1, (x2 - x1) * y1 - (y2 - y1) * x1
        edges = [edge for zone in layout.zones for edge in edges_of(zone.points)]
        x1, y1, x2, y2 = np.reshape(edges, (-1, 4)).T[..., None]
        slope = (x2 - x1) / np.where(y1 == y2, 1, y2 - y1)
        self._edge_terms = y1, y2, slope, x1 - slope * y1
        self._first_edges = np.cumsum([0, *(len(zone.points) for zone in layout.zones)])[:-1]
        self._chunk = _MAX_CELLS // (len(edges) + len(self.lines) + 1)

    def anchors(self, boxes: Array) -> Array:
        return boxes @ self._to_anchor

    def sides(self, points: Array) -> list[int]:
        """For each point, the set of the shapes that it is inside."""
        sides: list[int] = []
        for start in range(0, len(points), self._chunk):
            inside = self._inside(points[start : start + self._chunk].T.copy())
            packed = np.packbits(inside[::-1], axis=0, bitorder="big")
            spare, width, data = -len(inside) % 8, len(packed), packed.T.tobytes()
            sides += [
                int.from_bytes(data[at : at + width]) >> spare for at in range(0, len(data), width)
            ]
        return sides

    def _inside(self, points: Array) -> Array:
        per_x, per_y, limit = self._line_terms
        inside = per_x * points[0] + per_y * points[1] > limit
        if not self.zones:
            return inside
        # A zone that is drawn to the border holds a box that is cut off by it.
        x, y = np.minimum(np.maximum(points, _BORDER * 1.01), 1 - _BORDER * 1.01)
        y1, y2, slope, intercept = self._edge_terms
        hits = ((y1 > y) != (y2 > y)) & (x < slope * y + intercept)
        return np.concatenate([inside, np.logical_xor.reduceat(hits, self._first_edges)])

    def refused(self, class_index: int) -> int:
        """The set of the shapes that do not count this class."""
        if class_index not in self._refused:
            self._refused[class_index] = sum(
                1 << index
                for index, item in enumerate(self.shapes)
                if item.shape.classes is not None and class_index not in item.shape.classes
            )
        return self._refused[class_index]


boundaries_of = lru_cache(64)(Boundaries)
