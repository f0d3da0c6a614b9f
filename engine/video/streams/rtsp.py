"""RTSP cameras. FFmpeg speaks to one directly where it can, which costs least."""

import socket
import time

import av

from afss.engine.errors import SourceError
from afss.engine.video.streams.causes import ENDLESS_REDIRECTS, status_error
from afss.engine.video.streams.dialer import MAX_REDIRECTS, Dialer
from afss.engine.video.streams.packets import (
    QUICK_START,
    TIMEOUT_SECONDS,
    Packets,
    connection_of,
    demuxed,
)
from afss.engine.video.streams.rtsp_relay import RedirectError, Relay
from afss.engine.video.urls import Url

# FFmpeg silently cuts off what is longer.
_LONGEST_LOGIN, _LONGEST_ADDRESS = 127, 1000
_TCP_THEN_UDP = {"rtsp_flags": "prefer_tcp"}
_TCP, _UDP = {"rtsp_transport": "tcp"}, {"rtsp_transport": "udp"}
# How a camera that lacks TCP may say so, if not by the status 461 that FFmpeg understands.
_REJECTIONS = (
    av.InvalidDataError,
    av.HTTPBadRequestError,
    av.HTTPOtherClientError,
    av.HTTPServerError,
)


class RtspCamera:
    def __init__(self, url: Url, dialer: Dialer, fast_decode: bool | None) -> None:
        self._url, self._dialer, self._fast_decode = url, dialer, fast_decode

    def packets(self) -> Packets:
        try:
            container = self._open(_TCP if self._url.is_encrypted else _TCP_THEN_UDP)
        except _REJECTIONS:
            if self._url.is_encrypted:
                raise
            container = self._open(_UDP)
        with container:
            yield from demuxed(container, connection_of(container, self._fast_decode))

    def _open(self, transport: dict[str, str]) -> av.container.InputContainer:
        url = self._url
        if not _suits_ffmpeg(url):
            return self._open_relayed(transport)
        # FFmpeg reports an unknown name as it does any other failure.
        socket.getaddrinfo(*url.endpoint)
        try:
            return _open(url.address, transport)
        except av.HTTPUnauthorizedError:
            if not url.login:
                raise status_error(401, has_login=False) from None
            # It fails alike when it does not know the camera's kind of digest.
            return self._open_relayed(transport, has_ffmpeg_tried=":" in url.login)
        except av.ArgumentError:
            # It was redirected to rtsps, which the whitelist keeps from it.
            return self._open_relayed(transport)

    def _open_relayed(
        self, transport: dict[str, str], has_ffmpeg_tried: bool = False
    ) -> av.container.InputContainer:
        url = self._url
        for _ in range(MAX_REDIRECTS + 1):
            relay = Relay(self._dialer.connect(url), url, has_ffmpeg_tried)
            try:
                return _open(relay.address, _TCP if url.is_encrypted else transport)
            except av.FFmpegError as error:
                if not isinstance(relay.failure, RedirectError):
                    raise relay.failure or error from None
                url = self._dialer.follow(url, relay.failure.location)
        raise SourceError(ENDLESS_REDIRECTS)


def _suits_ffmpeg(url: Url) -> bool:
    is_short = len(url.login) <= _LONGEST_LOGIN and len(url.address) <= _LONGEST_ADDRESS
    return is_short and not url.is_encrypted


def _open(address: str, transport: dict[str, str]) -> av.container.InputContainer:
    options = {**QUICK_START, **transport, "allowed_media_types": "video"}
    options["protocol_whitelist"] = "tcp,udp,rtp"
    started = time.monotonic()
    try:
        return av.open(address, options=options, timeout=TIMEOUT_SECONDS, metadata_errors="replace")
    except av.HTTPForbiddenError:
        raise status_error(403) from None
    except av.FFmpegError:
        # FFmpeg blames the data when a deadline ends the handshake.
        if time.monotonic() - started >= TIMEOUT_SECONDS:
            raise TimeoutError from None
        raise
