"""What all plots share: their style and layouts, and their SVG."""

import io
import warnings
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import PercentFormatter

from worstoff.report.intervals import Guide, IntervalChart
from worstoff.report.wording import value_name

MOST_BARS = 20
LONGEST_NAME = 56
MODEL_COLOUR, BASELINE_COLOUR = "#1f5fa8", "#c2702a"
LIMIT_COLOUR = "#b3261e"

is_narrow = ContextVar("is_narrow", default=False)
"""Whether a figure is being drawn for a phone."""

_STYLE = {
    "text.parse_math": False,  # A name with dollar signs is not a formula.
    "svg.fonttype": "none",  # The browser has the fonts for users' scripts.
    "svg.hashsalt": "worstoff",
    "font.size": 9.5,
    "axes.titlesize": "medium",
    "figure.labelsize": "medium",
    "axes.prop_cycle": cycler(color=[MODEL_COLOUR, BASELINE_COLOUR]),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#e6e8eb",
    "ytick.left": False,
    "legend.frameon": False,
}
styled = matplotlib.style.context(["default", _STYLE])
"""A decorator for any function that draws, so that the user's own style is left as it was."""


@styled
def as_svg(figure: Figure) -> str:
    page = io.StringIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(page, format="svg", metadata=no_metadata)
    svg = page.getvalue()
    return svg[svg.index("<svg") :]


def as_svgs(drawing: Figure | Callable[[], Figure]) -> dict[str, str]:
    """By the kind of screen that shows it. A finished figure has only the one width."""
    if isinstance(drawing, Figure):
        return {"any": as_svg(drawing)}
    phone = copy_context()
    phone.run(is_narrow.set, True)
    return {"wide": as_svg(drawing()), "narrow": as_svg(phone.run(drawing))}


def new_figure(height: float, *grid: int, **options: Any) -> tuple[Figure, Any]:
    """As wide as the page. The other arguments, and the axes, are those of `subplots`."""
    figure = Figure(figsize=(4.2 if is_narrow.get() else 8, height), layout="constrained")
    return figure, figure.subplots(*grid, **options)


def named_rows(names: list[str], row_height: float, n_panels: int = 1) -> tuple[Figure, Any]:
    """Panels side by side, with a row for each name from the top down."""
    figure, panels = new_figure(0.9 + row_height * len(names), 1, n_panels, sharey=True)
    longest = 20 if is_narrow.get() else LONGEST_NAME
    for axes in figure.axes:
        axes.set_yticks(range(len(names)), [shortened(name, longest) for name in names])
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.xaxis.grid(True)
        axes.yaxis.grid(False)
    return figure, panels


@styled
def interval_plot(chart: IntervalChart) -> Figure:
    series, (left, right) = chart.series, chart.ends
    figure, axes = named_rows(list(chart.names), row_height=0.16 + 0.1 * len(series))
    for index, (label, each) in enumerate(series.items()):
        colour, marker = (MODEL_COLOUR, "o") if label == "Model" else (BASELINE_COLOUR, "s")
        rows = np.arange(len(chart.names)) + 0.3 * (index - (len(series) - 1) / 2)
        low, high = np.clip([each.low, each.high], left, right)
        axes.hlines(rows, low, high, color=colour, lw=np.where(np.isnan(each.estimate), 5, 1.5))
        for end, is_beyond, side in (left, each.low < left, 1), (right, each.high > right, -1):
            for row in rows[is_beyond]:
                arrow = {"arrowstyle": "->", "color": colour, "shrinkB": 0}
                start = (end + side * (right - left) / 50, row)
                axes.annotate("", (end, row), start, arrowprops=arrow)
        name = label if chart.baseline else None
        axes.plot(each.estimate, rows, marker, color=colour, markersize=5, label=name)
    for guide in chart.guides:
        axes.axvline(guide.value, label=guide.label, **guide_style(guide))
    if chart.baseline or chart.guides:
        figure.legend(loc="outside upper right", ncols=legend_columns(4))
    if chart.is_rate:
        in_percent(axes.xaxis)
    axes.set(xlim=(left, right), xlabel=chart.axis)
    return figure


def guide_style(guide: Guide) -> dict[str, Any]:
    return {"color": LIMIT_COLOUR} if guide.is_limit else {"color": "grey", "ls": "--", "lw": 1}


def calibration_panels(count: int, per_row: int, row_height: float, label: Any) -> Figure:
    """For outcomes against scores. `label` is the class that is scored, or None in a regression."""
    if is_narrow.get():
        per_row, row_height = min(per_row, 2), min(row_height, 2 if count > 1 else 3)
    n_rows = -(-count // per_row)
    figure, _ = new_figure(0.5 + row_height * n_rows, n_rows, per_row, sharex=True, sharey=True)
    for axes in figure.axes[count:]:
        axes.set_visible(False)
    if label is None:
        figure.supxlabel("Prediction")
        figure.supylabel("Mean outcome")
    else:
        figure.supxlabel("Score")
        figure.supylabel(f"Share that are {shortened(value_name(label), 20)}")
        in_percent(figure.axes[0].yaxis)
    return figure


def legend_columns(most: int) -> int:
    return 2 if is_narrow.get() else most


def in_percent(axis: Any) -> None:
    axis.set_major_formatter(PercentFormatter(1))


def shortened(name: str, longest: int = LONGEST_NAME) -> str:
    """Cut from the middle: long names often differ only at the end."""
    half = longest // 2
    return name if len(name) <= longest else f"{name[:half]}…{name[-half:]}"
