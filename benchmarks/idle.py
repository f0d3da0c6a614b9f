"""An hour of a 1080p camera with a key frame every second and a visitor every few minutes.

The picture is an empty one from a quiet clip, with fresh sensor noise on every frame. The visitors
are a walker cut out of `pets09`. Encoding an hour would take hours, so a few stretches are encoded
and then joined again and again.
"""

import argparse
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from afss.bench.measurement import decoding_seconds, execute
from afss.engine.geometry import Array, iou
from afss.engine.video.files import open_recording
from afss.evaluation.inputs import read_tracks
from benchmarks.clips import Clip
from benchmarks.measure import add_common_arguments, table, write_section

_WIDTH, _HEIGHT, _FPS = 1920, 1080, 20
_NOISE_LEVELS = 2.5
_EMPTY_SECONDS, _VISIT_SECONDS, _PERIOD_SECONDS = 7, 5, 180
_KEYS = f"keyint={_FPS}:min-keyint={_FPS}:scenecut=0:bframes=0"
_X265 = f"{_KEYS}:open-gop=0:repeat-headers=1:log-level=none"
# Each with its scene, its encoder and that one's options.
_ENCODINGS = {
    "H.264, constant rate": (
        "room",
        "libx264",
        f"{_KEYS}:nal-hrd=cbr:bitrate=4000:vbv-maxrate=4000:vbv-bufsize=4000",
    ),
    "H.264, variable rate": ("driveway", "libx264", f"{_KEYS}:crf=27"),
    "H.265, constant rate": (
        "parking",
        "libx265",
        f"{_X265}:strict-cbr=1:bitrate=2500:vbv-maxrate=2500:vbv-bufsize=2500",
    ),
    "H.265, variable rate": ("room", "libx265", f"{_X265}:crf=24"),
}


class Visitor(NamedTuple):
    height: int
    seconds: float
    travel: float
    """As a share of the picture's width. One who does not cross it steps out from nowhere."""
    brightness: float = 1.0

    def box_at(self, time: float) -> Array | None:
        """It comes in half a second into its stretch, over the left edge."""
        share, width = (time - 0.5) / self.seconds, self.height * 0.4
        if not 0 < share < 1:
            return None
        left = share * (self.travel * _WIDTH + width) - width
        return np.array([left, 900 - self.height, left + width, 900]).round()


_VISITORS = {
    "plain": Visitor(400, 4, 1),
    "small": Visitor(90, 4, 0.15),
    "dark": Visitor(300, 4, 0.6, brightness=0.25),
    "fast": Visitor(400, 1.2, 1),
}


