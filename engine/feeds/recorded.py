"""A recording's runs. The consumer sets the pace, so nothing is lost."""

import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from afss.engine.camera import Camera
from afss.engine.feeds.batch import Batch
from afss.engine.video.files import open_recording
from afss.engine.video.runs import Sampler


def recorded_batches(
    camera: Camera, sampler: Sampler, after_frame: int, may_read_ahead: Callable[[], bool]
) -> Generator[Batch]:
    """Resuming reads from the start, which restores the estimator too."""
    source = camera.source
    recording = open_recording(Path(source.address), source.fps, camera.fast_decode)
    runs = sampler.runs(recording.frames())

    def read() -> Batch | None:
        started = time.thread_time()
        run = next(runs, None)
        return Batch(run, cpu_seconds=time.thread_time() - started) if run else None

    with ThreadPoolExecutor(1, "decode") as decoder:
        upcoming = None
        while batch := (upcoming or decoder.submit(read)).result():
            upcoming = decoder.submit(read) if may_read_ahead() else None
            if batch.run and batch.run.moments[-1].number <= after_frame:
                batch.run = None
            yield batch
            if batch.run:
                # Others still refer to the run while the next is read, but its pictures are done.
                batch.run.samples.clear()
