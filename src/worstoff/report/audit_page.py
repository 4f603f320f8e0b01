"""The sections of an audit's report, in order."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from worstoff.audits.groups.breakdown import FEW_GROUPS, FEWEST_ROWS, Breakdown
from worstoff.audits.limits import RULES
from worstoff.audits.measurements import Measurements
from worstoff.audits.results import Results
from worstoff.report import tables
from worstoff.report.answer import audit_answer, audit_findings
from worstoff.report.charts import titled_chart
from worstoff.report.figures import plot
from worstoff.report.findings import leading_breakdowns, scope
from worstoff.report.html import render_page
from worstoff.report.impact.sections import impact_sections
from worstoff.report.impact.view import ImpactView
from worstoff.report.intervals import IntervalChart
from worstoff.report.model import Summary
from worstoff.report.page import Block, Chart, Page, Section
from worstoff.report.plots import MOST_BARS
from worstoff.report.record import Record
from worstoff.report.wording import value_name

MOST_ROWS, MOST_CHARTED = 25, 12


def audit_page(
    results: Results, summary: Summary | None, figures: Mapping[str, Any], record: Record
) -> str:
    answer, measured = audit_answer(results), results.outcomes
    sections = [Section("Findings", audit_findings(results, summary))]
    view = ImpactView.of(results)
    sections += impact_sections(view) if view else []
    sections += _outcome_sections(results, measured) if measured else []
    sections.append(Section("The model", [*_model_blocks(measured, summary, figures)]))
    # The chart of the first screen is not shown twice.
    if first := answer.chart:
        sections = [_without(first, each) for each in sections]
    sections = [each for each in sections if each.blocks]
    return render_page(
        Page(_title(results), scope(results), answer, sections, record),
        "audit.html",
        results=results,
        measured=measured,
        view=view,
        limit_rule=RULES[results.limit_rule],
        few_groups=FEW_GROUPS,
        fewest_compared_rows=FEWEST_ROWS,
    )


def _title(results: Results) -> str:
    if results.impacts and results.impacts.preset:
        return "Bias audit under Local Law 144"
    has_impact = results.impacts and results.impacts.model.has_favorable
    return "Impact audit" if has_impact else "Who is worst off"


def _without(first: Chart, section: Section) -> Section:
    def is_repeat(block: Block) -> bool:
        return isinstance(block, Chart) and rows(block) == rows(first)

    def rows(chart: Chart) -> tuple[str, Any]:
        return chart.title, isinstance(chart.drawing, IntervalChart) and chart.drawing.names

    return replace(section, blocks=[each for each in section.blocks if not is_repeat(each)])


def _outcome_sections(results: Results, measured: Measurements) -> Iterator[Section]:
    def ranked(breakdown: Breakdown) -> Section:
        table = tables.breakdown_table(measured, breakdown, MOST_BARS)
        chart = titled_chart(measured, breakdown.metric.name, MOST_CHARTED, results.limits)
        return Section(table.title, [chart, table])

    def alone(block: Chart | tables.TextTable) -> Section:
        return Section(block.title, [block])

    if measured.parity:
        parity = tables.parity_table(measured, results.limits)
        if measured.n_rows < results.n_rows:
            parity = replace(parity, title="Parity among the rows with an outcome")
        rates = titled_chart(measured, "selection_rate", MOST_BARS, ())
        rates = replace(
            rates, title=f"Share who get the decision {value_name(measured.positive_label)}"
        )
        yield Section(parity.title, [parity] if results.impacts else [rates, parity])
    yield from map(ranked, leading_breakdowns(measured))
    if measured.comparisons and not measured.same_as_baseline:
        yield alone(tables.comparison_table(measured))
    if measured.calibration.reliability:
        yield alone(_calibration(measured))
    if (gaps := measured.model.get("own_gap")) and gaps.worst.stands_out:
        yield ranked(gaps)
    if len(measured.tail.shares) > 1:
        yield alone(_tail(measured))
    if measured.slices and measured.slices.confirmed:
        yield alone(tables.slice_table(measured))
    yield Section("Every measure", tables.group_tables(measured, MOST_ROWS))


def _calibration(measured: Measurements) -> Chart:
    what = "score" if measured.classes else "prediction"
    caption = f"Calibration: the mean outcome at each {what}, with a confidence band."
    if not measured.model["calibration_error"].overall.reason:
        caption += " The dashed line is perfect calibration."
    if measured.groups.names:
        caption += (
            " The other panels show the groups that depart most from all rows (the thin line), "
            "after adjusting for sampling noise."
        )
    return Chart(f"What a {what} means", partial(plot, measured, "calibration"), caption)


def _tail(measured: Measurements) -> Chart:
    caption = (
        f"The mean {measured.model[measured.tail.metric].metric.title} of all rows, on the left, "
        f"and of ever smaller shares of the worst rows (the conditional value at risk, or CVaR). "
        f"No group of that size, named or not, can do worse."
    )
    if not math.isfinite(max(measured.tail.high)):
        caption += (
            " The losses are too heavy-tailed, or the rows too few, for the confidence band to "
            "have an upper edge."
        )
    return Chart("The hardest rows", partial(plot, measured, "tail"), caption)


def _model_blocks(
    measured: Measurements | None, summary: Summary | None, figures: Mapping[str, Any]
) -> Iterator[Block]:
    if summary:
        use, columns = summary.group_use, measured.groups.names if measured else ()
        if not use and set(columns) & set(summary.features):
            use = "It uses a group column as a feature, so a row's group can change its prediction."
        elif not use and summary.features and columns:
            use = (
                "No group column is among its features, though other features can stand in for "
                "the group."
            )
        yield f"{summary.paragraph} {use}".strip()
    for caption, drawing in {**figures, **(summary.plots if summary else {})}.items():
        yield Chart("", drawing, caption)
