"""An HTTP camera. What it sends, and not what its URL is called, decides how it is read."""

import re
import threading
from collections.abc import Callable
from contextlib import closing

from afss.engine.errors import SourceError
from afss.engine.video.streams import jpeg
from afss.engine.video.streams.causes import status_error
from afss.engine.video.streams.dialer import Dialer
from afss.engine.video.streams.hls import HlsCamera
from afss.engine.video.streams.http_client import HttpClient, NotFoundError, Reply
from afss.engine.video.streams.http_video import HttpVideo
from afss.engine.video.streams.images import PNG_START, ImageCamera, is_multipart
from afss.engine.video.streams.packets import Packets
from afss.engine.video.streams.playlist import is_playlist
from afss.engine.video.urls import Url

_HEAD_BYTES = 16
_TEXT = re.compile(rb"(\xef\xbb\xbf)?[\s -~]{1,16}")
_ABOUT_LOGIN = re.compile(rb"log ?in|passw|auth|<result>-2<", re.IGNORECASE)


class HttpCamera:
    def __init__(
        self,
        url: Url,
        dialer: Dialer,
        fast_decode: bool | None,
        fps: float | None,
        stopped: threading.Event,
        announce: Callable[[str], None],
    ) -> None:
        self._url, self._dialer = url, dialer
        self._hls = HlsCamera(fast_decode, stopped, announce)
        self._images = ImageCamera(url, fast_decode, fps, stopped)
        self._video = HttpVideo(fast_decode, fps)

    def packets(self) -> Packets:
        with closing(HttpClient(self._dialer)) as client:
            try:
                reply = client.get(self._url)
            except NotFoundError:
                self._hls.note_absence()
                raise
            yield from self._reader_of(reply).packets(client, reply)

    def _reader_of(self, reply: Reply) -> HlsCamera | ImageCamera | HttpVideo:
        head = reply.peek(_HEAD_BYTES)
        if is_playlist(head):
            return self._hls
        if is_multipart(reply) or _is_image(reply, head):
            return self._images
        if not head:
            raise SourceError("its reply is empty; check the URL")
        if not _TEXT.fullmatch(head[:_HEAD_BYTES]) or head.startswith(b"YUV4MPEG"):
            return self._video
        # Cameras that take their login in the query refuse it with a page, and the status 200.
        if self._url._replace(login="").credentials and _ABOUT_LOGIN.search(head):
            raise status_error(401)
        raise SourceError("it sends a web page and no video; give the URL of the stream itself")


def _is_image(reply: Reply, head: bytes) -> bool:
    """Less a recording that is a file of JPEG images, one after another."""
    is_named_video = reply.header("Content-Type").startswith("video/") or re.search(
        r"\.mjpe?g$", reply.url.path
    )
    is_recording = is_named_video and reply.length
    return head.lstrip().startswith((jpeg.START, PNG_START)) and not is_recording
