"""The tables of an audit, as text that any renderer can lay out."""

from dataclasses import dataclass

import numpy as np

from worstoff.errors import printable
from worstoff.measure.breakdown import Breakdown
from worstoff.measure.curve import Curve
from worstoff.measure.estimates import Change, Estimate
from worstoff.measure.measurements import Measurements
from worstoff.measure.metrics import Metric
from worstoff.report.wording import (
    capitalised,
    counted,
    curve_numbers,
    curve_titles,
    interval,
    number,
    short_name,
    signed,
    signed_interval,
)


@dataclass(frozen=True)
class Entry:
    """A value, and in smaller print its interval or why it is undefined."""

    text: str
    detail: str = ""


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[Entry]]
    footnote: str = ""


def breakdown_table(measured: Measurements, breakdown: Breakdown, most: int) -> Table:
    """One metric in each part, worst first, beside the baseline."""
    metric = breakdown.metric
    columns = {capitalised(metric.title): breakdown}
    if measured.baseline and not measured.same_as_baseline:
        columns = {"Baseline": measured.baseline[metric.name], "Model": breakdown}
    return _by_part(
        f"{capitalised(metric.title)} by {metric.by}", measured, breakdown, columns, most
    )


def group_table(measured: Measurements, most: int) -> Table:
    """Every metric in each group."""
    columns = {
        capitalised(each.metric.title): each
        for each in measured.model.values()
        if each.metric.by == "group"
        and not (each.metric.needs_probabilities and each.overall.reason)
    }
    table = _by_part("Every metric, by group", measured, measured.groups, columns, most)
    log_loss = measured.model.get("log_loss")
    if log_loss is None or not log_loss.overall.reason:
        return table
    undefined = f"Log loss and the Brier score are undefined, because {log_loss.reason}."
    return Table(table.title, table.header, table.rows, f"{table.footnote} {undefined}".strip())


def comparison_table(measured: Measurements) -> Table:
    rows = []
    for name, comparison in measured.comparisons.items():
        breakdown = measured.model[name]
        metric = breakdown.metric
        title = capitalised(metric.title)
        if metric.by == "group":
            rows.append(_change_row(f"{title}, overall", comparison.overall, metric))
        if len(breakdown.keys) > 1 and (metric.by != "cell" or measured.groups.names):
            rows.append(_change_row(f"{title}, worst {metric.by}", comparison.worst, metric))
    header = ["Measure", "Baseline", "Model", "Change", "Verdict"]
    footnote = "Changes in rates are in percentage points." if measured.classes else ""
    return Table("The model against the baseline", header, rows, footnote)


def _change_row(title: str, change: Change, metric: Metric) -> list[Entry]:
    difference = change.difference
    return [
        Entry(title),
        Entry(number(change.baseline.estimate, metric)),
        Entry(number(change.model.estimate, metric)),
        Entry(signed(difference.estimate, metric), signed_interval(difference, metric)),
        Entry(change.verdict),
    ]


def _by_part(
    title: str, measured: Measurements, lead: Breakdown, columns: dict[str, Breakdown], most: int
) -> Table:
    shown = measured.worst_parts(lead.metric.name, most)
    rows = [
        [Entry(short_name(lead.keys[part])), Entry(f"{lead.rows[part]:,}")]
        + [_entry(each.at(part), each.metric) for each in columns.values()]
        for part in shown
    ]
    if lead.names:
        overall = [_entry(each.overall, each.metric) for each in columns.values()]
        rows.append([Entry("all rows"), Entry(f"{lead.rows.sum():,}"), *overall])
    footnote = ""
    if (lead.metric.direction * np.diff(lead.estimate[shown]) > 0).any():
        footnote = "The order allows for chance, so a small group may rank below its figure."
    if len(lead.ranking) > most:
        total = counted(len(lead.ranking), lead.metric.by)
        footnote += f" The worst {most} of {total} are shown; the JSON output has them all."
    header = [", ".join(map(printable, lead.names)), "Rows", *columns]
    return Table(title, header, rows, footnote.strip())


def _entry(estimate: Estimate, metric: Metric) -> Entry:
    if estimate.reason:
        return Entry("undefined", estimate.reason)
    return Entry(number(estimate.estimate, metric), interval(estimate, metric))


def curve_table(curve: Curve) -> Table:
    rows = [
        [
            Entry("plain" if each.size is None else f"{each.size:g}"),
            *map(Entry, curve_numbers(curve, each)),
            Entry(f"{each.noise:.2g}"),
        ]
        for each in curve.candidates
    ]
    header = [capitalised(curve.parameter), *curve_titles(curve), "Noise of the gain"]
    return Table(printable(f"Cross-validated, with the worst case {curve.where}"), header, rows, "")
