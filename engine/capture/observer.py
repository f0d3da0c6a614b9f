"""Turns a decoded frame into a sample: steadied, scored and checked for a freeze."""

from copy import deepcopy

from afss.engine.camera import Camera
from afss.engine.capture import freezing, stabiliser
from afss.engine.capture.batch import Sample
from afss.engine.capture.clock_overlay import ClockOverlay
from afss.engine.estimators.masks import masked
from afss.engine.records import Observation
from afss.engine.video.decoding import DecodedFrame
from afss.engine.video.picture import Picture


class Observer:
    """It keeps pictures for a model with this long side."""

    def __init__(self, camera: Camera, long_side: int) -> None:
        self._estimator, self._long_side = deepcopy(camera.estimator), long_side
        self._warp_side = camera.warp_side
        self._clock = ClockOverlay() if camera.shortest_visit else None
        self._stabiliser = stabiliser.Stabiliser()
        self._stabilised: Picture | None = None
        self.freezing = freezing.FreezeDetector()
        self.masks = camera.layout.ignored_change

    @property
    def is_steadying(self) -> bool:
        return self._stabiliser.is_active

    @property
    def needs_every_frame(self) -> bool:
        return self._stabiliser.needs_every_frame

    def shake_of(self, decoded: DecodedFrame) -> tuple[float, float]:
        """For a frame between samples."""
        info = decoded.info
        picture = Picture.from_frame(decoded.frame, info.size, stabiliser.LONG_SIDE, is_grey=True)
        return self._stabiliser.shake_of(picture, info.time)

    def sample(self, decoded: DecodedFrame) -> Sample:
        info, shake = decoded.info, stabiliser.NO_SHAKE
        filmed = picture = self._picture_of(decoded)
        if self.is_steadying:
            shake = self._stabiliser.shake_of(filmed, info.time)
            # The last sample fills the edges, which would otherwise change on every frame.
            picture = filmed.moved(-shake[0], -shake[1], self._stabilised)
            picture.overview(self._warp_side)
        seen = self._estimator.observe(picture, info.time)
        if seen.shift != (0, 0):
            self._stabiliser.lock_on(picture, info.time)
        self._stabilised = picture if self.is_steadying else None
        self.freezing.add_sample(filmed.luma(freezing.LONG_SIDE), info.time)
        return Sample(info.number, picture, self._relevant(seen), shake)

    def sample_if_still(self, decoded: DecodedFrame) -> Sample | None:
        """Of a later frame. If that shows a change, the frames before it can still be sampled."""
        estimator, picture = deepcopy(self._estimator), self._picture_of(decoded)
        seen = self._relevant(estimator.observe(picture, decoded.info.time))
        if not seen.is_still:
            return None
        self._estimator = estimator
        return Sample(decoded.info.number, picture, seen)

    def _picture_of(self, decoded: DecodedFrame) -> Picture:
        picture = Picture.from_frame(decoded.frame, decoded.info.size, self._long_side)
        # Made first, so that the estimator's smaller images are made from it.
        picture.overview(self._warp_side)
        return picture

    def _relevant(self, seen: Observation) -> Observation:
        seen = masked(seen, self.masks)
        return self._clock.without_ticks(seen) if self._clock else seen
