"""An MP4 with the tracks drawn in, which plays in a browser."""

import colorsys
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av
import cv2
from av.container import OutputContainer
from av.video.reformatter import Colorspace, VideoReformatter

from afss.engine.geometry import Array, Size
from afss.engine.records import FrameInfo
from afss.engine.video.files import open_recording
from afss.engine.video.picture import Picture, fitted
from afss.engine.video.sources import Source
from afss.results.frames import FrameResult, Track

VIDEO_FILE = "annotated.mp4"
_MAX_LONG_SIDE = 1920
# Exact for the common rates. A frame lasts 2^31 ticks at most, so this spans a hole of eight days.
_TICKS_PER_SECOND = 3000
_BT709, _BT601 = 1, 6
_GOLDEN_RATIO = 0.618034


def draw_tracks(image: Array, tracks: Sequence[Track], size: Size) -> None:
    """Draw on a BGR image of a picture whose displayed size is `size`."""
    scale_x, scale_y = image.shape[1] / size[0], image.shape[0] / size[1]
    weight = max(1, round(max(image.shape) / 640))
    font, font_scale = cv2.FONT_HERSHEY_SIMPLEX, 0.25 + 0.17 * weight
    for track in tracks:
        colour = [255 * part for part in colorsys.hsv_to_rgb(track.id * _GOLDEN_RATIO % 1, 0.6, 1)]
        x1, y1, x2, y2 = (
            round(v * s) for v, s in zip(track.box, (scale_x, scale_y) * 2, strict=True)
        )
        label = f"{track.class_name} {track.id}"
        (width, height), _ = cv2.getTextSize(label, font, font_scale, 1)
        top = max(y1 - height - 4, 0)
        cv2.rectangle(image, (x1, y1), (x2, y2), colour, weight)
        cv2.rectangle(image, (x1, top), (x1 + width + 4, top + height + 4), colour, cv2.FILLED)
        cv2.putText(
            image, label, (x1 + 2, top + height), font, font_scale, (0, 0, 0), 1, cv2.LINE_AA
        )


class AnnotatedVideo:
    """Reads the recording a second time, in step with its results. That spares Ray the pixels."""

    def __init__(self, folder: Path, source: Source) -> None:
        self._path = folder / VIDEO_FILE
        self._frames = open_recording(Path(source.address), source.fps).frames()
        self._stream: av.VideoStream | None = None
        self._reformatter = VideoReformatter()
        self._last_tick = -1

    def write(self, results: Sequence[FrameResult]) -> None:
        for result in results:
            info, frame = next(item for item in self._frames if item.info.number == result.frame)
            stream = self._stream = self._stream or self._open(info, frame)
            size = stream.width, stream.height
            image = Picture.from_frame(frame, size, max(size)).bgr()
            draw_tracks(image, result.tracks, info.size)
            is_bt709 = stream.codec_context.colorspace == _BT709
            drawn = self._reformatter.reformat(
                av.VideoFrame.from_numpy_buffer(image, format="bgr24"),
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709 if is_bt709 else Colorspace.ITU601,
                dst_color_range="MPEG",
                threads=1,
            )
            drawn.pts = self._last_tick = max(
                round(info.time * _TICKS_PER_SECOND), self._last_tick + 1
            )
            self._container.mux(stream.encode(drawn))

    def close(self) -> None:
        if self._stream:
            self._container.mux(self._stream.encode(None))
            self._container.close()

    def _open(self, info: FrameInfo, frame: av.VideoFrame) -> av.VideoStream:
        options = {"movflags": "+faststart", "video_track_timescale": str(_TICKS_PER_SECOND)}
        self._container: OutputContainer = av.open(f"file:{self._path}", "w", options=options)
        stream = self._container.add_stream(
            "libx264", options={"preset": "superfast", "crf": "25", "bf": "0"}
        )
        width, height = fitted(info.size, min(max(info.size), _MAX_LONG_SIDE))
        stream.width, stream.height = width + width % 2, height + height % 2
        stream.pix_fmt = "yuv420p"
        stream.codec_context.time_base = Fraction(1, _TICKS_PER_SECOND)
        stream.codec_context.colorspace = _BT709 if frame.colorspace == _BT709 else _BT601
        stream.codec_context.thread_count = 1
        return stream
