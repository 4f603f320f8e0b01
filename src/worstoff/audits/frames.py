"""Results as tidy data frames: a row for each estimate, and a column for each thing about it."""

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from worstoff.data.frames import result_frame
from worstoff.data.partition import Level
from worstoff.errors import InputError, check_choice

if TYPE_CHECKING:
    from worstoff.audits.measurements import Measurements
    from worstoff.audits.results import Results

FIGURES = "estimate", "low", "high"
BY_PART = {"by_group": "group", "by_group_and_label": "cell", "by_label": "class"}
TABLES = *BY_PART, "overall", "comparison", "parity", "limits", "slices", "tail"


def group_frame(
    names: Sequence[str], keys: list[Any], columns: Mapping[str, Any], backend: str | None
) -> Any:
    """The group columns, with each of `keys` in turn and then over again, before `columns`."""
    if keys and keys[0] and isinstance(keys[0][0], Level):
        names, keys = ["group_column", "group"], [key[0] for key in keys]
    repeats, groups = len(columns["estimate"]) // max(len(keys), 1), dict[str, Any]()
    for at, name in enumerate(names):
        while name in columns or name in groups or name in names[at + 1 :]:
            name = f"group_{name}"
        groups[name] = _of_one_type([key[at] for key in keys]) * repeats
    return result_frame(groups | dict(columns), backend)


def columns_of(items: Iterable[Any], *paths: str, **named: str) -> dict[str, Any]:
    """A column for each dotted attribute of the items. Those that are given a name come first."""
    named |= {path.rpartition(".")[2]: path for path in paths}
    return {name: _of_one_type([*map(attrgetter(path), items)]) for name, path in named.items()}


def _of_one_type(values: list[Any]) -> list[Any]:
    """Values of several types, and tuples, become text. None stays missing."""
    types = set(map(type, values)) - {type(None)}
    # Beside a missing value pandas makes integers floats, which would merge long identifiers.
    is_long = None in values and any(type(each) is int and abs(each) > 2**53 for each in values)
    if (len(types) > 1 and types != {int, float}) or types & {tuple, Level} or is_long:
        return [
            None if each is None else str(tuple(each) if type(each) is Level else each)
            for each in values
        ]
    return values


def audit_frame(results: "Results", table: str, baseline: bool, backend: str | None) -> Any:
    check_choice("table", table, TABLES)
    assert results.outcomes
    measured = results.outcomes.complete
    if baseline or table == "comparison":
        measured.check_baseline()
    if baseline:
        if table in ("comparison", "limits", "slices"):
            raise InputError(f"The baseline has no table {table!r} of its own.")
        measured = measured.of_baseline
    if table not in BY_PART:
        return result_frame(_columns(results, measured, table), backend)
    breakdowns = [each for each in measured.model.values() if each.metric.by == BY_PART[table]]
    if not breakdowns:
        raise InputError(f"A regression has no labels, and so no table {table!r}.")
    keys, names = breakdowns[0].keys, breakdowns[0].names
    columns: dict[str, Any] = {}
    if table != "by_group":
        names = names[:-1]
        columns["label"] = _of_one_type([key[-1] for key in keys]) * len(breakdowns)
    columns["metric"] = [each.metric.name for each in breakdowns for _ in keys]
    for name in *FIGURES, "rows":
        columns[name] = np.concatenate([getattr(each, name) for each in breakdowns])
    if table == "by_label":  # A row that lies in several groups counts once.
        columns["rows"] //= measured.groups_per_row
    return group_frame(names, keys, columns, backend)


def _columns(results: "Results", measured: "Measurements", table: str) -> dict[str, Any]:
    if table == "overall":
        found = [each for each in measured.model.values() if each.metric.by == "group"]
        own = "overall.estimate", "overall.low", "overall.high"
        rows = [measured.rows_in(each) for each in found]
        return columns_of(found, *own, metric="metric.name") | {"rows": rows}
    if table == "comparison":
        pairs = [(name, scope) for name in measured.comparisons for scope in ("worst", "overall")]
        changes = [getattr(measured.comparisons[name], scope) for name, scope in pairs]
        leading = {"metric": [name for name, _ in pairs], "scope": [scope for _, scope in pairs]}
        paths = "difference.estimate", "difference.low", "difference.high", "verdict"
        models = {"baseline": "baseline.estimate", "model": "model.estimate"}
        return leading | columns_of(changes, *paths, **models)
    if table == "parity":
        parity = measured.parity
        return {"metric": list(parity)} | columns_of(parity.values(), *FIGURES, "observed")
    if table == "limits":
        rest = "observed", "group", "passed", "settled"
        return columns_of(results.limits, *FIGURES, *rest, limit="text", metric="name")
    if table == "slices":
        rest = "value.estimate", "value.low", "value.high", "elsewhere"
        return columns_of(measured.confirmed_slices(), "rule", "kind", "rows", "share", *rest)
    tail = measured.tail
    figures = {name: getattr(tail, name) for name in FIGURES}
    return {"share": tail.shares, "metric": [tail.metric] * len(tail.shares), **figures}
