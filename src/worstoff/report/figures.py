"""Every plot of an audit, by name."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from worstoff.audits.limits import Limit
from worstoff.audits.measurements import Measurements
from worstoff.audits.metrics.definitions import check_metric
from worstoff.audits.results import Results
from worstoff.audits.sufficiency.curves import Band
from worstoff.report import plots
from worstoff.report.charts import metric_chart
from worstoff.report.findings import leading_breakdowns
from worstoff.report.impact import plots as impact_plots
from worstoff.report.impact.view import ImpactView
from worstoff.report.plots import BASELINE_COLOUR, MODEL_COLOUR, shortened, styled
from worstoff.report.wording import capitalised, counted, short_name


def audit_plot(results: Results, name: str | None) -> Figure:
    """By default the focus, or with no outcomes the impact ratios."""
    view, measured = ImpactView.of(results), results.outcomes and results.outcomes.complete
    of_impact = impact_plots.plot_names(view) if view else []
    name = name or (measured.focus if measured else "impact_ratio")
    names = [*of_impact, *(plot_names(measured) if measured else [])]
    check_metric(name, dict.fromkeys(names), f"This audit has no plot {name!r}.")
    if view and name in of_impact:
        return impact_plots.plot(view, name)
    return plot(results.measurements.complete, name, results.limits)


def plot_names(measured: Measurements) -> list[str]:
    """Those of the report first."""
    names = [each.metric.name for each in leading_breakdowns(measured)]
    names += ["calibration"] * (measured.calibration.reliability is not None) + ["tail"]
    names += [name for name, each in measured.model.items() if len(each.ranking)]
    return list(dict.fromkeys(names))


@styled
def plot(measured: Measurements, name: str, limits: Sequence[Limit] = ()) -> Figure:
    if name in measured.model:
        return plots.interval_plot(metric_chart(measured, name, plots.MOST_BARS, limits))
    return {"calibration": _calibration_plot, "tail": _tail_plot}[name](measured)


def _calibration_plot(measured: Measurements) -> Figure:
    """All rows, then the groups that depart most, each beside the curve of all rows."""
    curves, error = measured.calibration.reliability, measured.model["calibration_error"]
    assert curves is not None
    count, label = 1 + len(curves.groups), curves.label
    figure = plots.calibration_panels(count, min(count, 3), 2.6 if count > 1 else 3.5, label)
    (first, *others), longest = figure.axes, 20 if plots.is_narrow.get() else 30
    _draw(first, curves.pooled, MODEL_COLOUR, "Model")
    first.set_title("All rows")
    theirs = measured.baseline_calibration and measured.baseline_calibration.reliability
    if theirs and theirs is not curves and theirs.label == curves.label:
        _draw(first, theirs.pooled, BASELINE_COLOUR, "Baseline")
        first.legend(loc="upper left")
    for axes, (part, band) in zip(others, curves.groups.items(), strict=False):
        axes.plot(curves.pooled.scores, curves.pooled.centre, color="#444", linewidth=0.8)
        _draw(axes, band, MODEL_COLOUR, None)
        rows = counted(measured.groups.rows[part], "row")
        axes.set_title(f"{shortened(short_name(error.keys[part]), longest)}\n{rows}")
    if not error.overall.reason:
        ends = curves.pooled.scores[[0, -1]]
        for axes in figure.axes:
            axes.plot(ends, ends, "--", color="grey", linewidth=0.8)
    return figure


def _draw(axes: Any, band: Band, colour: str, label: str | None) -> None:
    axes.fill_between(band.scores, band.low, band.high, color=colour, alpha=0.2, linewidth=0)
    axes.plot(band.scores, band.centre, ".-", color=colour, label=label, markersize=4)


def _tail_plot(measured: Measurements) -> Figure:
    figure, axes = plots.new_figure(3)
    tail, theirs = measured.tail, measured.baseline_tail
    curves = [(tail, MODEL_COLOUR, "Model")]
    if theirs is not None and theirs.metric == tail.metric and theirs != tail:
        curves.insert(0, (theirs, BASELINE_COLOUR, "Baseline"))
    # A band with no upper bound runs off the top.
    is_endless = any(np.isinf(curve.high).any() for curve, *_ in curves)
    top = 1.3 * max(max(curve.estimate) for curve, *_ in curves) if is_endless else None
    for curve, colour, label in curves:
        high = np.minimum(curve.high, top or np.inf)
        _draw(axes, Band(*np.array([curve.shares, curve.estimate, curve.low, high])), colour, label)
    if len(curves) > 1:
        axes.legend()
    axes.set_xscale("log")
    axes.set_xticks(tail.shares, [f"{share:.0%}" for share in tail.shares])
    axes.xaxis.set(minor_formatter="", inverted=True, label_text="The worst share of the rows")
    axes.set_ylabel(capitalised(measured.model[tail.metric].metric.title))
    axes.set_ylim(0, top or None)
    return figure
