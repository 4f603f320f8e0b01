"""An impact audit's tables as columns for a data frame, and as plain dictionaries."""

from collections import defaultdict
from typing import Any

import numpy as np

from worstoff.audits.frames import FIGURES
from worstoff.audits.impact.tables import NOT_LEGAL_ADVICE, Impact, Impacts, ImpactTable
from worstoff.data.sample import public_key
from worstoff.errors import InputError


def impact_columns(
    impact: Impact, name: str
) -> tuple[list[str], list[tuple[Any, ...]], dict[str, Any]]:
    """The group columns' names, each row's group, and the other columns of "impact" or "cutoffs".

    In a row about one column alone, the other group columns are None.
    """
    if name == "cutoffs" and not any(each.curve for each in impact.tables):
        raise InputError("Other cut-offs need scores that vary, and known groups.")
    names = list(dict.fromkeys(column for table in impact.tables for column in table.names))
    keys, columns = [], defaultdict[str, list[Any]](list)
    for table in impact.tables:
        own = [
            tuple(dict(zip(table.names, key, strict=True)).get(each) for each in names)
            for key in table.keys
        ]
        for block in _cutoff_blocks(table) if name == "cutoffs" else _metric_blocks(table, impact):
            keys += own
            for column, values in (
                {"by": ", ".join(table.names)} | block | {"rows": table.rows}
            ).items():
                columns[column] += np.broadcast_to(values, len(own)).tolist()
    return names, keys, dict(columns or dict.fromkeys(FIGURES, ()))


def _metric_blocks(table: ImpactTable, impact: Impact) -> list[dict[str, Any]]:
    details = ["weighted", "regression", "known"] if impact.has_probabilities else ["p_value"]
    return [
        {"metric": name, **{key: getattr(each, key) for key in FIGURES}}
        | {key: each.details.get(key, np.nan) for key in details}
        | {"is_reference": np.arange(len(table.keys)) == table.reference}
        for name, each in table.figures.items()
    ]


def _cutoff_blocks(table: ImpactTable) -> list[dict[str, Any]]:
    assert table.curve is not None
    headings = "cutoff", "overall_favorable_rate", "favorable_rate", *FIGURES
    return [dict(zip(headings, row, strict=True)) for row in zip(*table.curve, strict=True)]


def impacts_as_dict(impacts: Impacts) -> dict[str, Any]:
    others = {name: getattr(impacts, name) for name in ("baseline", "scoring")}
    return (
        _as_dict(impacts.model)
        | {name: each and _as_dict(each) for name, each in others.items()}
        | {"change": impacts.change, "preset": impacts.preset, "notice": NOT_LEGAL_ADVICE}
    )


def _as_dict(impact: Impact) -> dict[str, Any]:
    found = {"lowest_ratio": impact.lowest, "flagged": impact.flagged}
    return vars(impact) | found | {"tables": [*map(_table_as_dict, impact.tables)]}


def _table_as_dict(table: ImpactTable) -> dict[str, Any]:
    groups = [*map(public_key, table.keys)]
    columns: dict[str, Any] = {"group": groups}
    columns |= {
        name: getattr(table, name).tolist()
        for name in ("rows", "favorable_rows", "unknown", "too_small")
    }
    for name, each in table.figures.items():
        fields = *FIGURES, "reason", *each.details
        columns[name] = [{key: getattr(one, key) for key in fields} for one in each.estimates]
    return {
        "group_columns": table.names,
        "reference_group": None if table.reference is None else groups[table.reference],
        "by_group": [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ],
        "cutoffs": table.curve and table.curve._asdict(),
    }
