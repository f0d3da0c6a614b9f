"""The footage under test, and the forms in which the benchmarks need it."""

import hashlib
import json
import subprocess
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from pathlib import Path

import av
import numpy as np

from afss.engine.geometry import Array
from afss.engine.video.files import open_file
from afss.engine.video.sources import VIDEO_SUFFIXES, files_in
from afss.evaluation.labels import Labels, read_labels

_SETS = json.loads(Path(__file__).with_name("sets.json").read_text())


@dataclass(frozen=True)
class Clip:
    path: Path
    labels_folder: Path | None = None
    """If its labels are not beside it."""

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def truth(self) -> Path | None:
        """MOTChallenge ground truth, if the clip has any."""
        path = (self.labels_folder or self.path.parent) / f"{self.name}.gt.txt"
        return path if path.exists() else None

    @cached_property
    def labels(self) -> Labels:
        assert self.truth
        return read_labels(self.truth)

    @property
    def classes(self) -> tuple[str, ...]:
        """What to track in it."""
        named = (group["classes"] for group in _SETS.values() if self.name in group["clips"])
        return tuple(next(named, ["person"]))

    @cached_property
    def _header(self) -> tuple[list[bool], Fraction, tuple[int, int]]:
        with open_file(self.path) as container:
            stream = container.streams.video[0]
            hidden = [packet.is_discard for packet in container.demux(stream) if packet.size]
            return hidden, stream.average_rate or Fraction(25), (stream.width, stream.height)

    @property
    def frames(self) -> int:
        return self._header[0].count(False)

    @property
    def pre_roll(self) -> int:
        """Frames that an edit list hides at the start. A looped copy shows them in every pass."""
        return self._header[0].count(True)

    @property
    def fps(self) -> float:
        return float(self._header[1])

    @property
    def size(self) -> tuple[int, int]:
        return self._header[2]

    @property
    def seconds(self) -> float:
        return self.frames / self.fps


@dataclass(frozen=True)
class ClipSet:
    name: str
    clips: tuple[Clip, ...]
    classes: tuple[str, ...]


def find_sets(folder: Path) -> dict[str, ClipSet]:
    """Clips with ground truth are `labelled`. `sets.json` groups others; the rest are `other`."""
    clips = {
        path.stem: Clip(path.absolute())
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in VIDEO_SUFFIXES
    }
    labelled = tuple(clips.pop(name) for name in list(clips) if clips[name].truth)
    sets = [ClipSet("labelled", labelled, ("person",))]
    for name, group in _SETS.items():
        members = tuple(clips.pop(clip) for clip in group["clips"] if clip in clips)
        sets.append(ClipSet(name, members, tuple(group["classes"])))
    sets.append(ClipSet("other", tuple(clips.values()), ("person", "car")))
    return {clip_set.name: clip_set for clip_set in sets if clip_set.clips}


def labelled_clips(*folders: Path) -> dict[str, Clip]:
    """Every clip that has labels in one of the folders, by name."""
    folders = tuple(folder.absolute() for folder in folders if folder.is_dir())
    videos = sorted(path for folder in folders for path in files_in(folder, VIDEO_SUFFIXES))
    clips = (Clip(path, folder) for path in videos for folder in folders)
    return {clip.name: clip for clip in clips if clip.truth}


def looped(clip: Clip, seconds: float, work: Path) -> Path:
    """The clip repeated, or cut, to this length, with no new encoding."""
    target = work / "looped" / f"{clip.name}-{digest(clip.path)}-{seconds:g}.mp4"
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        unedited = ("-ignore_editlist", 1) if clip.pre_roll else ()
        copy = ("-an", "-c", "copy", "-frames:v", max(round(seconds * clip.fps), 1))
        _ffmpeg(*unedited, "-stream_loop", "-1", "-i", clip.path, *copy, target=target)
    return target


def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12]


def _ffmpeg(*arguments: object, target: Path) -> None:
    partial = target.with_name(f"partial-{target.name}")
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments), partial], check=True)
    partial.rename(target)


VARIANTS = {
    "mirrored": "hflip",
    "reversed": "reverse",
    "three-quarters": "scale=trunc(iw*3/8)*2:trunc(ih*3/8)*2",
    "1080p": "scale=-2:1080",
    "h265": "null",
    "1080p-25fps": "scale=1920:1080,setsar=1,setpts=N/25/TB",
}


def variant(clip: Clip, kind: str, folder: Path) -> Clip:
    """A changed copy of the clip and its ground truth, encoded as a camera would."""
    target = folder / kind / f"{clip.name}.mp4"
    if target.exists():
        return Clip(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(clip.path)) as container:
        bit_rate = float(container.bit_rate)
    # The same bits per pixel as the original, except where a camera would use fewer.
    bit_rate *= {"three-quarters": 0.5625, "1080p": 1080 / clip.size[1], "h265": 0.7}.get(kind, 1)
    fps = clip.fps
    if kind == "1080p-25fps":
        fps, bit_rate = 25, 4_000_000
    codec = ["libx265", "-x265-params", "log-level=none"] if kind == "h265" else ["libx264"]
    _ffmpeg(
        *("-i", clip.path, "-an", "-vf", VARIANTS[kind], "-c:v", *codec, "-preset", "veryfast"),
        *(
            "-b:v",
            round(bit_rate),
            "-bf",
            0,
            "-r",
            fps,
            "-g",
            round(2 * fps),
            "-pix_fmt",
            "yuv420p",
        ),
        target=target,
    )
    changed = Clip(target)
    if clip.truth:
        rows = np.loadtxt(clip.truth, delimiter=",", ndmin=2)
        np.savetxt(target.with_suffix(".gt.txt"), _moved(rows, kind, clip, changed), "%g", ",")
    return changed


def _moved(rows: Array, kind: str, original: Clip, changed: Clip) -> Array:
    rows[:, 2:6] *= np.divide(changed.size * 2, original.size * 2)
    if kind == "mirrored":
        # MOTChallenge counts pixels from 1.
        rows[:, 2] = original.size[0] + 2 - rows[:, 2] - rows[:, 4]
    if kind == "reversed":
        rows[:, 0] = original.frames + 1 - rows[:, 0]
    return rows
