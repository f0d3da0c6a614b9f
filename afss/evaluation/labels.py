"""MOTChallenge ground truth, with what is not to be scored."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path

import numpy as np

from afss.engine.errors import UsageError
from afss.engine.geometry import Array, share_inside
from afss.evaluation.accuracy import Accuracy, score
from afss.evaluation.mot import read_mot, read_regions
from afss.evaluation.overlaps import MIN_OVERLAP, best_pairs, frame_overlaps

# MOT17's person on a vehicle, static person, distractor and reflection.
_DISTRACTOR_CLASSES = (2, 7, 8, 12)
_IGNORED_SHARE = 0.5


class Role(IntEnum):
    SCORED = 1
    UNSCORED = 0
    DISTRACTOR = -1
    """A box that is tracked on it is neither right nor wrong."""


@dataclass(frozen=True)
class Labels:
    rows: Array
    """`[frame, id, x1, y1, x2, y2, role]`"""
    ignored: Array
    """Boxes of the picture in which objects were left without labels."""

    @property
    def truth(self) -> Array:
        return self.rows[self.rows[:, 6] == Role.SCORED, :6]

    def between(self, first_frame: float, last_frame: float) -> "Labels":
        frames = self.rows[:, 0]
        return replace(self, rows=self.rows[(frames >= first_frame) & (frames <= last_frame)])

    def outside_ignored(self, tracks: Array) -> Array:
        return tracks[share_inside(tracks[:, 2:6], self.ignored) < _IGNORED_SHARE]

    def scorable(self, tracks: Array) -> Array:
        """The tracked boxes that are neither in an ignored region nor on a distractor."""
        tracks = self.outside_ignored(tracks)
        is_distractor, keep = self.rows[:, 6] == Role.DISTRACTOR, np.ones(len(tracks), bool)
        if is_distractor.any():
            for label_rows, rows, overlap in frame_overlaps(self.rows, tracks):
                labels, boxes = best_pairs(overlap * (overlap >= MIN_OVERLAP))
                keep[rows[boxes[is_distractor[label_rows[labels]]]]] = False
        return tracks[keep]

    def score(self, tracks: Array) -> Accuracy:
        return score(self.scorable(tracks), self.truth)


def read_labels(path: Path, ignore: Path | None = None, classes: Collection[int] = ()) -> Labels:
    """`NAME.ignore.txt` beside `NAME.gt.txt` is read too. `classes` are of the eighth column."""
    found = read_mot(path)
    if not len(found):
        raise UsageError(f"{path} holds no ground truth")
    # Columns that are left out mean a label of class 1 that is to be scored.
    flags, kinds = np.pad(found, ((0, 0), (0, 2)), constant_values=1)[:, 6:8].T
    roles = np.where(flags != 0, Role.SCORED, Role.UNSCORED)
    roles[(flags == 0) & np.isin(kinds, _DISTRACTOR_CLASSES)] = Role.DISTRACTOR
    if classes:
        roles[(flags != 0) & ~np.isin(kinds, list(classes))] = Role.UNSCORED
    if not (roles == Role.SCORED).any():
        held = ", ".join(f"{kind:g}" for kind in np.unique(kinds[flags != 0])[:20])
        cause = f"its classes are {held}" if held else "its seventh column is always 0"
        raise UsageError(f"{path} has no label to score: {cause}")
    beside = path.with_name(f"{stem_of(path)}.ignore.txt")
    ignore = ignore or (beside if beside.exists() else None)
    regions = read_regions(ignore) if ignore else np.empty((0, 4))
    return Labels(np.column_stack([found[:, :6], roles]), regions)


def stem_of(path: Path) -> str:
    """`NAME` of `NAME.gt.txt`."""
    return path.stem[: -len(".gt")] if path.stem.lower().endswith(".gt") else path.stem
