"""Reads a little of each camera, and adds up what decoding them costs."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import av

from afss.bench.capacity import CPU_SHARE
from afss.check.findings import Finding, MinorProblemError, attempt
from afss.config.cameras import PlannedCamera
from afss.engine.camera import Camera
from afss.engine.coverage import MIN_COUNTING_FPS
from afss.engine.errors import SourceError
from afss.engine.video.state import State
from afss.engine.video.streams.hls import WAITING_FOR_SEGMENT
from afss.engine.video.streams.packets import LONGEST_KEY_FRAME_SECONDS, no_key_frame, no_picture
from afss.engine.video.streams.receiver import Arrival, Receiver

_LISTEN_SECONDS = 3.0
_AT_ONCE = 32


def check_cameras(plans: Sequence[PlannedCamera], cores: float) -> Iterator[Finding]:
    costs: list[float] = []
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        yield from pool.map(
            lambda plan: attempt(f"camera {plan.camera.name}", lambda: _try(plan, costs)), plans
        )
    if costs:
        yield judge_decoding(sum(costs), cores)


def judge_decoding(needed: float, cores: float) -> Finding:
    text = f"the live cameras that answered take {needed:.2f} of {cores:g} cores"
    remedy = "use their substreams, a lower frame rate or fewer cameras"
    if needed > cores * CPU_SHARE:
        return Finding("error", "decoding", f"{text}, so decoding alone does not fit; {remedy}")
    if needed > cores * CPU_SHARE / 2:
        return Finding("warning", "decoding", f"{text}, which leaves the detector little; {remedy}")
    return Finding("ok", "decoding", f"{text}; `afss bench` measures the rest")


def _try(plan: PlannedCamera, costs: list[float]) -> str:
    camera, source = plan.camera, plan.camera.source
    if camera.node:
        raise MinorProblemError(f"not tried, as the node {camera.node} reads it")
    recording = plan.probe()
    if recording and not source.is_live:
        first = next(recording.frames())
        if recording.warning:
            raise MinorProblemError(recording.warning)
        return "a recording of {}x{}".format(*first.info.size)
    arrivals = _listen(camera)
    connection, times, size = arrivals[0].connection, [], None
    started = time.thread_time()
    for arrival in arrivals:
        with suppress(av.FFmpegError):
            for frame in connection.decoder.decode(arrival.packet):
                size = f"{frame.width}x{frame.height}"
                times.append(frame.time if connection.has_timestamps else arrival.at)
    spent = time.thread_time() - started
    if not size:
        raise SourceError(f"{source.label}: it sends video, but no frame decodes")
    known = [at for at in times if at is not None]
    span = max(known, default=0) - min(known, default=0)
    fps = (len(known) - 1) / span if 0 < span < 10 * _LISTEN_SECONDS else connection.fps
    cost = spent / len(times) * fps
    costs.append(cost)
    text = f"{size} {connection.codec} at {fps:.3g} fps"
    if (plan.section.lines or plan.section.zones) and round(fps, 1) < MIN_COUNTING_FPS:
        raise MinorProblemError(
            f"{text} is too low a rate to count; raise it to {MIN_COUNTING_FPS:g} or more"
        )
    return f"{text}; decoding takes {cost:.1%} of a core"


def _listen(camera: Camera) -> list[Arrival]:
    """The packets of one connection, from its first key frame."""
    arrivals: list[Arrival] = []
    deadline = time.monotonic() + LONGEST_KEY_FRAME_SECONDS
    with closing(Receiver(camera.source, camera.fast_decode)) as receiver:
        while time.monotonic() < (arrivals[0].at + _LISTEN_SECONDS if arrivals else deadline):
            state = receiver.state
            receiver.wait(0.1)
            arrivals += receiver.take()
            if state is State.OFFLINE:
                raise SourceError(receiver.error)
            if state is State.FINISHED:
                break
            if receiver.waiting_for == WAITING_FOR_SEGMENT:
                # That wait has a limit of its own, which suits the length of the segments.
                deadline = time.monotonic() + LONGEST_KEY_FRAME_SECONDS
        if not arrivals:
            cause = (
                no_key_frame() if receiver.waiting_for else no_picture(LONGEST_KEY_FRAME_SECONDS)
            )
            raise SourceError(f"{camera.source.label}: {cause}")
    return [arrival for arrival in arrivals if arrival.connection is arrivals[0].connection]
