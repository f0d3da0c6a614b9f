"""The one pass of the detector over a video, which keeps all that a replay needs."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from afss.engine.camera import Camera
from afss.engine.capture.batch import FrameBatch
from afss.engine.capture.sampler import Sampler
from afss.engine.detectors.canvas import compose, zoom_of
from afss.engine.detectors.input_sizes import InputSizes
from afss.engine.geometry import Array
from afss.engine.inline import inline_stages
from afss.engine.interfaces import Detector
from afss.engine.pipeline import Checkpoint, Pipeline
from afss.engine.records import Action, Decision, Detections, TrackedFrames
from afss.engine.stages.detecting import DetectRequest, detect
from afss.engine.video.decoding import DecodedFrame
from afss.engine.video.picture import Picture

MAX_VIDEOS = 40
MAX_SAMPLES = 4500
MAX_READING_SECONDS = 600.0
EPISODE_SECONDS = 15.0
_ZOOM_SHARES = (0.2, 0.3, 0.5, 0.7, 1.0)
_NO_COLOUR = np.full((1, 1), 128, np.uint8)

Frames = dict[int, tuple[Array, Array]]
"""The IDs and the boxes of each frame, by its number."""


class Views(NamedTuple):
    """What the detector finds in one whole picture, by rising zoom."""

    zooms: list[float]
    detections: list[Detections]


@dataclass(slots=True)
class Episode:
    """A stretch of one video."""

    camera: Camera
    sizes: InputSizes
    batches: list[FrameBatch] = field(default_factory=list)
    """Their pictures hold only the grey image that the warper takes."""
    views: dict[int, Views] = field(default_factory=dict)
    """By the number of each sampled frame."""
    reference: Frames = field(default_factory=dict)
    """The tracks that the detector gives when it runs on every frame."""


def frames_of(tracked: TrackedFrames) -> Frames:
    ids, boxes = np.array(tracked.ids, np.intp), np.array(tracked.boxes).reshape(-1, 4)
    ends = np.cumsum(tracked.counts).tolist()
    return {
        info.number: (ids[end - count : end], boxes[end - count : end])
        for info, count, end in zip(tracked.frames, tracked.counts, ends, strict=True)
    }


class Recorder(NamedTuple):
    camera: Camera
    reference: Camera
    """The same camera, with the detector on every frame."""
    detector: Detector
    sizes: InputSizes

    def episodes(self, frames: Iterable[DecodedFrame], share: float = 1.0) -> list[Episode]:
        """From the video's start, as far as its share of the limits reaches."""
        episodes: list[Episode] = []
        room, deadline = share * MAX_SAMPLES, time.monotonic() + share * MAX_READING_SECONDS

        def within_limits() -> Iterator[DecodedFrame]:
            for decoded in frames:
                yield decoded
                if room <= 0 or time.monotonic() > deadline:
                    return

        for _, stretch in groupby(within_limits(), lambda d: d.info.time // EPISODE_SECONDS):
            # Views go up to the model's input size, so a replay cannot look closer.
            episodes.append(episode := Episode(self.camera, replace(self.sizes, larger=())))
            sampler = Sampler(self.camera, self.sizes.long_side)
            for batch in sampler.batches(self._with_reference(stretch, episode.reference)):
                for sample in batch.samples:
                    episode.views[sample.number] = self._views(sample.picture)
                    luma = sample.picture.overview(self.camera.warp_side)
                    sample.picture = Picture([luma, _NO_COLOUR, _NO_COLOUR], sample.picture.size)
                episode.batches.append(batch)
                room -= len(batch.samples)
        return episodes

    def _with_reference(
        self, frames: Iterable[DecodedFrame], into: Frames
    ) -> Iterator[DecodedFrame]:
        """Passes the frames on one by one, as an episode's pictures would not fit in memory."""
        camera, stages = self.reference, inline_stages(self.detector)
        pipeline = Pipeline(camera, self.sizes, stages, Checkpoint.initial(camera))
        sampler = Sampler(camera, self.sizes.long_side)
        for decoded in frames:
            sampler.add(batch := FrameBatch(), decoded)
            into.update(frames_of(pipeline.process(batch).tracked))
            yield decoded
        into.update(frames_of(pipeline.flush().tracked))

    def _views(self, picture: Picture) -> Views:
        wanted = (Decision(Action.FULL, zoom=s * self.sizes.long_side) for s in _ZOOM_SHARES)
        canvases = (compose(picture, decision, self.sizes)[0] for decision in wanted)
        distinct = {zoom_of(canvas.tiles[0], max(picture.size)): canvas for canvas in canvases}
        zooms = sorted(distinct)
        reply = detect(
            DetectRequest([distinct[z] for z in zooms], self.camera.classes), self.detector
        )
        return Views(zooms, [look.detections for look in reply.looks if look])
