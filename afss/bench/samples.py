"""Short copies of the cameras' video, so that every preset sees the same frames."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from http.client import HTTPException
from itertools import chain
from pathlib import Path
from typing import Any

import av

from afss.config.cameras import PlannedCamera
from afss.engine.errors import SourceError, UsageError
from afss.engine.video.decoding import video_stream
from afss.engine.video.files import open_file
from afss.engine.video.sources import SourceKind
from afss.engine.video.streams.causes import explain
from afss.engine.video.streams.packets import (
    LONGEST_KEY_FRAME_SECONDS,
    Packets,
    Video,
    no_key_frame,
)
from afss.engine.video.streams.reader import reader_of
from afss.evaluation.labels import Labels, read_labels

MAX_CLIPS = 16
MAX_CLIP_BYTES = 500_000_000
_MILLISECOND = Fraction(1, 1000)


@dataclass(frozen=True, eq=False)
class CameraClip:
    plan: PlannedCamera
    path: Path
    description: str
    frames: int
    seconds: float
    labels: Labels | None

    @property
    def name(self) -> str:
        return self.plan.camera.name

    @property
    def megabits_per_second(self) -> float:
        return self.path.stat().st_size * 8e-6 / self.seconds


def record_clips(
    plans: Sequence[PlannedCamera], seconds: float, folder: Path, truth: Path | None = None
) -> list[CameraClip]:
    """Of more than `MAX_CLIPS` cameras, that many are taken, evenly spread."""
    if truth and (len(plans) != 1 or not _is_file(plans[0])):
        raise UsageError("--truth is for one video; for several, put NAME.gt.txt beside NAME.mp4")
    count = min(len(plans), MAX_CLIPS)
    chosen = [plans[index * len(plans) // count] for index in range(count)]
    for plan in filter(_is_file, chosen):
        if Path(plan.camera.source.address).is_dir():
            raise UsageError(f"{plan.camera.source.label} is a folder; give videos or cameras")
        plan.probe()
    with ThreadPoolExecutor(MAX_CLIPS) as pool:
        return list(pool.map(lambda plan: _sample(plan, seconds, folder, truth), chosen))


def _is_file(plan: PlannedCamera) -> bool:
    return plan.camera.source.kind not in (SourceKind.STREAM, SourceKind.WEBCAM)


def _sample(
    plan: PlannedCamera, seconds: float, folder: Path, truth_file: Path | None
) -> CameraClip:
    source, path, is_file = (
        plan.camera.source,
        folder / f"{plan.camera.name}.sample",
        _is_file(plan),
    )
    if is_file and (beside := Path(source.address).with_suffix(".gt.txt")).exists():
        truth_file = truth_file or beside
    labels = read_labels(truth_file) if truth_file else None
    try:
        times, hidden = _copy(reader_of(source, False, threading.Event())(), path, seconds)
        if len(times) < 2:
            raise SourceError(f"it gave fewer than two frames in {seconds:g} s")
        length = (max(times) - min(times)) * len(times) / (len(times) - 1) or seconds
        with open_file(path) as container:
            stream = video_stream(container, fast=False)
            if next(container.decode(stream), None) is None:
                raise SourceError("no frame decodes")
            picture = f"{stream.width}x{stream.height} {stream.codec_context.name}"
    except (av.FFmpegError, OSError, HTTPException, ValueError, SourceError) as error:
        raise SourceError(f"cannot sample {source.label}: {explain(error)}") from None
    if labels:
        # The copy shows the frames that an edit list hid.
        labels.rows[:, 0] += hidden
    description = f"{picture} at {len(times) / length:.3g} fps"
    return CameraClip(plan, path, description, len(times), length, labels)


def _copy(packets: Packets, path: Path, seconds: float) -> tuple[list[float], int]:
    """With no new encoding. Returns the frames' times, and how many were hidden."""
    times, hidden, size = list[float](), 0, 0
    with ExitStack() as cleanup:
        for video, at in _timed(cleanup.enter_context(closing(packets)), seconds):
            if size > MAX_CLIP_BYTES:
                break
            if not times:
                copy = cleanup.enter_context(_stream_like(video, path))
            hidden, size = hidden + video.packet.is_discard, size + video.packet.size
            for packet in _stored(video, copy):
                packet.stream, packet.time_base = copy, _MILLISECOND
                # Cameras leave decoding times out. Matroska stores none, but wants them rising.
                packet.dts, packet.pts = len(times), max(round((at + 1) * 1000), len(times))
                packet.duration = round(1000 / video.connection.fps)
                copy.container.mux(packet)
                times.append(at)
    return times, hidden


@contextmanager
def _stream_like(video: Video, path: Path) -> Iterator[Any]:
    """Matroska cannot store a webcam's raw pictures, and NUT cannot store a rotation."""
    original: Any = video.packet.stream
    is_raw = video.connection.codec == "rawvideo"
    with av.open(str(path), "w", "nut" if is_raw else "matroska") as output:
        if is_raw:
            size = {"width": original.width, "height": original.height}
            rate = Fraction(video.connection.fps).limit_denominator(1001)
            yield output.add_stream("rawvideo", rate, pix_fmt=original.pix_fmt, **size)
        else:
            yield output.add_stream_from_template(original, opaque=True)


def _stored(video: Video, copy: av.VideoStream) -> list[av.Packet]:
    """Raw pictures are laid out anew, as their rows may be padded or upside down."""
    if video.connection.codec != "rawvideo":
        return [video.packet]
    frames = video.connection.decoder.decode(video.packet)
    return [packet for frame in frames for packet in copy.encode(frame)]


def _timed(packets: Packets, seconds: float) -> Iterator[tuple[Video, float]]:
    """One connection from its first key frame on, each packet with its seconds since then."""
    started = time.monotonic()
    for first in packets:
        if first.packet.is_keyframe:
            break
        if time.monotonic() - started > LONGEST_KEY_FRAME_SECONDS:
            raise no_key_frame()
    else:
        return
    connection = first.connection
    deadline = time.monotonic() + seconds + 2 * connection.silence_limit
    origin, at = None, -1 / connection.fps
    for video in chain([first], packets):
        packet, stamp = video.packet, None
        if not (connection.has_timestamps or connection.is_recording):
            stamp = time.monotonic()
        elif connection.has_timestamps and packet.pts is not None and packet.time_base:
            stamp = float(packet.pts * packet.time_base)
        at += 1 / connection.fps
        if stamp is not None:
            origin = stamp - at if origin is None else origin
            at = stamp - origin
        is_late = not connection.is_recording and time.monotonic() > deadline
        if at >= seconds or is_late or video.connection is not connection:
            return
        yield video, at
