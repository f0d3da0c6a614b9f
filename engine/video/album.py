"""Keeps recent pictures until their results are final, for snapshots and previews."""

from collections import deque
from typing import NamedTuple

import cv2

from afss.engine.analytics.layout import Occurrence
from afss.engine.geometry import Array, Size
from afss.engine.records import Settled
from afss.engine.video.runs import Run, Sample

_SNAPSHOT_LONG_SIDE = _PREVIEW_LONG_SIDE = 640
_MAX_PICTURES = 64
_MARKER_BGR = (60, 220, 255)


class Preview(NamedTuple):
    frame: int
    size: Size
    jpeg: bytes


class Album:
    def __init__(self) -> None:
        self._samples: deque[Sample] = deque(maxlen=_MAX_PICTURES)

    def add(self, run: Run) -> None:
        self._samples.extend(run.samples)

    def snapshot(self, occurrence: Occurrence) -> bytes | None:
        """The nearest picture with the object marked. None if it left the picture long ago."""
        moment = occurrence.moment
        sample = min(self._samples, key=lambda s: abs(s.seen.time - moment.time), default=None)
        if sample is None or abs(sample.seen.time - moment.time) > 0.5:
            return None
        image = sample.picture.bgr(min(_SNAPSHOT_LONG_SIDE, max(moment.size)))
        x1, y1, x2, y2 = (round(edge * image.shape[1] / moment.size[0]) for edge in occurrence.box)
        cv2.rectangle(image, (x1, y1), (x2, y2), _MARKER_BGR, 2)
        return _jpeg(image)

    def preview(self, settled: Settled) -> Preview | None:
        """The latest picture whose result is among these."""
        numbers = {moment.number for moment in settled.moments}
        sample = next((s for s in reversed(self._samples) if s.number in numbers), None)
        if sample is None:
            return None
        size = sample.picture.size
        image = sample.picture.bgr(min(_PREVIEW_LONG_SIDE, max(size)))
        return Preview(sample.number, size, _jpeg(image))

    def forget(self, settled: Settled) -> None:
        """Drop the pictures that no later result can need."""
        while settled.moments and self._samples:
            if self._samples[0].seen.time >= settled.moments[-1].time - 1:
                break
            self._samples.popleft()


def _jpeg(image: Array) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()
