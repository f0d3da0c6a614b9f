"""MJPEG, snapshots and videos over HTTP, with their logins and certificates."""

import io
import pickle
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from afss.check.cameras import check_cameras
from afss.config.cameras import plan_cameras
from afss.config.loading import load_config
from afss.engine.errors import UsageError
from afss.engine.video.state import State
from afss.engine.video.streams import lockout
from afss.engine.video.streams.jpeg import JpegSplitter
from tests.cameras import (
    LONG_PASSWORD,
    certificate,
    checked,
    http_camera,
    jpeg,
    outage_of,
    planned,
    plays,
    small_video,
    watching,
    with_login,
)
from tests.support import program, wait_for

MULTIPART = "multipart/x-mixed-replace; boundary=frame"
FRAGMENTED = ("-movflags", "frag_keyframe+empty_moov")


def snapshot(request):
    return request.reply(jpeg(), Content_Type="image/jpeg")


def shade(frame):
    return round(frame.to_ndarray(format="rgb24").mean() / 10) * 10


@pytest.mark.parametrize(
    ("content_type", "before", "after"),
    [
        (MULTIPART, "--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n", "\r\n"),
        (MULTIPART, "Content-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n", "\r\n--frame\r\n"),
        (MULTIPART, "--frame\r\n\r\n", "\r\n"),
        (MULTIPART, "--other\nContent-Type: image/jpg\nContent-Length: 7\n\n", ""),
        ("text/plain", "--frame\r\nContent-Length: {}\r\n\r\n", ""),
        ("video/x-motion-jpeg", "", ""),
    ],
    ids=["proper", "boundary after", "no type", "all wrong", "not multipart", "bare images"],
)
def test_sloppy_mjpeg_gives_every_frame(content_type, before, after):
    def stream(request):
        request.reply(has_length=False, Content_Type=content_type)
        for image in map(jpeg, (50, 100, 150, 200)):
            request.wfile.write(before.format(len(image)).encode() + image + after.encode())
        return True

    with http_camera(stream) as camera, watching(camera.url) as watch:
        assert list(map(shade, watch.frames(4))) == [50, 100, 150, 200]
        assert "the stream ended" in watch.outage()


@given(st.integers(1, 700))
def test_images_are_found_however_they_are_cut_and_a_thumbnail_is_not_one(size):
    with_thumbnail = b"\xff\xd8\xff\xe1" + (len(jpeg()) + 2).to_bytes(2) + jpeg() + jpeg(9)[2:]
    images = [with_thumbnail, jpeg(20)[:-2], jpeg(30)]
    data, splitter = b"noise\xff" + b"".join(images) + b"\r\n", JpegSplitter()
    pieces = (data[start : start + size] for start in range(0, len(data), size))
    assert [image for piece in pieces for image in splitter.feed(piece)] == images


@pytest.mark.parametrize(
    ("name", "version", "headers"),
    [
        ("snap.jpg", "HTTP/1.1", {"Content_Type": "image/jpeg"}),
        ("snapshot.cgi?channel=1", "HTTP/1.0", {"Content_Type": "text/html"}),
        ("", "HTTP/1.0", {"has_length": False}),
    ],
)
def test_a_snapshot_url_is_polled_whatever_its_name(name, version, headers):
    numbers = count(1)

    def script(request):
        number = next(numbers)
        return (
            request.reply(status=503)
            if number == 3
            else request.reply(jpeg(number * 10), **headers)
        )

    with http_camera(script, version=version) as camera, watching(f"{camera.url}/{name}") as watch:
        assert list(map(shade, watch.frames(4))) == [10, 20, 40, 50]
        assert watch.receiver.error is None
        assert {arrival.connection.fps for arrival in watch.arrivals} == {5}


def test_fps_sets_how_often_a_snapshot_is_asked_for_and_it_may_be_a_png():
    Image.new("RGB", (64, 48)).save(png := io.BytesIO(), "PNG")
    started = time.monotonic()
    with (
        http_camera(lambda request: request.reply(png.getvalue())) as camera,
        watching(camera.url, fps=1) as watch,
    ):
        assert watch.frames(3)[2].width == 64 and watch.arrivals[2].at >= started + 2


@pytest.mark.parametrize("algorithm", [None, "md5", "SHA-256"])
def test_a_login_works_as_nonces_expire_and_a_wrong_one_is_sent_once(algorithm):
    def script(request):
        return request.demands_login(LONG_PASSWORD, algorithm) or snapshot(request)

    with http_camera(script, version="HTTP/1.1") as camera:
        for _ in range(2):
            assert "password was refused" in outage_of(with_login(camera.url, "wrong"))
        assert sum(bool(login) for _, login in camera.requests) == 1
        with watching(with_login(f"{camera.url}/snap?a=1", LONG_PASSWORD), fps=30) as watch:
            assert len(watch.frames(10)) == 10 and watch.receiver.error is None


