"""Reads MOTChallenge text, which counts frames and pixels from 1."""

import warnings
from pathlib import Path

import numpy as np

from afss.engine.errors import UsageError
from afss.engine.geometry import Array

MAX_FILE_BYTES = 200_000_000
_SEPARATORS = str.maketrans(",;", "  ")


def read_mot(path: Path) -> Array:
    """Rows of `[frame, id, x1, y1, x2, y2]`, followed by the file's other columns."""
    rows = _read_table(path, "frame,id,left,top,width,height")
    rows[:, 2:6] = _as_corners(rows[:, 2:6], path)
    keys, uses = np.unique(rows[:, :2], axis=0, return_counts=True)
    if len(repeated := keys[uses > 1]):
        raise UsageError(f"{path} has ID {repeated[0, 1]:g} twice in frame {repeated[0, 0]:g}")
    return rows


def read_regions(path: Path) -> Array:
    """Rows of `[x1, y1, x2, y2]`."""
    return _as_corners(_read_table(path, "left,top,width,height")[:, :4], path)


def require_scorable_size(path: Path) -> None:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UsageError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**6} MB for scoring")


def _as_corners(boxes: Array, path: Path) -> Array:
    if (boxes[:, 2:] < 0).any():
        raise UsageError(f"{path} has a box with a negative width or height")
    return np.column_stack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]) - 1


def _read_table(path: Path, columns: str) -> Array:
    width = len(columns.split(","))
    try:
        require_scorable_size(path)
        # NumPy warns of an empty file, which is what a camera with no tracks leaves.
        with warnings.catch_warnings(action="ignore"), path.open(encoding="utf-8-sig") as file:
            rows = np.loadtxt(map(_spaced, file), ndmin=2)
        if not rows.size:
            return np.empty((0, width))
        if rows.shape[1] < width or not np.isfinite(rows).all():
            raise ValueError
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text") from None
    except ValueError:
        raise UsageError(f"{path} should hold lines of {columns}, as numbers only") from None
    return rows


def _spaced(line: str) -> str:
    """Where semicolons or tabs separate the columns, a comma is a decimal point."""
    if ";" in line or ("\t" in line and ",\t" not in line):
        line = line.replace(",", ".")
    return line.translate(_SEPARATORS)
