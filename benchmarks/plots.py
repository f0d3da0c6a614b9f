"""The plot of accuracy against speed."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter


class Point(NamedTuple):
    name: str
    family: str
    cameras_per_core: float
    hota: float


def plot_trade_off(points: Sequence[Point], path: Path) -> None:
    """The first point is the reference."""
    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.axhline(points[0].hota, color="grey", linestyle=":", linewidth=1)
    for family, marker in zip(dict.fromkeys(p.family for p in points), "s*^ox", strict=False):
        x, y = zip(*(point[2:] for point in points if point.family == family), strict=True)
        axes.scatter(x, y, marker=marker, s=130 if marker == "*" else 30, label=family)
    for point in points:
        if point.family == "AFSS":
            label = point.name.removeprefix("AFSS ").strip("`")
            axes.annotate(label, point[2:], (0, 8), textcoords="offset points", ha="center", size=8)
    axes.set(xscale="log", xlabel="Cameras per core", ylabel="HOTA", xticks=[1, 2, 5, 10, 20, 30])
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.margins(0.08)
    axes.legend(loc="lower left")
    figure.savefig(path, dpi=100)
