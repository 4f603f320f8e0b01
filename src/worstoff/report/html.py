"""An audit as one page that needs no network and no script."""

import math
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import jinja2

from worstoff.audits.groups.breakdown import FEW_GROUPS, FEWEST_ROWS, Breakdown
from worstoff.audits.limits import RULES
from worstoff.audits.results import Results
from worstoff.errors import printable
from worstoff.report import plots
from worstoff.report.figures import plot
from worstoff.report.findings import findings, leading_breakdowns, scope
from worstoff.report.model import Summary
from worstoff.report.tables import (
    TextTable,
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


def render_html(results: Results, summary: Summary | None, figures: Mapping[str, Any]) -> str:
    measured = results.outcomes
    assert measured
    leading = leading_breakdowns(measured)
    gaps = measured.model.get("own_gap")

    def drawing(name: str) -> str:
        return plots.as_svg(plot(measured, name))

    def section(breakdown: Breakdown) -> tuple[TextTable, str]:
        return breakdown_table(measured, breakdown, plots.MOST_BARS), drawing(breakdown.metric.name)

    own = {caption: draw() for caption, draw in summary.plots.items()} if summary else {}
    return render_page(
        "report.html",
        results=results,
        measured=measured,
        scope=scope(measured),
        findings=findings(results, summary),
        sections=[section(each) for each in leading],
        calibration=measured.calibration.reliability and drawing("calibration"),
        gaps=section(gaps) if gaps and gaps.worst.stands_out else None,
        tail=drawing("tail") if len(measured.tail.shares) > 1 else None,
        parity=parity_table(measured) if measured.parity else None,
        slices=slice_table(measured) if measured.slices and measured.slices.confirmed else None,
        comparison=comparison_table(measured)
        if measured.comparisons and not measured.same_as_baseline
        else None,
        groups=group_tables(measured, MOST_ROWS),
        limit_rule=RULES[results.limit_rule],
        summary=summary,
        figures={caption: plots.as_svg(each) for caption, each in {**figures, **own}.items()},
        few_groups=FEW_GROUPS,
        tail_has_bounds=math.isfinite(max(measured.tail.high)),
        fewest_compared_rows=FEWEST_ROWS,
        printable=printable,
    )
