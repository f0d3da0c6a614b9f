"""How right line counts are, and what ten lines and ten zones cost.

python -m benchmarks.answers [--clips DIR] [--model WEIGHTS]
"""

import argparse
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from afss.config.layout import LayoutConfig
from afss.engine.counting.zone_counter import ZoneCounter
from afss.engine.geometry import Array, areas, clipped
from afss.engine.records import FrameInfo, TrackedFrames
from afss.evaluation.mot import read_mot
from benchmarks.clips import Clip
from benchmarks.measure import add_common_arguments, execute, machine, measure, table
from benchmarks.peers import STOCK, PeerRunner

FIXED_CLIPS = ("mot17-09", "pets09", "tud-stadtmitte")
GRID = {
    **{f"x{step}": [[step / 10, 0], [step / 10, 1]] for step in range(1, 10)},
    **{f"y{step}": [[0, step / 10], [1, step / 10]] for step in range(1, 10)},
}
TEN_OF_EACH = {
    "lines": {name: points for name, points in GRID.items() if int(name[1]) % 2},
    "zones": {
        f"zone{column}{row}": [
            [(column + x) / 5, 0.3 + 0.35 * (row + y)]
            for x, y in ((0.1, 0.1), (0.9, 0), (1, 0.9), (0, 0.95))
        ]
        for column in range(5)
        for row in range(2)
    },
}
_ANSWERING_ROLES = ("tracker", "output")

Counts = Counter[tuple[str, str]]
"""By line and direction."""


def counts_of(tracks: Array, clip: Clip) -> Counts:
    """What AFSS's own counter makes of rows of `[frame, id, x1, y1, x2, y2]`."""
    counter, layout = ZoneCounter(), LayoutConfig.model_validate({"lines": GRID}).layout(["person"])
    boxes, counts = clipped(tracks[:, 2:], clip.size), Counts()
    for frame in range(1, clip.frames + 1):
        here, time = (tracks[:, 0] == frame) & (areas(boxes) > 0), (frame - 1) / clip.fps
        ids = tracks[here, 1].astype(int).tolist()
        tracked = TrackedFrames([FrameInfo(frame, time, time, clip.size)], [], [len(ids)], ids)
        tracked.classes, tracked.boxes = [0] * len(ids), boxes[here].tolist()
        found = counter.watch(tracked, layout).events
        counts.update(
            (item.shape, item.direction) for item in found if item.shape and item.direction
        )
    return counts


def true_tracks(clip: Clip) -> Array:
    assert clip.truth
    rows = read_mot(clip.truth)
    return rows[(rows[:, 6:8] == 1).all(axis=1), :6]


def reported_counts(camera: dict[str, Any]) -> Counts:
    return Counts(
        {
            (line, direction): sum(by_class.values())
            for line, directions in camera["lines"].items()
            for direction, by_class in directions.items()
        }
    )


def accuracy(clips: list[Clip], settings: dict[str, Any], work: Path) -> str:
    cameras = {clip.name: {"source": clip.path, "lines": GRID} for clip in clips}
    summary = execute({**settings, "cameras": cameras}, work / "counts").summary
    peers, results = PeerRunner(settings["model"], work.parent), {}
    for clip in clips:
        truth = counts_of(true_tracks(clip), clip)
        ours = reported_counts(summary["cameras"][clip.name])
        theirs = counts_of(peers.tracks(STOCK, clip, ("person",)), clip)
        errors = [((counts - truth) + (truth - counts)).total() for counts in (ours, theirs)]
        results[clip.name] = [truth.total(), ours.total(), theirs.total(), *errors]
    results["All"] = np.sum(list(results.values()), axis=0).tolist()
    rows = [
        [name, *row[:3], *(f"{error / row[0]:.1%}" for error in row[3:])]
        for name, row in results.items()
    ]
    true, _, _, our_error, their_error = results["All"]
    headings = ["Clip", "True crossings", "AFSS", "Stock peer", "AFSS error", "Stock peer error"]
    return (
        "## Line counts\n\n"
        f"{len(GRID)} lines across the whole picture, one at each tenth of its width and height. "
        "The error is the sum, over lines and directions, of the difference from the ground "
        "truth's count, as a share of the true crossings. The same counter reads all three sets "
        f"of tracks.\n\n{table(headings, rows)}\n"
        f"AFSS's error less the stock peer's: {100 * (our_error - their_error) / true:+.1f} "
        "percentage points. The target is at most +2.\n"
    )


def cost(
    clips: list[Clip], settings: dict[str, Any], work: Path, seconds: float, rounds: int
) -> str:
    layouts: dict[str, dict[str, Any]] = {"None": {}, "Ten of each": TEN_OF_EACH}
    costs: dict[str, list[dict[str, float]]] = {name: [] for name in layouts}
    # In turns, so that the machine's drift and noise fall on both.
    for _ in range(rounds):
        for name, layout in layouts.items():
            run = measure(clips, settings, seconds, work / "cost", layout)
            costs[name].append(run.cost_by_role())
    whole = {name: [sum(roles.values()) for roles in costs[name]] for name in layouts}
    own = {
        name: median(sum(roles[role] for role in _ANSWERING_ROLES) for roles in costs[name])
        for name in layouts
    }
    rows = [
        [name, f"{median(all_):.1f}", f"{min(all_):.1f} to {max(all_):.1f}", f"{own[name]:.2f}"]
        for name, all_ in whole.items()
    ]
    plain, drawn = (median(whole[name]) for name in layouts)
    headings = ["Lines and zones", "All processes", "Range", "Tracker and output alone"]
    return (
        "## Cost\n\n"
        f"CPU milliseconds per second of video, less start-up: the median of {rounds} runs of "
        f"these clips, each looped to {seconds:g} s.\n\n{table(headings, rows)}\n"
        f"Ten lines and ten zones change the CPU of all processes by {drawn / plain - 1:+.1%}. "
        "The change in the tracker and the output, where their work is done, is "
        f"{(own['Ten of each'] - own['None']) / plain:+.1%} of the whole. "
        "The target is at most +5%.\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser)
    parser.add_argument("--only", nargs="+", default=FIXED_CLIPS, metavar="CLIP")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--rounds", type=int, default=3, help="0 leaves the cost out")
    options = parser.parse_args()
    clips = [Clip(options.clips.absolute() / f"{name}.mp4") for name in options.only]
    settings = {"model": options.model.absolute(), "classes": ["person"]}
    work = options.work / "answers"
    parts = [
        f"# Counting, measured\n\nBy `python -m benchmarks.answers` on {machine()}, with "
        f"`{options.model.name}` and default settings.\n",
        accuracy(clips, settings, work),
    ]
    if options.rounds:
        parts.append(cost(clips, settings, work, options.seconds, options.rounds))
    (options.figures / "answers.md").write_text("\n".join(parts))
    print(*parts, sep="\n")


if __name__ == "__main__":
    main()
