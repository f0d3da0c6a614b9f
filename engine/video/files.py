"""Recorded sources: video files and folders of images."""

import configparser
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from afss.engine.errors import SourceError
from afss.engine.video.decoding import (
    DEFAULT_FPS,
    DecodedFrame,
    StreamClock,
    check_size,
    decoded,
    nominal_fps,
    pixel_aspect,
    video_stream,
)
from afss.engine.video.frames import SourceFrame
from afss.engine.video.lazy import CodedFrame, LazyDecoder
from afss.engine.video.sources import IMAGE_SUFFIXES, files_in, printable
from afss.engine.video.timing import TimedDecoder

_PACKETS_PER_READ = 8


class Recording:
    """Reading yields every frame that decodes, then raises `SourceError` if any did not."""

    frame_count: int | None
    """As declared, so only good for showing progress."""
    warning: str | None = None
    """Set if the frame rate is a guess, and with it every time and duration."""

    def source_frames(self) -> Iterator[SourceFrame]:
        """These are decoded only as far as they are asked to be."""
        raise NotImplementedError

    def frames(self) -> Iterator[DecodedFrame]:
        return filter(None, map(SourceFrame.decode, self.source_frames()))


def open_recording(path: Path, fps: float | None = None, fast: bool | None = False) -> Recording:
    """Check a source as far as is quick. `fps` is for those that have no timestamps."""
    try:
        return ImageFolder(path, fps) if path.is_dir() else VideoFile(path, fast, fps)
    except OSError as error:
        raise SourceError(f"cannot read {path}: {error.strerror}") from None


def open_file(path: Path) -> av.container.InputContainer:
    # The whitelist stops a playlist that poses as a video from reaching the network.
    options = {"protocol_whitelist": "file"}
    return av.open(f"file:{path}", options=options, metadata_errors="replace")


def _guessed_rate_warning(path: Path) -> str:
    return (
        f"{printable(str(path))} states no usable frame rate, so {DEFAULT_FPS:g} fps is assumed; "
        "set the `fps` key to the true rate"
    )


class VideoFile(Recording):
    def __init__(self, path: Path, fast: bool | None, fps: float | None = None) -> None:
        self._path, self._fast, self._fps = path, fast, fps
        if not path.stat().st_size:
            raise SourceError(f"{path} is not a video: it is empty")
        try:
            with open_file(path) as container:
                stream = video_stream(container, fast)
                decoder = TimedDecoder(stream, fps)
                by_duration = (container.duration or 0) / av.time_base * nominal_fps(stream)
                self.frame_count = stream.frames or round(by_duration) or None
                self.warning = _guessed_rate_warning(path) if decoder.is_rate_guessed else None
        except SourceError as error:
            raise SourceError(f"cannot use {path}: {error}") from None
        except (av.InvalidDataError, av.EOFError):
            raise SourceError(f"{path} is not a video, or its header is damaged") from None
        except av.FFmpegError as error:
            raise SourceError(f"cannot read {path}: {error.strerror}") from None

    def source_frames(self) -> Iterator[SourceFrame]:
        number, damage = 0, None
        # Some demuxers report a file that is cut short only in their log.
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        # Unlike `disabled`, a level also holds for each codec's own logger.
        logging.getLogger("libav").setLevel(logging.CRITICAL + 1)
        with open_file(self._path) as container:
            stream = video_stream(container, self._fast)
            timed = TimedDecoder(stream, self._fps)
            clock, aspect = StreamClock(timed.fps), pixel_aspect(stream)
            for frame in _coded_frames(container, stream, LazyDecoder(timed, keeps_corrupt=True)):
                if not isinstance(frame, str):
                    number += 1
                    time = clock.tick(frame.time)
                    yield SourceFrame.of(frame, number, time, time, aspect)
                elif number:
                    # Before the first frame it is only a recording that starts between key frames.
                    damage = damage or f"near frame {number + 1}: {frame}"
        if damage:
            raise SourceError(f"{self._path} is damaged {damage}; {number} frames were read")
        if not number:
            raise SourceError(f"{self._path} is damaged: no frame decodes")


def _coded_frames(
    container: av.container.InputContainer, stream: av.VideoStream, decoder: LazyDecoder
) -> Iterator[CodedFrame | str]:
    """Frames, and a description wherever there is damage."""
    packets = (packet for packet in container.demux(stream) if packet.size)
    demuxer, has_ended = container.format.name, False
    while not has_ended:
        # Several at a time, as catching the log costs more than reading a packet.
        read: list[av.Packet[Any]] = []
        with av.logging.Capture() as log:
            try:
                read += islice(packets, _PACKETS_PER_READ)
            except av.FFmpegError as error:
                log.append((av.logging.ERROR, demuxer, str(error.strerror)))
        has_ended = len(read) < _PACKETS_PER_READ
        for packet in [*read, None] if has_ended else read:
            # A transport stream also flags the seam where two recordings were joined.
            if packet and packet.is_corrupt and demuxer != "mpegts":
                yield "data is missing"
            frames = decoder.finish() if packet is None else decoder.add(packet)
            if decoder.damage:
                yield decoder.damage
                decoder.damage = None
            yield from frames
        yield from (text.strip() for _, name, text in log if name == demuxer)


class ImageFolder(Recording):
    """Images in natural order of their names, or a MOTChallenge sequence."""

    def __init__(self, path: Path, fps: float | None) -> None:
        sequence = _sequence_info(path)
        folder = path / sequence.get("imdir", "img1")
        self._folder = folder if folder.is_dir() else path
        self._images = sorted(files_in(self._folder, IMAGE_SUFFIXES), key=_natural_order)
        if not self._images:
            raise SourceError(f"{path} holds no images; name each video in it as a source")
        self._fps = fps or float(sequence.get("framerate", DEFAULT_FPS))
        self.frame_count = len(self._images)
        self.warning = None if fps or "framerate" in sequence else _guessed_rate_warning(path)

    def source_frames(self) -> Iterator[SourceFrame]:
        unreadable = []
        for index, path in enumerate(self._images):
            _check_image_size(path)
            try:
                image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
            except (OSError, cv2.error):
                image = None
            if image is None:
                unreadable.append(path.name)
                continue
            check_size(*image.shape[1::-1])
            frame = av.VideoFrame.from_numpy_buffer(np.asarray(image, np.uint8), format="bgr24")
            time = index / self._fps
            yield SourceFrame.ready(decoded(frame, index + 1, time, time))
        if unreadable:
            raise SourceError(
                f"{self._folder} has {len(unreadable)} damaged images, the first {unreadable[0]}"
            )


def _check_image_size(path: Path) -> None:
    """From the header, as OpenCV would first fill gigabytes with a small file's huge picture."""
    from PIL import Image

    try:
        with suppress(OSError, ValueError), Image.open(path) as image:
            check_size(*image.size)
    except Image.DecompressionBombError:
        raise SourceError(f"{path} is over the limit of 8192x8192 pixels") from None


def _natural_order(path: Path) -> list[int | str]:
    parts = re.split(r"(\d+)", path.name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _sequence_info(folder: Path) -> dict[str, str]:
    """The `seqinfo.ini` of a sequence, given its folder or its `img1`."""
    path = (folder.parent if folder.name == "img1" else folder) / "seqinfo.ini"
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read(path, encoding="utf-8-sig")
        info = {key: value for name in parser.sections() for key, value in parser.items(name)}
        if not 0 < float(info.get("framerate", DEFAULT_FPS)) < float("inf"):
            raise ValueError("frameRate must be positive")
    except (configparser.Error, ValueError) as error:
        raise SourceError(f"cannot read {path}: {error}") from None
    return info
