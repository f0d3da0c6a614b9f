"""What file and live readers share: decoder settings, limits and the stream's clock."""

from typing import NamedTuple

import av

from afss.engine.errors import SourceError
from afss.engine.records import FrameInfo
from afss.engine.video.picture import displayed_size

MAX_PIXELS = 8192 * 8192
_LARGE_PICTURE_SIDE = 1280
DEFAULT_FPS = 25.0


class DecodedFrame(NamedTuple):
    info: FrameInfo
    frame: av.VideoFrame


def video_stream(container: av.container.InputContainer, fast: bool | None) -> av.VideoStream:
    """The container's main video stream, set to decode on the calling thread.

    `fast` leaves out the deblocking filter, a fifth of the work. None does so for a large picture,
    where decoding costs most and shrinking for the detector hides the blocks.
    """
    stream = container.streams.best("video")
    # FFmpeg renders text files as video, and lists an audio file's cover as a stream.
    if (
        not isinstance(stream, av.VideoStream)
        or container.format.name in ("tty", "bin")
        or stream.disposition & av.stream.Disposition.attached_pic
    ):
        raise SourceError("it holds no video")
    decoder = stream.codec_context
    if decoder is None:
        raise SourceError("there is no decoder for its video")
    check_size(decoder.width, decoder.height)
    decoder.thread_count = 1
    decoder.options = {"max_pixels": str(MAX_PIXELS)}
    if fast or (fast is None and max(decoder.width, decoder.height) >= _LARGE_PICTURE_SIDE):
        decoder.options["skip_loop_filter"] = "all"
    return stream


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise SourceError(f"its {width}x{height} picture is over the limit of 8192x8192 pixels")


def pixel_aspect(stream: av.VideoStream) -> float:
    aspect = float(stream.sample_aspect_ratio or 1)
    return aspect if 0.25 <= aspect <= 4 else 1.0


def nominal_fps(stream: av.VideoStream) -> float:
    """The declared frame rate if it is believable. Only frames with no usable time need it."""
    rate = float(stream.guessed_rate or stream.average_rate or 0)
    return rate if is_believable(rate) else DEFAULT_FPS


def is_believable(fps: float) -> bool:
    return 0.1 <= fps <= 240


def decoded(
    frame: av.VideoFrame, number: int, time: float, stamp: float, aspect: float = 1.0
) -> DecodedFrame:
    return DecodedFrame(FrameInfo(number, time, stamp, displayed_size(frame, aspect)), frame)


class StreamClock:
    """Turns timestamps that may be missing, repeated or reset into time that only goes on."""

    def __init__(self, fps: float, start: float = 0.0) -> None:
        self._step = 1 / fps
        self._now = start - self._step
        self._offset: float | None = None

    def tick(self, timestamp: float | None) -> float:
        if timestamp is None:
            self._now += self._step
        elif self._offset is None or timestamp + self._offset < self._now - 10 * self._step:
            self._now += self._step
            self._offset = self._now - timestamp
        else:
            # A small step back is jitter or reordering. Starting a new offset at each would make
            # the clock run fast.
            self._now = max(timestamp + self._offset, self._now + self._step / 100)
        return self._now