@pytest.mark.parametrize(
    ("reply", "cause"),
    [({"status": 403}, "403"), ({"body": b'[{"error": "login failed"}]'}, "password was refused")],
)
def test_other_refusals_wait_too_and_the_wait_grows(reply, cause, monkeypatch):
    assert lockout.WAITS_SECONDS[0] >= 30 and lockout.WAITS_SECONDS[1] >= 120
    monkeypatch.setattr(lockout, "WAITS_SECONDS", (1, 600))
    times = []

    def script(request):
        times.append(time.monotonic())
        return request.reply(**reply)

    with http_camera(script) as camera:
        url = f"{camera.url}/snap?user=me&password=hunter2"
        with watching(url) as watch:
            assert cause in watch.outage() and "hunter2" not in watch.outage()
            wait_for(lambda: len(times) == 2, "a second try")
        time.sleep(1.2)
        assert cause in outage_of(url)
    assert len(times) == 2 and times[1] - times[0] >= 1


def test_the_channels_of_a_recorder_do_not_each_try_a_wrong_password():
    with (
        http_camera(lambda request: request.demands_login("right") or snapshot(request)) as camera,
        ThreadPoolExecutor(8) as pool,
    ):
        urls = [f"{camera.url}/channel{number}" for number in range(8)]
        errors = list(pool.map(outage_of, (with_login(url, "wrong") for url in urls)))
        assert all("password was refused" in error for error in errors)
        assert sum(bool(login) for _, login in camera.requests) == 3
        assert all(pool.map(plays, (with_login(url, "right") for url in urls)))


def test_a_login_does_not_follow_a_redirect_to_another_host():
    with http_camera(lambda request: request.demands_login("hunter2")) as other:
        elsewhere = other.url.replace("127.0.0.1", "localhost")
        with http_camera(lambda request: request.reply(status=302, Location=elsewhere)) as camera:
            assert "wants a login" in outage_of(with_login(camera.url, "hunter2"))
    assert other.requests == [("/", None)]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("live.mp4", FRAGMENTED),
        ("first fragment in the header.mp4", ("-movflags", "frag_keyframe")),
        ("live.ts", ()),
        ("live.mkv", ("-live", 1)),
    ],
)
def test_a_live_stream_that_the_server_ends_is_an_outage(name, options, tmp_path):
    data = small_video(tmp_path / name, 1, 5, *options).read_bytes()
    with (
        http_camera(lambda request: request.reply(data, has_length=False)) as camera,
        watching(camera.url) as watch,
    ):
        assert "the stream ended" in watch.outage()
        assert len(watch.frames(20)) == 20 and len(camera.requests) > 1


@pytest.mark.parametrize(
    ("name", "options"),
    [("index last.mp4", ()), ("fragmented.mp4", FRAGMENTED), ("a.ts", ()), ("a.mkv", ())],
)
def test_a_finite_video_plays_once_and_finishes(name, options, tmp_path):
    small_video(tmp_path / name, 1, 5, "-s", "640x480", "-qp", 1, *options)
    with http_camera(folder=tmp_path) as camera, watching(f"{camera.url}/{name}") as watch:
        watch.reaches(State.FINISHED)
        assert len(watch.arrivals) == len(watch.frames(10)) == 10 and not watch.receiver.error


