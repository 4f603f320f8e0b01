"""An audit as one page that needs no network and no script."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import jinja2
import numpy as np

from worstoff.errors import printable
from worstoff.measure.breakdown import Breakdown
from worstoff.measure.comparison import FEWEST_COMPARED_ROWS
from worstoff.measure.limits import RULES
from worstoff.measure.measurements import Measurements
from worstoff.report import plots
from worstoff.report.figures import plot
from worstoff.report.findings import findings, leading_breakdowns, scope
from worstoff.report.model import account_of
from worstoff.report.model_plots import convergence_plot, epochs_plot
from worstoff.report.tables import (
    Table,
    breakdown_table,
    comparison_table,
    group_tables,
    parity_table,
    slice_table,
)

MOST_ROWS = 25

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("worstoff.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(template: str, **content: Any) -> str:
    return _TEMPLATES.get_template(template).render(version=version("worstoff"), **content)


def render_html(measured: Measurements, model: Any, figures: Mapping[str, Any]) -> str:
    """`model` is the fitted estimator, or None."""
    leading = leading_breakdowns(measured)
    gaps = measured.model.get("own_gap")

    def drawing(name: str) -> str:
        return plots.as_svg(plot(measured, name))

    def section(breakdown: Breakdown) -> tuple[Table, str]:
        return breakdown_table(measured, breakdown, plots.MOST_BARS), drawing(breakdown.metric.name)

    drawn, account = {}, None if model is None else account_of(model)
    told = findings(measured, model)
    model = getattr(model, "estimator_", model) if hasattr(model, "calibrator_") else model
    if hasattr(model, "network_"):
        drawn["The loss in each epoch. The upright line marks the one kept."] = epochs_plot(model)
    elif getattr(model, "history_", None):
        drawn["How the game converged on the training rows."] = convergence_plot(model)
    if np.any(getattr(model, "feature_importances_", 0)):
        importances = plots.importance_plot(model.schema_.names, model.feature_importances_)
        drawn["The features that its decisions rely on most."] = importances
    features = (
        model.schema_.names
        if hasattr(model, "schema_")
        else getattr(model, "feature_names_in_", None)
    )
    return render_page(
        "report.html",
        measured=measured,
        scope=scope(measured),
        findings=[(each.lead, each.text) for each in told],
        sections=[section(each) for each in leading],
        calibration=measured.calibration.pictures and drawing("calibration"),
        gaps=section(gaps) if gaps and gaps.worst.stands_out else None,
        tail=drawing("tail") if len(measured.tail.shares) > 1 else None,
        parity=parity_table(measured) if measured.parity else None,
        slices=slice_table(measured) if measured.slices and measured.slices.confirmed else None,
        comparison=comparison_table(measured)
        if measured.comparisons and not measured.same_as_baseline
        else None,
        groups=group_tables(measured, MOST_ROWS),
        limit_rule=RULES[measured.limit_rule],
        account=account,
        features=None if features is None else list(features),
        figures={caption: plots.as_svg(each) for caption, each in {**figures, **drawn}.items()},
        fewest_compared_rows=FEWEST_COMPARED_ROWS,
        printable=printable,
    )
