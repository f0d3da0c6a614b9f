"""The shapes and size limits of a camera's section."""

from collections.abc import Sequence
from math import dist
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from afss.config.validation import Classes, Name, Section, lowered
from afss.engine.counting.boundaries import enclosed_area
from afss.engine.counting.layout import Layout, Point, Shape, SizeLimit
from afss.engine.detectors.model import class_indices

MAX_SHAPES = 100
MAX_POINTS = 100


def _share(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError("points are shares of the picture from 0 to 1, not pixels")
    return value


def _spelled(anchor: Any) -> Any:
    return "centre" if lowered(anchor) == "center" else lowered(anchor)


def _area(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError("an area is a share of the picture from 0 to 1, not pixels")
    return value


Share = Annotated[float, AfterValidator(_share)]
Area = Annotated[float, AfterValidator(_area)]


class ShapeConfig(Section):
    points: list[tuple[Share, Share]]
    classes: Classes | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_points_alone(cls, data: Any) -> Any:
        return {"points": data} if isinstance(data, list) else data


class LineConfig(ShapeConfig):
    points: list[tuple[Share, Share]] = Field(min_length=2, max_length=2)

    @field_validator("points")
    @classmethod
    def _apart(cls, points: list[Point]) -> list[Point]:
        if dist(*points) < 1e-6:
            raise ValueError("a line needs two different points")
        return points


class AreaConfig(ShapeConfig):
    points: list[tuple[Share, Share]] = Field(min_length=3, max_length=MAX_POINTS)

    @field_validator("points")
    @classmethod
    def _enclosing(cls, points: list[Point]) -> list[Point]:
        if enclosed_area(tuple(points)) < 1e-9:
            raise ValueError("they enclose no area; list the corners in order around it")
        return points


class SizeConfig(Section):
    min_area: Area = 0
    max_area: Area = 1

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min_area >= self.max_area:
            raise ValueError("min_area must be below max_area")
        return self


class LayoutConfig(Section):
    """Keys of a camera's own section."""

    lines: dict[Name, LineConfig] = Field(default={}, max_length=MAX_SHAPES)
    zones: dict[Name, AreaConfig] = Field(default={}, max_length=MAX_SHAPES)
    masks: dict[Name, AreaConfig] = Field(default={}, max_length=MAX_SHAPES)
    exclude: dict[Name, AreaConfig] = Field(default={}, max_length=MAX_SHAPES)
    object_sizes: dict[str, SizeConfig] = Field(default={}, max_length=MAX_SHAPES)
    anchor: Annotated[Literal["bottom", "centre"], BeforeValidator(_spelled)] = "bottom"

    def layout(self, classes: Sequence[str]) -> Layout:
        def shape(name: str, config: ShapeConfig) -> Shape:
            indices = class_indices(config.classes, classes) if config.classes else None
            return Shape(name, tuple(config.points), indices)

        lines, zones, masks, excluded = (
            tuple(shape(*item) for item in shapes.items())
            for shapes in (self.lines, self.zones, self.masks, self.exclude)
        )
        limits = tuple(
            SizeLimit(index, size.min_area, size.max_area)
            for name, size in self.object_sizes.items()
            for index in class_indices([name], classes)
        )
        return Layout(lines, zones, masks, self.anchor, excluded, limits)
