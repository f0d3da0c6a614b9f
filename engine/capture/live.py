"""A live camera's batches. The camera sets the pace, so what cannot be done in time is dropped."""

import time
from collections.abc import Generator
from contextlib import closing
from math import inf

from afss.engine.camera import Camera
from afss.engine.capture.feed import FeedItem, FeedStatus
from afss.engine.capture.live_decoder import LiveDecoder
from afss.engine.capture.sampler import BATCH_SECONDS, Sampler
from afss.engine.overload.throttle import Throttle
from afss.engine.video.state import State
from afss.engine.video.streams.receiver import Receiver

_IDLE_SECONDS = 0.25
_MAX_BACKLOG_SECONDS = 1.5


def live_feed(
    camera: Camera, sampler: Sampler, after_frame: int, after_time: float, throttle: Throttle
) -> Generator[FeedItem]:
    """What gathering a batch leaves of `max_delay` goes to smoothing."""
    max_age = min(camera.max_delay / 2, BATCH_SECONDS) + _MAX_BACKLOG_SECONDS
    decoder = LiveDecoder(sampler, after_frame, after_time, max_age)
    with closing(Receiver(camera.source, camera.fast_decode)) as receiver:
        due, finalise_before = time.monotonic(), -inf
        while True:
            time.sleep(max(due - time.monotonic(), 0))
            state, has_pending = receiver.state, decoder.time > finalise_before
            has_packets = receiver.wait(0 if has_pending and camera.max_delay else _IDLE_SECONDS)
            if state is State.FINISHED and not has_packets:
                return
            state = State.RUNNING if has_packets else state
            with throttle.turn():
                now, shedding = time.monotonic(), throttle.shedding
                period = min(throttle.gathering_seconds(camera.max_delay), BATCH_SECONDS)
                due = now + max(period, throttle.least_batch_seconds)
                batch = decoder.decode(receiver.take(), shedding, now)
                error = receiver.error if state is State.OFFLINE else None
                status = FeedStatus(
                    state, error, decoder.take_dropped(), shedding, receiver.waiting_for
                )
                finalise_before = decoder.time_at(now) - (camera.max_delay - period) + 1e-6
                has_work = batch.frames or has_pending
                yield FeedItem(batch if has_work else None, status, finalise_before)
