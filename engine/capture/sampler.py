"""Groups frames into batches, the unit of work, and scores the frames that are sampled."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from math import prod

from afss.engine.camera import Camera
from afss.engine.capture import freezing
from afss.engine.capture import stabiliser as stabiliser
from afss.engine.capture.batch import FrameBatch, Sample
from afss.engine.rate_limiter import RateLimiter
from afss.engine.records import Coverage, FrameInfo
from afss.engine.video.decoding import DecodedFrame
from afss.engine.video.picture import Picture

BATCH_SECONDS = 1.0
_LONGEST_BATCH_SECONDS = 1.5
MAX_BATCH_SAMPLES = 30
# Samples hold on to their decoded frames. This is 150 MB of them.
_MAX_BATCH_PIXELS = 100_000_000
# Keeps a stream whose clock is far too slow from going unwatched.
MAX_FRAMES_PER_SAMPLE = 15


class Sampler:
    """Adds a camera's frames to batches, keeping pictures for a model with this long side."""

    def __init__(self, camera: Camera, long_side: int) -> None:
        self._estimator, self._interval = deepcopy(camera.estimator), camera.sample_interval
        self._long_side, self._warp_side = long_side, camera.warp_side
        # Longer batches cost fewer calls. Smoothing makes up for the policy's staler tracks.
        self._batch_seconds = min(max(BATCH_SECONDS, camera.max_delay), _LONGEST_BATCH_SECONDS)
        self._pace = RateLimiter(1 / camera.max_fps if camera.max_fps else 0)
        self._stabiliser = stabiliser.Stabiliser()
        self._stabilised: Picture | None = None
        self._freezing = freezing.FreezeDetector()
        self._last: FrameInfo | None = None

    def add(self, batch: FrameBatch, decoded: DecodedFrame) -> None:
        info, last = decoded.info, self._last
        if decoded.frame.key_frame:
            self._freezing.add_key_frame(decoded.frame, info.time)
        if not self._pace.is_due(info.time):
            return
        is_sampled = (
            last is None
            or info.time - last.time >= self._interval
            or info.number - last.number >= MAX_FRAMES_PER_SAMPLE
            or info.size != last.size
        )
        if is_sampled or self._stabiliser.is_active:
            long_side = self._long_side if is_sampled else stabiliser.LONG_SIDE
            picture = Picture.from_frame(decoded.frame, info.size, long_side)
            if self._stabiliser.is_active:
                info = info._replace(shake=self._stabiliser.shake_of(picture, info.time))
            if is_sampled:
                self._last = info
                batch.samples.append(self._sample(picture, info))
                self._freezing.add_sample(picture.luma(freezing.LONG_SIDE), info.time)
        if (coverage := self._freezing.coverage(info.time)) is not Coverage.SEEN:
            info = info._replace(coverage=coverage)
        batch.frames.append(info)

    def _sample(self, picture: Picture, info: FrameInfo) -> Sample:
        # The last sample fills the edges, which would otherwise change on every frame.
        picture = picture.moved(-info.shake[0], -info.shake[1], self._stabilised)
        # Made first, so that the estimator's smaller images are made from it.
        picture.overview(self._warp_side)
        seen = self._estimator.observe(picture, info.time)
        if seen.shift != (0, 0):
            self._stabiliser.lock_on(picture, info.time)
        self._stabilised = picture if self._stabiliser.is_active else None
        return Sample(info.number, picture, seen, info.shake)

    def batches(self, frames: Iterable[DecodedFrame]) -> Iterator[FrameBatch]:
        """A recording's batches. Where they end depends on the recording alone."""
        batch = FrameBatch()
        try:
            for decoded in frames:
                if batch.frames and (
                    decoded.info.time - batch.frames[0].time >= self._batch_seconds
                    or len(batch.samples) >= MAX_BATCH_SAMPLES
                    or len(batch.samples) * prod(decoded.info.size) >= _MAX_BATCH_PIXELS
                ):
                    yield batch
                    batch = FrameBatch()
                self.add(batch, decoded)
        except Exception:
            # The frames before a fault are still good.
            if batch.frames:
                yield batch
            raise
        if batch.frames:
            yield batch