def walker(clip: Clip) -> list[tuple[Array, Array]]:
    """The pixels and the outline of a person who walks alone, for some frames."""
    frames = islice(open_recording(clip.path).frames(), 200)
    images: Array = np.array([frame.to_ndarray(format="bgr24") for _, frame in frames])
    background, truth = np.median(images[::10], axis=0).astype(np.uint8), clip.labels.truth
    truth = truth[(truth[:, 0] <= len(images)) & (truth[:, 2:] > 0).all(axis=1)]
    is_alone = [
        (iou(row[None, 2:], truth[truth[:, 0] == row[0], 2:]) > 0).sum() == 1 for row in truth
    ]
    alone = truth[is_alone]
    tallest = alone[(alone[:, 5] - alone[:, 3]).argsort()[-len(alone) // 10]]
    own = alone[alone[:, 1] == tallest[1]]
    poses = []
    for number, _, x1, y1, x2, y2 in own[np.abs(own[:, 0] - tallest[0]) < 4].astype(int):
        pixels, behind = images[number - 1, y1:y2, x1:x2], background[y1:y2, x1:x2]
        outline = (cv2.absdiff(pixels, behind).max(axis=2) > 25).astype(np.float32)
        poses.append((pixels, cv2.morphologyEx(outline, cv2.MORPH_CLOSE, np.ones((3, 3)))))
    return poses


def pictures(
    scene: Array, seconds: int, visitor: Visitor | None, poses: Sequence[tuple[Array, Array]]
) -> Iterator[av.VideoFrame]:
    noise = np.empty((_HEIGHT * 3 // 2, _WIDTH), np.int8)
    for index in range(seconds * _FPS):
        image = scene.copy()
        if visitor and (box := visitor.box_at(index / _FPS)) is not None:
            x1, y1, x2, y2 = box.astype(int).tolist()
            shown = np.s_[:, max(-x1, 0) : _WIDTH - x1]
            pose = poses[index // 3 % len(poses)]
            pixels, outline = (cv2.resize(part, (x2 - x1, y2 - y1))[shown] for part in pose)
            behind = image[y1:y2, max(x1, 0) : x2]
            behind[:] = behind + outline[..., None] * (pixels * visitor.brightness - behind)
        cv2.randn(noise, np.zeros(1), np.full(1, _NOISE_LEVELS))
        planes = cv2.add(cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420), noise, dtype=cv2.CV_8U)
        yield av.VideoFrame.from_ndarray(np.asarray(planes, np.uint8), format="yuv420p")


def encoded(encoding: str, clips: Path, work: Path) -> Path:
    """One encoder's run: an empty stretch to settle, one to repeat, and then each visitor's."""
    path = work / "idle" / f"{encoding}.mkv"
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    name, codec, parameters = _ENCODINGS[encoding]
    first = next(open_recording(clips / f"{name}.mp4").frames()).frame
    scene = cv2.resize(first.to_ndarray(format="bgr24"), (_WIDTH, _HEIGHT))
    poses = walker(Clip(clips / "pets09.mp4"))
    stretches = [(2 + _EMPTY_SECONDS, None), *((_VISIT_SECONDS, v) for v in _VISITORS.values())]
    options = {"preset": "superfast", f"{codec[3:]}-params": parameters}
    with av.open(str(partial := path.with_suffix(".partial")), "w", "matroska") as container:
        stream = container.add_stream(codec, _FPS, options, width=_WIDTH, height=_HEIGHT)
        assert isinstance(stream, av.VideoStream)
        for seconds, visitor in stretches:
            for frame in pictures(scene, seconds, visitor, poses):
                container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return partial.rename(path)


def joined(source: Path, target: Path, seconds: int) -> list[tuple[int, str]]:
    """Returns the second at which each visitor's stretch begins."""
    empty, names = cycle(range(2, 2 + _EMPTY_SECONDS)), cycle(enumerate(_VISITORS))
    order, visits = list[int](), []
    while len(order) < seconds:
        order += islice(empty, _PERIOD_SECONDS // 2)
        index, name = next(names)
        visits.append((len(order), name))
        start = 2 + _EMPTY_SECONDS + index * _VISIT_SECONDS
        order += range(start, start + _VISIT_SECONDS)
        order += islice(empty, _PERIOD_SECONDS // 2 - _VISIT_SECONDS)
    with av.open(str(source)) as container, av.open(str(target), "w") as output:
        stream = output.add_stream_from_template(container.streams.video[0])
        data = [bytes(packet) for packet in container.demux() if packet.size]
        for index in range(seconds * _FPS):
            packet = av.Packet(data[order[index // _FPS] * _FPS + index % _FPS])
            packet.stream, packet.time_base = stream, Fraction(1, _FPS)
            packet.pts = packet.dts = index
            packet.is_keyframe = not index % _FPS
            output.mux(packet)
    return [(start, name) for start, name in visits if start + _VISIT_SECONDS <= seconds]


def is_found(tracks: Array, start: int, visitor: Visitor) -> bool:
    """If a track covers it at IoU 0.3 in a third of its frames."""
    boxes = {index: visitor.box_at(index / _FPS) for index in range(_VISIT_SECONDS * _FPS)}
    covered = [
        iou(box[None], tracks[tracks[:, 0] == start * _FPS + index + 1, 2:]).max(initial=0) >= 0.3
        for index, box in boxes.items()
        if box is not None
    ]
    return bool(np.mean(covered) >= 1 / 3)


def row_of(encoding: str, options: argparse.Namespace) -> list[str]:
    source, seconds = encoded(encoding, options.clips, options.work), round(options.minutes * 60)
    video, sample = source.with_name("hour.mkv"), source.with_name("sample.mkv")
    visits = joined(source, video, seconds)
    joined(source, sample, 20)
    before = decoding_seconds(sample)
    config = {"model": options.model, "classes": ["person"], "cameras": {"idle": video}}
    run = execute(config, options.work / "out")
    run.video_seconds, floor = seconds, 1000 * (before + decoding_seconds(sample)) / 40
    tracks, megabits = read_tracks(run.out / "idle/tracks.txt"), video.stat().st_size * 8e-6
    video.unlink()
    missed = [name for start, name in visits if not is_found(tracks, start, _VISITORS[name])]
    found = f"{len(visits) - len(missed)} of {len(visits)}"
    costs = f"{floor:.1f}", f"{run.cost:.1f}", f"{run.cost / floor:.2f}"
    return [encoding, f"{megabits / seconds:.1f}", *costs, found, ", ".join(sorted(set(missed)))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser)
    parser.add_argument("--minutes", type=float, default=60)
    options = parser.parse_args()
    headings = ["Encoding", "Mbit/s", "Decoding alone", "AFSS", "Share", "Visitors found", "Missed"]
    text = (
        f"{options.minutes:g} minutes of 1080p at {_FPS} fps, with a visitor every "
        f"{_PERIOD_SECONDS // 60}\n\nCosts are CPU ms per video second. The visitors are "
        f"{', '.join(_VISITORS)}, in turn.\n\n"
        + table(headings, [row_of(encoding, options) for encoding in _ENCODINGS])
    )
    write_section(options.figures / "idle.md", "hour", text, ["hour"])


if __name__ == "__main__":
    main()
