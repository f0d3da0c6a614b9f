"""The parts of the config that describe lines, zones, masks and events."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from afss.config_base import Classes, Name, Section
from afss.engine.analytics.layout import Layout, Shape
from afss.engine.detectors.model import class_indices

MAX_SHAPES = 100
MAX_POINTS = 100

Share = Annotated[float, Field(ge=0, le=1)]


class ShapeConfig(Section):
    points: list[tuple[Share, Share]]
    classes: Classes | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_points_alone(cls, data: Any) -> Any:
        return {"points": data} if isinstance(data, list) else data


class LineConfig(ShapeConfig):
    points: list[tuple[Share, Share]] = Field(min_length=2, max_length=2)


class AreaConfig(ShapeConfig):
    points: list[tuple[Share, Share]] = Field(min_length=3, max_length=MAX_POINTS)


class LayoutConfig(Section):
    """Keys of a camera's own section."""

    lines: dict[Name, LineConfig] = Field({}, max_length=MAX_SHAPES)
    zones: dict[Name, AreaConfig] = Field({}, max_length=MAX_SHAPES)
    masks: dict[Name, AreaConfig] = Field({}, max_length=MAX_SHAPES)
    anchor: Literal["bottom", "centre"] = "bottom"

    def layout(self, classes: Sequence[str]) -> Layout:
        def shape(name: str, config: ShapeConfig) -> Shape:
            indices = class_indices(config.classes, classes) if config.classes else None
            return Shape(name, tuple(config.points), indices)

        lines, zones, masks = (
            tuple(shape(*item) for item in shapes.items())
            for shapes in (self.lines, self.zones, self.masks)
        )
        return Layout(lines, zones, masks, self.anchor)


class EventsConfig(Section):
    snapshots: bool = False

    def snapshot_kinds(self) -> frozenset[str]:
        return frozenset({"track_start", "crossing", "zone_entry"} if self.snapshots else ())
