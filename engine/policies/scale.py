"""How closely a camera must look, which it finds out with no labels.

A zoom is the length that the picture's long side has in the detector's input.
"""

from collections.abc import Sequence
from math import inf

import numpy as np

from afss.engine.geometry import Array, Size, share_inside
from afss.engine.records import PassRecord

# Small objects may ask for this share of the source's own pixels, where that is more than the
# model's input. Raise it to follow smaller objects in a large picture, at its square in cost.
_SOURCE_SHARE = 0.5
# Missed objects may raise the zoom up to this many times the source's pixels, and to the greater
# of these multiples of the model's input and of the source. Raise them to spend more on a crowd.
_MAX_ENLARGEMENT, _MAX_INPUT_MULTIPLE, _MAX_SOURCE_SHARE = 1.35, 2.0, 0.63
# A full scan looks this many times as closely as the least zoom. Raise it to adapt in fewer steps.
_STEP = 1.4
# A detection counts as a share of an object between these scores, so that one does not tip it.
_DOUBTFUL_SCORE, _CERTAIN_SCORE = 0.2, 0.5
# The zoom rises if a cheap pass misses this many of a full scan's objects. In a crowd, where the
# unseen also break the tracks of the rest, this share is enough. Raise them to spend less.
_MISSED_OBJECTS, _MISSED_CROWD_SHARE = 5.0, 0.05
# A crowd has this many detections, however weak, and this many objects. Raise them to spend less
# on smaller ones.
_CROWD_DETECTIONS, _CROWD_OBJECTS = 22, 12.0
# It falls by this factor if under half as many are missed. Raise it to fall sooner.
_FALL = 1.1
# A cheap pass and a full scan up to this far apart show the same objects.
_SAME_SCENE_SECONDS = 1.0
# Every so many full scans use all the zoom that small objects may ask for. Raise it to spend less
# on large pictures, and to find small objects that stand still later.
_SCANS_PER_DEEP_SCAN = 10


class ScaleTuner:
    """Raises the least zoom of all passes while full scans find what the cheap ones miss."""

    def __init__(self, input_size: float = inf, may_magnify: bool = False) -> None:
        self._input_size, self._may_magnify = input_size, may_magnify
        self.least_zoom = 0.0
        self.wants_scan = False
        """Objects were missed, and another full scan would say whether they still are."""
        self._scans, self._has_missed = 0, False
        self._scan_zooms: dict[float, float] = {}
        self._scan: tuple[PassRecord, float] | None = None
        self._cheap: PassRecord | None = None

    def max_zoom(self, size: Size) -> float:
        """For a cheap pass."""
        for_small_objects = min(_SOURCE_SHARE * max(size), self._limit(size))
        return max(self._input_size, for_small_objects, self.least_zoom)

    def _limit(self, size: Size) -> float:
        if not self._may_magnify:
            return self._input_size
        useful = max(_MAX_INPUT_MULTIPLE * self._input_size, _MAX_SOURCE_SHARE * max(size))
        return max(self._input_size, min(useful, _MAX_ENLARGEMENT * max(size)))

    def start_scan(self, time: float, size: Size, tracks_zoom: float, is_busy: bool) -> float:
        """The zoom of a full scan. `tracks_zoom` is what the smallest tracked object needs."""
        is_deep = self._scans % _SCANS_PER_DEEP_SCAN == 0 and not is_busy
        self._scans += 1
        zoom = min(inf if is_deep else tracks_zoom, self.max_zoom(size))
        zoom = max(zoom, self._input_size, min(_STEP * self.least_zoom, self._limit(size)))
        self._scan_zooms[time], self.wants_scan = zoom, False
        return zoom

    def learn(self, passes: Sequence[PassRecord]) -> None:
        """Take all the passes since the last call."""
        for record in passes:
            if record.time in self._scan_zooms:
                self._scan = record, self._scan_zooms[record.time]
            else:
                self._cheap = record
            scan, cheap = self._scan, self._cheap
            if scan and cheap and abs(scan[0].time - cheap.time) <= _SAME_SCENE_SECONDS:
                self._compare(*scan, cheap)
                self._scan = self._cheap = None
        self._scan_zooms = {}

    def _compare(self, scan: PassRecord, scan_zoom: float, cheap: PassRecord) -> None:
        scores = scan.scores[share_inside(scan.boxes, cheap.regions) > 0.9]
        there = _objects(scores)
        missed = there - _objects(cheap.scores)
        is_crowd = len(scores) >= _CROWD_DETECTIONS and there >= _CROWD_OBJECTS
        tolerated = _MISSED_CROWD_SHARE * there if is_crowd else _MISSED_OBJECTS
        had_missed, self._has_missed = self._has_missed, missed >= tolerated
        if self._has_missed and self.least_zoom < scan_zoom < inf:
            self.wants_scan = True
            # A few objects come and go between any two frames, so they must be missed twice.
            if is_crowd or had_missed:
                self.least_zoom = scan_zoom
        elif missed < tolerated / 2 and not is_crowd:
            self.least_zoom /= _FALL


def _objects(scores: Array) -> float:
    return float(np.interp(scores, (_DOUBTFUL_SCORE, _CERTAIN_SCORE), (0, 1)).sum())
