"""The default warper: sparse optical flow inside each box."""

from math import inf

import cv2
import numpy as np

from afss.engine.geometry import Array, areas, cell_counts, extents, iou, to_cells
from afss.engine.records import Look, Motion, Observation

# Points keep to the middle and the upper part of a box: its rim is background, and legs swing.
_SPOTS = np.array([(x, y) for y in (0.18, 0.33, 0.48, 0.63) for x in (0.37, 0.63)])
_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.05)
# After a longer gap, earlier velocities are forgotten. Raise it to keep them as the first guess.
_MAX_GAP_SECONDS = 1.05
# How long a box is followed after a pass has missed it, and with no pass over it. Raise them to
# follow hidden objects for longer, along with what hides them.
_KEEP_UNSEEN_SECONDS, _KEEP_UNCHECKED_SECONDS = 1.0, 60
# Weaker detections are not followed. Raise it to save work on them.
_MIN_SCORE = 0.15
# With the first IoU, a new box takes over an old one's velocity, and with the second its place.
# Raise them to keep more boxes apart.
_INHERITING_IOU, _REPLACING_IOU = 0.3, 0.45
# The share of a box's points that must agree for its step to be the next guess, and for flow not
# to count as lost. Raise them to trust flow less.
_GUESSING_QUALITY, _MIN_QUALITY = 0.3, 0.4
# A point agrees within these pixels, plus these shares of the box's width and of its step. Raise
# them to rate flow on a deforming object higher.
_AGREEMENT_PIXELS, _AGREEMENT_WIDTH_SHARE, _AGREEMENT_STEP_SHARE = 0.6, 0.04, 0.15
# In grey levels between a point's two patches. Raise it to call flow lost less often.
_MAX_MISMATCH = 18.0
# A lost box up to this many pixels is searched for this many pixels around. Raise them to recover
# larger and faster objects, at more cost.
_MAX_SEARCHED_SIDE, _SEARCH_PIXELS = 52, 24
# The correlation that the search needs. Raise it for fewer wrong matches.
_MIN_LIKENESS = 0.6
# As a share of its size in one step. Raise it to let a box grow or shrink faster.
_MAX_GROWTH = 0.08
# The spread of points, in pixels, at which their change of scale is half believed. Raise it to
# keep the size of small boxes steadier.
_SCALE_TRUST_SPREAD = 12.0


class FlowWarper:
    """Follows each detection with Lucas-Kanade points, and measures its shift and its growth."""

    long_side = 256

    def __init__(self) -> None:
        self._luma = np.empty((0, 0), np.uint8)
        self._time = -inf
        self._tags: Array = np.empty(0, np.int64)
        # In pixels of the grey image, which keeps its size when the resolution changes.
        self._boxes: Array = np.empty((0, 4))
        self._velocities: Array = np.empty((0, 4))
        self._anchored_at: Array = np.empty(0)

    def warp(self, luma: Array, seen: Observation) -> Motion | None:
        previous, self._luma = self._luma, luma
        elapsed, self._time = seen.time - self._time, seen.time
        if seen.cut or previous.shape != luma.shape:
            self._keep(np.zeros(len(self._tags), bool))
        if not len(self._tags) or elapsed <= 0:
            return None
        if elapsed > _MAX_GAP_SECONDS:
            # Only frames with no movement were left out, so the change happened just now.
            self._velocities[:] = 0
        moving = np.ones(len(self._tags), bool)
        if seen.change is not None and seen.shift == (0, 0):
            cells = to_cells(self._boxes, luma.shape[::-1], seen.change)
            moving = cell_counts(cells, seen.change) > 0
        self._velocities[~moving] = 0
        if not moving.any():
            return None
        scale = max(luma.shape) / max(seen.size)
        guess = self._velocities[moving] * elapsed
        steps, quality = _follow(previous, luma, self._boxes[moving], guess)
        self._boxes[moving] += steps
        self._velocities[moving] = steps * (quality[:, None] > _GUESSING_QUALITY) / elapsed
        return Motion(self._tags[moving], steps / (scale * elapsed), quality)

    def anchor(self, luma: Array, seen: Observation, look: Look) -> None:
        worthy = look.detections.scores >= _MIN_SCORE
        boxes = look.detections.boxes[worthy] * (max(luma.shape) / max(seen.size))
        velocities = np.zeros_like(boxes)
        outlives = np.ones(len(self._tags), bool)
        if len(boxes) and len(self._tags):
            overlap = iou(boxes, self._boxes)
            velocities = self._velocities[overlap.argmax(axis=1)]
            velocities *= overlap.max(axis=1, keepdims=True) > _INHERITING_IOU
            outlives = overlap.max(axis=0) < _REPLACING_IOU
        regions = look.regions * (max(luma.shape) / max(seen.size))
        expired = seen.time - self._anchored_at > _KEEP_UNSEEN_SECONDS
        if expired.any():
            centres = (self._boxes[:, None, :2] + self._boxes[:, None, 2:]) / 2
            held = ((centres > regions[:, :2]) & (centres < regions[:, 2:])).all(axis=2).any(axis=1)
            outlives &= ~(expired & (held | self._velocities.any(axis=1)))
        self._keep(
            outlives
            & (seen.time - self._anchored_at < _KEEP_UNCHECKED_SECONDS)
            & (areas(self._boxes) > 0)
        )
        self._tags = np.concatenate([self._tags, look.tags[worthy]])
        self._boxes = np.concatenate([self._boxes, boxes])
        self._velocities = np.concatenate([self._velocities, velocities])
        self._anchored_at = np.concatenate([self._anchored_at, np.full(len(boxes), seen.time)])

    def _keep(self, rows: Array) -> None:
        self._tags, self._boxes = self._tags[rows], self._boxes[rows]
        self._velocities, self._anchored_at = self._velocities[rows], self._anchored_at[rows]


