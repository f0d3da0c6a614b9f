"""Reads MOTChallenge text, which counts frames and pixels from 1."""

import warnings
from pathlib import Path

import numpy as np

from afss.engine.errors import UsageError
from afss.engine.geometry import Array

_MAX_TRUTH_BYTES = 100_000_000


def read_mot(path: Path) -> Array:
    """Rows of `[frame, id, x1, y1, x2, y2]`, followed by the file's other columns."""
    try:
        # NumPy warns of an empty file, which is what a camera with no tracks leaves.
        with warnings.catch_warnings(action="ignore"), path.open(encoding="utf-8-sig") as file:
            rows = np.loadtxt(file, delimiter=",", ndmin=2)
        if not rows.size:
            return np.empty((0, 10))
        if rows.shape[1] < 6 or not np.isfinite(rows).all():
            raise ValueError
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise UsageError(f"{path} should hold lines of frame,id,left,top,width,height") from None
    rows[:, 2:4] -= 1
    rows[:, 4:6] += rows[:, 2:4]
    return rows


def read_truth(path: Path) -> Array:
    """Rows of `[frame, id, x1, y1, x2, y2]`, less those that the seventh column marks to ignore."""
    if path.is_file() and path.stat().st_size > _MAX_TRUTH_BYTES:
        raise UsageError(f"{path} is over the limit of 100 MB for ground truth")
    rows = read_mot(path)
    if not len(rows):
        raise UsageError(f"{path} holds no ground truth")
    return rows[rows[:, 6] != 0, :6] if rows.shape[1] > 6 else rows
