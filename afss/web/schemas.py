"""The bodies of requests and replies, from which the OpenAPI document is made."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from afss.config.layout import LayoutConfig
from afss.config.validation import Classes, Name, Section, Text
from afss.engine.overload.load import Shedding
from afss.engine.records import Action
from afss.engine.video.sources import SCHEMES
from afss.engine.video.state import State
from afss.health.verdict import Verdict

ShapeKind = Literal["lines", "zones", "masks"]


def _stream_url(text: str) -> str:
    text = text.strip()
    if not re.match(f"({'|'.join(SCHEMES)})://", text, re.IGNORECASE | re.ASCII):
        raise ValueError(
            f"it must be a stream URL ({', '.join(SCHEMES)}); files and webcams go in the config"
        )
    if "${" in text:
        raise ValueError("`${...}` is allowed only in the config file; in a password write %24")
    if not text.isprintable():
        raise ValueError("it holds a control character")
    return text


class NewCamera(Section):
    """Only keys that can name neither a local file nor code."""

    name: Name
    source: Annotated[Text, AfterValidator(_stream_url)] = Field(examples=["rtsp://10.0.0.5/sub"])
    preset: str | None = Field(None, max_length=40)
    classes: Classes | None = None
    max_fps: float | None = None
    max_delay: float | None = None
    priority: float | None = None


class NewName(Section):
    name: Name


class Problem(BaseModel):
    detail: str = Field(description="The cause, in one line.")


class Change(BaseModel):
    saved_to: str | None = Field(description="Null if the change lasts only until the run ends.")
    notice: str | None = Field(None, description="What the operator should know about the saving.")


class CameraState(BaseModel):
    name: str
    source: str = Field(description="Without its secrets.")
    state: State
    is_live: bool
    is_flowing: bool = Field(description="Whether it is seeing now.")
    health: Verdict
    cause: str | None = Field(description="Why it is not seeing.")
    warnings: list[str] = Field(description="What makes its results less exact.")
    error: str | None = Field(description="The latest one.")
    fps: float = Field(description="Over its latest frames, by the stream's clock.")
    lag: float | None = Field(description="Seconds from a frame's arrival to its result.")
    frames: int
    drops: int
    shedding: Shedding
    decisions: str = Field(description="F, W or S for each of its latest frames, oldest first.")
    detector_cores: float = Field(description="The detector's recent CPU for this camera.")
    layout: LayoutConfig
    totals: dict[str, Any] = Field(description="By line and by zone, as in summary.json.")


class Load(BaseModel):
    cores: int
    work: dict[str, float] = Field(description="Cores lately used, by role, without Ray's share.")
    free_cores: float = Field(description="What no program on this machine lately used.")


class Delivery(BaseModel):
    waiting: int
    delivered: int
    dropped: int
    error: str | None


class Status(BaseModel):
    version: str
    model: str
    precision: str
    classes: list[str]
    presets: list[str]
    config: str | None = Field(description="The file that changes are saved to.")
    read_only: bool
    save_changes: bool
    load: Load
    deliveries: dict[str, Delivery] = Field(description="Events, by `mqtt` and `webhook`.")
    storage_error: str | None = Field(description="Why results or counts are not being saved.")
    cameras: list[CameraState]


class Health(BaseModel):
    status: Literal["ok", "degraded", "down"]
    cameras: int
    flowing: int
    storage: Literal["failing"] | None = Field(None, description="Left out while all is saved.")


class TrackState(BaseModel):
    id: int
    class_name: str = Field(alias="class")
    score: float
    box: list[float] = Field(description="x1, y1, x2, y2 in pixels of `size`.")


class CameraView(BaseModel):
    camera: str
    frame: int
    time: float
    action: Action
    tracks: list[TrackState]
    size: tuple[int, int] = Field(description="The camera's own. The JPEG may be smaller.")
    jpeg: str = Field(description="In Base64.")


class RecentEvent(BaseModel):
    """A record of events.jsonl, with all its fields."""

    model_config = ConfigDict(extra="allow")
    id: str
    type: str
    camera: str
    time: float
    has_picture: bool
