"""The sections that an impact audit adds to a report."""

from collections.abc import Iterator
from functools import partial

from worstoff.audits.impact.tables import ImpactTable
from worstoff.report.impact import tables
from worstoff.report.impact.answer import RATIO
from worstoff.report.impact.charts import lowest_members, titled_chart
from worstoff.report.impact.local_law import summary_of_results
from worstoff.report.impact.plots import cutoff_plot
from worstoff.report.impact.view import ImpactView, columns_of
from worstoff.report.page import Block, Chart, Section
from worstoff.report.plots import MOST_BARS


def impact_sections(view: ImpactView) -> Iterator[Section]:
    most = None if view.impacts.preset else MOST_BARS
    if view.impacts.preset:
        yield Section("Local Law 144: summary of results", [*summary_of_results(view.with_scoring)])
    if RATIO in view.metrics:
        for index, table in enumerate(view.impact.tables):
            yield Section(f"Impact by {columns_of(table)}", [*_table_blocks(view, index, most)])
    if view.has_curves:
        yield Section("Impact at other cut-offs", [*_cutoff_blocks(view)])
    for table in view.impact.tables if view.error_names else []:
        blocks: list[Block] = [
            *_charts(view, view.error_names[0], table),
            *tables.error_tables(view, table, most),
        ]
        yield Section(f"Errors by {columns_of(table)}", blocks)


def _charts(view: ImpactView, name: str, table: ImpactTable) -> Iterator[Chart]:
    if members := lowest_members(view, name, [table], MOST_BARS):
        yield titled_chart(view, name, members, columns_of(table))


def _table_blocks(view: ImpactView, index: int, most: int | None) -> Iterator[Block]:
    table = view.impact.tables[index]
    yield from _charts(view, RATIO, table)
    yield tables.impact_table(view, table, most)
    if index == 0:
        yield tables.key_to_columns(view)
    if view.is_range:
        yield tables.estimator_table(view, table, most)
    if view.baseline:
        yield tables.baseline_table(view, view.baseline, index, most)


def _cutoff_blocks(view: ImpactView) -> Iterator[Block]:
    yield (
        "These are the impact ratios had the decision been only a cut-off on the score, for the "
        "groups that are lowest now. A band is a confidence interval. Unless a reference was "
        "named, it is whichever group has the highest rate at that cut-off."
    )
    for member, _ in view.extremes(RATIO):
        yield Chart("", partial(cutoff_plot, view, [member.table]))
    yield tables.cutoff_table(view)
