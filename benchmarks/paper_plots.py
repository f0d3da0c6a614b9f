"""The paper's trade-off, latency, timeline and score plots, with a panel for each set of clips."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from afss.engine.paper.thresholds import SCENE_THRESHOLDS
from afss.engine.records import Action
from benchmarks.paper_tables import SWEEP_HIGHS, SWEEP_INTERVALS, Trials, mota, saved, stage_ms

_COLOURS = {Action.FULL: "#d55e00", Action.WARP: "#0072b2", Action.SKIP: "#999999"}


def _trade_off(axes: Axes, trials: Trials) -> None:
    thresholds = [f"paper-{name}" for name in ("full", "conservative", "balanced", "aggressive")]
    curves = {
        "thresholds": ("o-", [*thresholds, *(f"high {high}" for high in SWEEP_HIGHS)]),
        "uniform": ("s--", ["paper-full", "paper-skip5", *(f"every {n}" for n in SWEEP_INTERVALS)]),
        "PolicyMLP": ("*", ["paper-mlp"]),
        "default": ("D", ["default"]),
    }
    for label, (style, names) in curves.items():
        points = sorted((saved(trials, name), mota(trials[name])) for name in names)
        axes.plot(*np.transpose(points), style, label=label, markersize=12 if style == "*" else 6)
    axes.set(xlabel="real GFLOPs saved (%)", ylabel="MOTA (%)")
    axes.legend()


def _latency(axes: Axes, trials: Trials) -> None:
    clips = trials["paper-balanced"]
    common = sum(stage_ms(clips, stage) for stage in ("decode", "score", "schedule", "track"))
    own = {Action.FULL: "detect", Action.WARP: "warp"}
    times = [common + (stage_ms(clips, own[a], a) if a in own else 0) for a in Action]
    axes.bar_label(
        axes.bar(list(Action), times, color=list(_COLOURS.values()), log=True), fmt="%.1f"
    )
    axes.set(ylabel="CPU ms a frame, with decoding", ylim=(min(times) / 3, max(times) * 3))


def _timeline(axes: Axes, trials: Trials) -> None:
    name, trial = list(trials["paper-balanced"].items())[-1]
    colours = [_COLOURS[result.action] for result in trial.results]
    axes.bar(range(1, len(colours) + 1), trial.scores, 1, color=colours)
    for action, colour in _COLOURS.items():
        axes.plot([], [], "s", color=colour, label=action)
    for threshold in SCENE_THRESHOLDS["traffic"]:
        axes.axhline(threshold, color="black", linestyle=":")
    axes.set(xlabel=f"frame of {name}", ylabel="complexity score")
    axes.legend()


def _scores(axes: Axes, trials: Trials) -> None:
    bins = np.geomspace(1e-4, 0.3, 45)
    for name, trial in trials["paper-balanced"].items():
        scores = np.clip(trial.scores[1:], bins[0], bins[-1])
        axes.hist(scores, bins.tolist(), histtype="step", label=name)
    for threshold in SCENE_THRESHOLDS["traffic"]:
        axes.axvline(threshold, color="black", linestyle=":")
    axes.set(xscale="log", xlabel="complexity score (thresholds dotted)", ylabel="frames")
    axes.legend()


def draw(sets: Mapping[str, Trials], folder: Path) -> str:
    """Returns the Markdown that shows the plots."""
    plots = {"trade-off": _trade_off, "latency": _latency, "timeline": _timeline, "scores": _scores}
    for name, plot in plots.items():
        figure = Figure((5.2 * len(sets), 3.6), layout="constrained")
        for index, (kind, trials) in enumerate(sets.items(), start=1):
            plot(figure.add_subplot(1, len(sets), index, title=f"{kind} clips"), trials)
        figure.savefig(folder / f"paper-{name}.png", dpi=90)
    return "\n".join(f"![{name}](paper-{name}.png)\n" for name in plots)
