"""Compares the policy trained on the reward with the cloned one and the default, at equal CPU.

Usage: `python -m benchmarks.reward`
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

import cv2
import numpy as np

from afss.config.cameras import plan_cameras
from afss.config.loading import load_config
from afss.engine.capture.sampler import Sampler
from afss.engine.detectors.model import Model
from afss.engine.detectors.store import prepare_model
from afss.engine.geometry import Array
from afss.engine.inline import run_inline
from afss.engine.interfaces import Detector
from afss.engine.video.decoding import DecodedFrame
from afss.engine.video.files import open_recording
from afss.evaluation.accuracy import track_rows
from afss.evaluation.agreement import found_tracks
from afss.results.frames import frame_results
from benchmarks.clips import Clip, find_sets
from benchmarks.measure import add_common_arguments, table, write_section
from benchmarks.peers import STOCK, PeerRunner
from benchmarks.scoring import Scores, against_truth

_TRAINED_ON = ("room", "driveway")
_TRAINED_REFRESH = 12
_METRICS = ("HOTA", "MOTA", "agreement")


class Point(NamedTuple):
    family: str
    label: str
    settings: dict[str, Any]
    input_size: int = 640


def _by_need(family: str, policy: str) -> list[Point]:
    """The third is the `balanced` preset."""
    efforts = ((0.7, 19, 12), (1.1, 22, 10), (1.5, 26, 6), (2.1, 31, 4))
    return [
        Point(
            family,
            f"rate {rate}, {pixels} px, survey {survey} s",
            {
                "policy": {
                    "type": policy,
                    "rate": rate,
                    "object_pixels": pixels,
                    "survey_seconds": survey,
                }
            },
        )
        for rate, pixels, survey in efforts
    ]


def _cloned(size: int, refresh: int, interval: float) -> Point:
    """With the default's INT8, flow, tracker and smoother, which the paper's presets lack."""
    policy = {"type": "mlp", "refresh": refresh}
    settings = {"estimator": "difference", "policy": policy, "sample_interval": interval}
    family = "Cloned" if refresh == _TRAINED_REFRESH else "Cloned, short refresh"
    return Point(family, f"{size} px, refresh {refresh}, samples {interval} s", settings, size)


POINTS = [
    *_by_need("Reward", "reward"),
    *_by_need("Default", "need"),
    _cloned(320, _TRAINED_REFRESH, 0.5),
    _cloned(320, _TRAINED_REFRESH, 0.27),
    _cloned(448, _TRAINED_REFRESH, 0.27),
    _cloned(320, _TRAINED_REFRESH, 0.135),
    _cloned(448, _TRAINED_REFRESH, 0.135),
    # A refresh this short overrules the network so often that it is nearly a fixed rate.
    _cloned(320, 2, 0.5),
    _cloned(448, 2, 0.5),
    _cloned(448, 2, 0.27),
]
FAMILIES = tuple(dict.fromkeys(point.family for point in POINTS))


def trial(
    point: Point,
    clip: Clip,
    classes: Sequence[str],
    frames: Sequence[DecodedFrame],
    model: Model,
    detector: Detector,
) -> tuple[float, Array]:
    """CPU milliseconds for each second of video, decoding left out, and the tracks."""
    (plan,) = plan_cameras(load_config(None, [clip.path], classes=list(classes), **point.settings))
    camera, sizes = plan.for_model(model), replace(model.sizes, long_side=point.input_size)
    for width, height in sizes.for_picture(clip.size):
        # The first use of a size compiles it.
        detector.detect(np.zeros((height, width, 3), np.uint8))
    started = time.process_time()
    runs = Sampler(camera, sizes.long_side).batches(frames)
    outcomes = list(run_inline(camera, runs, detector, sizes))
    cost = 1000 * (time.process_time() - started) / clip.seconds
    results = [r for each in outcomes for r in frame_results("", each.tracked, model.classes)]
    return cost, track_rows(results)


def _agreement(tracks: Array, reference: Array, clip: Clip) -> float:
    """The lesser of the shares of each one's tracks that the other finds, in percent."""
    counts = found_tracks(reference, tracks, clip.fps), found_tracks(tracks, reference, clip.fps)
    return min(100 * found / total if total else 100.0 for found, total in counts)


def at_cost(scores: Sequence[Scores], cost: float, metric: str) -> float:
    """The most that these points, or a mix of two of them, reach with no more CPU than `cost`."""
    reached = [score[metric] for score in scores if score["CPU"] <= cost]
    reached += [
        float(np.interp(cost, (low["CPU"], high["CPU"]), (low[metric], high[metric])))
        for low in scores
        for high in scores
        if low["CPU"] < cost < high["CPU"]
    ]
    return max(reached)


def report(measured: Sequence[Scores], clips: Sequence[Clip], decoding: float) -> str:
    families = {
        family: [s for point, s in zip(POINTS, measured, strict=True) if point.family == family]
        for family in FAMILIES
    }
    least = max(min(score["CPU"] for score in scores) for scores in families.values())
    most = min(max(score["CPU"] for score in scores) for scores in families.values())
    equal = []
    for cost in np.linspace(least, max(least, most), 3).tolist():
        for family, scores in families.items():
            reached = (f"{at_cost(scores, cost, metric):.1f}" for metric in _METRICS)
            equal.append([f"{cost:.1f}", family, *reached])
    each = [
        [point.family, point.label, *(f"{score[key]:.1f}" for key in ("CPU", *_METRICS))]
        for point, score in zip(POINTS, measured, strict=True)
    ]
    return (
        "The policies at equal CPU\n\n"
        f"CPU is in ms per video second, in one process, without the {decoding:.1f} ms of decoding "
        f"that all share. It is a mean over {_names(clips)}. HOTA and MOTA are against ground "
        f"truth. For {_names(clip for clip in clips if not clip.truth)}, which have none, "
        "agreement is with the stock peer's tracks (model-labelled).\n\n"
        + table(["CPU", "Policy", *_METRICS], equal)
        + "\nEach of those is read from the best line between two of these measured points:\n\n"
        + table(["Policy", "Settings", "CPU", *_METRICS], each)
    )


def _names(clips: Iterable[Clip]) -> str:
    return ", ".join(f"`{clip.name}`" for clip in clips)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    model, peers = prepare_model(str(arguments.model)), PeerRunner(arguments.model, arguments.work)
    detector, decoding = model.load(), []
    clips = {
        clip: clip_set.classes
        for clip_set in find_sets(arguments.clips).values()
        for clip in clip_set.clips
        if clip.name not in _TRAINED_ON
    }
    figures: list[dict[str, list[float]]] = [defaultdict(list) for _ in POINTS]
    for clip, classes in clips.items():
        reference = None if clip.truth else peers.tracks(STOCK, clip, classes)
        started = time.process_time()
        frames = list(open_recording(clip.path, fast=None).frames())
        decoding.append(1000 * (time.process_time() - started) / clip.seconds)
        for point, values in zip(POINTS, figures, strict=True):
            cost, tracks = trial(point, clip, classes, frames, model, detector)
            scores = (
                against_truth(tracks, clip)
                if reference is None
                else {"agreement": _agreement(tracks, reference, clip)}
            )
            for name, value in {"CPU": cost, **scores}.items():
                values[name].append(value)
        del frames
    measured = [{name: fmean(values) for name, values in each.items()} for each in figures]
    text = report(measured, list(clips), fmean(decoding))
    write_section(arguments.figures / "reward.md", "equal_cpu", text, ["equal_cpu"])


if __name__ == "__main__":
    main()
