"""What ten lines and ten zones cost.

python -m benchmarks.answers [--clips DIR] [--model WEIGHTS]
"""

import argparse
from pathlib import Path
from statistics import median
from typing import Any

from afss.evaluation.counting import GRID
from benchmarks.clips import Clip
from benchmarks.measure import add_common_arguments, machine, measure, table

FIXED_CLIPS = ("mot17-09", "pets09", "tud-stadtmitte")
TEN_OF_EACH = {
    "lines": {line.name: line.points for line in GRID.lines if int(line.name[1]) % 2},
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
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    clips = [Clip(options.clips.absolute() / f"{name}.mp4") for name in options.only]
    settings = {"model": options.model.absolute(), "classes": ["person"]}
    work = options.work / "answers"
    text = (
        f"# The cost of counting\n\nBy `python -m benchmarks.answers` on {machine()}, with "
        f"`{options.model.name}` and default settings.\n\n"
        f"{cost(clips, settings, work, options.seconds, options.rounds)}"
    )
    (options.figures / "answers.md").write_text(text)
    print(text)


if __name__ == "__main__":
    main()
