"""Keeps recent pictures until their results are final, for snapshots and previews."""

from collections import deque
from itertools import islice
from typing import NamedTuple

import cv2

from afss.engine.capture.batch import FrameBatch, Sample
from afss.engine.counting.layout import TrackEvent
from afss.engine.geometry import Array, Size
from afss.engine.records import FrameInfo, TrackedFrames

_SNAPSHOT_LONG_SIDE = _PREVIEW_LONG_SIDE = 640
_MAX_PICTURES = 64
_MAX_LAST_SIGHTINGS = 16
_MAX_MISMATCH_SECONDS = 0.5
_MARKER_BGR = (60, 220, 255)


class Preview(NamedTuple):
    frame: int
    size: Size
    jpeg: bytes


class SnapshotBuffer:
    def __init__(self) -> None:
        self._samples: list[Sample] = []
        self._last_sightings: deque[Sample] = deque(maxlen=_MAX_LAST_SIGHTINGS)
        """Pictures in which a track was last seen, as its end is known only seconds later."""
        self._in_view: tuple[FrameInfo, set[int]] | None = None

    def add(self, batch: FrameBatch) -> None:
        samples = self._samples
        samples += batch.samples
        # The oldest are needed first, so a long delay thins them all out instead.
        while len(samples) > _MAX_PICTURES:
            times = [sample.seen.time for sample in samples]
            del samples[min(range(1, len(times) - 1), key=lambda i: times[i + 1] - times[i - 1])]

    def _nearest(self, frame: FrameInfo) -> Sample | None:
        def mismatch(sample: Sample) -> float:
            return abs(sample.seen.time - frame.time)

        sample = min([*self._samples, *self._last_sightings], key=mismatch, default=None)
        return sample if sample and mismatch(sample) <= _MAX_MISMATCH_SECONDS else None

    def snapshot(self, event: TrackEvent) -> bytes | None:
        """The nearest picture with the object marked. None if it left the picture long ago."""
        frame = event.frame
        sample = self._nearest(frame)
        if sample is None:
            return None
        image = sample.as_filmed.bgr(min(_SNAPSHOT_LONG_SIDE, max(frame.size)))
        x1, y1, x2, y2 = (round(edge * image.shape[1] / frame.size[0]) for edge in event.box)
        cv2.rectangle(image, (x1, y1), (x2, y2), _MARKER_BGR, 2)
        return _jpeg(image)

    def preview(self, tracked: TrackedFrames) -> Preview | None:
        """The latest picture whose result is among these."""
        numbers = {frame.number for frame in tracked.frames}
        sample = next((s for s in reversed(self._samples) if s.number in numbers), None)
        if sample is None:
            return None
        size = sample.picture.size
        image = sample.as_filmed.bgr(min(_PREVIEW_LONG_SIDE, max(size)))
        return Preview(sample.number, size, _jpeg(image))

    def forget(self, tracked: TrackedFrames) -> None:
        """Drop the pictures that no later result can need."""
        if not (tracked.frames and self._samples):
            return
        ids = iter(tracked.ids)
        for frame, count in zip(tracked.frames, tracked.counts, strict=True):
            before, self._in_view = self._in_view, (frame, set(islice(ids, count)))
            sample = self._nearest(before[0]) if before and before[1] - self._in_view[1] else None
            if sample and all(sample is not kept for kept in self._last_sightings):
                self._last_sightings.append(sample)
        oldest = tracked.frames[-1].time - 1
        self._samples = [sample for sample in self._samples if sample.seen.time >= oldest]


def _jpeg(image: Array) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()
