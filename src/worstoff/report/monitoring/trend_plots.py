"""A metric from period to period, and the drift of every feature."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from worstoff.audits.monitoring.findings import FEATURE, Timeline
from worstoff.errors import printable
from worstoff.report import plots
from worstoff.report.monitoring import phrases
from worstoff.report.monitoring.period_tables import drift_name, drifting_features, telling_groups
from worstoff.report.wording import bounds_on, capitalised, value_name

COLOURS = "#1f5fa8", "#c2702a", "#1b8a6b", "#8a4fa3", "#8c7a1b", "#3aa0c9"
MARKERS = "osD^vP"
MOST_LINES, FEWEST_ROWS, MAJOR_DRIFT = 30, 20, 0.25


@plots.styled
def trend_plot(timeline: Timeline, name: str) -> Figure:
    """A few groups are named. Other groups are faint, and the smallest are left out as noise."""
    trend, groups = timeline.trends[name], timeline.groups
    figure, axes = plots.new_figure(3.2)
    places = np.arange(len(timeline.periods))
    alarms = [each for each in timeline.alarms if each.metric == name]
    alarmed = {each.group for each in alarms}
    defined = [
        at for at in telling_groups(timeline, name) if np.isfinite(trend.estimate[:, at]).any()
    ]
    sizes = trend.rows.sum(axis=0) / max(np.count_nonzero(trend.rows[:, -1]), 1)
    shown = [at for at in defined if groups[at] in alarmed or sizes[at] >= FEWEST_ROWS] or defined
    styles = _styles(timeline, shown[: len(COLOURS)])
    if np.isfinite(trend.estimate[:, -1]).any() and not (name in ("rows", "outcomes") and shown):
        styles[-1] = {"color": "#20242b", "linestyle": "--", "marker": "." * (not shown)}
    longest = 20 if plots.is_narrow.get() else 28
    for at, style in styles.items():
        label = plots.shortened(phrases.group_name(timeline, groups[at]), longest)
        # A legend skips a label that begins with an underscore.
        axes.plot(places, trend.estimate[:, at], linewidth=1.4, label=f" {label}", **style)
        if groups[at] in alarmed and len(alarmed) <= 2:
            band = trend.low[:, at], trend.high[:, at]
            axes.fill_between(places, *band, color=style["color"], alpha=0.15, linewidth=0)
    for at in shown[len(COLOURS) : MOST_LINES]:
        axes.plot(places, trend.estimate[:, at], color="#c9ced6", linewidth=0.7, zorder=1)
    rings = [(timeline.periods.index(each.period), groups.index(each.group)) for each in alarms]
    if rings:
        rows, columns = np.transpose(rings)
        ring = {"facecolors": "none", "edgecolors": plots.LIMIT_COLOUR, "linewidths": 1.8}
        axes.scatter(rows, trend.estimate[rows, columns], s=130, zorder=3, **ring)
    for limited, scope, line in (name, "", "-"), (f"overall_{name}", " on all rows", ":"):
        for bound in bounds_on(timeline.limits, limited):
            label = f"Limit{scope}: {phrases.figure(bound, trend.metric)}"
            axes.axhline(bound, color=plots.LIMIT_COLOUR, lw=1, ls=line, label=label)
    if trend.metric.is_rate or name == "calibration_bias":
        plots.in_percent(axes.yaxis)
    if name in ("rows", "outcomes") or "drift" in name:
        axes.set_ylim(bottom=0)
    axes.set_ylabel(plots.shortened(capitalised(phrases.title(timeline, name)), 36))
    _name_periods(axes, timeline)
    if len(styles) > 1:
        figure.legend(loc="outside upper left", ncols=plots.legend_columns(4))
    return figure


@plots.styled
def drift_plot(timeline: Timeline) -> Figure:
    """Each feature's stability index over all rows, with a ring where any group has an alarm."""
    names = drifting_features(timeline)[: plots.MOST_BARS]
    labels = [printable(name.removeprefix(FEATURE)) for name in names]
    figure, axes = plots.named_rows(labels, row_height=0.26)
    indices = [timeline.trends[name].estimate[:, -1] for name in names]
    edges = (np.arange(count + 1) - 0.5 for count in (len(timeline.periods), len(names)))
    cells = axes.pcolormesh(*edges, indices, cmap="Blues", vmin=0, vmax=MAJOR_DRIFT)
    bar = figure.colorbar(cells, ticks=[0, 0.1, MAJOR_DRIFT], extend="max", label="PSI")
    assert bar.solids is not None
    bar.solids.set_rasterized(False)  # The page allows no images.
    alarms = [each for each in timeline.alarms if drift_name(each) in names]
    places = (
        [timeline.periods.index(a.period) for a in alarms],
        [names.index(drift_name(a)) for a in alarms],
    )
    axes.scatter(*places, s=45, facecolors="white", edgecolors=plots.LIMIT_COLOUR, linewidths=1.8)
    axes.grid(False)
    _name_periods(axes, timeline)
    return figure


def _styles(timeline: Timeline, named: list[int]) -> dict[int, dict[str, Any]]:
    """Each of the largest groups has the same colour in every plot."""
    largest = telling_groups(timeline, "")[: len(COLOURS)]
    spare = (slot for slot, at in enumerate(largest) if at not in named)
    slots = {at: largest.index(at) if at in largest else next(spare) for at in named}
    size = 3 * (len(timeline.periods) <= 60)
    return {
        at: {"color": COLOURS[slot], "marker": MARKERS[slot], "markersize": size}
        for at, slot in slots.items()
    }


def _name_periods(axes: Any, timeline: Timeline) -> None:
    """The last one always, and as many others as fit."""
    names = [plots.shortened(value_name(each), 20) for each in timeline.periods]
    room = (30 if plots.is_narrow.get() else 70) // (max(map(len, names)) + 2)
    places = range(len(names) - 1, -1, -(len(names) // max(room, 1) + 1))
    axes.set_xticks(places, [names[at] for at in places])
    axes.set_xlim(-0.5, len(names) - 0.5)
    axes.set_xlabel(plots.shortened(printable(timeline.period_name)))
