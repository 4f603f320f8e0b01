"""The figures of an audit of outcomes, as charts with a row for each group."""

import math
from collections.abc import Sequence

from worstoff.audits.groups.breakdown import Breakdown
from worstoff.audits.limits import Limit
from worstoff.audits.measurements import Measurements
from worstoff.errors import printable
from worstoff.report.intervals import Guide, IntervalChart, Series
from worstoff.report.page import Chart
from worstoff.report.tables import breakdown_title
from worstoff.report.wording import PART_NOUNS, bounds_on, capitalised, counted, number, part_name


def metric_chart(
    measured: Measurements, name: str, most: int, limits: Sequence[Limit] = ()
) -> IntervalChart:
    model, baseline = measured.model[name], measured.rival(name)
    metric, shown = model.metric, measured.worst_parts(name, most)
    bounds = bounds_on(limits, name)

    def series(each: Breakdown) -> Series:
        values = each.estimate[shown]
        texts = [
            "undefined" if math.isnan(value) else number(value, metric, bounds) for value in values
        ]
        return Series(values, each.low[shown], each.high[shown], texts)

    overall = model.overall.estimate
    guides = [] if math.isnan(overall) else [Guide(overall, f"All rows: {number(overall, metric)}")]
    guides += [Guide(at, f"Limit: {number(at, metric)}", True) for at in bounds]
    names = [part_name(model.keys[part], model, measured) for part in shown]
    theirs = series(baseline) if baseline is not None and len(baseline.ranking) else None
    axis = capitalised(printable(metric.title))
    return IntervalChart(axis, names, series(model), theirs, guides, metric.is_rate)


def titled_chart(measured: Measurements, name: str, most: int, limits: Sequence[Limit]) -> Chart:
    breakdown = measured.model[name]
    caption = "A point is the observed figure, and its line a confidence interval."
    if len(breakdown.ranking) > most:
        total = counted(len(breakdown.ranking), PART_NOUNS[breakdown.metric.by])
        end = "lowest" if breakdown.metric.direction < 0 else "highest"
        caption += f" These are the {most} {end} of {total}, allowing for noise."
    title = breakdown_title(measured, breakdown)
    return Chart(title, metric_chart(measured, name, most, limits), caption)
