"""Follows an HLS playlist, and fetches each of its segments once."""

import http.client
import io
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import av

from afss.engine.errors import SourceError
from afss.engine.video.streams.causes import RefusedError
from afss.engine.video.streams.dialer import CertificateError
from afss.engine.video.streams.http_client import HttpClient, Reply
from afss.engine.video.streams.packets import (
    QUICK_START,
    TIMEOUT_SECONDS,
    Connection,
    Packets,
    connection_of,
    demuxed,
    open_bytes,
)
from afss.engine.video.streams.playlist import Part, Playlist, Segment, parse_playlist
from afss.engine.video.urls import Url

WAITING_FOR_SEGMENT = "Waiting for the next HLS segment"
MAX_SEGMENT_SECONDS = 60
_MAX_PLAYLIST_BYTES = 16 << 20
_MAX_SEGMENT_BYTES = 128 << 20
_POLL_SECONDS = 0.5
# Playing starts this late, so that the next segment is fetched before this one runs out.
_RESERVE_SECONDS = 1.5


class HlsCamera:
    """A live playlist is joined at the first segment that is new.

    Those already listed may be hours old, or may have been counted before a restart.
    """

    def __init__(
        self, fast_decode: bool | None, stopped: threading.Event, announce: Callable[[str], None]
    ) -> None:
        self._fast_decode, self._stopped, self._announce = fast_decode, stopped, announce
        self._listed_at: dict[int, float] | None = None
        """When each segment that is not new was last listed. None until the server has answered."""
        self._is_live = False
        self._played = 0

    def note_absence(self) -> None:
        """There is no playlist yet, so all that one lists later will be new."""
        if self._listed_at is None:
            self._listed_at = {}

    def packets(self, client: HttpClient, reply: Reply) -> Packets:
        playlist = _read(reply)
        if playlist.variants:
            best = max(playlist.variants, key=playlist.variants.__getitem__)
            reply = client.get(client.dialer.follow(reply.url, best))
            playlist = _read(reply)
        self._is_live = self._is_live or not playlist.is_recording
        longest, url = playlist.segment_seconds, reply.url
        segments = self._live(client, url, playlist) if self._is_live else self._recorded(playlist)
        connection: Connection | None = None
        last: Segment | None = None
        header = b""
        for segment in segments:
            if not _follows(last, segment):
                connection = None
                header = _fetch(client, url, segment.header) if segment.header else b""
            with _opened(client, url, segment, header) as container:
                if last is None and self._is_live:
                    self._stopped.wait(max(longest - segment.seconds, 0) + _RESERVE_SECONDS)
                connection = connection or self._connection(container, longest)
                yield from demuxed(container, connection)
            last = segment

    def _connection(self, container: av.container.InputContainer, longest: float) -> Connection:
        return replace(
            connection_of(container, self._fast_decode),
            is_recording=not self._is_live,
            burst_seconds=2 * (longest + _RESERVE_SECONDS) if self._is_live else None,
            silence_limit=max(longest, TIMEOUT_SECONDS),
        )

    def _recorded(self, playlist: Playlist) -> Iterator[Segment]:
        for segment in playlist.segments[self._played :]:
            yield segment
            self._played += 1

    def _live(self, client: HttpClient, url: Url, playlist: Playlist) -> Iterator[Segment]:
        # After an outage only the newest, as playing them all would delay the camera for good.
        segments, new_at = self._new_in(playlist)[-1:], time.monotonic()
        if not (segments or playlist.has_ended):
            self._announce(WAITING_FOR_SEGMENT)
        failure: Exception | None = None
        while True:
            yield from segments
            limit = playlist.segment_seconds + max(playlist.segment_seconds, TIMEOUT_SECONDS)
            if segments:
                new_at = time.monotonic()
            elif time.monotonic() - new_at > limit and not playlist.has_ended:
                raise failure or SourceError(
                    f"its playlist has had no new segment for {limit:g} s; check what writes it"
                )
            if playlist.has_ended or self._stopped.wait(_POLL_SECONDS):
                return
            try:
                playlist, failure = _read(client.get(url)), None
                segments = self._new_in(playlist)
            except (RefusedError, CertificateError):
                raise
            except (SourceError, OSError, http.client.HTTPException) as error:
                # What was fetched is still playing, so a short fault loses nothing.
                segments, failure = [], error

    def _new_in(self, playlist: Playlist) -> list[Segment]:
        """Told by number, as a name may change with each session."""
        now, known = time.monotonic(), self._listed_at
        new = [] if known is None else [one for one in playlist.segments if one.number not in known]
        # A cache may serve an older list for a moment. An encoder that restarts reuses numbers.
        since = now - playlist.segment_seconds
        self._listed_at = {number: at for number, at in (known or {}).items() if at > since}
        self._listed_at |= {segment.number: now for segment in playlist.segments}
        return new


def _read(reply: Reply) -> Playlist:
    playlist = parse_playlist(reply.read_all(_MAX_PLAYLIST_BYTES))
    if not (playlist.segment_seconds <= MAX_SEGMENT_SECONDS or playlist.has_ended):
        raise SourceError(f"its HLS segments are over the limit of {MAX_SEGMENT_SECONDS} s")
    return playlist


def _follows(last: Segment | None, segment: Segment) -> bool:
    """Whether one decoder and one clock can go on from the last segment."""
    is_next = last and (last.number + 1, last.header) == (segment.number, segment.header)
    return bool(is_next) and not segment.follows_break


def _fetch(client: HttpClient, base: Url, part: Part) -> bytes:
    reply = client.get(client.dialer.follow(base, part.link), part.start, part.end)
    data = reply.read_all(_MAX_SEGMENT_BYTES)
    return data if part.end is None else data[: part.end - part.start]


@contextmanager
def _opened(
    client: HttpClient, base: Url, segment: Segment, header: bytes
) -> Iterator[av.container.InputContainer]:
    data = _fetch(client, base, segment.part)
    if segment.key is None:
        with open_bytes(io.BytesIO(header + data)) as container:
            yield container
        return
    if header:
        raise SourceError("its HLS is encrypted MP4, which AFSS cannot read; use its RTSP URL")
    vector = segment.number if segment.key.vector is None else segment.key.vector
    options = {"key": _fetch(client, base, Part(segment.key.link)).hex(), "iv": f"{vector:032x}"}
    options |= {**QUICK_START, "protocol_whitelist": "crypto,file"}
    # FFmpeg decrypts only what it opens itself.
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        with av.open(f"crypto:file:{file.name}", "r", "mpegts", options) as container:
            yield container
