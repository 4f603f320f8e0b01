"""An audit for the terminal. Everything is passed as Text, so no name is read as markup."""

import io
from typing import Any

from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from worstoff.audits.results import Results
from worstoff.report.answer import audit_answer, audit_findings
from worstoff.report.findings import leading_breakdowns, scope
from worstoff.report.impact.tables import terminal_tables
from worstoff.report.impact.view import ImpactView
from worstoff.report.model import Summary
from worstoff.report.page import Answer
from worstoff.report.tables import TextTable, breakdown_table, slice_table
from worstoff.report.wording import Finding

MOST_ROWS = 12
WIDTH = 100


def audit_text(results: Results, model: Summary | None) -> Group:
    """The answer, the findings, and the tables that they rest on."""
    tables = []
    if view := ImpactView.of(results):
        tables += terminal_tables(view, MOST_ROWS)
    if measured := results.outcomes:
        tables += [breakdown_table(measured, b, MOST_ROWS) for b in leading_breakdowns(measured)]
        if measured.slices and measured.slices.confirmed:
            tables.append(slice_table(measured))
    parts = drawn_opening(audit_answer(results), audit_findings(results, model), scope(results))
    return Group(*parts, *(part for each in tables for part in (Text(), *drawn_table(each))))


def render_table(table: TextTable) -> str:
    return plain_text(Group(*drawn_table(table)))


def plain_text(content: Group) -> str:
    page = io.StringIO()
    Console(file=page, width=WIDTH, color_system=None, force_jupyter=False).print(content)
    return page.getvalue().rstrip()


def drawn_opening(answer: Answer, found: list[Finding], scope: str) -> list[Any]:
    """The answer, then cautions, limits and the other findings, and last what was looked at."""
    cautions = (("Caution", each) for each in answer.cautions)
    limits = (each.finding for each in answer.limits)
    opening = [Text(answer.sentence, "bold"), *map(_drawn_finding, answer.also)]
    told = map(_drawn_finding, [*cautions, *limits, *found])
    return [*opening, Text(), *told, Text(scope, "dim")]


def drawn_findings(opening: str, found: list[Finding]) -> list[Any]:
    return [Text(opening), Text(), *map(_drawn_finding, found)]


def _drawn_finding(finding: Finding) -> Text:
    return Text.assemble((f"{finding[0]}. ", "bold"), finding[1])


def drawn_table(table: TextTable) -> list[Any]:
    is_tight = len(table.header) > 6
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=is_tight)
    for position, heading in enumerate(table.header):
        drawn.add_column(Text(heading), justify="right" if position else "left", overflow="fold")
    for row in table.rows:
        drawn.add_row(
            *(
                Text.assemble(entry.text, (entry.detail and f" ({entry.detail})", "dim"))
                for entry in row
            )
        )
    footnote = [Text(table.footnote, "dim")] if table.footnote else []
    return [Text(table.title, "bold"), drawn, *footnote]
