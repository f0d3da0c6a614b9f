"""The camera's side of overload control: measures its load, and keeps the node's answer."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from afss.engine.overload.load import Allowance, LoadReport, Shedding
from afss.engine.overload.semaphore import FairSemaphore
from afss.engine.overload.shedding import ProcessShedder

# Live cameras that may be at work besides one for each detector.
_SPARE_TURNS = 4
# From this price on, the operator is told that the camera gives up detector time.
_NOTICEABLE_PRICE = 1.5
# While it drops frames, a camera's batches are at least this long.
_SHEDDING_BATCH_SECONDS = 0.6


class ProcessThrottle:
    """What the live cameras of one process share."""

    def __init__(self) -> None:
        self.turns, self.shedder = FairSemaphore(_SPARE_TURNS), ProcessShedder()
        self.detector_cores = 1.0

    def add_detectors(self, count: int, detector_cores: float) -> None:
        """`detector_cores` is the node's budget from now on."""
        self.turns.add(count)
        self.detector_cores = detector_cores

    @contextmanager
    def for_camera(self, name: str, priority: float) -> Iterator["Throttle"]:
        with self.shedder.member(name, priority):
            yield Throttle(self, name, priority)


class Throttle:
    """The pipeline tells it what each batch cost, and the feed asks it what to give up."""

    def __init__(self, process: ProcessThrottle, name: str, priority: float) -> None:
        self._process, self._name, self._priority = process, name, priority
        self._passes, self._detector_seconds, self._lag = 0, 0.0, 0.0
        self._has_frames, self._price = False, 1.0

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Hold it from the choice of frames until their batch is done.

        Under overload the waiting then comes before that choice, where stale frames can be dropped.
        """
        started, self._has_frames = time.monotonic(), False
        with self._process.turns:
            yield
        if self._has_frames:
            now = time.monotonic()
            self._lag = now - started
            # Dropping frames would not make a slow model faster.
            self._process.shedder.report(max(self._lag - self._detector_seconds, 0), now)

    @property
    def shedding(self) -> Shedding:
        level = self._process.shedder.level_of(self._name, self._priority)
        is_rationed = level is Shedding.NOTHING and self._price > _NOTICEABLE_PRICE
        return Shedding.DETECTOR if is_rationed else level

    def gathering_seconds(self, max_delay: float) -> float:
        """Half of `max_delay` goes to gathering a batch, and on a busy box up to all of it."""
        return max_delay * (1 + self._process.shedder.stretch) / 2

    @property
    def least_batch_seconds(self) -> float:
        drops_frames = self.shedding in (Shedding.FRAMES, Shedding.DECODING)
        return _SHEDDING_BATCH_SECONDS if drops_frames else 0.0

    def note_batch(self, has_frames: bool, passes: int, detector_seconds: float) -> None:
        self._has_frames, self._passes = has_frames, passes
        self._detector_seconds = detector_seconds

    def report(self) -> LoadReport:
        return LoadReport(
            self._name,
            self._priority,
            self._passes,
            self._detector_seconds,
            self._lag,
            self._process.shedder.take_unsent_lags(),
            self._process.detector_cores,
        )

    def obey(self, allowance: Allowance) -> None:
        self._price = allowance.price
        self._process.shedder.follow(self._name, allowance.order)
