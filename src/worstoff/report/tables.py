"""The tables of an audit, as text that any renderer can lay out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from worstoff.audits.attack_curve import AttackCurve
from worstoff.audits.estimates import Change, Estimate
from worstoff.audits.groups.breakdown import Breakdown
from worstoff.audits.impact.tables import FOUR_FIFTHS
from worstoff.audits.limits import Limit
from worstoff.audits.measurements import Measurements
from worstoff.audits.metrics.definitions import Metric
from worstoff.audits.metrics.parity import Disparity
from worstoff.errors import printable
from worstoff.report.wording import (
    PART_NOUNS,
    WORSE,
    beside,
    bounds_on,
    capitalised,
    counted,
    curve_numbers,
    curve_titles,
    extreme,
    interval,
    number,
    part_name,
    short_name,
    signed,
    signed_interval,
    size_name,
    value_name,
)

if TYPE_CHECKING:
    from worstoff.model_selection.tradeoff_curve import Curve

MOST_COLUMNS = 6


@dataclass(frozen=True)
class Entry:
    """A value, and in smaller print its confidence interval or why it is undefined."""

    text: str
    detail: str = ""


@dataclass(frozen=True)
class TextTable:
    title: str
    header: list[str]
    rows: list[list[Entry]]
    footnote: str = ""


def breakdown_table(measured: Measurements, breakdown: Breakdown, most: int) -> TextTable:
    """One metric in each part, worst first, beside the baseline."""
    metric = breakdown.metric
    columns = {capitalised(metric.title): breakdown}
    if rival := measured.rival(metric.name):
        columns = {"Baseline": rival, "Model": breakdown}
    return _by_part(breakdown_title(measured, breakdown), measured, breakdown, columns, most)


def breakdown_title(measured: Measurements, breakdown: Breakdown) -> str:
    metric = breakdown.metric
    if metric.by != "group" and metric.is_rate and measured.positive_label is not None:
        return "False-negative and false-positive rates" + " by group" * (metric.by == "cell")
    by = metric.by.replace("cell", "group and class")
    return f"{capitalised(printable(metric.title))} by {by}"


def group_tables(measured: Measurements, most: int) -> list[TextTable]:
    """Every metric in each group, a few to a table so that a page can hold them."""
    shown = [each for each in measured.model.values() if each.metric.by == "group"]
    missing = [each for each in shown if each.metric.needs and each.overall.reason]
    of_decisions = [each for each in shown if not each.metric.needs]
    of_scores = [each for each in shown if each.metric.needs and not each.overall.reason]
    tables = []
    for kind, breakdowns in ("Decisions", of_decisions), ("Scores", of_scores):
        title = f"{kind if measured.classes else 'Every metric'}, by group"
        for start in range(0, len(breakdowns), MOST_COLUMNS):
            some = breakdowns[start : start + MOST_COLUMNS]
            columns = {capitalised(printable(each.metric.title)): each for each in some}
            tables.append(_by_part(title, measured, measured.groups, columns, most))
    if missing:
        titles = ", ".join(printable(each.metric.title) for each in missing)
        footnote = f"{tables[-1].footnote} Undefined, because {missing[0].reason}: {titles}."
        tables[-1] = replace(tables[-1], footnote=footnote.strip())
    return tables


def parity_table(measured: Measurements, limits: Sequence[Limit]) -> TextTable:
    def entry(name: str, found: Disparity) -> Entry:
        if found.reason:
            return Entry("undefined", found.reason)
        scale, digits = (1, 2) if name.endswith("ratio") else (100, 1)
        bounds = [scale * each for each in bounds_on(limits, name)] + [FOUR_FIFTHS] * (scale == 1)
        figures = found.observed, found.estimate, found.low, found.high
        observed, pooled, low, high = (beside(scale * each, bounds, digits) for each in figures)
        aside = "" if pooled == observed else f"{pooled} adjusted for noise; "
        return Entry(observed, f"{aside}{low} to {high}")

    columns = {"Model": measured.parities}
    if measured.rival("selection_rate"):
        columns = {"Baseline": measured.of_baseline.parities} | columns
    rows = []
    for name in measured.parity:
        title = capitalised(name.replace("_", " ").replace("equalized", "equalised"))
        is_ratio = name.endswith("ratio")  # A difference is the same for either decision.
        for decision in list(measured.parities)[: None if is_ratio else 1]:
            heading = f"{title}, for the decision {value_name(decision)}" if is_ratio else title
            entries = (entry(name, each[decision][name]) for each in columns.values())
            rows.append([Entry(heading), *entries])
    footnote = (
        "The figures are as observed. Demographic parity compares the groups' shares of a "
        "decision. Equalised odds compares those shares among positive or among negative rows, "
        "whichever lie further apart, and equal opportunity among the rows whose true label is "
        f"{value_name(next(iter(measured.parities)))}. A difference is the highest minus the "
        "lowest, in percentage points; a ratio is the lowest over the highest."
    )
    return TextTable("Parity between the groups", ["Measure", *columns], rows, footnote)


def slice_table(measured: Measurements) -> TextTable:
    assert measured.slices is not None
    loss = measured.model[measured.slices.metric].metric
    gap = measured.model["calibration_error"].metric
    rows = []
    for each in measured.slices.confirmed:
        if each.kind == "loss":
            title, there = capitalised(loss.title), _entry(each.value, loss)
            elsewhere = number(each.elsewhere, loss)
        else:
            title, there = "Outcome minus score", _signed_entry(each.value, gap)
            elsewhere = signed(each.elsewhere, gap)
        rule, share = printable(each.rule), f"{each.share:.1%}"
        rows.append([Entry(rule), Entry(share), Entry(title), there, Entry(elsewhere)])
    footnote = (
        f"The search proposed {counted(measured.slices.tested, 'slice')}. These held up on rows "
        f"that it had not seen, and the figures are from those rows."
    )
    header = ["Rows where", "Share of rows", "Measure", "There", "Elsewhere"]
    return TextTable("Slices where the model does badly", header, rows, footnote)


def comparison_table(measured: Measurements) -> TextTable:
    rows = []
    for name, comparison in measured.comparisons.items():
        breakdown = measured.model[name]
        metric = breakdown.metric
        title = capitalised(metric.title)
        if metric.by == "group":
            rows.append(_change_row(f"{title}, overall", comparison.overall, metric))
        if len(breakdown.keys) > 1 and (metric.by != "cell" or measured.groups.names):
            noun = PART_NOUNS[metric.by]
            rows.append(
                _change_row(
                    f"{capitalised(extreme(metric))} of any {noun}", comparison.worst, metric
                )
            )
    header = ["Measure", "Baseline", "Model", "Change", "Verdict"]
    footnote = "Changes in rates are in percentage points." if measured.classes else ""
    return TextTable("The model against the baseline", header, rows, footnote)


def _change_row(title: str, change: Change, metric: Metric) -> list[Entry]:
    return [
        Entry(title),
        Entry(number(change.baseline.estimate, metric)),
        Entry(number(change.model.estimate, metric)),
        _signed_entry(change.difference, metric),
        Entry(change.verdict),
    ]


def _by_part(
    title: str, measured: Measurements, lead: Breakdown, columns: dict[str, Breakdown], most: int
) -> TextTable:
    shown = measured.worst_parts(lead.metric.name, most)
    rows = [
        [Entry(part_name(lead.keys[part], lead, measured)), Entry(f"{lead.rows[part]:,}")]
        + [_entry(each.at(part), each.metric) for each in columns.values()]
        for part in shown
    ]
    if lead.names:
        overall = [_entry(each.overall, each.metric) for each in columns.values()]
        name = "all rows" if lead.metric.by == "group" else f"{lead.metric.title} over all rows"
        rows.append([Entry(name), Entry(f"{measured.rows_in(lead):,}"), *overall])
    footnote = ""
    if (lead.metric.direction * np.diff(lead.estimate[shown]) > 0).any():
        footnote = "The order allows for noise, so a small group may be listed below a better one."
    if any(each.flagged[shown].any() for each in columns.values()):
        footnote += f" * {capitalised(WORSE)}."
    if len(lead.ranking) > most:
        total = counted(len(lead.ranking), PART_NOUNS[lead.metric.by])
        footnote += f" Only {most} of {total} are shown, those with the {extreme(lead.metric)}."
        footnote += " The JSON output has them all."
    first = ", ".join(map(printable, lead.names)) if lead.metric.by == "group" else "Measure"
    return TextTable(title, [first, "Rows", *columns], rows, footnote.strip())


def _entry(estimate: Estimate, metric: Metric) -> Entry:
    if estimate.reason:
        return Entry("undefined", estimate.reason)
    mark = " *" if getattr(estimate, "flagged", False) else ""
    return Entry(number(estimate.estimate, metric) + mark, interval(estimate, metric))


def _signed_entry(difference: Estimate, metric: Metric) -> Entry:
    return Entry(signed(difference.estimate, metric), signed_interval(difference, metric))


def curve_table(curve: "Curve") -> TextTable:
    rows = [
        [*map(Entry, (size_name(each), *curve_numbers(curve, each), f"{each.noise:.2g}"))]
        for each in curve.candidates
    ]
    header = [capitalised(curve.parameter), *curve_titles(curve), "Standard error of the gain"]
    return TextTable(printable(f"Cross-validated, with the worst case {curve.where}"), header, rows)


def attack_table(curve: AttackCurve, most: int = 10) -> TextTable:
    named = [("All rows", curve.overall)]
    named += [(short_name(key), curve.by_key[key]) for key in curve.weakest(most)]
    rows = [
        [Entry(name)]
        + [Entry(f"{p.estimate:.1%}", f"{100 * p.low:.0f}-{100 * p.high:.0f}") for p in points]
        for name, points in named
    ]
    left_out = len(curve.by_key) - most
    footnote = f"{counted(left_out, 'more group')} in by_group." if left_out > 0 else ""
    title = f"Accuracy under attack, by the attack's radius in the norm {curve.norm}"
    header = ["Weakest first", *(f"{radius:g}" for radius in curve.radii)]
    return TextTable(title, header, rows, footnote)
