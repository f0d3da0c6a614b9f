"""The sizes of input that a model is run at."""

from dataclasses import dataclass
from math import ceil, prod

from afss.engine.geometry import Size

LADDER: tuple[Size, ...] = (
    (128, 128),
    (192, 160),
    (256, 192),
    (320, 192),
    (320, 256),
    (384, 288),
    (448, 256),
    (512, 384),
    (544, 320),
    (640, 384),
    (640, 480),
    (896, 512),
    (896, 672),
)
"""Input sizes to choose from. They are few, as a model compiled for one size is the fastest."""
LARGER: tuple[Size, ...] = ((896, 512), (896, 672), (1280, 736))
"""For a pass that looks closer than the model's input size. Beyond these it takes several."""


@dataclass(frozen=True, slots=True)
class InputSizes:
    """The inputs that a model takes."""

    long_side: int
    """The zoom at which it sees a whole picture best."""
    smaller: tuple[Size, ...] = ()
    stride: int = 32
    only: Size | None = None
    """Set for a model that was exported for one size."""
    whole_zooms: tuple[int, ...] | None = None
    """Set for a model that must see whole pictures: the zooms below `long_side` that will do."""
    stretch: bool = False
    """Whether a picture fills the only size, whatever its own shape."""
    larger: tuple[Size, ...] = ()
    """The inputs of a pass that zooms beyond `long_side`. With none, no pass does."""

    def usual(self) -> list[Size]:
        """The sizes worth compiling before the first frame."""
        return [self.only] if self.only else list(self.smaller)

    def for_picture(self, size: Size) -> list[Size]:
        """Canvases by rising cost. The last holds the whole picture at full zoom."""
        if self.only:
            return [self.only]
        if self.whole_zooms is not None:
            return [self._holding(size, zoom) for zoom in (*self.whole_zooms, self.long_side)]
        width, height = self._holding(size, self.long_side)
        cheaper = [shape for shape in _turned(self.smaller, size) if prod(shape) < width * height]
        return [*sorted(cheaper, key=prod), (width, height)]

    def for_magnifying(self, size: Size) -> list[Size]:
        """Canvases by rising cost, for a pass that may zoom beyond `long_side`."""
        if self.only:
            return [self.only]
        shapes = {*self.for_picture(size), *_turned(self.smaller + self.larger, size)}
        return sorted(shapes, key=lambda shape: (prod(shape), shape))

    def _holding(self, size: Size, zoom: int) -> Size:
        width, height = (ceil(side * zoom / max(size) / self.stride) for side in size)
        return width * self.stride, height * self.stride


def _turned(shapes: tuple[Size, ...], picture: Size) -> list[Size]:
    return [shape[::-1] if picture[1] > picture[0] else shape for shape in shapes]
