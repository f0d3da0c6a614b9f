"""HLS as ffmpeg writes it, and other sources that send in bursts."""

import re
from fractions import Fraction
from itertools import pairwise
from types import SimpleNamespace

import pytest

from afss.engine.video.state import State
from afss.engine.video.streams.pacing import BurstSchedule
from afss.engine.video.streams.packets import Video
from tests.cameras import checked, http_camera, small_video, watching
from tests.support import program, started, wait_for


def assert_each_frame_once(arrivals):
    times = [round(float(one.packet.pts * one.packet.time_base) * 10) for one in arrivals]
    assert times == list(range(times[0], times[0] + len(times)))


def test_live_hls_with_long_segments_plays_evenly_and_without_an_outage(tmp_path):
    command = [program("ffmpeg"), "-v", "error", "-re", "-i", small_video(tmp_path / "a.mp4", 120)]
    command += ["-c", "copy", "-f", "hls", "-hls_time", 10, tmp_path / "live.m3u8"]
    with http_camera(folder=tmp_path) as camera, watching(f"{camera.url}/live.m3u8") as watch:
        watch.outage()
        with started(command, tmp_path / "log"):
            assert len(watch.frames(110)) == 110
        arrivals = watch.arrivals
    assert_each_frame_once(arrivals)
    assert arrivals[0].packet.pts * arrivals[0].packet.time_base < 2
    assert len({arrival.connection for arrival in arrivals}) == 1
    assert arrivals[99].at - arrivals[0].at > 8


class Encoder:
    """Lists the segments that ffmpeg made, as many as `count` says, in a sliding window."""

    def __init__(self, folder, *options):
        small_video(folder / "all.m3u8", 8, 5, "-hls_time", 1, "-hls_list_size", 0, *options)
        text = (folder / "all.m3u8").read_text().removesuffix("#EXT-X-ENDLIST\n")
        self._head, *self._entries = re.split("(?=#EXTINF)", text)
        self.count, self.has_ended, self.status = 3, False, 200

    def __call__(self, request):
        if request.path == "/master":
            lines = ['#EXT-X-STREAM-INF:BANDWIDTH=99,CODECS="mp4a.40.2"', "sound"]
            lines += ["#EXT-X-STREAM-INF:BANDWIDTH=9", "live"]
            return request.reply("\n".join(["#EXTM3U", *lines]).encode())
        first = max(self.count - 2, 0)
        text = self._head.replace("SEQUENCE:0", f"SEQUENCE:{first}")
        text += "".join(self._entries[first : self.count]) + "#EXT-X-ENDLIST\n" * self.has_ended
        return request.path == "/live" and request.reply(text.encode(), self.status)


@pytest.mark.parametrize(
    "options",
    [(), ("-hls_segment_type", "fmp4")],
    ids=["MPEG-TS", "MP4"],
)
def test_no_segment_is_played_twice_and_none_from_before_the_start(options, tmp_path):
    encoder = Encoder(tmp_path, *options)
    with http_camera(encoder, tmp_path) as camera, watching(f"{camera.url}/master") as watch:
        assert "HLS segment" in wait_for(lambda: watch.receiver.waiting_for, "a word")
        assert not watch.arrivals
        encoder.count, encoder.has_ended = 5, True
        assert "the stream ended" in watch.outage()
        wait_for(lambda: camera.requests.count(("/master", None)) > 1, "a reconnect")
        encoder.count, encoder.has_ended = 6, False
        assert len(watch.frames(30)) == len(watch.arrivals) == 30
        assert_each_frame_once(watch.arrivals)
        assert watch.arrivals[0].packet.pts * watch.arrivals[0].packet.time_base >= 3


def test_a_playlist_that_fails_for_a_moment_is_no_outage_and_one_that_stands_still_is(tmp_path):
    encoder = Encoder(tmp_path)
    with http_camera(encoder, tmp_path) as camera, watching(f"{camera.url}/live") as watch:
        wait_for(lambda: watch.receiver.waiting_for, "the first list")
        encoder.status, asked = 500, len(camera.requests)
        wait_for(lambda: len(camera.requests) > asked + 1, "a failure")
        encoder.status, encoder.count = 200, 4
        assert len(watch.frames(10)) == 10 and watch.receiver.error is None
        assert "no new segment" in checked(f"{camera.url}/live").text
        watch.reaches(State.OFFLINE)
        assert len(watch.arrivals) == 10


@pytest.mark.parametrize("option", [("-hls_key_info_file", "info"), ("-hls_flags", "single_file")])
def test_a_recording_plays_once_if_encrypted_or_in_byte_ranges(option, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "key").write_bytes(bytes(range(16)))
    (tmp_path / "info").write_text("key\nkey\n")
    small_video(tmp_path / "a.m3u8", 2, 5, "-hls_time", 1, *option)
    with http_camera(folder=tmp_path) as camera, watching(f"{camera.url}/a.m3u8") as watch:
        watch.reaches(State.FINISHED)
        assert len(watch.frames(20)) == len(watch.arrivals) == 20


def scheduled(read_at):
    """When frames that are stamped a tenth of a second apart are due, given when each was read."""
    schedule, connection = BurstSchedule(0), SimpleNamespace(burst_seconds=0)
    packets = (SimpleNamespace(dts=n, time_base=Fraction(1, 10)) for n in range(len(read_at)))
    return [schedule.due(Video(p, connection), at) for p, at in zip(packets, read_at, strict=True)]


def test_fragments_of_six_seconds_are_spread_evenly():
    due = scheduled([6 * (1 + number // 60) for number in range(600)])
    assert [b - a for a, b in pairwise(due)] == pytest.approx([0.1] * 599)


def test_timestamps_that_run_fast_build_up_no_delay():
    read_at = [number * 0.08 for number in range(6000)]
    assert scheduled(read_at)[-1] - read_at[-1] < 0.2
