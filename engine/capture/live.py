"""A live camera's batches. The camera sets the pace, so what cannot be done in time is dropped."""

import time
from collections.abc import Generator
from contextlib import closing
from math import inf

from afss.engine.camera import Camera
from afss.engine.capture.batch import FrameBatch
from afss.engine.capture.feed import FeedItem, FeedStatus
from afss.engine.capture.live_decoder import LiveDecoder
from afss.engine.capture.sampler import BATCH_SECONDS, Sampler
from afss.engine.overload.load import Shedding
from afss.engine.overload.throttle import Throttle
from afss.engine.records import Coverage
from afss.engine.video.state import State
from afss.engine.video.streams.receiver import Receiver

_IDLE_SECONDS = 0.25
_MAX_BACKLOG_SECONDS = 1.5
_PAUSED_SECONDS = 1.0
# A sleeping camera looks for its key frame this long after it is due, and then this often. After
# the second time with no packets, it stops waiting.
_KEY_FRAME_POLL_SECONDS, _KEY_FRAME_PATIENCE_SECONDS = 0.05, 0.5
# The operator hears of dropped frames for this long after the last.
_DROPPING_SECONDS = 3.0


def live_feed(
    camera: Camera, sampler: Sampler, after_frame: int, after_time: float, throttle: Throttle
) -> Generator[FeedItem]:
    with closing(Receiver(camera.source, camera.fast_decode)) as receiver:
        decoder = LiveDecoder(sampler, after_frame, after_time)
        yield from _LiveFeed(camera.max_delay, receiver, decoder, sampler, throttle).items()


class _LiveFeed:
    """What gathering a batch leaves of `max_delay` goes to smoothing."""

    def __init__(
        self,
        max_delay: float,
        receiver: Receiver,
        decoder: LiveDecoder,
        sampler: Sampler,
        throttle: Throttle,
    ) -> None:
        self._max_delay, self._receiver, self._decoder = max_delay, receiver, decoder
        self._sampler, self._throttle = sampler, throttle
        self._max_age = min(max_delay / 2, BATCH_SECONDS) + _MAX_BACKLOG_SECONDS
        self._due = self._dropped_at = self._last_time = self._finalise_before = -inf

    def items(self) -> Generator[FeedItem]:
        has_ended = False
        while not has_ended:
            time.sleep(max(self._due - time.monotonic(), 0))
            state, may_wait = self._receiver.state, not (self._has_pending and self._max_delay)
            has_packets = self._receiver.wait(_IDLE_SECONDS if may_wait else 0)
            has_ended = state is State.FINISHED and not has_packets
            state = State.RUNNING if has_packets or has_ended else state
            self._throttle.note_running(state is State.RUNNING)
            if self._throttle.is_paused and not self._has_pending:
                yield self._next(state, has_ended)
                continue
            with self._throttle.turn():
                yield self._next(state, has_ended)

    @property
    def _has_pending(self) -> bool:
        """Whether some frames that were handed on have no final result yet."""
        return self._last_time > self._finalise_before

    def _next(self, state: State, has_ended: bool) -> FeedItem:
        receiver, decoder, sampler = self._receiver, self._decoder, self._sampler
        now, is_paused, had_pending = time.monotonic(), self._throttle.is_paused, self._has_pending
        period = min(self._throttle.gathering_seconds(self._max_delay), BATCH_SECONDS)
        sampler.forced_sleep_seconds = self._throttle.forced_sleep_seconds
        arrivals, too_old = receiver.take(), now - self._max_age
        batch = decoder.decode(arrivals, inf if is_paused else too_old)
        if has_ended:
            decoder.finish(batch)
        if (wakes_at := sampler.wakes_at) is not None:
            wait = wakes_at - decoder.time_at(now)
            if wait < -_KEY_FRAME_PATIENCE_SECONDS and not arrivals:
                sampler.wake(batch)
            self._due = now + min(max(wait, 0) + _KEY_FRAME_POLL_SECONDS, BATCH_SECONDS)
        if wakes_at is None or batch.frames or had_pending:
            self._due = now + (_PAUSED_SECONDS if is_paused else period)
        self._finalise_before = decoder.time_at(now) - (self._max_delay - period) + 1e-6
        self._last_time = batch.frames[-1].time if batch.frames else self._last_time
        if is_paused:
            self._finalise_before = max(self._finalise_before, self._last_time + 1e-6)
        elif (arrivals and arrivals[0].at < too_old) or _has_unseen(batch):
            self._dropped_at = now
        error = receiver.error if state is State.OFFLINE else None
        shedding = Shedding.DECODING if is_paused else self._shedding(now)
        status = FeedStatus(state, error, decoder.take_dropped(), shedding, receiver.waiting_for)
        has_work = batch.frames or had_pending
        return FeedItem(batch if has_work else None, status, self._finalise_before)

    def _shedding(self, now: float) -> Shedding:
        if now - self._dropped_at < _DROPPING_SECONDS:
            return Shedding.FRAMES
        return Shedding.DETECTOR if self._throttle.is_rationed else Shedding.NOTHING


def _has_unseen(batch: FrameBatch) -> bool:
    return bool(batch.frames) and batch.frames[-1].coverage is Coverage.DROPPED