def test_a_finite_video_that_breaks_off_goes_on_where_it_was(tmp_path):
    data = small_video(tmp_path / "a.mp4", 2, 1, "-movflags", "faststart").read_bytes()
    sizes = iter([len(data) * 3 // 4, len(data)])

    def script(request):
        return request.reply(data[: next(sizes)], has_length=False, Content_Length=len(data))

    with http_camera(script) as camera, watching(camera.url) as watch:
        watch.reaches(State.FINISHED)
        times = [arrival.packet.pts for arrival in watch.arrivals]
        assert len(times) == 20 and all(a < b for a, b in pairwise(times))
        assert "broke off" in watch.receiver.error


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"body": b"<!DOCTYPE html><title>Camera</title>"}, "web page"),
        ({"body": bytes(range(200, 250)) * 99}, "no video that can be read"),
        ({"body": b"--frame\r\n\r\nnothing", "Content_Type": MULTIPART}, "no whole JPEG"),
        ({}, "empty"),
        ({"status": 404}, "no stream at this path"),
        ({"status": 503}, "busy"),
        ({"status": 302, "Location": "/again"}, "redirects without end"),
        ({"status": 302, "Location": "file:///video.mp4"}, "another kind"),
        ({"status": 401, "WWW_Authenticate": "NTLM"}, "Digest or Basic"),
    ],
)
def test_what_is_no_video_gets_a_cause_and_a_cure_also_from_the_check(reply, cause):
    with http_camera(lambda request: request.reply(**reply)) as camera:
        url = with_login(f"{camera.url}/k3J9xQ2mTzLw8RbV", "hunter2")
        error, finding = outage_of(url), checked(url)
    assert cause in error and "; " in error and (finding.level, finding.text) == ("error", error)
    assert "hunter2" not in error and "k3J9" not in error


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    authority = certificate(folder, "authority")
    signed = ["-CA", authority, "-CAkey", authority.with_suffix(".key"), "-addext"]
    signed += ["basicConstraints=CA:FALSE", "-addext"]
    certificate(folder, "right", *signed, "subjectAltName=IP:127.0.0.1")
    certificate(folder, "wrong", *signed, "subjectAltName=IP:127.0.0.2,DNS:other")
    certificate(folder, "own")
    return folder


def test_the_command_in_the_error_makes_a_camera_trusted(certificates, tmp_path):
    with http_camera(snapshot, certificate=certificates / "own.pem") as camera:
        url = with_login(f"{camera.url}/snap.jpg", "hunter2")
        command = outage_of(url).split("`")[1]
        assert not camera.requests
        subprocess.run(command, shell=True, cwd=tmp_path, check=True, capture_output=True)
        (tmp_path / "site.yaml").write_text(f"ca_file: camera.pem\ncameras: {{gate: '{url}'}}")
        (plan,) = plan_cameras(load_config(tmp_path / "site.yaml"))
        # Another node has the camera, and not the file.
        (tmp_path / "camera.pem").unlink()
        assert next(check_cameras([pickle.loads(pickle.dumps(plan))], 2)).level == "ok"


def test_an_authority_vouches_only_for_the_address_that_it_signed(certificates, monkeypatch):
    authority = certificates / "authority.pem"
    with (
        http_camera(snapshot, certificate=certificates / "right.pem") as right,
        http_camera(snapshot, certificate=certificates / "wrong.pem") as wrong,
    ):
        assert "is not trusted" in outage_of(right.url)
        assert plays(right.url, ca_file=authority)
        assert "another name" in outage_of(wrong.url, ca_file=authority)
        by_name = right.url.replace("127.0.0.1", "localhost")
        assert "another name" in outage_of(by_name, ca_file=authority)
        assert "not trusted by" in outage_of(wrong.url, ca_file=certificates / "right.pem")
        assert not wrong.requests
        assert plays(wrong.url, ca_file=certificates / "wrong.pem")
        assert plays(wrong.url, verify_certificate=False)
        monkeypatch.setenv("SSL_CERT_FILE", str(authority))
        assert plays(right.url)


def test_a_cameras_own_certificate_is_trusted_even_if_it_has_expired(tmp_path):
    own = certificate(tmp_path, "old")
    sign = [program("openssl"), "x509", "-in", own, "-signkey", own.with_suffix(".key")]
    own.write_bytes(subprocess.run([*sign, "-days", "-1"], check=True, capture_output=True).stdout)
    with http_camera(snapshot, certificate=own) as camera:
        assert "ca_file" in outage_of(camera.url) and plays(camera.url, ca_file=own)


@pytest.mark.parametrize("way", ["redirect", "segment"])
@pytest.mark.parametrize(("name", "cause"), [("own.pem", "certificate"), (None, "unencrypted")])
def test_a_link_cannot_lead_past_the_check(way, name, cause, certificates):
    def script(request):
        playlist = f"#EXTM3U\n#EXTINF:1,\n{other.url}/0.ts\n#EXT-X-ENDLIST\n".encode()
        return request.reply(playlist, 302 if way == "redirect" else 200, Location=other.url)

    with (
        http_camera(snapshot, certificate=name and certificates / name) as other,
        http_camera(script, certificate=certificates / "right.pem") as camera,
    ):
        assert cause in outage_of(camera.url, ca_file=certificates / "authority.pem")
        assert not other.requests


@pytest.mark.parametrize(("name", "cause"), [("absent", "cannot read"), ("own.key", "holds no")])
def test_a_ca_file_that_is_of_no_use_is_refused_at_the_start(name, cause, certificates):
    with pytest.raises(UsageError, match=f"cameras.gate.ca_file: .*{cause}"):
        planned("https://127.0.0.1/", ca_file=certificates / name)
