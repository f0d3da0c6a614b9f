"""Frames that are decoded only on request are the same as when all are decoded."""

import random
from functools import cache

import av
import pytest

from afss.config.cameras import plan_cameras
from afss.config.loading import load_config
from afss.engine.capture.sampler import Sampler
from afss.engine.errors import SourceError
from afss.engine.video.bitstream import Role
from afss.engine.video.files import open_recording
from tests.videos import decoded_packets, ffmpeg

FRAMES = 150
X265 = "-c:v libx265 -x265-params log-level=none:pools=none:keyint=25:min-keyint=25:scenecut=0"
ENCODINGS = {
    "h264": "-c:v libx264 -g 25 -bf 0",
    "h264 with B-frames": "-c:v libx264 -x264-params keyint=25:b-adapt=0",
    "h264 with open groups": "-c:v libx264 -x264-params keyint=25:b-adapt=0:open-gop=1",
    "h264 with no key frames": "-c:v libx264 -x264-params keyint=25:intra-refresh=1",
    "h264 interlaced": "-c:v libx264 -g 25 -flags +ildct+ilme",
    "h265": f"{X265}:bframes=0",
    "h265 with open groups": f"{X265}:b-adapt=0",
    "h265 with layers": f"{X265}:b-adapt=0:temporal-layers=1",
    "mjpeg": "-c:v mjpeg",
    "mpeg4": "-c:v mpeg4 -bf 2",
}


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    @cache
    def film(encoding, container="mp4"):
        """The picture stands still in the middle, for long enough to sleep."""
        path = tmp_path_factory.mktemp("film") / f"a.{container}"
        if container != "mp4":
            ffmpeg("-i", film(encoding), "-c", "copy", path)
            return path
        scene = "testsrc=160x96:25:d=2,loop=100:1:20,setpts=N/25/TB,format=yuv420p"
        ffmpeg("-f", "lavfi", "-i", scene, *ENCODINGS[encoding].split(), path)
        return path

    return film


def pixels(image):
    return image.to_ndarray().tobytes()


def every_picture(path):
    with av.open(str(path)) as container:
        return list(map(pixels, container.decode(video=0)))


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("seed", range(6))
def test_any_choice_of_frames_gives_their_own_pictures(filmed, encoding, seed):
    path, chance = filmed(encoding), random.Random(seed)
    truth, numbers, held = every_picture(path), [], None
    share, spares = chance.choice([0.05, 0.3, 1]), seed % 2

    def ask(frames):
        for info, coded, _ in frames:
            if chance.random() < share and not (spares and coded.role is Role.DISPOSABLE):
                assert pixels(coded.decode()) == truth[info.number - 1]

    for frame in open_recording(path).source_frames():
        numbers.append(frame.info.number)
        assert frame.info.time == pytest.approx((frame.info.number - 1) / 25)
        frame.coded.spare_disposable(spares)
        if held is None:
            ask([frame])
        else:
            held.append(frame)
        if frame.coded.role is Role.ENTRY:
            if held:
                assert pixels(frame.coded.peek()) == truth[frame.info.number - 1]
                ask(held * chance.randrange(2))
            held = chance.choice([None, [], []])
    ask(held or [])
    assert numbers == list(range(1, len(truth) + 1))


def samples_of(path, **settings):
    camera = plan_cameras(load_config(None, [path], **settings))[0].camera
    batches = list(Sampler(camera, 640).batches(open_recording(path).source_frames()))
    assert [f.number for batch in batches for f in batch.frames] == list(range(1, FRAMES + 1))
    assert {f.coverage for batch in batches for f in batch.frames} <= {"seen", "motionless"}
    return [(s.number, s.seen.score) for batch in batches for s in batch.samples]


@pytest.mark.parametrize(
    ("encoding", "containers"),
    [
        ("h264", "mkv ts avi h264"),
        ("h264 with B-frames", "mkv ts avi h264"),
        ("h265 with open groups", "mkv ts hevc"),
        ("mjpeg", "mkv avi"),
    ],
)
def test_another_container_gives_the_same_samples(filmed, encoding, containers):
    expected = samples_of(filmed(encoding))
    for container in containers.split():
        assert samples_of(filmed(encoding, container)) == expected, container


@pytest.mark.parametrize(
    ("encoding", "share"),
    [("h264", 0.95), ("h264 with B-frames", 0.7), ("h265 with open groups", 0.6), ("mjpeg", 0.35)],
)
def test_frames_that_no_sample_needs_are_not_decoded(filmed, encoding, share):
    path = filmed(encoding)
    with decoded_packets() as packets:
        samples_of(path, shortest_visit=0)
    assert len(packets) < share * FRAMES
    with decoded_packets() as packets:
        assert len(samples_of(path, preset="full")) == len(packets) == FRAMES


def test_a_hole_in_a_frame_that_needs_no_decoding_is_still_named(filmed, tmp_path):
    data = bytearray(filmed("h264").read_bytes())
    with av.open(str(filmed("h264"))) as container:
        before_key_frame = list(container.demux())[FRAMES - 26]
    data[before_key_frame.pos + 12 : before_key_frame.pos + 40] = bytes(28)
    (path := tmp_path / "holed.mp4").write_bytes(data)
    with pytest.raises(SourceError, match=f"damaged near frame {FRAMES - 25}"):
        samples_of(path)
