"""Fetches from a camera over HTTP, with its login, its redirects and its cookies."""

import http.client
import socket
import ssl
from contextlib import suppress
from dataclasses import dataclass, field

from afss.engine.errors import SourceError
from afss.engine.video.streams.causes import ENDLESS_REDIRECTS, status_error
from afss.engine.video.streams.dialer import MAX_REDIRECTS, Dialer
from afss.engine.video.streams.login import Login, challenges_in
from afss.engine.video.urls import Url

_READ_BYTES = 1 << 16
_MAX_COOKIES = 32
_MAX_SERVERS = 32
_HEADERS = {"User-Agent": "AFSS", "Accept": "*/*", "Cache-Control": "no-cache"}


class NotFoundError(SourceError):
    """The server answered, and has nothing at this path."""


@dataclass
class Reply:
    url: Url
    """After any redirects."""
    response: http.client.HTTPResponse
    _peeked: bytes = b""

    def header(self, name: str) -> str:
        return self.response.headers.get(name, "")

    @property
    def length(self) -> int | None:
        """As declared."""
        length = self.header("Content-Length")
        return int(length) if length.isdecimal() else None

    def peek(self, size: int) -> bytes:
        """At least this much of what `read` will give, unless it ends sooner."""
        while len(self._peeked) < size and (data := self._receive(_READ_BYTES)):
            self._peeked += data
        return self._peeked

    def read(self, size: int = _READ_BYTES) -> bytes:
        """What has come so far. Empty only at the end."""
        data, self._peeked = self._peeked[:size], self._peeked[size:]
        return data or self._receive(size)

    def read_all(self, limit: int) -> bytes:
        body = bytearray()
        while data := self.read():
            body += data
            if len(body) > limit:
                raise SourceError(f"it sent a part that is over the limit of {limit >> 20} MiB")
        return bytes(body)

    def _receive(self, size: int) -> bytes:
        data = self.response.read1(size)
        if not data and self.response.length:
            raise http.client.IncompleteRead(b"")
        return data


@dataclass
class _Server:
    login: Login
    cookies: dict[str, str] = field(default_factory=dict)


class HttpClient:
    """One request at a time. A reply is good until the next request."""

    def __init__(self, dialer: Dialer) -> None:
        self.dialer = dialer
        self._servers: dict[tuple[str, str], _Server] = {}
        self._origin: tuple[str, str] | None = None
        self._connection: http.client.HTTPConnection | None = None
        self._response: http.client.HTTPResponse | None = None
        self._socket: socket.socket | None = None

    def set_timeout(self, seconds: float) -> None:
        """For the rest of the current reply, unless all of that has come."""
        if self._socket:
            with suppress(OSError):
                self._socket.settimeout(seconds)

    def close(self) -> None:
        if self._response:
            self._response.close()
        if self._connection:
            self._connection.close()
        self._connection = self._response = None

    def get(self, url: Url, start: int = 0, end: int | None = None) -> Reply:
        """From the byte `start` on, even if the server knows no ranges. `end` is only a wish."""
        is_range = start or end is not None
        wish = {"Range": f"bytes={start}-{'' if end is None else end - 1}"} if is_range else {}
        for _ in range(MAX_REDIRECTS + 1):
            reply = Reply(url, self._logged_in(url, wish))
            status = reply.response.status
            if 200 <= status < 300:
                skip(reply, 0 if status == 206 else start)
                return reply
            if status == 404:
                raise NotFoundError(str(status_error(status)))
            if not (300 <= status < 400 and reply.header("Location")):
                raise status_error(status)
            url = self.dialer.follow(url, reply.header("Location"))
        raise SourceError(ENDLESS_REDIRECTS)

    def _logged_in(self, url: Url, headers: dict[str, str]) -> http.client.HTTPResponse:
        if len(self._servers) > _MAX_SERVERS:
            self._servers.clear()
        server = self._servers.setdefault((url.scheme, url.host), _Server(Login(url.login)))
        target = "/" + url.target.removeprefix("/")
        while True:
            sent = {**_HEADERS, "Host": url.host.encode("idna").decode(), **headers}
            sent |= server.login.headers("GET", target)
            if server.cookies:
                sent["Cookie"] = "; ".join(server.cookies.values())
            response = self._send(url, target, sent)
            for header in response.headers.get_all("Set-Cookie", []):
                cookie = header.partition(";")[0].strip()
                name = cookie.partition("=")[0]
                if name in server.cookies or len(server.cookies) < _MAX_COOKIES:
                    server.cookies[name] = cookie
            if response.status != 401:
                server.login.accepted()
                return response
            server.login.challenged(challenges_in(response.headers.get_all("WWW-Authenticate", [])))

    def _send(self, url: Url, target: str, headers: dict[str, str]) -> http.client.HTTPResponse:
        if self._is_reusable(url):
            # The server may have closed it meanwhile.
            with suppress(ConnectionError, ssl.SSLError, http.client.HTTPException):
                return self._exchange(target, headers)
        self.close()
        self._origin = url.scheme, url.host
        self._connection = http.client.HTTPConnection(*url.endpoint)
        self._connection.sock = self._socket = self.dialer.connect(url)
        return self._exchange(target, headers)

    def _is_reusable(self, url: Url) -> bool:
        """With no socket, `http.client` would open one by itself, and not encrypt."""
        connection, response = self._connection, self._response
        if not (connection and connection.sock and response):
            return False
        is_read = response.isclosed() or response.length == 0
        response.close()
        return is_read and self._origin == (url.scheme, url.host)

    def _exchange(self, target: str, headers: dict[str, str]) -> http.client.HTTPResponse:
        assert self._connection
        self._response = None
        self._connection.request("GET", target, headers=headers)
        self._response = self._connection.getresponse()
        return self._response


def skip(reply: Reply, count: int) -> None:
    while count > 0 and (data := reply.read(min(count, _READ_BYTES))):
        count -= len(data)
