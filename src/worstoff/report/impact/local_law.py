"""The summary of results that New York City's Local Law 144 asks for (6 RCNY 5-301)."""

from collections.abc import Iterator

from worstoff.audits.impact.tables import ImpactTable
from worstoff.report.impact.tables import by_member, entry
from worstoff.report.impact.view import ImpactView, Member, columns_of
from worstoff.report.page import Blank, Block
from worstoff.report.tables import Entry, TextTable
from worstoff.report.wording import capitalised


def summary_of_results(views: list[ImpactView]) -> Iterator[Block]:
    """`views` are of the selections, of the scores, or of both."""
    for view in views:
        if view.impact.median is not None:
            text = f"The median score of all applicants is {view.impact.median:.7g}."
            yield "Median score", f"{text} The scoring rate is the share who get {view.favoured}."
        yield from (_table(view, each) for each in view.impact.tables)
    tables = views[0].impact.tables
    unknown = [f"{each.rows[each.unknown].sum():,.0f} by {columns_of(each)}" for each in tables]
    text = "Applicants who were assessed, but are in no ratio because their category is unknown"
    yield "Unknown categories", f"{text}: {'; '.join(unknown)}."
    small = [Member(each, at) for each in tables for at in each.too_small.nonzero()[0].tolist()]
    if not small:
        yield "Categories under 2%", "None was left out of the impact ratios."
        return
    named = "; ".join(f"{each.name} ({each.people})" for each in small)
    text = "These are left out of the impact ratios. Their applicants and rates are in the tables"
    yield "Categories under 2%", f"{text}: {named}."
    yield Blank(
        "The independent auditor's justification for leaving them out, which the rule requires:"
    )


def _table(view: ImpactView, table: ImpactTable) -> TextTable:
    members = [Member(table, at) for at in range(len(table.keys)) if not table.unknown[at]]
    columns = {"Number of applicants": [Entry(each.people) for each in members]}
    if view.impact.median is None:
        columns["Number selected"] = [Entry(f"{table.favorable_rows[m.at]:,.0f}") for m in members]
    for name in "favorable_rate", "impact_ratio":
        figures = [Entry(entry(view, name, each).text.removesuffix(" *")) for each in members]
        columns[capitalised(view.title(name))] = figures
    kind = "intersectional categories of " * (len(table.names) > 1)
    title = f"{capitalised(view.rate_title)}s by {kind}{columns_of(table)}"
    return by_member(title, table, members, columns, [])
