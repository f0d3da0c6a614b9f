"""The paper's Tables 2 to 6 and 8 to 10, from our trials."""

from collections.abc import Callable, Iterable, Mapping
from statistics import mean

from afss.config.presets import PAPER_PRESETS
from afss.engine.records import Action
from benchmarks.measure import table
from benchmarks.paper_runs import PAPER_GFLOPS, Trial
from benchmarks.paper_timing import Backbone

Clips = Mapping[str, Trial]
Trials = dict[str, dict[str, Trial]]
"""By configuration, then by clip."""

PRESETS = tuple(PAPER_PRESETS)
SWEEP_HIGHS = (0.005, 0.03)
SWEEP_INTERVALS = (2, 3, 8)
_COMPARED = ("paper-full", "paper-skip5", "paper-balanced", "paper-mlp", "default")


def average(clips: Clips, value: Callable[[Trial], float]) -> float:
    return mean(map(value, clips.values()))


def mota(clips: Clips) -> float:
    return 100 * average(clips, lambda trial: trial.accuracy.mota)


def fps(clips: Clips) -> float:
    return 1000 / average(clips, lambda trial: trial.latency)


def saved(trials: Trials, name: str, cost: str = "gflops") -> float:
    """The share of `paper-full`'s GFLOPs, in percent, that a configuration does not spend."""
    spent, whole = (average(trials[n], lambda t: getattr(t, cost)) for n in (name, "paper-full"))
    return 100 * (1 - spent / whole)


def stage_ms(clips: Clips, stage: str, action: Action | None = None) -> float:
    """A stage's CPU time for each frame, or for each frame with this action."""
    frames = sum(action in (None, r.action) for trial in clips.values() for r in trial.results)
    return 1000 * sum(trial.seconds[stage] for trial in clips.values()) / max(frames, 1)


def _share(action: Action) -> Callable[[Clips], str]:
    return lambda clips: f"{100 * average(clips, lambda trial: trial.share(action)):.1f}"


_COLUMNS: dict[str, Callable[[Clips], object]] = {
    "MOTA": lambda clips: f"{mota(clips):.1f}",
    "IDF1": lambda clips: f"{100 * average(clips, lambda t: t.accuracy.idf1):.1f}",
    "MOTP": lambda clips: f"{100 * average(clips, lambda t: t.accuracy.motp):.1f}",
    "FP": lambda clips: sum(trial.accuracy.false_positives for trial in clips.values()),
    "ID switches": lambda clips: sum(trial.accuracy.switches for trial in clips.values()),
    **{f"{action} %": _share(action) for action in Action},
    "GFLOPs, formula": lambda clips: f"{average(clips, lambda t: t.paper_gflops):.1f}",
    "GFLOPs, real": lambda clips: f"{average(clips, lambda t: t.gflops):.2f}",
    "ms a frame": lambda clips: f"{1000 / fps(clips):.1f}",
    "FPS": lambda clips: f"{fps(clips):.1f}",
}
_GFLOPS = ("GFLOPs, formula", "GFLOPs, real")


def _section(title: str, body: str, note: str = "") -> str:
    return f"## {title}\n\n" + (f"{note}\n\n" if note else "") + f"{body}\n"


def _comparison(sets: Mapping[str, Trials], names: Iterable[str], *columns: str) -> str:
    rows = [
        [kind, name, *(_COLUMNS[column](trials[name]) for column in columns)]
        for kind, trials in sets.items()
        for name in names
    ]
    return table(["Clips", "Configuration", *columns], rows)


def _per_clip(trials: Trials) -> str:
    rows = [
        [name, *(f"{100 * t.accuracy.mota:.1f} ({t.share(Action.FULL):.0%})" for t in clips)]
        for name in _COMPARED
        for clips in [trials[name].values()]
    ]
    return table(["MOTA (FULL share)", *trials["paper-full"]], rows)


def _slopes(sets: Mapping[str, Trials]) -> str:
    rows = []
    for kind, trials in sets.items():
        for cost, label in (("paper_gflops", "formula"), ("gflops", "real")):
            slopes = {
                name: (mota(trials["paper-full"]) - mota(trials[name]))
                / (saved(trials, name, cost) or float("nan"))
                for name in ("paper-skip5", "paper-mlp", "default")
            }
            uniform, learned, _ = slopes.values()
            ratio = f"{uniform / learned:.2f}" if learned > 0 else "no loss"
            rows.append([kind, label, *(f"{slope:.3f}" for slope in slopes.values()), ratio])
    return table(["Clips", "GFLOPs", "paper-skip5", "paper-mlp", "default", "skip5 / mlp"], rows)


