"""Scores clips and their loops, with the code of `afss eval`."""

from collections.abc import Sequence

import numpy as np

from afss.engine.geometry import Array
from afss.evaluation.report import Footage, evaluate
from benchmarks.clips import Clip

Scores = dict[str, float]
TITLES = {"hota": "HOTA", "mota": "MOTA", "idf1": "IDF1", "count_error": "Count error"}


def passes(tracks: Array, clip: Clip, frames: int) -> list[Array]:
    """Each whole pass of a looped clip, with frames counted from 1. A clip that was cut has one."""
    whole, period = [], clip.pre_roll + clip.frames
    for start in range(clip.pre_roll, max(frames - clip.frames, clip.pre_roll) + 1, period):
        rows = tracks[(tracks[:, 0] > start) & (tracks[:, 0] <= start + clip.frames)]
        whole.append(rows - (start, 0, 0, 0, 0, 0))
    return whole


def all_scores(tracks: Array, clip: Clip, first: int = 1, last: float = np.inf) -> Scores:
    """What `afss eval` gives for these frames. What is unknown is NaN."""
    tracks = tracks[(tracks[:, 0] >= first) & (tracks[:, 0] <= last)]
    labels = clip.labels.between(first, min(last, clip.frames))
    scores = evaluate(tracks, labels, Footage(clip.size, clip.fps, first))
    return {name: np.nan if score is None else score for name, score in scores.items()}


def against_truth(tracks: Array, clip: Clip, frames: float = np.inf) -> Scores:
    """The main scores in percent, by their titles, over the first `frames`."""
    scores = all_scores(tracks, clip, last=frames)
    return {title: scores[name] for name, title in TITLES.items()}


def mean_scores(scores: Sequence[Scores]) -> Scores:
    return {name: float(np.mean([score[name] for score in scores])) for name in scores[0]}
