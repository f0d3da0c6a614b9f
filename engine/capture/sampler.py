"""Groups frames into batches, the unit of work, and decodes only those that it must look at."""

from collections.abc import Iterable, Iterator
from math import prod
from typing import NamedTuple

from afss.engine.camera import Camera
from afss.engine.capture.batch import FrameBatch, Sample
from afss.engine.capture.cadence import Cadence
from afss.engine.capture.observer import Observer
from afss.engine.capture.sleep import TOLERANCE_SECONDS, Sleep
from afss.engine.capture.stabiliser import NO_SHAKE
from afss.engine.capture.tempo import Tempo
from afss.engine.capture.visits import Visits
from afss.engine.errors import SourceError
from afss.engine.rate_limiter import RateLimiter
from afss.engine.records import Coverage, FrameInfo
from afss.engine.video.bitstream import Role
from afss.engine.video.decoding import DecodedFrame
from afss.engine.video.frames import UNKNOWN_SIZE, SourceFrame

BATCH_SECONDS = 1.0
_LONGEST_BATCH_SECONDS = 1.5
MAX_BATCH_SAMPLES = 30
# Samples hold on to their decoded frames. This is 150 MB of them.
_MAX_BATCH_PIXELS = 100_000_000
# After this long with no change a camera may sleep.
_SLEEP_AFTER_SECONDS = 2.0
# At rest, the shortest visit gets this many samples, and none is further than this from the next.
_SAMPLES_PER_VISIT, _MAX_REST_INTERVAL = 3.1, 0.5


class _Taken(NamedTuple):
    info: FrameInfo
    sample: Sample | None = None


