"""Moving cameras: a real one, and fixed clips with generated pan and shake."""

import argparse
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np

from afss.engine.geometry import Array
from afss.engine.records import Action
from afss.engine.video.files import open_recording
from benchmarks.clips import Clip, digest, find_sets
from benchmarks.inline import run_clip
from benchmarks.measure import add_common_arguments, add_section_choice, table, write_section
from benchmarks.scoring import against_truth

_MOVING_CLIP = "eth-sunnyday"
_SHAKE_MARGIN, _PAN_MARGIN = 0.011, 0.1
_PAN_PERIOD_SECONDS = 8.0
_PAPER_FRAMES = 120
_STARTS = 3
_SHAKES = {
    "still": "Still",
    "tremor": "Random on each frame, up to 0.3% of the width",
    "jitter": "Random on each frame, up to 1%",
    "sway": "Swaying by 1%, at 1.3 and 2.1 Hz",
}


def camera_path(kind: str, clip: Clip) -> tuple[Array, Array]:
    """The margin that is cropped away, and the view's offset on each frame, in pixels."""
    width, chance = clip.size[0], np.random.default_rng(0)
    times = np.arange(clip.frames)[:, None] / clip.fps
    if kind == "pan":
        sweep = 0.9 * _PAN_MARGIN * width * np.sin(2 * np.pi * times / _PAN_PERIOD_SECONDS)
        return np.array([_PAN_MARGIN * width, 0]), sweep * (1, 0)
    offsets = {
        "still": np.zeros((clip.frames, 2)),
        "tremor": chance.uniform(-0.003, 0.003, (clip.frames, 2)),
        "sway": 0.01 * np.sin(2 * np.pi * times * (1.3, 2.1) + (0, 1)),
        "jitter": chance.uniform(-0.01, 0.01, (clip.frames, 2)),
    }[kind]
    return np.full(2, _SHAKE_MARGIN * width), offsets * width


def filmed(clip: Clip, kind: str, work: Path, frames: int | None = None) -> Clip:
    """The clip through a moving window, with its ground truth moved too."""
    target = work / "moving" / f"{kind}{frames or ''}-{digest(clip.path)}" / f"{clip.name}.mp4"
    if target.with_suffix(".gt.txt").exists():
        return Clip(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    margin, offsets = camera_path(kind, clip)
    margin = margin.round()
    width, height = ((clip.size - 2 * margin) // 2 * 2).astype(int).tolist()
    corners = (margin + offsets)[:frames]
    with av.open(str(target), "w") as container:
        options = {"preset": "veryfast", "crf": "21", "bf": "0"}
        stream = container.add_stream("libx264", round(clip.fps), options)
        stream.width, stream.height = width, height
        for (x, y), decoded in zip(corners, open_recording(clip.path).frames(), strict=False):
            whole = decoded.frame.to_ndarray(format="bgr24")
            image: Array = cv2.warpAffine(
                whole, np.array([[1, 0, -x], [0, 1, -y]]), (width, height)
            )
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24")))
        container.mux(stream.encode(None))
    assert clip.truth
    rows = np.loadtxt(clip.truth, delimiter=",", ndmin=2)
    rows = rows[rows[:, 0] <= len(corners)]
    rows[:, 2:4] -= corners[rows[:, 0].astype(int) - 1]
    if kind == "pan":
        centres = rows[:, 2] + rows[:, 4] / 2
        rows = rows[(centres > 0) & (centres < width)]
    np.savetxt(target.with_suffix(".gt.txt"), rows, "%g", ",")
    return Clip(target)


class Score(NamedTuple):
    hota: float
    full_share: float
    detector_ms: float
    total_ms: float
    """Both for each second of video."""


def score(clip: Clip, weights: Path, settings: Mapping[str, Any], skip: int = 0) -> Score:
    tracks, outcomes, spent = run_clip(clip, weights, settings, skip)
    actions = [action for outcome in outcomes for action in outcome.tracked.actions]
    return Score(
        against_truth(tracks, clip)["HOTA"],
        actions.count(Action.FULL) / len(actions),
        1000 * sum(outcome.detector_seconds for outcome in outcomes) / clip.seconds,
        1000 * spent / clip.seconds,
    )


def mean_of(scores: Sequence[Score]) -> Score:
    return Score(*np.mean(scores, axis=0))


class Sections:
    def __init__(self, options: argparse.Namespace) -> None:
        self._weights, self._work = options.model, options.work
        labelled = find_sets(options.clips)["labelled"].clips
        self._moving = [clip for clip in labelled if clip.name == _MOVING_CLIP]
        self._fixed = [clip for clip in labelled if clip.name != _MOVING_CLIP]

    def shake(self) -> str:
        clips = {kind: [filmed(c, kind, self._work) for c in self._fixed] for kind in _SHAKES}
        scores: dict[str, list[Score]] = {kind: [] for kind in _SHAKES}
        # The kinds take turns, so that a drift in the machine's speed touches them alike.
        for skip, index, kind in product(range(_STARTS), range(len(self._fixed)), _SHAKES):
            settings = {"preset": "balanced"}
            scores[kind].append(score(clips[kind][index], self._weights, settings, skip))
        still, rows = mean_of(scores["still"]), []
        for kind, label in _SHAKES.items():
            mean = mean_of(scores[kind])
            rows.append(
                (
                    label,
                    f"{mean.hota:.1f} ({mean.hota - still.hota:+.1f})",
                    f"{mean.detector_ms:.1f} ({mean.detector_ms / still.detector_ms - 1:+.0%})",
                    f"{mean.total_ms:.1f}",
                )
            )
        headings = ["Camera", "HOTA", "Detector ms", "All CPU ms, without Ray"]
        return (
            f"Shake, with default settings\n\nMeans over {len(self._fixed)} fixed clips, each from "
            f"{_STARTS} starting frames. Times are for a second of video.\n\n"
            + table(headings, rows)
        )

    def paper(self) -> str:
        groups = {f"`{_MOVING_CLIP}`": self._moving}
        for kind, label in (*_SHAKES.items(), ("pan", "Pan")):
            if kind in ("still", "jitter", "pan"):
                groups[label] = [filmed(c, kind, self._work, _PAPER_FRAMES) for c in self._fixed]
        rows = []
        for label, clips in groups.items():
            row = [label]
            for ego_motion in (False, True):
                settings = {"preset": "paper-balanced", "estimator": {"ego_motion": ego_motion}}
                mean = mean_of([score(clip, self._weights, settings) for clip in clips])
                row += [f"{mean.full_share:.0%}", f"{mean.hota:.1f}"]
            rows.append(row)
        headings = ["Camera", "FULL", "HOTA", "FULL with `ego_motion`", "HOTA with `ego_motion`"]
        return (
            "`paper-balanced` with the camera's motion subtracted\n\nThe generated rows are means "
            f"over the first {_PAPER_FRAMES} frames of the fixed clips.\n\n{table(headings, rows)}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser)
    names = add_section_choice(parser, Sections)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    sections = Sections(options)
    for name in options.only:
        write_section(options.figures / "moving.md", name, getattr(sections, name)(), names)


if __name__ == "__main__":
    main()
