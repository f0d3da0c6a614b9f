"""An expensive detector: DETR-R50 under the default policy, against itself on every frame."""

import argparse
from typing import Any

import numpy as np

from afss.engine.detectors.store import locate, prepare_model
from afss.evaluation.inputs import read_tracks
from benchmarks.clips import Clip
from benchmarks.measure import add_common_arguments, measure, table, write_section
from benchmarks.scoring import Scores, against_truth, mean_scores, passes

_MODEL = "facebook/detr-resnet-50"
_CLIPS = ("mot17-09", "tud-stadtmitte")


def _run(
    clips: list[Clip], settings: dict[str, Any], seconds: float, options: argparse.Namespace
) -> tuple[float, float, list[Scores]]:
    """CPU milliseconds and passes for each second of video, and each clip's scores."""
    run = measure(clips, settings, seconds, options.work)
    looks, scores = 0, []
    for clip in clips:
        camera = run.summary["cameras"][clip.name]
        whole = passes(read_tracks(run.out / clip.name / "tracks.txt"), clip, camera["frames"])
        scores.append(mean_scores([against_truth(rows, clip) for rows in whole]))
        looks += camera["actions"]["FULL"]
    return run.cost, looks / run.video_seconds, scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser)
    parser.set_defaults(model=_MODEL)
    parser.add_argument("--input-size", type=int, default=640)
    parser.add_argument("--precision", choices=("auto", "fp32"), default="fp32")
    parser.add_argument("--seconds", type=float, default=72, help="each camera's length")
    parser.add_argument(
        "--full-seconds", type=float, help="the same on every frame; by default the longest clip's"
    )
    options = parser.parse_args()
    clips = [Clip((options.clips / f"{name}.mp4").absolute()) for name in _CLIPS]
    full_seconds = options.full_seconds or max((c.pre_roll + c.frames) / c.fps for c in clips)

    model = prepare_model(str(options.model), options.precision, options.input_size)
    detector: Any = model.load()
    # Compiling happens once on a machine, so it is part of the preparation.
    for size in {size for clip in clips for size in model.sizes.for_picture(clip.size)}:
        detector.detect(np.zeros((size[1], size[0], 3), np.uint8))
    del detector

    settings = {
        "model": locate(str(options.model)),
        "precision": options.precision,
        "input_size": options.input_size,
        "classes": ["person"],
    }
    runs = {
        "Every frame (`full`)": _run(clips, settings | {"preset": "full"}, full_seconds, options),
        "Default (`balanced`)": _run(clips, settings, options.seconds, options),
    }
    full_cost = next(iter(runs.values()))[0]
    rows, by_clip = [], []
    for name, (cost, looks, scores) in runs.items():
        speed = [f"{cost:.0f}", f"{full_cost / cost:.1f}x", f"{looks:.1f}"]
        rows.append([name, *speed, *(f"{score:.1f}" for score in mean_scores(scores).values())])
        for clip, its in zip(clips, scores, strict=True):
            by_clip.append([f"`{clip.name}`", name, *(f"{score:.1f}" for score in its.values())])
    metrics = list(scores[0])
    headings = ["System", "CPU ms per video second", "Speed-up", "Passes a second", *metrics]
    text = (
        f"`{model.name}` on people\n\n"
        f"Both rows run in OpenVINO with `input_size: {options.input_size}` and the same "
        f"precision: {model.precision}. The clips run together, looped to {full_seconds:.1f} s on "
        f"every frame and to {options.seconds:g} s by default. Every whole pass is scored, and "
        "scores are means over the clips.\n\n"
        f"{table(headings, rows)}\n{table(['Clip', 'System', *metrics], sorted(by_clip))}"
    )
    write_section(options.figures / "heavy.md", "detr", text, ["detr"])


if __name__ == "__main__":
    main()
