"""A recording's batches. The consumer sets the pace, so nothing is lost."""

import time
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from math import inf
from pathlib import Path

from afss.engine.camera import Camera
from afss.engine.capture.batch import FrameBatch
from afss.engine.capture.feed import FeedItem, FeedStatus
from afss.engine.capture.sampler import Sampler
from afss.engine.video.files import open_recording

# Decoding goes on through the slow batch that holds a full scan.
_BATCHES_AHEAD = 2


def recorded_feed(
    camera: Camera, sampler: Sampler, after_frame: int, may_read_ahead: Callable[[], bool]
) -> Generator[FeedItem]:
    """Resuming reads from the start, which restores the estimator too."""
    source = camera.source
    recording = open_recording(Path(source.address), source.fps, camera.fast_decode)
    batches = sampler.batches(recording.source_frames())

    def read() -> tuple[FrameBatch | None, float]:
        started = time.thread_time()
        return next(batches, None), time.thread_time() - started

    with ThreadPoolExecutor(1, "decode") as decoder:
        upcoming: deque[Future[tuple[FrameBatch | None, float]]] = deque()
        while True:
            batch, cpu_seconds = (upcoming.popleft() if upcoming else decoder.submit(read)).result()
            if batch is None:
                return
            is_read_ahead = bool(upcoming) and upcoming[0].done()
            while len(upcoming) < _BATCHES_AHEAD and may_read_ahead():
                upcoming.append(decoder.submit(read))
            if batch.frames[0].number <= after_frame:
                batch.frames = [frame for frame in batch.frames if frame.number > after_frame]
                batch.samples = [sample for sample in batch.samples if sample.number > after_frame]
            yield FeedItem(
                batch if batch.frames else None, FeedStatus(), -inf, cpu_seconds, is_read_ahead
            )
            # Others still refer to the batch while the next is read, but its pictures are done.
            batch.samples.clear()
