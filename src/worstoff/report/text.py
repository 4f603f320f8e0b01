"""An audit for the terminal. Everything is passed as Text, so no name is read as markup."""

import io
from typing import Any

from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from worstoff.audits.results import Results
from worstoff.report.findings import findings, leading_breakdowns, scope
from worstoff.report.model import Summary
from worstoff.report.tables import TextTable, breakdown_table, slice_table
from worstoff.report.wording import Finding

MOST_ROWS = 12


def audit_text(results: Results, model: Summary | None) -> Group:
    """The findings, and the tables that they rest on."""
    measured = results.outcomes
    assert measured
    parts = drawn_findings(scope(measured), findings(results, model))
    for breakdown in leading_breakdowns(measured):
        parts += [Text(), *drawn_table(breakdown_table(measured, breakdown, MOST_ROWS))]
    if measured.slices and measured.slices.confirmed:
        parts += [Text(), *drawn_table(slice_table(measured))]
    return Group(*parts)


def render_table(table: TextTable) -> str:
    return plain_text(Group(*drawn_table(table)))


def plain_text(content: Group) -> str:
    page = io.StringIO()
    Console(file=page, width=100, color_system=None, force_jupyter=False).print(content)
    return page.getvalue().rstrip()


def drawn_findings(opening: str, found: list[Finding]) -> list[Any]:
    told = (Text.assemble((f"{lead}. ", "bold"), text) for lead, text in found)
    return [Text(opening), Text(), *told]


def drawn_table(table: TextTable) -> list[Any]:
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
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
