"""Chooses how a live source is read."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import av

from afss.engine.video.files import open_file
from afss.engine.video.sources import Source, SourceKind
from afss.engine.video.streams.dialer import Dialer
from afss.engine.video.streams.http_camera import HttpCamera
from afss.engine.video.streams.lockout import with_spaced_logins
from afss.engine.video.streams.packets import (
    QUICK_START,
    TIMEOUT_SECONDS,
    Packets,
    connection_of,
    demuxed,
)
from afss.engine.video.streams.rtsp import RtspCamera
from afss.engine.video.urls import split_url


def reader_of(
    source: Source,
    fast_decode: bool | None,
    stopped: threading.Event,
    announce: Callable[[str], None] = lambda waiting_for: None,
) -> Callable[[], Packets]:
    """Each call of the result connects anew. It remembers what must not be played twice."""
    if source.kind is SourceKind.WEBCAM:
        return partial(_webcam, source, fast_decode)
    if source.kind is not SourceKind.STREAM:
        return partial(_file, source, fast_decode)
    url, dialer = split_url(source.address), Dialer(source.trust)
    camera = (
        RtspCamera(url, dialer, fast_decode)
        if url.scheme.startswith("rtsp")
        else HttpCamera(url, dialer, fast_decode, source.fps, stopped, announce)
    )
    return lambda: with_spaced_logins(url, camera.packets())


def _file(source: Source, fast_decode: bool | None) -> Packets:
    with open_file(Path(source.address)) as container:
        connection = connection_of(container, fast_decode, source.fps)
        yield from demuxed(container, replace(connection, is_recording=True))


def _webcam(source: Source, fast_decode: bool | None) -> Packets:
    with av.open(source.address, "r", "v4l2", QUICK_START, timeout=TIMEOUT_SECONDS) as container:
        # Its packets point into the driver's buffers, which are unmapped when it is closed.
        yield from demuxed(container, connection_of(container, fast_decode), is_copied=True)
