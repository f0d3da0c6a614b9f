"""Rebuilds the paper's tables and plots on the synthetic scenes and on real clips.

Usage: `python -m benchmarks.paper --clips DIR --model FILE`
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import cv2
from threadpoolctl import threadpool_limits

from afss.demo.cameras import MODEL as DEMO_MODEL
from afss.demo.scenes import SCENES, write_scene
from afss.engine.detectors.store import prepare_model
from afss.engine.system import privacy
from benchmarks import paper_plots, paper_tables, paper_timing
from benchmarks.clips import Clip, find_sets
from benchmarks.measure import add_common_arguments, machine
from benchmarks.paper_runs import Rig
from benchmarks.paper_tables import SWEEP_HIGHS, SWEEP_INTERVALS, Trials

_BALANCED = {"preset": "paper-balanced"}
# The first is the reference for clips without ground truth.
CONFIGURATIONS: dict[str, dict[str, Any]] = {
    **{name: {"preset": name} for name in paper_tables.PRESETS},
    "default": {},
    **{f"warper {name}": _BALANCED | {"warper": name} for name in ("none", "dense")},
    **{f"estimator {name}": _BALANCED | {"estimator": name} for name in ("farneback", "cnn")},
    **{
        f"high {high}": {**_BALANCED, "policy": {"high": high, "low": high / 2}}
        for high in SWEEP_HIGHS
    },
    **{f"every {n}": {"preset": "paper-skip5", "policy": {"refresh": n}} for n in SWEEP_INTERVALS},
}


def run_set(
    clips: list[tuple[Clip, tuple[str, ...] | None]], weights: Path, precision: str, frames: int
) -> Trials:
    """`precision` is that of the default. The paper's presets are pinned to FP32."""
    pinned, usual = (prepare_model(str(weights), each, 640) for each in ("fp32", precision))
    engines = [(model, model.load()) for model in (usual, pinned)]
    trials: Trials = {name: {} for name in CONFIGURATIONS}
    for clip, classes in clips:
        print(f"Running {clip.name}", file=sys.stderr)
        # Compiling for this clip's size is start-up, and must not be charged to a frame.
        for name in ("paper-aggressive", "default"):
            Rig(clip, 4, classes).run(CONFIGURATIONS[name], *engines[name != "default"])
        rig = Rig(clip, frames, classes)
        for name, settings in CONFIGURATIONS.items():
            trials[name][clip.name] = rig.run(settings, *engines[name != "default"])
    return trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser)
    parser.add_argument("--frames", type=int, default=250, help="from the start of each clip")
    parser.add_argument("--backbones", default="nslx", help="sizes of YOLOv8 to time")
    options = parser.parse_args()
    privacy.isolate_ultralytics()
    cv2.setNumThreads(1)
    threadpool_limits(1)

    with tempfile.TemporaryDirectory() as folder:
        videos = [write_scene(s, folder, options.frames / s.fps)[0] for s in SCENES.values()]
        clips = [Clip(video) for video in videos]
        sets = {
            "synthetic": run_set([(c, None) for c in clips], DEMO_MODEL, "fp32", options.frames)
        }
        components = paper_timing.components(clips[-1])
    if options.clips.is_dir():
        found = find_sets(options.clips)
        chosen = [found[name] for name in ("labelled", "road") if name in found]
        real = [(clip, each.classes) for each in chosen for clip in each.clips]
        sets["real"] = run_set(list(real), options.model, "auto", options.frames)
    backbones = {size: paper_timing.backbone(size) for size in options.backbones}

    heading = (
        "# The paper's tables, measured\n\n"
        f"Made by `python -m benchmarks.paper --frames {options.frames}` on {machine()}, on one "
        f"thread. Real clips use `{options.model.name}`, and synthetic ones the demo's model. "
        "[The published method](../paper.md) explains how, and what follows.\n\n"
    )
    tables = paper_tables.report(sets, components, backbones)
    plots = paper_plots.draw(sets, options.figures)
    (options.figures / "paper.md").write_text(f"{heading}{tables}## Plots\n\n{plots}")


if __name__ == "__main__":
    main()
