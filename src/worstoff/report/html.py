"""An audit as one page that needs no network and no script."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import jinja2
import numpy as np

from worstoff.measure.comparison import FEWEST_COMPARED_ROWS
from worstoff.measure.measurements import Measurements
from worstoff.report import plots
from worstoff.report.findings import findings, leading_breakdowns, scope
from worstoff.report.model import account_of
from worstoff.report.model_plots import convergence_plot
from worstoff.report.tables import breakdown_table, comparison_table, group_table

MOST_ROWS = 50

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("worstoff.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_html(measured: Measurements, model: Any, figures: Mapping[str, Any]) -> str:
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
    drawn = {}
    if getattr(model, "history_", None):
        drawn["How the game converged on the training rows."] = convergence_plot(model)
    if np.any(getattr(model, "feature_importances_", 0)):
        importances = plots.importance_plot(model.schema_.names, model.feature_importances_)
        drawn["The features that its decisions rely on most."] = importances
    features = (
        model.schema_.names
        if hasattr(model, "schema_")
        else getattr(model, "feature_names_in_", None)
    )
    return _TEMPLATES.get_template("report.html").render(
        measured=measured,
        scope=scope(measured),
        findings=findings(measured, model),
        sections=[(table, plots.as_svg(plot)) for table, plot in sections],
        comparison=comparison_table(measured) if rivals and measured.comparisons else None,
        groups=group_table(measured, MOST_ROWS),
        account=None if model is None else account_of(model),
        features=None if features is None else list(features),
        figures={caption: plots.as_svg(each) for caption, each in {**figures, **drawn}.items()},
        fewest_compared_rows=FEWEST_COMPARED_ROWS,
        version=version("worstoff"),
    )
