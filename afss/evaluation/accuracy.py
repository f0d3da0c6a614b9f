"""HOTA, MOTA and IDF1 as TrackEval defines them, on rows of `[frame, id, x1, y1, x2, y2]`.

TrackEval itself needs the build of OpenCV that clashes with ours. A test holds the two equal.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, eye_array, hstack
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from afss.engine.geometry import Array
from afss.evaluation.overlaps import MIN_OVERLAP, FrameOverlap, best_pairs, frame_overlaps
from afss.results.frames import FrameResult

_HOTA_OVERLAPS = np.arange(0.05, 0.99, 0.05) - 1e-9
# A pair that matched in the frame before is kept, whatever overlaps better.
_CONTINUITY_GAIN = 1000


class Accuracy(NamedTuple):
    """The first four are shares, of which 1 is perfect. The rest are counted at IoU 0.5."""

    hota: float
    mota: float
    idf1: float
    motp: float
    """The mean IoU of matched boxes."""
    false_positives: int
    misses: int
    switches: int
    """How often an object's ID changed."""
    broken: int
    """How often an object went on under an ID that no object had had."""
    swapped: int
    """How often an ID passed from one object to another."""


def track_rows(results: Iterable[FrameResult]) -> Array:
    """One camera's results as rows."""
    rows = [(result.frame, track.id, *track.box) for result in results for track in result.tracks]
    return np.array(rows, float).reshape(-1, 6)


def score(tracks: Array, truth: Array) -> Accuracy:
    """Boxes match whatever their class. With no truth, only no tracks is perfect."""
    if not len(truth):
        perfect = float(not len(tracks))
        return Accuracy(perfect, perfect, perfect, perfect, len(tracks), 0, 0, 0, 0)
    frames = list(frame_overlaps(truth, tracks))
    if not frames:
        return Accuracy(0, -len(tracks) / len(truth), 0, 0, len(tracks), len(truth), 0, 0, 0)
    object_ids, track_ids = (np.unique(r[:, 1], return_inverse=True)[1] for r in (truth, tracks))
    pairs = _Pairs(frames, object_ids, track_ids)
    overlaps, changes = _clear_matches(frames, object_ids, track_ids)
    false_positives, misses = len(tracks) - len(overlaps), len(truth) - len(overlaps)
    return Accuracy(
        pairs.hota(),
        1 - (false_positives + misses + changes["switches"]) / len(truth),
        2 * pairs.identity_matches() / (len(truth) + len(tracks)),
        float(np.mean(overlaps)) if overlaps else 0.0,
        false_positives,
        misses,
        changes["switches"],
        changes["broken"],
        changes["swapped"],
    )


def _clear_matches(
    frames: list[FrameOverlap], object_ids: Array, track_ids: Array
) -> tuple[list[float], Counter[str]]:
    """The IoU of each match, and the changes of ID by kind."""
    overlaps: list[float] = []
    changes = Counter[str]()
    previous: dict[int, int] = {}
    last_track: dict[int, int] = {}
    last_object: dict[int, int] = {}
    for truth_rows, rows, overlap in frames:
        objects, tracks = object_ids[truth_rows], track_ids[rows]
        continues = (
            np.array([previous.get(each, -1) for each in objects.tolist()])[:, None] == tracks
        )
        matches = best_pairs((overlap + _CONTINUITY_GAIN * continues) * (overlap >= MIN_OVERLAP))
        overlaps += overlap[matches].tolist()
        previous = dict(zip(objects[matches[0]].tolist(), tracks[matches[1]].tolist(), strict=True))
        for object_id, track_id in previous.items():
            is_switch = last_track.get(object_id, track_id) != track_id
            changes["switches"] += is_switch
            changes["broken"] += is_switch and track_id not in last_object
            changes["swapped"] += last_object.get(track_id, object_id) != object_id
            last_track[object_id], last_object[track_id] = track_id, object_id
    return overlaps, changes


class _Pairs:
    """The pairs of an object and a track that ever overlap. A table of all would not fit a day."""

    def __init__(self, frames: list[FrameOverlap], object_ids: Array, track_ids: Array) -> None:
        self._frames, self._box_count = frames, len(object_ids) + len(track_ids)
        track_count = int(track_ids.max()) + 1
        keys, overlaps, shares = [], [], []
        for truth_rows, rows, overlap in frames:
            touch = overlap > 0
            keys.append((object_ids[truth_rows, None] * track_count + track_ids[rows])[touch])
            overlaps.append(overlap[touch])
            rivals = overlap.sum(axis=0) + overlap.sum(axis=1, keepdims=True) - overlap
            shares.append(overlap[touch] / rivals[touch])
        self._overlaps = np.concatenate(overlaps)
        unique, self._pair_of_overlap = np.unique(np.concatenate(keys), return_inverse=True)
        self._objects, self._tracks = np.divmod(unique, track_count)
        self._lengths = (
            np.bincount(object_ids)[self._objects] + np.bincount(track_ids)[self._tracks]
        )
        shared = np.bincount(self._pair_of_overlap, np.concatenate(shares))
        self._alignment = shared / (self._lengths - shared)

    def hota(self) -> float:
        matched, start = [], 0
        all_gains = self._alignment[self._pair_of_overlap] * self._overlaps
        for frame in self._frames:
            touch = frame.overlap > 0
            places, gains = np.zeros(touch.shape, np.intp), np.zeros(touch.shape)
            end = start + int(touch.sum())
            places[touch], gains[touch] = np.arange(start, end), all_gains[start:end]
            matched.append(places[best_pairs(gains)])
            start = end
        matches, scores = np.concatenate(matched), []
        for least in _HOTA_OVERLAPS:
            hits = self._counts(matches[self._overlaps[matches] >= least])
            association = (hits * hits / (self._lengths - hits)).sum()
            scores.append(np.sqrt(association / (self._box_count - hits.sum())))
        return float(np.mean(scores))

    def identity_matches(self) -> int:
        """The most boxes that match when each object keeps to one track."""
        hits = self._counts(np.flatnonzero(self._overlaps >= MIN_OVERLAP))
        if not hits.any():
            return 0
        # The solver pairs every row and takes 0 for no edge, so each object gets a spare worth 1.
        gains = coo_array((hits + 1.0, (self._objects, self._tracks)))
        gains = hstack([gains, eye_array(gains.shape[0])], format="csr")
        rows, columns = min_weight_full_bipartite_matching(gains, maximize=True)
        return round(gains[rows, columns].sum()) - len(rows)

    def _counts(self, overlaps: Array) -> Array:
        return np.bincount(self._pair_of_overlap[overlaps], minlength=len(self._lengths))
