"""The figures of an impact audit, as charts with a row for each group."""

import math

import numpy as np

from worstoff.audits.impact.tables import FOUR_FIFTHS, ImpactTable
from worstoff.report.impact.view import RATIOS, ImpactView, Member
from worstoff.report.intervals import Guide, IntervalChart, Series
from worstoff.report.page import Chart
from worstoff.report.wording import bounds_on, capitalised, counted

MOST_RATIO = 2.0


def lowest_members(
    view: ImpactView, name: str, tables: list[ImpactTable], most: int
) -> list[Member]:
    """Table by table, those with the worst figures. With no worse way, the ratio decides."""
    found = []
    for place, table in enumerate(tables):
        figures = table.figures[name]
        order = table.figures[name if figures.metric.direction else RATIOS[0]]
        badness = order.metric.direction * np.where(table.unknown, np.nan, order.for_limits)
        badness = np.where(np.isnan(figures.estimate), np.nan, badness)
        worst = np.argsort(-badness, kind="stable")[:most].tolist()
        found += [(-badness[at], place, at) for at in worst if not np.isnan(badness[at])]
    kept = sorted(sorted(found)[:most], key=lambda each: each[1])
    return [Member(tables[place], at) for _, place, at in kept]


def figure_chart(view: ImpactView, name: str, members: list[Member]) -> IntervalChart:
    def series(own: ImpactView) -> Series:
        tables = dict(zip(map(id, view.impact.tables), own.impact.tables, strict=True))
        theirs = [Member(tables[id(each.table)], each.at) for each in members]
        figures = [(each.table.figures[name], each.at) for each in theirs]
        estimate, low, high = np.reshape(
            [(one.estimate[at], one.low[at], one.high[at]) for one, at in figures], (-1, 3)
        ).T
        estimate = np.where((low < high) & own.is_range, np.nan, estimate)
        return Series(estimate, low, high, [own.figure(name, each) for each in theirs])

    is_ratio, is_one = name in RATIOS, len({id(each.table) for each in members}) == 1
    names = [
        (each.name if is_one else each.full_name) + " (reference)" * each.is_reference
        for each in members
    ]
    rival = view.baseline
    model, theirs = series(view), series(rival) if rival and name in rival.metrics else None
    most = np.nanmax([MOST_RATIO, *model.estimate, *model.low]) if is_ratio else math.inf
    axis, is_rate = capitalised(view.title(name)), view.metrics[name].is_rate
    return IntervalChart(axis, names, model, theirs, guides(view, name), is_rate, most)


def guides(view: ImpactView, name: str) -> list[Guide]:
    """Its limits, or else for a ratio the four-fifths guide."""
    bounds = bounds_on(view.limits, name)
    if not bounds and name in RATIOS:
        return [Guide(FOUR_FIFTHS, "Four fifths: a guide, not a pass mark")]
    is_rate = view.metrics[name].is_rate
    return [
        Guide(at, f"Limit: {100 * at:g}%" if is_rate else f"Limit: {at:g}", True) for at in bounds
    ]


def titled_chart(view: ImpactView, name: str, members: list[Member], by: str) -> Chart:
    caption = "A point is the observed figure, and its line a confidence interval."
    if view.is_range:
        caption = "A bar is the range that allows for the proxy's bias and for sampling error."
    tables = {id(each.table): each.table for each in members}.values()
    total = sum(np.count_nonzero(~np.isnan(t.figures[name].estimate) & ~t.unknown) for t in tables)
    if total > len(members):
        end = "highest" if view.metrics[name].direction > 0 else "lowest"
        caption += f" Of {counted(int(total), 'group')}, only some of the {end} are shown."
    title = f"{capitalised(view.title(name))} by {by}"
    return Chart(title, figure_chart(view, name, members), caption)
