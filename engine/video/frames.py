"""A stream's frame with its number and its time, before it is known whether it will be decoded."""

from typing import NamedTuple

import av

from afss.engine.records import FrameInfo
from afss.engine.video.decoding import DecodedFrame
from afss.engine.video.lazy import CodedFrame
from afss.engine.video.picture import displayed_size

UNKNOWN_SIZE = (0, 0)


class SourceFrame(NamedTuple):
    info: FrameInfo
    """Its size is unknown unless it is decoded already."""
    coded: CodedFrame
    pixel_aspect: float = 1.0

    @classmethod
    def of(
        cls, coded: CodedFrame, number: int, time: float, stamp: float, pixel_aspect: float
    ) -> "SourceFrame":
        size = displayed_size(coded.image, pixel_aspect) if coded.image else UNKNOWN_SIZE
        return cls(FrameInfo(number, time, stamp, size), coded, pixel_aspect)

    @classmethod
    def ready(cls, decoded: DecodedFrame) -> "SourceFrame":
        return cls(decoded.info, CodedFrame(is_key=decoded.frame.key_frame, image=decoded.frame))

    def decode(self) -> DecodedFrame | None:
        return self._with(self.coded.decode())

    def peek(self) -> DecodedFrame | None:
        return self._with(self.coded.peek())

    def _with(self, image: av.VideoFrame | None) -> DecodedFrame | None:
        if image is None:
            return None
        info = self.info
        if info.size is UNKNOWN_SIZE:
            info = info._replace(size=displayed_size(image, self.pixel_aspect))
        return DecodedFrame(info, image)
