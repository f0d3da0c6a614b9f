"""What a camera's URL is read as, and what of it is shown."""

import random
import string

import pytest

from afss.config.cameras import plan_cameras
from afss.config.loading import load_config
from afss.engine.errors import UsageError
from afss.engine.video.sources import parse_source

TOKEN = "k3J9xQ2mTzLw8RbV"
ORDINARY = """
Streaming/Channels/102 h264Preview_01_sub axis-media/media.amp cam/realmonitor videoMain
front_door_camera_sub ISAPI/Streaming/channels/101/picture MediaInput/h264/stream_1 live1s2.sdp
FrontDoorCamera2 Camera01SubStream h264ESVideoTest cam-192-168-1-20 cgi-bin/CGIProxy.fcgi
nphMotionJpeg ch0_0.h264 cam1_1920x1080_25fps hofeinfahrt_links wejscie_glowne zhengmen_01
warehouse-dock-03-lowres bldg2_flr3_cam12 building7floor2cam14 NVR01_CH16_SUB hls/index.m3u8
onvif/MediaProfile00001 camera.front_door_hd northwestentrance stream;channel=2 दरवाज़ा
"""


@pytest.mark.parametrize("path", ORDINARY.split())
def test_an_ordinary_path_is_shown_whole(path):
    source = parse_source(f"rtsp://me:hunter2@10.0.0.5/{path}")
    assert source.label == f"rtsp://10.0.0.5/{path}"
    assert source.former_name is source.former_label is None


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("rtsp://u:p@10.0.0.5:554/Streaming/Channels/102", "10.0.0.5-102-b9884f"),
        ("rtsp://cam.local/cam/realmonitor?channel=1&subtype=1", "cam.local-realmonitor-398e2e"),
        ("http://cam/videostream.cgi?user=me&pwd=hunter2&rate=0", "cam-videostream.cgi-bd087b"),
        (
            "rtsp://cam/user=me&password=hunter2&channel=1&stream=0.sdp",
            "cam-user-me-password-channel-1-stream-0.sdp-5a5c65",
        ),
    ],
)
def test_default_names_stay_as_they_were_released(url, name):
    assert parse_source(url).default_name == name


@pytest.mark.parametrize(
    "form",
    [
        "rtsps://host:7441/{}?enableSrtp",
        "rtsp://host/live/{}/sub",
        "rtsp://host/stream;id={}",
        "rtsp://host/stream;token={}",
        "rtsp://host/gate_{}",
        "https://host/hls/{}/index.m3u8",
        "https://host/hls/{}.m3u8",
        "http://host/{}/snap.jpg",
        "http://host/snap.jpg?token={}",
    ],
)
@pytest.mark.parametrize(
    "token",
    [
        TOKEN,
        "9f86d081884c7d659a2feaa0c55ad015",
        "123e4567-e89b-12d3-a456-426614174000",
        "eyJhbGciOiJIUzI1NiJ9.eyJjYW0iOjF9.dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk",
        "x7kq2m9vwp4zt8rb",
    ],
)
def test_a_token_is_in_no_name_or_label_and_two_cameras_differ(form, token):
    urls = [form.format(token), form.format(token[:-1] + "7")]
    cameras = [plan.camera for plan in plan_cameras(load_config(None, urls))]
    assert len({camera.name for camera in cameras}) == 2
    assert {camera.source.address for camera in cameras} == set(urls)
    shown = repr([(camera.name, camera.source) for camera in cameras])
    assert token[:6] not in shown and token[-7:-1] not in shown


def test_nearly_every_random_token_is_recognised():
    draw, alphabet = random.Random(0), string.ascii_letters + string.digits
    tokens = ["".join(draw.choices(alphabet, k=16)) for _ in range(2000)]
    assert sum(token in parse_source(f"rtsp://h/{token}").label for token in tokens) <= 10


def test_a_token_camera_knows_the_name_that_its_totals_were_stored_under():
    source = parse_source(f"rtsps://host:7441/{TOKEN}?enableSrtp")
    assert source.former_name == "host-k3J9xQ2mTzLw8RbV-dc145a"
    assert source.former_label == f"rtsps://host:7441/{TOKEN}?***"


@pytest.mark.parametrize(
    ("form", "host"),
    [
        ("rtsp://10.0.0.5:554/user=me&password={}&channel=1", "10.0.0.5:554"),
        ("rtsp://cam/user=me_password={}_channel=1_stream=0.sdp", "cam"),
        ("http://cam.local:88/cgi-bin/CGIProxy.fcgi?usr=me&pwd={}", "cam.local:88"),
        ("http://me:{0}@cam/video?password={0}&rate=1", "cam"),
        ("rtsp://10.0.0.5:554/me/{}/1", "10.0.0.5:554"),
        ("rtsp://me:{}@cam.local/sub", "cam.local"),
    ],
)
@pytest.mark.parametrize("password", ["head@tail", "head@tail.com", "he@ad@tail:80"])
def test_a_raw_at_sign_in_a_password_is_read_rightly(form, host, password):
    source, other = (parse_source(form.format(text)) for text in (password, "a@b"))
    assert source.label.split("/")[2] == host and "tail" not in repr(source)
    assert source.default_name == other.default_name
    assert parse_source(source.address) == source


@pytest.mark.parametrize(
    "password", ["p@ss/tail", "12#tail", "554/tail", "a@b?tail=@c", "a@b.c/tail"]
)
def test_a_password_before_the_host_may_hold_any_punctuation(password):
    assert parse_source(f"rtsp://me:{password}@10.0.0.5/sub").label == "rtsp://10.0.0.5/sub"


@pytest.mark.parametrize("password", ["head/tail", "head;tail", "head&tail", "head?tail"])
def test_a_password_in_the_path_may_hold_any_punctuation(password):
    assert "tail" not in repr(parse_source(f"rtsp://cam/user=me&password={password}&channel=1"))


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ("rtsp://cam.local:554/me/head@tail/1", "%40"),
        ("rtsp://me:head@tail/x@cam/sub", "%40"),
        ("rtsp://me:head@tail/x@cam:port/sub", "no valid host"),
        ("cam:88/video?pwd=head@tail", "must start with"),
        ("rtsp:/cam/tail", "must start with"),
    ],
)
def test_a_url_that_is_unclear_is_refused_and_not_echoed(text, cure):
    with pytest.raises(UsageError, match=cure) as error:
        parse_source(text)
    assert "tail" not in str(error.value)
