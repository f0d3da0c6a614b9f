"""Stands between FFmpeg and an RTSP camera, to do the encryption and the login in its place."""

import re
import secrets
import selectors
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import suppress

from afss.engine.errors import SourceError
from afss.engine.video.streams.causes import status_error
from afss.engine.video.streams.login import Challenge, Login, challenges_in
from afss.engine.video.streams.packets import TIMEOUT_SECONDS
from afss.engine.video.urls import Url

# More than a TLS record, so that none is left half read where `select` cannot see it.
_READ_BYTES = 1 << 16
_MAX_MESSAGE_BYTES = 1 << 20
_END_OF_HEAD = re.compile(rb"\r?\n\r?\n")
_VIDEO_MARK = ord("$")


class RedirectError(SourceError):
    def __init__(self, location: str) -> None:
        super().__init__("it has moved")
        self.location = location


class Relay:
    """Serves one connection on loopback, and only to a client that knows the random `address`."""

    def __init__(self, camera: socket.socket, url: Url, has_ffmpeg_tried: bool) -> None:
        """With `has_ffmpeg_tried`, a login that FFmpeg could have sent is taken as refused."""
        self._camera, self._has_ffmpeg_tried = camera, has_ffmpeg_tried
        self._login = Login(url.login)
        self._target = f"{url.scheme}://{url.host}{url.target}"
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(TIMEOUT_SECONDS)
        port = self._listener.getsockname()[1]
        self.address = f"rtsp://127.0.0.1:{port}/{secrets.token_hex(16)}"
        self.failure: Exception | None = None
        """Why it hung up on FFmpeg, which can only tell that it did."""
        self._request = ""
        threading.Thread(target=self._serve, name="relay", daemon=True).start()

    def _serve(self) -> None:
        with self._camera, suppress(OSError), self._accept() as ffmpeg:
            try:
                self._relay(ffmpeg)
            except Exception as error:
                self.failure = error

    def _accept(self) -> socket.socket:
        with self._listener:
            while True:
                client = self._listener.accept()[0]
                client.settimeout(TIMEOUT_SECONDS)
                with suppress(OSError):
                    if self.address.encode() in client.recv(_READ_BYTES, socket.MSG_PEEK):
                        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                        return client
                client.close()

    def _relay(self, ffmpeg: socket.socket) -> None:
        """Until either side closes. FFmpeg does so when the camera falls silent."""
        with selectors.DefaultSelector() as selector:
            for side in (ffmpeg, self._camera):
                selector.register(side, selectors.EVENT_READ, (side, bytearray()))
            while True:
                for key, _ in selector.select():
                    side, unread = key.data
                    if (data := _read(side)) == b"":
                        return
                    unread += data or b""
                    if side is ffmpeg:
                        self._camera.sendall(b"".join(map(self._to_camera, _messages(unread))))
                    else:
                        ffmpeg.sendall(b"".join(map(self._to_ffmpeg, _messages(unread))))

    def _to_camera(self, message: bytes) -> bytes:
        if message[0] == _VIDEO_MARK or message.startswith(b"RTSP/"):
            return message
        self._request = message.decode("latin-1").replace(self.address, self._target)
        return self._signed_request()

    def _signed_request(self) -> bytes:
        line, _, rest = self._request.partition("\r\n")
        method, uri = line.split(" ")[:2]
        headers = [f"{name}: {value}" for name, value in self._login.headers(method, uri).items()]
        return "\r\n".join([line, *headers, rest]).encode("latin-1")

    def _to_ffmpeg(self, message: bytes) -> bytes:
        if message[0] == _VIDEO_MARK or not (reply := re.match(rb"\s*RTSP/\S+ +(\d+)", message)):
            return message
        status = int(reply[1])
        if status == 401:
            challenges = challenges_in(_header_values(message, "WWW-Authenticate"))
            if self._has_ffmpeg_tried and _can_ffmpeg_answer(challenges):
                raise status_error(401)
            self._login.challenged(challenges)
            self._camera.sendall(self._signed_request())
            return b""
        if 300 <= status < 400:
            # FFmpeg would follow it by itself, and check nothing.
            raise RedirectError("".join(_header_values(message, "Location")[:1]))
        self._login.accepted()
        return message


def _read(side: socket.socket) -> bytes | None:
    """None if only a part of TLS itself came, such as a session ticket."""
    side.setblocking(False)
    try:
        return side.recv(_READ_BYTES)
    except (BlockingIOError, ssl.SSLWantReadError):
        return None
    finally:
        side.settimeout(TIMEOUT_SECONDS)


def _can_ffmpeg_answer(challenges: list[Challenge]) -> bool:
    """It heeds only the last Digest challenge, and knows only MD5."""
    digests = [challenge for challenge in challenges if challenge["scheme"] == "digest"]
    if not digests:
        return not challenges or any(challenge["scheme"] == "basic" for challenge in challenges)
    return digests[-1].get("algorithm", "MD5") in ("MD5", "MD5-sess")


def _messages(unread: bytearray) -> Iterator[bytes]:
    """Takes each whole request, reply or piece of video from the front."""
    while (size := _size_of_first(unread)) and size <= len(unread):
        yield bytes(unread[:size])
        del unread[:size]
    if len(unread) > _MAX_MESSAGE_BYTES:
        raise SourceError("it does not answer in RTSP; check the scheme and the port")


def _size_of_first(unread: bytearray) -> int | None:
    if unread and unread[0] == _VIDEO_MARK:
        return 4 + int.from_bytes(unread[2:4])
    if not (end := _END_OF_HEAD.search(unread)):
        return None
    lengths = _header_values(bytes(unread[: end.end()]), "Content-Length")
    return end.end() + (int(lengths[0]) if lengths and lengths[0].isdecimal() else 0)


def _header_values(message: bytes, name: str) -> list[str]:
    values = re.findall(rf"(?im)^{name}:(.*)$", message.decode("latin-1"))
    return [value.strip() for value in values]