def _median(values: Array) -> Array:
    """Over the points of each box. `np.median` takes several times as long on so few."""
    ordered = np.sort(values, axis=1)
    middle = values.shape[1] // 2
    return (ordered[:, middle - 1] + ordered[:, middle]) / 2


def _follow(before: Array, after: Array, boxes: Array, guess: Array) -> tuple[Array, Array]:
    """Each box's step as `[dx1, dy1, dx2, dy2]`, and the share of its points that agree."""
    sizes = extents(boxes)
    points = (boxes[:, None, :2] + _SPOTS * sizes[:, None]).astype(np.float32)
    expected = points + ((guess[:, None, :2] + guess[:, None, 2:]) / 2).astype(np.float32)
    landed, found, mismatch = cv2.calcOpticalFlowPyrLK(
        before,
        after,
        points.reshape(-1, 2),
        expected.reshape(-1, 2),
        winSize=(8, 8),
        maxLevel=2,
        criteria=_CRITERIA,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    flow = landed.reshape(points.shape) - points
    shift = _median(flow)
    residual = flow - shift[:, None]
    tolerance = (
        _AGREEMENT_PIXELS
        + _AGREEMENT_WIDTH_SHARE * sizes[:, :1]
        + _AGREEMENT_STEP_SHARE * np.abs(shift).sum(axis=1, keepdims=True)
    )
    agrees = (np.abs(residual).sum(axis=2) < tolerance) & (found.reshape(len(boxes), -1) > 0)

    offsets = (_SPOTS - _SPOTS.mean(axis=0)) * sizes[:, None] * agrees[..., None]
    spread = (offsets * offsets).sum(axis=(1, 2)) + len(_SPOTS) * _SCALE_TRUST_SPREAD**2
    growth = ((offsets * residual).sum(axis=(1, 2)) / spread).clip(-_MAX_GROWTH, _MAX_GROWTH)
    quality = agrees.sum(axis=1) / len(_SPOTS)
    is_lost = (_median(mismatch.reshape(len(boxes), -1)) > _MAX_MISMATCH) | (quality < _MIN_QUALITY)
    for index in np.flatnonzero(is_lost & (sizes.max(axis=1) <= _MAX_SEARCHED_SIDE)):
        if match := _search(before, after, boxes[index]):
            shift[index], quality[index], growth[index] = *match, 0
    swell = growth[:, None] * sizes / 2
    return np.concatenate([shift - swell, shift + swell], axis=1), quality


def _search(before: Array, after: Array, box: Array) -> tuple[tuple[int, int], float] | None:
    """Find a small object that moved further than flow can follow: its shift and the likeness."""
    x1, y1, x2, y2 = box.tolist()
    inset_x, inset_y = (x2 - x1) / 8, (y2 - y1) / 8
    x1, y1 = max(round(x1 + inset_x), 0), max(round(y1 + inset_y), 0)
    patch = before[y1 : max(round(y2 - inset_y), 0), x1 : max(round(x2 - inset_x), 0)]
    if min(patch.shape) < 5:
        return None
    left, top = max(x1 - _SEARCH_PIXELS, 0), max(y1 - _SEARCH_PIXELS, 0)
    bottom, right = y1 + patch.shape[0] + _SEARCH_PIXELS, x1 + patch.shape[1] + _SEARCH_PIXELS
    likeness = cv2.matchTemplate(after[top:bottom, left:right], patch, cv2.TM_CCOEFF_NORMED)
    _, best, _, (x, y) = cv2.minMaxLoc(likeness)
    return ((left + x - x1, top + y - y1), best) if best >= _MIN_LIKENESS else None
