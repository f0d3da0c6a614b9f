"""What every kind of live source yields, and how it is taken from FFmpeg."""

import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import av

from afss.engine.errors import SourceError
from afss.engine.video.decoding import pixel_aspect, video_stream
from afss.engine.video.timing import TimedDecoder

TIMEOUT_SECONDS = 10.0
LONGEST_KEY_FRAME_SECONDS = 60.0
"""How long a check or a sample waits for one. A run goes on waiting."""
QUICK_START = {"analyzeduration": "500000", "fpsprobesize": "0"}


@dataclass(frozen=True, eq=False)
class Connection:
    """What decoding needs. None of it touches the container, which only its reader may do."""

    decoder: TimedDecoder
    codec: str
    fps: float
    pixel_aspect: float
    has_timestamps: bool
    is_recording: bool = False
    """Whether it can be read faster than it plays, and its end is no outage."""
    burst_seconds: float | None = None
    """If it comes in bursts, how much it may get ahead. With 0, the bursts themselves tell."""
    silence_limit: float = TIMEOUT_SECONDS


class Video(NamedTuple):
    """One picture, still compressed."""

    packet: av.Packet
    connection: Connection

    @property
    def seconds(self) -> float:
        packet, connection = self
        if connection.has_timestamps and packet.duration and packet.time_base:
            return float(packet.duration * packet.time_base)
        return 1 / connection.fps


Packets = Generator[Video]
"""It owns its sockets and its container, so close it."""


def no_picture(seconds: float = TIMEOUT_SECONDS) -> SourceError:
    return SourceError(f"no picture for {seconds:g} s; check the camera and its network")


def no_key_frame() -> SourceError:
    return SourceError(
        f"no key frame in {LONGEST_KEY_FRAME_SECONDS:g} s; "
        "turn off the camera's smart codec, and have it send one every 1 or 2 s"
    )


def open_bytes(file: Any) -> av.container.InputContainer:
    """The whitelist keeps FFmpeg from following a link in them, past our certificate check."""
    options = {**QUICK_START, "protocol_whitelist": "none"}
    return av.open(file, "r", options=options, metadata_errors="replace")


def connection_of(
    container: av.container.InputContainer, fast: bool | None, fps: float | None = None
) -> Connection:
    """`fps` is for a format with no timing of its own."""
    stream = video_stream(container, fast)
    decoder, codec = TimedDecoder(stream, fps), stream.codec_context.name
    return Connection(decoder, codec, decoder.fps, pixel_aspect(stream), not decoder.is_raw)


def demuxed(
    container: av.container.InputContainer,
    connection: Connection,
    timeout: float = TIMEOUT_SECONDS,
    is_copied: bool = False,
) -> Packets:
    stream = container.streams.best("video")
    if stream is None:
        raise SourceError("it holds no video")
    # Every stream is read, since sound would keep the read timeout from ever firing.
    with closing(cast("Generator[av.Packet]", container.demux())) as packets:
        deadline = time.monotonic() + timeout
        for packet in map(_copied, packets) if is_copied else packets:
            # At its timeout FFmpeg hands over the frame that it held, as if it had just come.
            if time.monotonic() >= deadline and not connection.is_recording:
                raise no_picture(timeout)
            if packet.stream_index == stream.index and packet.size:
                yield Video(packet, connection)
                deadline = time.monotonic() + timeout


def packet_of(data: Any, stream: av.stream.Stream) -> av.Packet:
    """In memory of its own, with the padding that decoders read into."""
    packet: av.Packet = av.Packet(len(memoryview(data)))
    if packet.size:
        packet.update(data)
    packet.stream, packet.is_keyframe = stream, True
    return packet


def _copied(packet: av.Packet) -> av.Packet:
    copy = packet_of(packet if packet.size else b"", packet.stream)
    copy.pts, copy.dts, copy.time_base = packet.pts, packet.dts, packet.time_base
    copy.is_keyframe, copy.is_corrupt = packet.is_keyframe, packet.is_corrupt
    return copy
