"""Something that happened at a camera."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Event:
    id: str
    """Unique across restarts."""
    type: str
    """track_start, track_end, crossing, zone_entry, zone_exit, camera_offline or camera_online."""
    camera: str
    time: float
    """As in the camera's results."""
    frame: int | None = None
    track_id: int | None = None
    class_name: str | None = None
    box: tuple[float, ...] | None = None
    line: str | None = None
    direction: str | None = None
    zone: str | None = None
    dwell: float | None = None
    reason: str | None = None
    snapshot: bytes | None = field(default=None, repr=False)
    """A JPEG."""

    def to_record(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__slots__ if name != "snapshot"}
        return {
            "class" if name == "class_name" else name: value
            for name, value in fields.items()
            if value is not None
        }