class Sampler:
    """Adds a camera's frames to batches, keeping pictures for a model with this long side."""

    def __init__(self, camera: Camera, long_side: int) -> None:
        self._observer, self._cadence = Observer(camera, long_side), Cadence(camera.sample_interval)
        self._sleep, self._visits = Sleep(), Visits()
        self._interval, self._shortest_visit = camera.sample_interval, camera.shortest_visit
        self._max_delay = camera.max_delay
        at_rest = min(camera.shortest_visit / _SAMPLES_PER_VISIT, _MAX_REST_INTERVAL)
        at_rest = max(self._interval, min(at_rest, camera.max_delay))
        self._tempo = Tempo(self._interval, at_rest, camera.max_delay)
        # Longer batches cost fewer calls. Smoothing makes up for the policy's staler tracks.
        self._batch_seconds = min(max(BATCH_SECONDS, camera.max_delay), _LONGEST_BATCH_SECONDS)
        self._pace = RateLimiter(1 / camera.max_fps if camera.max_fps else 0)
        self._size, self._shake = UNKNOWN_SIZE, NO_SHAKE
        self.forced_sleep_seconds: float | None = None
        """Set under overload: `max_delay` then bars no sleep, and a spell may be this long."""

    def follow(self, camera: Camera, visits: Visits) -> None:
        """Take up the camera's present masks, and what its results have shown."""
        self._observer.masks, self._visits = camera.layout.ignored_change, visits

    @property
    def wakes_at(self) -> float | None:
        """While it sleeps, the time of the next key frame that it expects."""
        return None if self._sleep.since is None else self._sleep.next_entry_at

    def add(self, batch: FrameBatch, frame: SourceFrame | DecodedFrame) -> None:
        _extend(batch, self._take(frame))

    def wake(self, batch: FrameBatch) -> None:
        """Add the frames that a sleep holds back, as no key frame is going to end it."""
        _extend(batch, self._wake())

    def batches(self, frames: Iterable[SourceFrame | DecodedFrame]) -> Iterator[FrameBatch]:
        """A recording's batches. Where they end depends on the recording alone."""
        batch = FrameBatch()
        try:
            for taken in self._take_all(frames):
                if batch.frames and (
                    taken.info.time - batch.frames[0].time >= self._batch_seconds
                    or len(batch.samples) >= MAX_BATCH_SAMPLES
                    or len(batch.samples) * prod(taken.info.size) >= _MAX_BATCH_PIXELS
                ):
                    yield batch
                    batch = FrameBatch()
                _extend(batch, [taken])
        except Exception:
            # The frames before a fault are still good.
            if batch.frames:
                yield batch
            raise
        if batch.frames:
            yield batch

    def _take_all(self, frames: Iterable[SourceFrame | DecodedFrame]) -> Iterator[_Taken]:
        try:
            for frame in frames:
                yield from self._take(frame)
        except SourceError:
            yield from self._wake()
            raise
        yield from self._wake()

    def _take(self, given: SourceFrame | DecodedFrame) -> Iterator[_Taken]:
        frame = given if isinstance(given, SourceFrame) else SourceFrame.ready(given)
        sleep, time = self._sleep, frame.info.time
        sleep.note(frame)
        if sleep.since is None:
            yield from self._awake(frame)
        else:
            sleep.hold(frame)
            longest = self._longest_sleep(time)
            if sleep.is_overdue(time, longest):
                yield from self._wake()
            elif sleep.is_last_entry(frame, longest):
                yield from self._end_spell(frame, sleep.since)
        if sleep.since is None and frame.coded.role is Role.ENTRY and self._may_sleep(frame):
            sleep.begin(time)

    def _harmless_sleep(self, time: float) -> float:
        """The longest spell that can miss no visit."""
        return 0.0 if self._visits.keep_awake(time) else self._shortest_visit

    def _longest_sleep(self, time: float) -> float:
        harmless, forced = self._harmless_sleep(time), self.forced_sleep_seconds
        if forced is None:
            return min(harmless, self._max_delay)
        return harmless if self._sleep.fits(harmless) or not harmless else forced

    def _may_sleep(self, entry: SourceFrame) -> bool:
        time, observer = entry.info.time, self._observer
        return (
            self._tempo.still_seconds(time) >= _SLEEP_AFTER_SECONDS
            and (longest := self._longest_sleep(time)) > 0
            and self._sleep.fits(longest)
            and not (observer.is_steadying or observer.freezing.needs_samples)
            and (self._cadence.was_sampled(entry) or self._is_still(entry))
        )

    def _is_still(self, entry: SourceFrame) -> bool:
        """A spell must begin at a frame that was looked at, or a visit could fit in between."""
        decoded = entry.decode()
        return bool(decoded and self._observer.sample_if_still(decoded))

    def _end_spell(self, entry: SourceFrame, since: float) -> Iterator[_Taken]:
        sleep, time = self._sleep, entry.info.time
        decoded = None if sleep.has_size_jumped() else entry.peek()
        is_same_size = decoded and decoded.info.size == self._size
        sample = self._observer.sample_if_still(decoded) if decoded and is_same_size else None
        if not (decoded and sample):
            yield from self._wake()
            return
        may_have_missed = time - since > self._harmless_sleep(time) + TOLERANCE_SECONDS
        sleep.end()
        while sleep.held:
            frame = sleep.held.popleft()
            self._cadence.note(frame, needs_every_frame=False)
            if frame is entry:
                self._cadence.note_sample(entry)
                self._observer.freezing.add_lone_key_frame(decoded.frame, time)
            if self._pace.is_due(frame.info.time):
                info = self._completed(frame.info, is_unseen=may_have_missed)
                yield _Taken(info, sample if frame is entry else None)

    def _wake(self) -> Iterator[_Taken]:
        self._sleep.end()
        while self._sleep.held:
            yield from self._awake(self._sleep.held.popleft())

    def _awake(self, frame: SourceFrame) -> Iterator[_Taken]:
        observer, cadence, info = self._observer, self._cadence, frame.info
        has_picture = cadence.note(frame, observer.needs_every_frame)
        is_kept, decoded = self._pace.is_due(info.time), None
        is_wanted = is_kept and has_picture and cadence.is_due(frame, self._interval_at(info.time))
        is_needed = is_wanted or (is_kept and has_picture and observer.needs_every_frame)
        # A key frame may change the size, and tells whether the picture has frozen.
        is_key = cadence.is_new_entry or (frame.coded.is_key and frame.coded.role is not Role.ENTRY)
        if (is_needed or is_key) and (decoded := frame.decode()):
            info = decoded.info
            if frame.coded.is_key:
                observer.freezing.add_key_frame(decoded.frame, info.time)
        if not is_kept:
            return
        if info.size not in (self._size, UNKNOWN_SIZE):
            is_wanted, decoded, self._size = True, frame.decode(), info.size
        sample = observer.sample(decoded) if decoded and is_wanted else None
        if sample:
            cadence.note_sample(frame)
            self._shake = sample.shake
            self._tempo.note(sample.seen)
        elif decoded and observer.needs_every_frame:
            self._shake = observer.shake_of(decoded)
        yield _Taken(self._completed(info, is_unseen=is_wanted and not decoded), sample)

    def _interval_at(self, time: float) -> float:
        may_rest = self._harmless_sleep(time) and not self._observer.freezing.needs_samples
        return self._tempo.interval_at(time) if may_rest else self._interval

    def _completed(self, info: FrameInfo, is_unseen: bool) -> FrameInfo:
        coverage = Coverage.DROPPED if is_unseen else self._observer.freezing.coverage(info.time)
        return FrameInfo(*info[:3], self._size, self._shake, coverage)


def _extend(batch: FrameBatch, taken: Iterable[_Taken]) -> None:
    for info, sample in taken:
        batch.frames.append(info)
        if sample:
            batch.samples.append(sample)
