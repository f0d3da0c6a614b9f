"""A real RTSP server on loopback, with cameras that publish to it."""

import base64
import hashlib
import json
import socket
from contextlib import ExitStack, contextmanager

from tests.support import free_port, program, started, wait_for

# mediamtx itself cannot take a colon in a password.
USER, PASSWORD = "viewer", "p@ss;w/rd#?&=+ 100%"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class RtspServer:
    """Anyone may read a path that starts with `open`. The others need the password."""

    def __init__(self, folder, cleanup, password=PASSWORD, **settings):
        """`settings` are mediamtx's own."""
        self._folder, self._cleanup, self.port = folder, cleanup, free_port()
        digest = base64.b64encode(hashlib.sha256(password.encode()).digest()).decode()
        public = [{"action": "publish"}, {"action": "read", "path": "~^open"}]
        config = {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
            "authInternalUsers": [
                {"user": "any", "permissions": public},
                {"user": USER, "pass": f"sha256:{digest}", "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": None},
            **settings,
        }
        self._transport = config["rtspTransports"][0]
        (folder / "mediamtx.yml").write_text(json.dumps(config))
        self.log = folder / "mediamtx.log"
        cleanup.enter_context(started([program("mediamtx"), folder / "mediamtx.yml"], self.log))
        wait_for(lambda: is_listening(self.port), "mediamtx")

    def url(self, path, login=""):
        return f"rtsp://{login}127.0.0.1:{self.port}/{path}"

    def publish(self, video, path):
        """Returns the publisher's process, once the stream is there."""
        command = [program("ffmpeg"), "-v", "error", "-re", "-stream_loop", "-1", "-i", video]
        command += ["-c", "copy", "-f", "rtsp", "-rtsp_transport", self._transport, self.url(path)]
        before = self.sessions("publishing to", path)
        process = self._cleanup.enter_context(started(command, self._folder / "ffmpeg.log"))
        wait_for(lambda: self.sessions("publishing to", path) > before, f"the stream {path}")
        return process

    def sessions(self, doing, path):
        return self.log.read_text().count(f"is {doing} path '{path}'")


@contextmanager
def rtsp_server(folder, **settings):
    with ExitStack() as cleanup:
        yield RtspServer(folder, cleanup, **settings)
