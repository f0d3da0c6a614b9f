"""A recording's runs. The consumer sets the pace, so nothing is lost."""

import time
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from afss.engine.camera import Camera
from afss.engine.feeds.batch import Batch
from afss.engine.video.files import open_recording
from afss.engine.video.runs import Sampler


def recorded_batches(camera: Camera, sampler: Sampler, after_frame: int) -> Generator[Batch]:
    """Decodes one run ahead. Resuming reads from the start, which restores the estimator too."""
    source = camera.source
    runs = sampler.runs(
        open_recording(Path(source.address), source.fps, camera.fast_decode).frames()
    )

    def read() -> Batch | None:
        started = time.thread_time()
        run = next(runs, None)
        return Batch(run, cpu_seconds=time.thread_time() - started) if run else None

    with ThreadPoolExecutor(1, "decode") as decoder:
        upcoming = decoder.submit(read)
        while batch := upcoming.result():
            upcoming = decoder.submit(read)
            if batch.run and batch.run.moments[-1].number <= after_frame:
                batch.run = None
            yield batch
