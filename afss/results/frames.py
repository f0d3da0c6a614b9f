"""What a run yields."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple
from zlib import crc32

import numpy as np

from afss.engine.errors import AfssError
from afss.engine.records import Action, TrackedFrames

if TYPE_CHECKING:
    import supervision


class Track(NamedTuple):
    id: int
    class_name: str
    score: float
    box: tuple[float, float, float, float]
    """`(x1, y1, x2, y2)` in pixels of the picture as a player shows it."""


@dataclass(frozen=True, slots=True)
class FrameResult:
    camera: str
    frame: int
    """Counted from 1."""
    time: float
    """Seconds into a file, or Unix time of arrival for a live source."""
    action: Action
    tracks: tuple[Track, ...]
    classes: Sequence[str] = field(default=(), repr=False, compare=False)
    """The model's class names. A result that was read from a file has none."""

    def to_supervision(self, classes: Sequence[str] | None = None) -> "supervision.Detections":
        """`class_id` indexes `classes`, by default the model's. Other names get a checksum."""
        try:
            from supervision import Detections
        except ImportError as error:
            raise AfssError(f"{error}; run: pip install 'supervision>=0.34.4'") from None
        known, names = classes or self.classes, [track.class_name for track in self.tracks]
        ids = [known.index(name) if name in known else crc32(name.encode()) for name in names]
        return Detections(
            xyxy=np.array([track.box for track in self.tracks], np.float32).reshape(-1, 4),
            confidence=np.array([track.score for track in self.tracks], np.float32),
            class_id=np.array(ids, int),
            tracker_id=np.array([track.id for track in self.tracks], int),
            data={"class_name": np.array(names, str)},
        )

    def to_record(self) -> dict[str, Any]:
        """As it is written to `tracks.jsonl` and `tracks.msgpack`."""
        return {
            "camera": self.camera,
            "frame": self.frame,
            "time": self.time,
            "action": self.action.value,
            "tracks": [
                {"id": track_id, "class": class_name, "score": score, "box": box}
                for track_id, class_name, score, box in self.tracks
            ],
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "FrameResult":
        tracks = tuple(
            Track(track["id"], track["class"], track["score"], tuple(track["box"]))
            for track in record["tracks"]
        )
        return cls(
            record["camera"], record["frame"], record["time"], Action(record["action"]), tracks
        )


def frame_results(
    camera: str, tracked: TrackedFrames, classes: Sequence[str]
) -> Iterator[FrameResult]:
    names = map(classes.__getitem__, tracked.classes)
    rows = zip(tracked.ids, names, tracked.scores, map(tuple, tracked.boxes), strict=True)
    tracks = map(Track._make, rows)
    for frame, action, count in zip(tracked.frames, tracked.actions, tracked.counts, strict=True):
        stamp = round(frame.stamp, 6)
        yield FrameResult(
            camera, frame.number, stamp, action, tuple(islice(tracks, count)), classes
        )
