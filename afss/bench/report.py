"""The advice as one HTML file, which loads nothing and runs no script."""

import io
from base64 import b64encode
from collections.abc import Iterable
from html import escape

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from afss.bench.advice import Advice
from afss.bench.usage import ROLES

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
.verdict { font-size: 1.2rem; padding: .8rem 1rem; background: #eef4fb; border-radius: .4rem }
.scroll { overflow-x: auto }
table { border-collapse: collapse; width: 100%; white-space: nowrap }
th, td { padding: .4rem .7rem; text-align: right; border-bottom: 1px solid #d8dee6 }
th:first-child, td:first-child { text-align: left }
.best { font-weight: 600; background: #eaf7ee }
.plots { display: flex; flex-wrap: wrap; gap: 1rem; margin: 1.5rem 0 }
.plots img { flex: 1 1 22rem; min-width: 0 }
ul { color: #4a5565; padding-left: 1.2rem }
"""


def html_report(advice: Advice) -> str:
    headings, *rows = advice.table()
    body = "".join(
        f"<tr{' class=best' * (measured is advice.recommended)}>{_each('td', row)}</tr>"
        for measured, row in zip(advice.presets, rows, strict=True)
    )
    samples = (f"{name}: {description}" for name, description in advice.samples.items())
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><title>AFSS sizing</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>{_STYLE}</style>
<h1>How many cameras this box holds</h1>
<p class="verdict">{escape(advice.verdict())}</p>
<div class="scroll"><table><tr>{_each("th", headings)}</tr>{body}</table></div>
<div class="plots">{_trade_off(advice)}{_costs(advice)}</div>
<h2>How to read it</h2><ul>{_each("li", advice.notes())}</ul>
<h2>Sources</h2><ul>{_each("li", samples)}</ul>
</html>
"""


def _each(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _plot(title: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.2, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.set_title(title, loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _image(figure: Figure, axes: Axes) -> str:
    data = io.BytesIO()
    figure.savefig(data, format="svg")
    source = f"data:image/svg+xml;base64,{b64encode(data.getvalue()).decode()}"
    return f'<img alt="{escape(axes.get_title("left"))}" src="{source}">'


def _trade_off(advice: Advice) -> str:
    figure, axes = _plot("Accuracy against cameras")
    axes.axhline(advice.least_accuracy, color="grey", linestyle=":", label="wanted")
    if advice.full_mota is not None:
        axes.axhline(advice.full_mota, color="grey", linewidth=1, label="every frame")
    for measured in advice.presets:
        if (accuracy := advice.accuracy(measured)) is not None:
            marker, size = ("*", 220) if measured is advice.recommended else ("o", 60)
            cameras = advice.capacity(measured).cameras
            axes.scatter(
                cameras, accuracy, size, marker=marker, label=measured.preset, clip_on=False
            )
    most = max(advice.capacity(measured).cameras for measured in advice.presets)
    axes.set(xlabel="Cameras that fit", ylabel=f"{advice.measure}, %", xlim=(0, most * 1.1 + 1))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.margins(y=0.15)
    figure.legend(loc="outside right upper", frameon=False)
    return _image(figure, axes)


def _costs(advice: Advice) -> str:
    figure, axes = _plot("Where a camera's CPU goes")
    names, left = [measured.preset for measured in advice.presets], np.zeros(len(advice.presets))
    for role in (*ROLES, "driver", "ray"):
        widths = [100 * measured.cost.cores_by_role.get(role, 0) for measured in advice.presets]
        axes.barh(names, widths, 0.6, left=left, label=role)
        left = left + widths
    axes.set(xlabel="% of one core")
    axes.invert_yaxis()
    figure.legend(loc="outside right upper", frameon=False)
    return _image(figure, axes)
