"""Every plot of an impact audit, by name."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from worstoff.audits.impact.tables import ImpactTable
from worstoff.report import plots
from worstoff.report.impact.charts import figure_chart, guides, lowest_members
from worstoff.report.impact.view import ImpactView, columns_of

_LINES = {"o": plots.MODEL_COLOUR, "s": plots.BASELINE_COLOUR, "^": "#2a7f62", "D": "#6b4fa0"}


def plot_names(view: ImpactView) -> list[str]:
    """Of the figures that some group has."""
    names = [name for name in view.metrics if lowest_members(view, name, view.impact.tables, 1)]
    return names + ["cutoffs"] * view.has_curves


def plot(view: ImpactView, name: str) -> Figure:
    if name == "cutoffs":
        return cutoff_plot(view, [each.table for each, _ in view.extremes("impact_ratio")])
    members = lowest_members(view, name, view.impact.tables, plots.MOST_BARS)
    return plots.interval_plot(figure_chart(view, name, members))


@plots.styled
def cutoff_plot(view: ImpactView, tables: list[ImpactTable]) -> Figure:
    """A panel for each table, with the groups whose ratios are lowest now."""
    is_narrow = plots.is_narrow.get()
    figure, _ = plots.new_figure((3.6 if is_narrow else 2.7) * len(tables), len(tables))
    for axes, table in zip(figure.axes, tables, strict=True):
        curve, members = table.curve, lowest_members(view, "impact_ratio", [table], len(_LINES))
        assert curve is not None
        if table.is_reference_named or len(members) > 2:
            members = [each for each in members if not each.is_reference]
        shares, handles, top = curve.overall_rates, [], 1.0
        for each, (marker, colour) in zip(members, _LINES.items(), strict=False):
            ratios, low, high = (one[:, each.at] for one in (curve.estimate, curve.low, curve.high))
            handles += axes.plot(shares, ratios, marker=marker, color=colour, markersize=3.5)
            axes.fill_between(shares, low, high, color=colour, alpha=0.13, linewidth=0)
            top = np.nanmax([top, *ratios])
        labels = [plots.shortened(each.name, 22 if is_narrow else 30) for each in members]
        for guide in guides(view, "impact_ratio"):
            handles.append(axes.axhline(guide.value, **plots.guide_style(guide)))
            labels.append(guide.label.partition(": a guide")[0])
        handles.append(axes.axvline(view.impact.favorable_rate.estimate, color="#1c2430", ls=":"))
        place: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
        if is_narrow:
            place = {"loc": "upper center", "bbox_to_anchor": (0.42, -0.25), "ncols": 2}
        axes.legend(handles, [*labels, "As decided"], columnspacing=0.8, **place)
        axes.set(xlim=(0, 1), ylim=(0, 1.08 * top), ylabel="Impact ratio")
        axes.set_xlabel("Share of all people who are favoured")
        axes.set_title(plots.shortened(f"By {columns_of(table)}", 40), loc="left")
        plots.in_percent(axes.xaxis)
    return figure
