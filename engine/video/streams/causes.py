"""Why a source cannot be read, and what to do about it. A library's own text may hold the URL."""

import errno
import http.client
import os
import socket
import ssl

import av

from afss.engine.errors import AfssError, SourceError, describe
from afss.engine.video.streams.packets import TIMEOUT_SECONDS

NOT_VIDEO = "what it sends is no video that can be read; check the URL, and set it to H.264"
ENDLESS_REDIRECTS = "it redirects without end; give the stream's own URL"
_CUT_OFF = "it cut the connection; check the scheme and port, and its limit on viewers"
_UNREACHABLE = "there is no route to it; check its address, its power and the network"
_UNPLUGGED = "the device is gone; check that it is plugged in"
_BY_ERRNO = {
    errno.ECONNREFUSED: "the connection was refused; check the port, and that the service is on",
    errno.EHOSTUNREACH: _UNREACHABLE,
    errno.ENETUNREACH: _UNREACHABLE,
    errno.ECONNRESET: _CUT_OFF,
    errno.EPIPE: _CUT_OFF,
    errno.EPROTONOSUPPORT: "it sends over neither TCP nor UDP; turn on unicast RTSP in the camera",
    errno.ENOENT: "No such file or device; check the name, and that it is plugged in",
    errno.ENODEV: _UNPLUGGED,
    errno.ENXIO: _UNPLUGGED,
    errno.EBUSY: "another program is using it; close that one",
    errno.EACCES: "this user may not read it; for a webcam, join the group `video`",
    errno.ENOTTY: "it is no webcam; try the next /dev/video number",
    errno.EINVAL: NOT_VIDEO,
    errno.EIO: "reading it failed; check the camera and its link",
}


class RefusedError(SourceError):
    """It turned the login down. Cameras lock out a client that keeps trying."""


def status_error(status: int, has_login: bool = True) -> SourceError:
    """For a reply of HTTP or RTSP."""
    if status == 401 and has_login:
        return RefusedError("the user name or password was refused; correct it in the URL")
    if status == 401:
        return RefusedError("it wants a login; put USER:PASSWORD@ before the host in the URL")
    if status == 403:
        return RefusedError(
            "access was refused (403); check the token or the user's right to view, "
            "and that the camera has not locked this address out"
        )
    if status in (404, 410):
        return SourceError("the server has no stream at this path; check the URL")
    if status >= 500 or status in (429, 453):
        return SourceError("the server is busy or failing; check its limit on viewers, and its log")
    return SourceError("the server rejected the request; check the URL's path and query")


def explain(error: Exception) -> str:
    if isinstance(error, AfssError):
        return describe(error)
    if isinstance(error, av.HTTPNotFoundError):
        return str(status_error(404))
    if isinstance(error, av.HTTPError):
        return str(status_error(500 if isinstance(error, av.HTTPServerError) else 400))
    if isinstance(error, TimeoutError | av.ExitError):
        return f"no answer for {TIMEOUT_SECONDS:g} s; check its address, its power and the network"
    if isinstance(error, socket.gaierror | UnicodeError):
        return "its host name is unknown; check the name, or give its IP address"
    if isinstance(error, ssl.SSLEOFError | ConnectionResetError | av.EOFError):
        return _CUT_OFF
    if isinstance(error, ssl.SSLError):
        return "no encrypted connection could be made; check that this port is for https or rtsps"
    if isinstance(error, http.client.IncompleteRead):
        return "the stream broke off"
    if isinstance(error, http.client.HTTPException):
        return "it does not answer in HTTP; check the scheme and the port"
    if isinstance(error, OSError | av.FFmpegError) and error.errno in _BY_ERRNO:
        return _BY_ERRNO[error.errno]
    if isinstance(error, OSError) and error.errno and error.errno in errno.errorcode:
        return os.strerror(error.errno)
    if isinstance(error, av.FFmpegError):
        return NOT_VIDEO
    return f"reading it raised {type(error).__name__}"
