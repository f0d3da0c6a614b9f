"""Short copies of the cameras' video, so that every preset sees the same frames."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from afss.cameras import PlannedCamera
from afss.engine.errors import SourceError, UsageError
from afss.engine.geometry import Array
from afss.engine.video.decoding import nominal_fps, video_stream
from afss.engine.video.files import open_file
from afss.engine.video.receiver import TIMEOUT_SECONDS, explain, open_live
from afss.engine.video.sources import Kind
from afss.mot import read_truth

MAX_SAMPLES = 16
MAX_SAMPLE_BYTES = 500_000_000
_NO_TIMESTAMPS: Any = av.format.Flags.no_timestamps.value
_MILLISECOND = Fraction(1, 1000)


@dataclass(frozen=True, eq=False)
class Sample:
    plan: PlannedCamera
    path: Path
    description: str
    frames: int
    seconds: float
    lead: int
    """Packets that the decoder takes before its first frame. A live camera numbers them too."""
    truth: Array | None

    @property
    def name(self) -> str:
        return self.plan.camera.name

    @property
    def megabits_per_second(self) -> float:
        return self.path.stat().st_size * 8e-6 / self.seconds


def take_samples(
    plans: Sequence[PlannedCamera], seconds: float, folder: Path, truth: Path | None = None
) -> list[Sample]:
    """Of more than `MAX_SAMPLES` cameras, that many are taken, evenly spread."""
    if truth and (len(plans) != 1 or not _is_file(plans[0])):
        raise UsageError("--truth is for one video; for several, put NAME.gt.txt beside NAME.mp4")
    count = min(len(plans), MAX_SAMPLES)
    chosen = [plans[index * len(plans) // count] for index in range(count)]
    for plan in filter(_is_file, chosen):
        if Path(plan.camera.source.address).is_dir():
            raise UsageError(f"{plan.camera.source.label} is a folder; give videos or cameras")
        plan.probe()
    with ThreadPoolExecutor(MAX_SAMPLES) as pool:
        return list(pool.map(lambda plan: _sample(plan, seconds, folder, truth), chosen))


def _is_file(plan: PlannedCamera) -> bool:
    return plan.camera.source.kind not in (Kind.STREAM, Kind.WEBCAM)


def _sample(plan: PlannedCamera, seconds: float, folder: Path, truth_file: Path | None) -> Sample:
    source, path, is_file = plan.camera.source, folder / f"{plan.camera.name}.mkv", _is_file(plan)
    if is_file and (beside := Path(source.address).with_suffix(".gt.txt")).exists():
        truth_file = truth_file or beside
    truth = read_truth(truth_file) if truth_file else None
    try:
        with open_file(Path(source.address)) if is_file else open_live(source) as container:
            times, hidden = _copy(container, path, seconds, is_file)
        if len(times) < 2:
            raise SourceError(f"it gave fewer than two frames in {seconds:g} s")
        length = (max(times) - min(times)) * len(times) / (len(times) - 1) or seconds
        with open_file(path) as container:
            stream = video_stream(container, fast=False)
            decoded = (index for index, p in enumerate(container.demux(stream)) if p.decode())
            if (lead := next(decoded, None)) is None:
                raise SourceError("no frame decodes")
            picture = f"{stream.width}x{stream.height} {stream.codec_context.name}"
    except (av.FFmpegError, OSError, SourceError) as error:
        raise SourceError(f"cannot sample {source.label}: {explain(error)}") from None
    if truth is not None:
        # The copy shows the frames that an edit list hid.
        truth[:, 0] += hidden
    description = f"{picture} at {len(times) / length:.3g} fps"
    return Sample(plan, path, description, len(times), length, lead, truth)


def _copy(
    container: av.container.InputContainer, path: Path, seconds: float, is_file: bool
) -> tuple[list[float], int]:
    """With no new encoding. Returns the frames' times, and how many were hidden."""
    stream = video_stream(container, fast=False)
    step, times, hidden, size = 1 / nominal_fps(stream), list[float](), 0, 0
    with av.open(str(path), "w") as output:
        copy = output.add_stream_from_template(stream, opaque=True)
        for packet, at in _timed_packets(container, stream, seconds, is_file):
            if size > MAX_SAMPLE_BYTES:
                break
            hidden, size = hidden + packet.is_discard, size + packet.size
            packet.stream, packet.time_base = copy, _MILLISECOND
            # Cameras leave decoding times out. Matroska stores none, and only wants them rising.
            packet.dts, packet.pts = len(times), max(round((at + 1) * 1000), len(times))
            packet.duration = round(step * 1000)
            output.mux(packet)
            times.append(at)
    return times, hidden


def _timed_packets(
    container: av.container.InputContainer, stream: av.VideoStream, seconds: float, is_file: bool
) -> Iterator[tuple[av.Packet, float]]:
    """From the first key frame on, each with its seconds since then."""
    is_timed = not container.format.flags & _NO_TIMESTAMPS
    step, deadline = 1 / nominal_fps(stream), time.monotonic() + seconds + TIMEOUT_SECONDS
    origin, at, has_key_frame = None, -step, False
    for packet in container.demux():
        if not is_file and time.monotonic() > deadline:
            return
        is_picture = packet.stream_index == stream.index and packet.size
        if not (is_picture and (has_key_frame := has_key_frame or packet.is_keyframe)):
            continue
        stamp = None if is_timed or is_file else time.monotonic()
        if is_timed and packet.pts is not None and packet.time_base:
            stamp = float(packet.pts * packet.time_base)
        if stamp is not None and origin is None:
            origin = stamp - (at + step)
        at = at + step if stamp is None or origin is None else stamp - origin
        if at >= seconds:
            return
        yield packet, at
