"""An audit's tables, for `Audit.to_frame`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from worstoff.audits.by_name import leading_tables, overall_figures
from worstoff.audits.frames import FIGURES, columns_of, group_frame, of_one_type
from worstoff.audits.impact.export import impact_columns
from worstoff.audits.measurements import Measurements
from worstoff.audits.results import Results
from worstoff.data.frames import result_frame
from worstoff.errors import InputError, check_choice

BY_PART = {"by_group": "group", "by_group_and_label": "cell", "by_label": "class"}
TABLES = (
    *BY_PART,
    "overall",
    "comparison",
    "parity",
    "limits",
    "slices",
    "tail",
    "impact",
    "cutoffs",
)


def audit_frame(results: Results, table: str, baseline: bool, backend: str | None) -> Any:
    check_choice("table", table, TABLES)
    if baseline:
        results = replace(
            results, outcomes=results.outcomes and results.outcomes.complete
        ).of_baseline
        if table in ("comparison", "limits", "slices"):
            raise InputError(f"The baseline has no table {table!r} of its own.")
    if table in ("impact", "cutoffs"):
        return group_frame(*impact_columns(results.impact, table), backend)
    if table in BY_PART:
        return group_frame(*_by_part(results, table), backend)
    return result_frame(_columns(results, table), backend)


def _by_part(results: Results, table: str) -> tuple[Sequence[str], list[Any], dict[str, Any]]:
    """Each block has the keys, a metric, and its figures and rows for each key."""
    blocks, names = list[tuple[list[Any], str, list[Any]]](), tuple[str, ...]()
    for keys, impact in leading_tables(results) if table == "by_group" else ():
        names = impact.names
        for name, each in impact.figures.items():
            blocks.append((keys, name, [each.estimate, each.low, each.high, impact.rows]))
    # Where groups are probabilities, their outcomes are in the impact table already.
    if not blocks or (results.outcomes and results.outcomes.groups.names):
        measured = results.measurements.complete
        found = [each for each in measured.model.values() if each.metric.by == BY_PART[table]]
        if not found:
            raise InputError(f"A regression has no labels, and so no table {table!r}.")
        per_row = measured.groups_per_row if table == "by_label" else 1  # A row counts once.
        figures = ([one.estimate, one.low, one.high, one.rows // per_row] for one in found)
        blocks[:0] = [
            (one.keys, one.metric.name, own) for one, own in zip(found, figures, strict=True)
        ]
        names = found[0].names
    keys, columns = [key for own, _, _ in blocks for key in own], dict[str, Any]()
    if table != "by_group":
        names, columns["label"] = names[:-1], of_one_type([key[-1] for key in keys])
    columns["metric"] = [name for own, name, _ in blocks for _ in own]
    for at, name in enumerate([*FIGURES, "rows"]):
        columns[name] = np.concatenate([own[at] for _, _, own in blocks])
    return names, keys, columns


def _columns(results: Results, table: str) -> dict[str, Any]:
    if table == "overall":
        rows = {"favorable_rate": results.n_rows}
        if measured := results.outcomes and results.outcomes.complete:
            own = measured.model.items()
            rows |= {
                name: measured.rows_in(each) for name, each in own if each.metric.by == "group"
            }
        found = {name: each for name, each in overall_figures(results).items() if name in rows}
        return (
            {"metric": list(found)}
            | columns_of(found.values(), *FIGURES)
            | {"rows": [*map(rows.get, found)]}
        )
    if table == "parity":
        parity = results.parity
        return {"metric": list(parity)} | columns_of(parity.values(), *FIGURES, "observed")
    if table == "limits":
        rest = "observed", "group", "passed", "settled"
        return columns_of(results.limits, *FIGURES, *rest, limit="text", metric="name")
    return _of_outcomes(results.measurements.complete, table)


def _of_outcomes(measured: Measurements, table: str) -> dict[str, Any]:
    if table == "comparison":
        measured.check_baseline()
        pairs = [(name, scope) for name in measured.comparisons for scope in ("worst", "overall")]
        changes = [getattr(measured.comparisons[name], scope) for name, scope in pairs]
        leading = {"metric": [name for name, _ in pairs], "scope": [scope for _, scope in pairs]}
        paths = "difference.estimate", "difference.low", "difference.high", "verdict"
        models = {"baseline": "baseline.estimate", "model": "model.estimate"}
        return leading | columns_of(changes, *paths, **models)
    if table == "slices":
        rest = "value.estimate", "value.low", "value.high", "elsewhere"
        return columns_of(measured.confirmed_slices(), "rule", "kind", "rows", "share", *rest)
    tail = measured.tail
    figures = {name: getattr(tail, name) for name in FIGURES}
    return {"share": tail.shares, "metric": [tail.metric] * len(tail.shares), **figures}
