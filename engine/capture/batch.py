"""The frame batch: about a second of one camera, and the pipeline's unit of work."""

from dataclasses import dataclass, field

from afss.engine.capture.stabiliser import NO_SHAKE
from afss.engine.records import FrameInfo, Observation
from afss.engine.video.picture import Picture


@dataclass(slots=True)
class Sample:
    """A frame that the policy decides on. The others are SKIP, and their pixels are not kept."""

    number: int
    picture: Picture
    seen: Observation
    shake: tuple[float, float] = NO_SHAKE

    @property
    def as_filmed(self) -> Picture:
        """With the shake that `picture` was rid of."""
        return self.picture.moved(*self.shake)


@dataclass(slots=True)
class FrameBatch:
    frames: list[FrameInfo] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
