"""The engine in this process. It gives a file the same tracks as a real run, and starts sooner."""

import time
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from afss.config.cameras import model_for, plan_cameras
from afss.config.loading import load_config
from afss.engine.geometry import Array
from afss.engine.inline import run_frames
from afss.engine.pipeline import BatchOutcome
from afss.engine.video.files import open_recording
from afss.evaluation.accuracy import track_rows
from afss.results.frames import frame_results
from benchmarks.clips import Clip


class InlineRun(NamedTuple):
    tracks: Array
    outcomes: list[BatchOutcome]
    cpu_seconds: float


@cache
def _loaded(weights: Path, preset: str | None, input_size: int | None) -> tuple[Any, Any]:
    given = {"preset": preset, "input_size": input_size}
    config = load_config(None, ["any"], model=weights, **{k: v for k, v in given.items() if v})
    model = model_for(config, plan_cameras(config))
    return model, model.load()


def run_clip(clip: Clip, weights: Path, settings: Mapping[str, Any], skip: int = 0) -> InlineRun:
    """Leaves out the first `skip` frames."""
    model, detector = _loaded(weights, settings.get("preset"), settings.get("input_size"))
    (plan,) = plan_cameras(load_config(None, [clip.path], **{"classes": clip.classes, **settings}))
    camera, started = plan.for_model(model), time.process_time()
    frames = open_recording(clip.path, fast=camera.fast_decode).source_frames()
    frames = (frame for frame in frames if frame.info.number > skip)
    outcomes = list(run_frames(camera, frames, detector, model.sizes))
    spent = time.process_time() - started
    results = (r for outcome in outcomes for r in frame_results("", outcome.tracked, model.classes))
    return InlineRun(track_rows(results), outcomes, spent)
