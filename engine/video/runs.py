"""Groups frames into runs, the unit of work, and scores the frames that are sampled."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field

from afss.engine.camera import Camera
from afss.engine.pace import Pace
from afss.engine.records import Coverage, Moment, Observation
from afss.engine.video import freezing, steadying
from afss.engine.video.decoding import Decoded
from afss.engine.video.picture import Picture

RUN_SECONDS = 1.0
_LONGEST_RUN_SECONDS = 1.5
MAX_RUN_SAMPLES = 30
# Keeps a stream whose clock is far too slow from going unwatched.
MAX_FRAMES_PER_SAMPLE = 15


@dataclass(slots=True)
class Sample:
    """A frame that the policy decides on. The others are SKIP, and their pixels are not kept."""

    number: int
    picture: Picture
    seen: Observation
    sway: tuple[float, float] = steadying.NO_SWAY

    @property
    def as_filmed(self) -> Picture:
        """With the shake that `picture` was rid of."""
        return self.picture.moved(*self.sway)


@dataclass(slots=True)
class Run:
    moments: list[Moment] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)


class Sampler:
    """Adds a camera's frames to runs, keeping pictures for a model with this long side."""

    def __init__(self, camera: Camera, long_side: int) -> None:
        self._estimator, self._interval = deepcopy(camera.estimator), camera.sample_interval
        self._long_side, self._warp_side = long_side, camera.warp_side
        # Longer runs cost fewer calls. Hindsight makes up for the policy's staler tracks.
        self._run_seconds = min(max(RUN_SECONDS, camera.max_delay), _LONGEST_RUN_SECONDS)
        self._pace = Pace(1 / camera.max_fps if camera.max_fps else 0)
        self._steadier = steadying.Steadier()
        self._steadied: Picture | None = None
        self._freezing = freezing.FreezeDetector()
        self._last: Moment | None = None

    def add(self, run: Run, decoded: Decoded) -> None:
        moment, last = decoded.moment, self._last
        if decoded.frame.key_frame:
            self._freezing.add_key_frame(decoded.frame, moment.time)
        if not self._pace.is_due(moment.time):
            return
        is_sampled = (
            last is None
            or moment.time - last.time >= self._interval
            or moment.number - last.number >= MAX_FRAMES_PER_SAMPLE
            or moment.size != last.size
        )
        if is_sampled or self._steadier.is_holding:
            long_side = self._long_side if is_sampled else steadying.LONG_SIDE
            picture = Picture.from_frame(decoded.frame, moment.size, long_side)
            if self._steadier.is_holding:
                moment = moment._replace(sway=self._steadier.sway_of(picture, moment.time))
            if is_sampled:
                self._last = moment
                run.samples.append(self._sample(picture, moment))
                self._freezing.add_sample(picture.luma(freezing.LONG_SIDE), moment.time)
        if (coverage := self._freezing.coverage(moment.time)) is not Coverage.SEEN:
            moment = moment._replace(coverage=coverage)
        run.moments.append(moment)

    def _sample(self, picture: Picture, moment: Moment) -> Sample:
        # The last sample fills the edges, which would otherwise change on every frame.
        picture = picture.moved(-moment.sway[0], -moment.sway[1], self._steadied)
        # Made first, so that the estimator's smaller images are made from it.
        picture.luma(self._warp_side)
        seen = self._estimator.observe(picture, moment.time)
        if seen.shift != (0, 0):
            self._steadier.hold(picture, moment.time)
        self._steadied = picture if self._steadier.is_holding else None
        return Sample(moment.number, picture, seen, moment.sway)

    def runs(self, frames: Iterable[Decoded]) -> Iterator[Run]:
        """A recording's runs. Where they end depends on the recording alone."""
        run = Run()
        try:
            for decoded in frames:
                if run.moments and (
                    decoded.moment.time - run.moments[0].time >= self._run_seconds
                    or len(run.samples) >= MAX_RUN_SAMPLES
                ):
                    yield run
                    run = Run()
                self.add(run, decoded)
        except Exception:
            # The frames before a fault are still good.
            if run.moments:
                yield run
            raise
        if run.moments:
            yield run
