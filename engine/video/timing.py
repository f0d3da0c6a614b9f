"""When each frame of a file is shown, for files that do not simply say so."""

from fractions import Fraction
from math import inf
from typing import Any

import av
from av.video.frame import PictureType

from afss.engine.video.bitstream import RoleReader
from afss.engine.video.decoding import DEFAULT_FPS, is_believable, nominal_fps

# These store one time for each packet, in decoding order. FFmpeg makes up the display times.
_DECODING_ORDER_FORMATS = ("avi", "asf")


def _is_raw(demuxer: av.ContainerFormat) -> bool:
    """Whether it has no timestamps. Raw MPEG-4 has one in each picture's own header."""
    is_bare = demuxer.flags & av.format.Flags.no_timestamps.value  # type: ignore[operator]
    return (bool(is_bare) and demuxer.name != "m4v") or demuxer.name.endswith("_pipe")


class TimedDecoder:
    """A stream's decoder, whose frames have the `time` at which they are shown.

    `fps` is the rate of a raw stream. It never replaces real timestamps. Once it is made, nothing
    here touches the container.
    """

    def __init__(self, stream: av.VideoStream, fps: float | None = None) -> None:
        self._decoder, demuxer = stream.codec_context, stream.container.format
        self._decoder.copy_opaque = True
        self.is_raw, self.roles = _is_raw(demuxer), RoleReader(self._decoder)
        self.fps, self.is_rate_guessed = nominal_fps(stream), False
        if self.is_raw:
            stated = float(self._decoder.framerate or 0)
            self.fps = fps or (stated if is_believable(stated) else DEFAULT_FPS)
            self.is_rate_guessed = not (fps or is_believable(stated))
        self._time_base = stream.time_base or Fraction(1)
        self._step = max(round(1 / self.fps / self._time_base), 1)
        self._uses_dts = demuxer.name in _DECODING_ORDER_FORMATS
        self._has_display_times = False
        self._packet_pts = -inf
        self._delay = self._last_pts = 0
        self._last_dts: int | None = None

    @property
    def reorder_depth(self) -> int:
        """How many frames the decoder holds back."""
        return self._decoder.reorder_depth

    def rank_of(self, packet: "av.Packet[Any]", index: int) -> int | None:
        """Its place in display order. None if only decoding would give that and its time."""
        if self._uses_dts or (self.reorder_depth and (self.is_raw or not self._has_display_times)):
            return None
        return index if self.is_raw else packet.pts

    def time_of(self, packet: "av.Packet[Any]") -> float | None:
        """Of the frame of a packet that has a rank."""
        if self.is_raw or packet.pts is None:
            return None
        return packet.pts * self._time_base.numerator / self._time_base.denominator

    def decode(self, packet: "av.Packet[Any] | None", tag: object = None) -> list[av.VideoFrame]:
        """`tag` becomes the `opaque` of the packet's frame.

        A raw stream's frames have no `time`: they are evenly spaced at `fps`.
        """
        if packet is not None:
            packet.opaque = tag
        if packet is not None and packet.pts is not None:
            self._has_display_times |= packet.pts < self._packet_pts
            self._packet_pts = packet.pts
        frames = self._decoder.decode(packet)
        for frame in frames:
            frame.pts = None if self.is_raw else self._display_pts(frame)
            frame.time_base = self._time_base
        return frames

    def flush_buffers(self) -> None:
        self._packet_pts = -inf
        self._decoder.flush_buffers()

    def _display_pts(self, frame: av.VideoFrame) -> int | None:
        """A frame's `dts` is that of the packet which let it out, so it is in display order."""
        pts, dts = frame.pts, frame.dts
        # B-frames among timestamps that only rise: a raw stream was copied into a container.
        self._uses_dts |= frame.pict_type == PictureType.B and not self._has_display_times
        if not self._uses_dts:
            if pts is not None and dts is not None:
                self._delay, self._last_pts = dts - pts, pts
        elif dts is None or dts == self._last_dts:
            # The end of the stream, or an H.265 key frame, lets several frames out at once.
            pts = self._last_pts = max(self._last_pts + self._step, (pts or 0) - self._delay)
        else:
            pts = self._last_pts = dts - self._delay
        self._last_dts = dts
        return pts
