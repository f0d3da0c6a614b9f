"""RTSP as cameras speak it, against mediamtx."""

import hashlib
import re
import socket
import threading
import time
from contextlib import closing, suppress

import pytest

from afss.engine.video.state import State
from afss.engine.video.streams import packets
from tests.cameras import (
    LONG_PASSWORD,
    Link,
    certificate,
    checked,
    outage_of,
    plays,
    small_video,
    watching,
    with_login,
)
from tests.rtsp import USER, rtsp_server
from tests.support import free_port, wait_for


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return small_video(tmp_path_factory.mktemp("video") / "video.mp4")


@pytest.fixture(scope="module")
def server(tmp_path_factory, video):
    """It also speaks rtsps, with a certificate that is not for its address."""
    folder, port = tmp_path_factory.mktemp("server"), free_port()
    own = certificate(folder, "IPCamera")
    settings = {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{port}"}
    settings |= {"rtspServerCert": str(own), "rtspServerKey": str(own.with_suffix(".key"))}
    with rtsp_server(folder, password=LONG_PASSWORD, **settings) as server:
        server.publish(video, "open")
        server.publish(video, "private")
        server.certificate, server.encrypted = own, f"rtsps://127.0.0.1:{port}"
        yield server


def udp_only():
    port = free_port() & ~1
    addresses = {"rtpAddress": f"127.0.0.1:{port}", "rtcpAddress": f"127.0.0.1:{port + 1}"}
    return {"rtspTransports": ["udp"], **addresses}


def test_a_camera_that_sends_only_over_udp_plays_also_with_a_long_password(video, tmp_path):
    with rtsp_server(tmp_path, password=LONG_PASSWORD, **udp_only()) as server:
        server.publish(video, "open")
        assert plays(server.url("open"))
        server.publish(video, "private")
        assert checked(server.url("private", f"{USER}:{LONG_PASSWORD}@")).level == "ok"


def test_a_long_password_full_of_punctuation_works(server):
    assert plays(server.url("private", f"{USER}:{LONG_PASSWORD}@"))


class Sha256Link(Link):
    """Demands a digest that mediamtx does not offer, of each request that passes."""

    def answer(self, request):
        def hashed(*parts):
            return hashlib.sha256(":".join(parts).encode()).hexdigest()

        if not (line := re.match(r"(\w+) (rtsp://\S+)", request.decode("latin-1"))):
            return None
        if hashed(hashed("me", "cam", "p@ss"), "once", hashed(*line.groups())).encode() in request:
            return None
        challenge = b'WWW-Authenticate: Digest realm="cam", nonce="once", algorithm="SHA-256"'
        number = re.search(rb"CSeq: \d+", request)[0]
        return b"\r\n".join([b"RTSP/1.0 401 Unauthorized", number, challenge, b"", b""])


def test_a_camera_that_offers_only_sha256_digests_plays_and_hears_a_wrong_password_once(server):
    with closing(Sha256Link(server.port)) as link:
        url = f"rtsp://127.0.0.1:{link.port}/open"
        assert "password was refused" in outage_of(with_login(url, "wrong"))
        assert len(link.logins) == 1
        assert plays(with_login(url, "p@ss"))


def test_rtsps_is_refused_until_its_own_certificate_is_trusted(server, tmp_path):
    url = with_login(f"{server.encrypted}/private", LONG_PASSWORD, USER)
    assert "ca_file" in outage_of(url)
    assert "not trusted by" in outage_of(url, ca_file=certificate(tmp_path, "IPCamera"))
    assert checked(url).level == "error"
    assert plays(url, ca_file=server.certificate)
    assert plays(url, verify_certificate=False)


def test_a_redirect_to_rtsps_is_checked_too(server):
    def redirect(listener):
        with suppress(OSError):
            while True:
                with listener.accept()[0] as client:
                    client.recv(4096)
                    reply = f"RTSP/1.0 302 Moved\r\nCSeq: 1\r\nLocation: {server.encrypted}/open"
                    client.sendall(f"{reply}\r\n\r\n".encode())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=redirect, args=(listener,), daemon=True).start()
        url = f"rtsp://127.0.0.1:{listener.getsockname()[1]}/open"
        assert "ca_file" in outage_of(url)
        assert plays(url, ca_file=server.certificate)


def test_a_wrong_password_is_one_login_even_if_the_receiver_starts_again(server):
    with closing(Link(server.port)) as link:
        url = f"rtsp://127.0.0.1:{link.port}/private"
        for _ in range(3):
            assert "password was refused" in outage_of(with_login(url, "wrong", USER))
        assert "wants a login" in outage_of(url)
        assert len(link.logins) == 1
        assert plays(with_login(url, LONG_PASSWORD, USER))


def test_a_link_that_falls_silent_is_offline_at_the_first_deadline(server):
    with (
        closing(Link(server.port)) as link,
        watching(f"rtsp://127.0.0.1:{link.port}/open") as watch,
    ):
        watch.frames(3)
        link.is_silent = True
        assert "no picture for 10 s" in watch.outage()
        # The frame that FFmpeg held back must not arrive at the deadline and start a second wait.
        assert time.monotonic() - watch.arrivals[-1].at >= packets.TIMEOUT_SECONDS
        assert watch.arrivals[-1].at - watch.arrivals[-2].at < packets.TIMEOUT_SECONDS - 1
        link.is_silent = False
        watch.reaches(State.RUNNING)


def test_joining_a_long_group_of_pictures_says_what_it_waits_for(server, tmp_path):
    server.publish(small_video(tmp_path / "rare.mp4", 120, 1200), "open-rare")
    time.sleep(0.5)
    with watching(server.url("open-rare")) as watch:
        assert wait_for(lambda: watch.receiver.waiting_for, "a word") == "Waiting for a key frame"
        assert watch.receiver.state is State.CONNECTING and not watch.arrivals


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("rtsp://127.0.0.1:{closed}/", "connection was refused; check the port"),
        ("rtsp://127.0.0.1:{port}/open-nothing", "no stream at this path"),
        ("http://127.0.0.1:{port}/open", "check"),
    ],
)
def test_a_wrong_address_gets_a_cause_and_a_cure(server, url, cause):
    assert cause in outage_of(url.format(port=server.port, closed=free_port()))