def _overheads(trials: Trials, components: Mapping[str, float]) -> str:
    clips = trials["paper-balanced"]
    full = stage_ms(clips, "detect", Action.FULL)
    times = {
        **components,
        "WARP, with the head": stage_ms(clips, "warp", Action.WARP),
        "ByteTrack, on every frame's detections": stage_ms(trials["paper-full"], "track"),
        "FULL": full,
    }
    rows = [[name, f"{ms:.2f}", f"{100 * ms / full:.1f}"] for name, ms in times.items()]
    return table(["Component", "ms", "% of FULL"], rows)


def _backbones(trials: Trials, backbones: Mapping[str, Backbone]) -> str:
    clips = trials["paper-mlp"]
    full, warp = (average(clips, lambda t, a=a: t.share(a)) for a in (Action.FULL, Action.WARP))  # type: ignore[misc]
    rest = sum(stage_ms(clips, stage) for stage in ("decode", "score", "schedule", "track"))
    rows = []
    for size, (parameters, (whole, head), (whole_ms, head_ms)) in backbones.items():
        speed_up = (rest + whole_ms) / (rest + full * whole_ms + warp * head_ms)
        formula = 1 - full - warp * PAPER_GFLOPS[Action.WARP] / whole
        numbers = whole, head, whole_ms, head_ms, speed_up
        shares = 100 * formula, 100 * (1 - full - warp * head / whole)
        cells = (f"{number:.1f}" for number in (*numbers, *shares))
        rows.append([f"YOLOv8-{size.upper()}", f"{parameters / 1e6:.1f}M", *cells])
    headings = ["GFLOPs", "Head's GFLOPs", "FULL ms", "Head ms", "Speed-up"]
    return table(["Backbone", "Parameters", *headings, "Saved %, formula", "Saved %, real"], rows)


def report(
    sets: Mapping[str, Trials], components: Mapping[str, float], backbones: Mapping[str, Backbone]
) -> str:
    kind, last = list(sets.items())[-1]
    accuracy = ("MOTA", "IDF1", "MOTP", "FP", "ID switches")
    warps = ("warper none", "paper-balanced", "warper dense")
    estimators = ("paper-balanced", "estimator farneback", "estimator cnn")
    sweep = [*(f"high {high}" for high in SWEEP_HIGHS), *(f"every {n}" for n in SWEEP_INTERVALS)]
    sections = [
        _section(
            "Table 2: configurations",
            _comparison(sets, (*PRESETS, "default"), "FULL %", "MOTA", "IDF1", "FPS"),
            "Means over clips; FP and ID switches are sums. `road` has no ground truth, and is "
            "scored against `paper-full`, a model-labelled reference.",
        ),
        _section(
            "Table 3: computation",
            _comparison(sets, _COMPARED, "FULL %", "WARP %", "SKIP %", *_GFLOPS, "FPS"),
            "The formula uses the paper's prices for YOLOv8-L: 165.7, 3.5 and 0.01. The real "
            "figure counts the convolutions of the model that ran, the head on WARP frames too.",
        ),
        _section("Table 4: accuracy", _comparison(sets, _COMPARED, *accuracy)),
        _section(
            "Table 5: warp modes",
            _comparison(sets, warps, "WARP %", "MOTA", "IDF1", "ms a frame", "GFLOPs, real"),
            "All on `paper-balanced`, whose own warper is phase correlation.",
        ),
        _section(
            "Table 6: estimators",
            _comparison(sets, estimators, "FULL %", "MOTA", "IDF1", "FPS"),
            "All on `paper-balanced`, whose own estimator is the difference. Table 9 has costs.",
        ),
        _section("Table 8: each sequence", "\n".join(map(_per_clip, sets.values()))),
        _section(
            "Table 9: components",
            _overheads(last, components),
            f"The last three are from the {kind} clips, and the others from a 640x360 scene.",
        ),
        _section(
            "Table 10: backbones",
            _backbones(last, backbones),
            "**Timing only: these networks are untrained, so there is no MOTA.** The input is "
            f"640x640. Speed-up and savings are computed from `paper-mlp`'s actions on the {kind} "
            "clips, which do not depend on the detector.",
        ),
        _section(
            "Trade-off",
            f"{_slopes(sets)}\n{_comparison(sets, sweep, 'FULL %', 'MOTA', *_GFLOPS, 'FPS')}",
            "MOTA points lost for each percent of GFLOPs saved. The paper's ratio is 3.2. Below "
            "are the other points of the plot: thresholds with `low` at half of `high`, and "
            "uniform skipping.",
        ),
    ]
    return "".join(sections)
