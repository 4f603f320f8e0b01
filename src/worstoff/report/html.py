"""An audit as one page that needs no network and no script."""

from importlib.metadata import version
from typing import Any

import jinja2

from worstoff.measure.comparison import FEWEST_COMPARED_ROWS
from worstoff.measure.measurements import Measurements
from worstoff.report import plots
from worstoff.report.findings import findings, leading_breakdowns, scope
from worstoff.report.tables import breakdown_table, comparison_table, group_table

MOST_ROWS = 50

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("worstoff.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_html(measured: Measurements, model: Any) -> str:
    """`model` is the fitted estimator, or None."""
    rivals = {} if measured.same_as_baseline else measured.baseline
    sections = [
        (
            breakdown_table(measured, breakdown, plots.MOST_BARS),
            plots.interval_plot(
                breakdown,
                rivals.get(breakdown.metric.name),
                measured.worst_parts(breakdown.metric.name, plots.MOST_BARS),
            ),
        )
        for breakdown in leading_breakdowns(measured)
    ]
    importances = None
    if model is not None and model.feature_importances_.any():
        importances = plots.importance_plot(model.schema_.names, model.feature_importances_)
    return _TEMPLATES.get_template("report.html").render(
        measured=measured,
        scope=scope(measured),
        findings=findings(measured, model),
        sections=sections,
        comparison=comparison_table(measured) if rivals and measured.comparisons else None,
        groups=group_table(measured, MOST_ROWS),
        model=model,
        importances=importances,
        fewest_compared_rows=FEWEST_COMPARED_ROWS,
        version=version("worstoff"),
    )
