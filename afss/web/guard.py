"""Decides who may ask what, before a request reaches the API."""

import os
import re
from secrets import compare_digest

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from afss.config.web import TOKEN_VARIABLE, is_loopback
from afss.web.peers import user_of

MAX_BODY_BYTES = 64 << 10

_HOST = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))(?::[0-9]{1,5})?")
# These say nothing of the cameras, so they need no token.
_PUBLIC = re.compile(r"/|/healthz|/openapi\.json|/static/\w+\.\w+")
_REPLY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'; "
        "base-uri 'none'; form-action 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

Refusal = tuple[int, str]


class Guard:
    """The token travels only in a header, which no other site can make a browser send."""

    def __init__(self, app: ASGIApp, token: str | None, read_only: bool) -> None:
        self._app, self._token, self._read_only = app, token, read_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_REPLY_HEADERS)
            await send(message)

        headers, method, path = Headers(scope=scope), scope["method"], scope["path"]
        app = self._app
        if refusal := (
            self._foreign(headers, path)
            or self._of_another_user(scope)
            or self._unauthorised(headers, method, path)
            or _unfit_body(headers, method)
        ):
            status, cause = refusal
            challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
            app = JSONResponse({"detail": cause}, status, challenge)
        await app(scope, receive, send_with_headers)

    def _foreign(self, headers: Headers, path: str) -> Refusal | None:
        host = _HOST.fullmatch(headers.get("host", ""))
        if not host:
            return 400, "the Host header is missing or malformed"
        # Another site's name that resolves to 127.0.0.1 would pass for this origin.
        if not self._token and not is_loopback(host[1] or host[2]):
            return 403, "the Host header must be localhost or 127.0.0.1 unless web.token is set"
        if headers.get("origin") not in (None, f"http://{host[0]}", f"https://{host[0]}"):
            return 403, "the Origin header names another site"
        is_link = path == "/" and headers.get("sec-fetch-dest") == "document"
        if headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_link:
            return 403, "the request comes from another site"
        return None

    def _of_another_user(self, scope: Scope) -> Refusal | None:
        # Prometheus runs as a user of its own, and metrics hold no picture and change nothing.
        if self._token or _PUBLIC.fullmatch(scope["path"]) or scope["path"] == "/metrics":
            return None
        if scope["client"] and user_of(scope["client"], scope["server"]) == os.geteuid():
            return None
        return 403, (
            "only the user who started AFSS may use the page; to let others in, "
            f"set web.token or {TOKEN_VARIABLE} and give them the token"
        )

    def _unauthorised(self, headers: Headers, method: str, path: str) -> Refusal | None:
        if self._token and not _PUBLIC.fullmatch(path):
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer":
                return 401, "send the token as `Authorization: Bearer TOKEN`"
            if not compare_digest(given.strip().encode(), self._token.encode()):
                return 401, "the token is wrong"
        if self._read_only and method not in ("GET", "HEAD"):
            return 403, "nothing can be changed, as web.read_only is set"
        return None


def _unfit_body(headers: Headers, method: str) -> Refusal | None:
    if "transfer-encoding" in headers:
        return 411, "a body needs a Content-Length"
    if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        return 413, f"a body may have at most {MAX_BODY_BYTES} bytes"
    media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
    if method in ("POST", "PUT") and media_type != "application/json":
        return 415, "the Content-Type must be application/json"
    return None
