"""Tracking and counting on every labelled clip, beside Ultralytics' trackers.

To try a change, print the scores of AFSS alone:

python -m benchmarks.accuracy --try '{tracker: {high: 0.5}}' [--names pets09 road] [--starts 2]
"""

import argparse
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from afss.config.parsing import yaml_reader
from afss.engine.detectors.store import prepare_model
from afss.engine.system.cores import usable_cores
from afss.evaluation.inputs import read_tracks
from benchmarks.clips import Clip, labelled_clips
from benchmarks.inline import run_clip
from benchmarks.measure import (
    SHARED,
    add_common_arguments,
    add_section_choice,
    measure,
    table,
    write_section,
)
from benchmarks.peers import OTHER_TRACKERS, STOCK, PeerRunner
from benchmarks.scoring import TITLES, Scores, all_scores, mean_scores, passes

LABELLED_SET = ("eth-sunnyday", "mot17-09", "pets09", "tud-stadtmitte")
COUNTING_SET = ("mot17-09", "pets09", "road", "terrace", "tud-stadtmitte")
_COLUMNS = TITLES | {
    "entry_error": "Zone entry error",
    "missed": "Missed boxes",
    "false": "False boxes",
    "broken": "Broken",
    "swapped": "Swapped",
}
_LIVE_SECONDS = 120

ByClip = dict[str, Scores]


def score_from(clip: Clip, start: float, weights: Path, settings: Mapping[str, Any]) -> Scores:
    """From this many seconds into the clip. `pixels` is the detector's, for each second."""
    skip = round(start * clip.fps)
    run = run_clip(clip, weights, settings, skip)
    pixels = sum(outcome.detector_pixels for outcome in run.outcomes) / (clip.seconds - start)
    return all_scores(run.tracks, clip, first=skip + 1) | {"pixels": pixels}


def _by_clip(systems: Mapping[str, ByClip], columns: Mapping[str, str]) -> str:
    rows = [
        [f"`{name}`", system, *(f"{scores[name][key]:.1f}" for key in columns)]
        for name in next(iter(systems.values()))
        for system, scores in systems.items()
    ]
    return table(["Clip", "System", *columns.values()], rows)


def _by_set(systems: Mapping[str, ByClip]) -> str:
    """Means over the clips of a set, as far as they are present."""
    columns = [
        *((LABELLED_SET, key) for key in ("hota", "mota", "count_error")),
        *((COUNTING_SET, key) for key in ("hota", "count_error", "entry_error")),
    ]

    def mean(scores: ByClip, names: Sequence[str], key: str) -> str:
        values = [scores[name][key] for name in names if name in scores]
        return f"{np.mean(values):.1f}" if values else ""

    headings = [
        f"{'Labelled' if s is LABELLED_SET else 'Counting'}: {_COLUMNS[k]}" for s, k in columns
    ]
    rows = [[system, *(mean(scores, *c) for c in columns)] for system, scores in systems.items()]
    return table(["System", *headings], rows)


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options, found = options, labelled_clips(options.clips, options.more_clips)
        self._clips = [found[name] for name in sorted(options.names or found)]

    def files(self) -> str:
        options = self._options
        systems = {
            f"AFSS `{name}`": self._ours({"preset": name}) for name in ("balanced", "accurate")
        }
        runner = PeerRunner(options.model, options.work)
        for peer in (STOCK, *OTHER_TRACKERS):
            systems[peer.name] = {
                clip.name: all_scores(runner.tracks(peer, clip, clip.classes), clip)
                for clip in self._clips
            }
        return (
            f"Files\n\nWith `{options.model.name}`. AFSS's scores are means over {options.starts} "
            "starting frames within the first second. The peers run once, on every frame. Errors "
            f"of counts are in percent.\n\n{_by_set(systems)}\n{_by_clip(systems, _COLUMNS)}"
        )

    def live(self) -> str:
        clips = [clip for clip in self._clips if clip.name in {*LABELLED_SET, *COUNTING_SET}]
        systems = {"Files": self._looped(clips, {}), "Live": self._looped(clips, {"replay": True})}
        return (
            f"Live cameras against files\n\nReal runs with default settings, each clip looped to "
            f"{_LIVE_SECONDS} s. The live ones are played in real time, with the default delay of "
            f"0.5 s. Every whole loop is scored.\n\n{_by_set(systems)}\n{_by_clip(systems, TITLES)}"
        )

    def _looped(self, clips: Sequence[Clip], camera: Mapping[str, Any]) -> ByClip:
        options, scores = self._options, {}
        run = measure(clips, {"model": options.model}, _LIVE_SECONDS, options.work, camera)
        for clip in clips:
            tracks = read_tracks(run.out / clip.name / "tracks.txt")
            whole = passes(tracks, clip, round(_LIVE_SECONDS * clip.fps))
            scores[clip.name] = mean_scores([all_scores(rows, clip) for rows in whole])
        return scores

    def _ours(self, settings: Mapping[str, Any]) -> ByClip:
        options = self._options
        prepare_model(str(options.model))
        starts = np.arange(options.starts) / options.starts
        score = partial(score_from, weights=options.model, settings=settings)
        with ProcessPoolExecutor(
            usable_cores(), get_context("spawn"), cv2.setNumThreads, (1,)
        ) as pool:
            runs = {c.name: [pool.submit(score, c, start) for start in starts] for c in self._clips}
            return {
                name: mean_scores([run.result() for run in each]) for name, each in runs.items()
            }

    def _trial(self, settings: Mapping[str, Any]) -> str:
        systems = {"AFSS": self._ours(settings)}
        return f"{_by_clip(systems, _COLUMNS | {'pixels': 'Pixels a second'})}\n{_by_set(systems)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser)
    sections = add_section_choice(parser, Bench)
    parser.add_argument("--more-clips", type=Path, default=SHARED / "more-clips")
    parser.add_argument("--names", nargs="+", metavar="CLIP")
    parser.add_argument("--starts", type=int, default=4, help="starting frames for each clip")
    parser.add_argument("--try", dest="trial", nargs="?", const="{}", metavar="SETTINGS")
    options = parser.parse_args()
    bench = Bench(options)
    if options.trial:
        print(bench._trial(yaml_reader().load(options.trial)))
        return
    for name in options.only:
        write_section(options.figures / "accuracy.md", name, getattr(bench, name)(), sections)


if __name__ == "__main__":
    main()
