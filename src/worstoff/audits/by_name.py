"""The figures of outcomes and of impact together, by group and by the metric's name."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from worstoff.audits.estimates import Estimate, GroupEstimate
from worstoff.audits.impact.tables import ImpactTable
from worstoff.audits.results import Results
from worstoff.data.sample import public_key

NO_OUTCOMES = GroupEstimate(np.nan, np.nan, np.nan, "no row of the group has an outcome")


def leading_tables(results: Results) -> Iterator[tuple[list[tuple[Any, ...]], ImpactTable]]:
    """The impact tables of the audit's own groups, with their keys as the outcomes have them."""
    tables = results.impact.tables if results.impacts else []
    for table in [each for each in tables if len(each.names) > 1] or tables:
        is_alone = len(table.names) == 1
        yield (
            [(results.impact.named(table, *key),) if is_alone else key for key in table.keys],
            table,
        )


def figures_by_group(results: Results) -> dict[Any, dict[str, Any]]:
    found: dict[Any, dict[str, Any]] = {}
    for keys, table in leading_tables(results):
        columns = {name: each.estimates for name, each in table.figures.items()}
        found |= _by_key(keys, {"rows": table.rows.tolist()} | columns)
    measured = results.outcomes
    if measured is None or (found and not measured.groups.names):
        return found or {(): {"rows": results.n_rows, **overall_figures(results)}}
    breakdowns = {
        name: each for name, each in measured.complete.model.items() if each.metric.by == "group"
    }
    own = {name: each.estimates() for name, each in breakdowns.items()}
    of_outcomes = _by_key(measured.groups.keys, {"rows": measured.groups.rows.tolist()} | own)
    lacking = {"rows": 0} | dict.fromkeys(breakdowns, NO_OUTCOMES)
    return {key: of_outcomes.get(key, lacking) | found.get(key, {}) for key in of_outcomes | found}


def _by_key(keys: list[tuple[Any, ...]], columns: dict[str, Any]) -> dict[Any, dict[str, Any]]:
    rows = zip(keys, *columns.values(), strict=True)
    return {public_key(key): dict(zip(columns, row, strict=True)) for key, *row in rows}


def overall_figures(results: Results) -> dict[str, Estimate]:
    breakdowns = results.outcomes.complete.model if results.outcomes else {}
    found = {name: each.overall for name, each in breakdowns.items()}
    if results.impacts and results.impacts.model.has_favorable:
        found["favorable_rate"] = results.impacts.model.favorable_rate
    return found
