"""A decoded frame, kept as YUV planes so that colour is converted only where it is needed."""

from dataclasses import dataclass, field
from math import ceil

import av
import cv2
import numpy as np

from afss.engine.geometry import Array, Size
from afss.engine.video.colour import BT601, LumaWeights, as_bt601, luma_weights

# OpenCV's codes, by whether x and y are reversed.
_FLIPS = {(True, False): 1, (False, True): 0, (True, True): -1}
_LARGE_PICTURE_SIDE = 2800


def displayed_size(frame: av.VideoFrame, pixel_aspect: float) -> Size:
    """The size at which a player shows the frame."""
    width = round(frame.width * pixel_aspect)
    return (frame.height, width) if frame.rotation % 180 == 90 else (width, frame.height)


def _upright(planes: list[Array], frame: av.VideoFrame) -> list[Array]:
    """Turned and mirrored as the frame's display matrix says."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None or frame.rotation % 90:
        return planes
    # It shows the point (x, y) at (ax + cy, bx + dy).
    a, b, _, c, d, *_ = np.frombuffer(bytes(matrix), np.int32).tolist()
    flip = _FLIPS.get((a < 0, d < 0))
    if frame.rotation % 180:
        planes, flip = [cv2.transpose(plane) for plane in planes], _FLIPS.get((c < 0, b < 0))
    return planes if flip is None else [cv2.flip(plane, flip) for plane in planes]


def fitted(size: Size, long_side: float) -> Size:
    """The size of the same shape that has this long side."""
    scale = long_side / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _halved(plane: Array) -> Array:
    rows, columns = plane.shape[0] // 2, plane.shape[1] // 2
    even = plane[: rows * 2, : columns * 2]
    return cv2.resize(even, (columns, rows), interpolation=cv2.INTER_AREA)


def resized(plane: Array, size: Size) -> Array:
    """Resize without aliasing. Exact halving is many times faster than any other area filter."""
    while plane.shape[1] >= 2 * size[0] and plane.shape[0] >= 2 * size[1]:
        plane = _halved(plane)
    return plane if plane.shape[1::-1] == size else cv2.resize(plane, size)


@dataclass(slots=True)
class Picture:
    """An upright picture. Its planes may be smaller than `size`, the size that is displayed."""

    planes: list[Array]
    size: Size
    full_range: bool = False
    luma_weights: LumaWeights = BT601
    source: av.VideoFrame | None = None
    """The decoded frame, if it has more detail than the planes."""
    _lumas: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def from_frame(
        cls, frame: av.VideoFrame, size: Size, long_side: int, is_grey: bool = False
    ) -> "Picture":
        """The planes keep no more of the frame than a pass with this long side can use.

        A grey one is good for `luma` alone.
        """
        source = frame
        if frame.format.name not in ("yuv420p", "yuvj420p"):
            frame = frame.reformat(format="yuv420p", dst_color_range="MPEG", threads=1)
        planes: list[Array] = [
            np.frombuffer(memoryview(plane), np.uint8, plane.height * plane.line_size).reshape(
                plane.height, plane.line_size
            )[:, : plane.width]
            for plane in frame.planes[: 1 if is_grey else 3]
        ]
        is_reduced = max(planes[0].shape) >= 2 * long_side
        while max(planes[0].shape) >= 2 * long_side and min(planes[-1].shape) >= 2:
            planes = [_halved(plane) for plane in planes]
        planes = _upright(planes, source)
        # A view would keep the decoder from reusing its buffers while they are in the CPU's cache.
        planes = [plane if plane.flags.owndata else plane.copy() for plane in planes]
        full_range = frame.color_range == av.video.reformatter.ColorRange.JPEG
        return cls(
            planes, size, full_range, luma_weights(frame.colorspace), source if is_reduced else None
        )

    def at_zoom(self, zoom: float) -> "Picture":
        """With the detail that its long side needs to be this long, as far as the source has it."""
        if self.source is None or zoom <= max(self.planes[0].shape):
            return self
        return Picture.from_frame(self.source, self.size, ceil(zoom))

    def moved(self, dx: float, dy: float, behind: "Picture | None" = None) -> "Picture":
        """Shifted by displayed pixels. The strips that this uncovers show `behind`, or itself."""
        if not (dx or dy):
            return self
        if behind is None or behind.planes[0].shape != self.planes[0].shape:
            behind = self
        planes = [plane.copy() for plane in behind.planes]
        for plane, target in zip(self.planes, planes, strict=True):
            size = plane.shape[::-1]
            x, y = np.multiply((dx, dy), size) / self.size
            shift = np.array([[1, 0, x], [0, 1, y]])
            cv2.warpAffine(plane, shift, size, target, borderMode=cv2.BORDER_TRANSPARENT)
        return Picture(planes, self.size, self.full_range, self.luma_weights)

    def luma(self, long_side: int) -> Array:
        """The picture in grey. Do not change it: it is shared."""
        if long_side not in self._lumas:
            larger = [side for side in self._lumas if side > long_side]
            source = self._lumas[min(larger)] if larger else self.planes[0]
            self._lumas[long_side] = resized(source, fitted(self.size, long_side))
        return self._lumas[long_side]

    def overview(self, long_side: int) -> Array:
        """`luma`, but enlarged for a very large picture, whose objects may well be smaller."""
        return self.luma(long_side * (2 if max(self.size) >= _LARGE_PICTURE_SIDE else 1))

    def crop(self, box: tuple[float, float, float, float], size: Size) -> list[Array]:
        """Limited-range BT.601 4:2:0 planes of a part of the picture, at an even size."""
        crops = []
        for plane, step in zip(self.planes, (1, 2, 2), strict=True):
            rows, columns = plane.shape
            x1, x2 = (round(x * columns / self.size[0]) for x in box[::2])
            y1, y2 = (round(y * rows / self.size[1]) for y in box[1::2])
            x1, y1 = min(x1, columns - 1), min(y1, rows - 1)
            part = plane[y1 : max(y2, y1 + 1), x1 : max(x2, x1 + 1)]
            part = resized(part, (size[0] // step, size[1] // step))
            if self.full_range:
                span = 219 if step == 1 else 224
                part = cv2.convertScaleAbs(part, alpha=span / 255, beta=16)
            crops.append(part)
        return as_bt601(crops, self.luma_weights)

    def bgr(self, long_side: int | None = None) -> Array:
        """The picture in colour, at the nearest even size."""
        width, height = self.size if long_side is None else fitted(self.size, long_side)
        width, height = width + width % 2, height + height % 2
        planes = self.crop((0, 0, *self.size), (width, height))
        return cv2.cvtColor(stacked(planes), cv2.COLOR_YUV2BGR_I420)


def stacked(planes: list[Array]) -> Array:
    """Three planes as the single I420 array that OpenCV converts."""
    return np.concatenate([plane.ravel() for plane in planes]).reshape(-1, planes[0].shape[1])
