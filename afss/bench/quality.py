"""Scores a stretch of a looping camera against a reference for one pass."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from afss.engine.geometry import Array
from afss.evaluation.accuracy import score
from afss.evaluation.agreement import found_tracks
from afss.evaluation.labels import Labels


class Comparison(NamedTuple):
    """Rows of one camera, on the same frame numbers."""

    tracks: Array
    reference: Array
    fps: float


def unrolled(rows: Array, frames: Sequence[int], period: int) -> Array:
    """The rows of one pass, at the given frames of a loop. Each pass has IDs of its own."""
    id_step = rows[:, 1].max(initial=0) + 1
    passes = range((min(frames) - 1) // period, (max(frames) - 1) // period + 1)
    others = (0,) * (rows.shape[1] - 2)
    looped = np.concatenate([np.add(rows, (n * period, n * id_step, *others)) for n in passes])
    return looped[np.isin(looped[:, 0], frames)]


def with_truth(tracks: Array, labels: Labels) -> Comparison:
    return Comparison(labels.scorable(tracks), labels.truth, fps=0)


def agreement(comparisons: Sequence[Comparison]) -> float | None:
    """In percent, over the tracks of all cameras. None if the reference has no lasting track."""
    found, wanted = _total(found_tracks(c.reference, c.tracks, c.fps) for c in comparisons)
    confirmed, given = _total(found_tracks(c.tracks, c.reference, c.fps) for c in comparisons)
    return 100 * min(found / wanted, confirmed / given if given else 1) if wanted else None


def mota(comparisons: Sequence[Comparison]) -> float | None:
    """In percent, over the boxes of all cameras. None if the truth has none."""
    scores = [score(c.tracks, c.reference) for c in comparisons]
    errors = sum(s.false_positives + s.misses + s.switches for s in scores)
    boxes = sum(len(c.reference) for c in comparisons)
    return 100 * (1 - errors / boxes) if boxes else None


def _total(pairs: Iterable[tuple[int, int]]) -> tuple[int, int]:
    parts, wholes = zip(*pairs, strict=True)
    return int(sum(parts)), int(sum(wholes))
