"""Cameras on loopback that behave as real ones do, and a way to watch one without Ray."""

import base64
import hashlib
import re
import socket
import ssl
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import parse_http_list, parse_keqv_list

import cv2
import numpy as np

from afss.check.cameras import check_cameras
from afss.config.cameras import plan_cameras
from afss.config.loading import load_config
from afss.engine.video.state import State
from afss.engine.video.streams.receiver import Receiver
from tests.support import program, wait_for
from tests.videos import ffmpeg

LONG_PASSWORD = "!\"#$&'()*+,-./;<=>?@[\\]^_`{|}~" * 2


def planned(source, **settings):
    (plan,) = plan_cameras(load_config({"cameras": {"gate": {"source": source, **settings}}}))
    return plan


class Watch:
    """A receiver, and all that it has given."""

    def __init__(self, source, **settings):
        self.receiver = Receiver(planned(source, **settings).camera.source, None)
        self.close, self._arrivals = self.receiver.close, []

    @property
    def arrivals(self):
        self._arrivals += self.receiver.take()
        return self._arrivals

    def frames(self, count):
        """The first ones, decoded."""
        wait_for(lambda: len(self.arrivals) >= count, f"{count} packets", 60)
        return [
            f for one in self.arrivals[:count] for f in one.connection.decoder.decode(one.packet)
        ]

    def reaches(self, state):
        wait_for(lambda: (self.arrivals, self.receiver.state)[1] is state, state, 60)

    def outage(self):
        self.reaches(State.OFFLINE)
        return self.receiver.error


def watching(source, **settings):
    return closing(Watch(source, **settings))


def outage_of(source, **settings):
    with watching(source, **settings) as watch:
        error = watch.outage()
        assert not watch.arrivals
        return error


def plays(source, **settings):
    with watching(source, **settings) as watch:
        return len(watch.frames(3)) == 3


def checked(source, **settings):
    return next(check_cameras([planned(source, **settings)], 2))


@cache
def jpeg(shade=128):
    return cv2.imencode(".jpg", np.full((48, 64, 3), shade, np.uint8))[1].tobytes()


def small_video(path, seconds=2, key_frames=5, *options):
    """Ten frames a second, all different."""
    encode = ["-c:v", "libx264", "-g", key_frames, "-sc_threshold", 0, "-bf", 0]
    source = f"testsrc=s=96x64:r=10:d={seconds},format=yuv420p"
    ffmpeg("-f", "lavfi", "-i", source, *encode, *options, path)
    return path


def certificate(folder, name, *options):
    """Signed by itself, unless `options` say otherwise. Its key lies beside it."""
    path = folder / f"{name}.pem"
    command = [
        program("openssl"),
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-nodes",
        "-subj",
        f"/CN={name}",
    ]
    command += ["-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", path.with_suffix(".key")]
    subprocess.run([*command, "-out", path, *options], check=True, capture_output=True)
    return path


class Handler(SimpleHTTPRequestHandler):
    """Serves a folder, unless the server's `script` answers the request and returns true."""

    def do_GET(self):
        self.server.requests.append((self.path, self.headers.get("Authorization")))
        with suppress(OSError):
            if not self.server.script(self):
                super().do_GET()

    def reply(self, body=b"", status=200, has_length=True, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        if has_length:
            self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)
        return True

    def demands_login(self, password, algorithm=None):
        """With no algorithm it is Basic. A nonce lasts for three requests."""
        given = self.headers.get("Authorization", "")
        nonce = f"nonce{len(self.server.requests) // 4}"
        if not algorithm:
            is_right = given == f"Basic {base64.b64encode(f'me:{password}'.encode()).decode()}"
            return not is_right and self.reply(status=401, WWW_Authenticate='Basic realm="a, b"')

        def hashed(*parts):
            return hashlib.new(algorithm.replace("-", ""), ":".join(parts).encode()).hexdigest()

        fields = parse_keqv_list(parse_http_list(given.removeprefix("Digest ")))
        proof = [fields.get(name, "") for name in ("nonce", "nc", "cnonce", "qop")]
        expected = hashed(hashed("me", "a, b", password), *proof, hashed("GET", self.path))
        is_right = fields.get("response") == expected
        challenge = f'Digest realm="a, b", nonce="{nonce}", qop="auth", algorithm={algorithm}'
        if is_right and proof[0] == nonce:
            return False
        return self.reply(status=401, WWW_Authenticate=challenge + ", stale=true" * is_right)

    def log_message(self, *arguments):
        pass


@contextmanager
def http_camera(script=lambda request: False, folder=None, certificate=None, version="HTTP/1.0"):
    handler = type("Handler", (Handler,), {"protocol_version": version})
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=folder)) as server:
        server.script, server.requests = script, []
        server.url = f"http{'s' * bool(certificate)}://127.0.0.1:{server.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def with_login(url, password, user="me"):
    return url.replace("://", f"://{user}:{password}@", 1)


class Link:
    """A cable to a server, which notes the logins that pass and can fall silent."""

    def __init__(self, port):
        self._listener, self._far_port = socket.create_server(("127.0.0.1", 0)), port
        self.port = self._listener.getsockname()[1]
        self.logins, self.is_silent = [], False
        self.close = self._listener.close
        threading.Thread(target=self._accept, daemon=True).start()

    def answer(self, request):
        """A reply in place of the server's, or None."""

    def _accept(self):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                far = socket.create_connection(("127.0.0.1", self._far_port))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, target):
        with suppress(OSError), source:
            while data := source.recv(1 << 16):
                self.logins += [time.monotonic()] * len(re.findall(b"\nAuthorization:", data))
                if reply := self.answer(data):
                    source.sendall(reply)
                elif not self.is_silent:
                    target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)
