"""Measurements as plain dictionaries and lists, ready for JSON."""

import math
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from worstoff.audits.groups.breakdown import PER_PART, Breakdown
from worstoff.audits.impact.export import impacts_as_dict
from worstoff.audits.measurements import Measurements
from worstoff.audits.results import Results
from worstoff.audits.sufficiency.calibration import Calibration
from worstoff.data.sample import public_key
from worstoff.sets import UncertaintySet


def as_dict(results: Results) -> dict[str, Any]:
    impact = results.impacts and results.impacts.model
    has_baseline = (results.outcomes and results.outcomes.baseline) or (
        results.impacts and results.impacts.baseline
    )
    first = {
        "rows": results.n_rows,
        "clusters": results.n_clusters,
        "confidence": results.confidence,
        "group_columns": [*dict.fromkeys(name for each in impact.tables for name in each.names)]
        if impact
        else [],
        "favorable_label": impact and impact.favorable_label,
    }
    last = {
        "impact": results.impacts and impacts_as_dict(results.impacts),
        "parity": results.parity,
        "baseline_parity": results.of_baseline.parity if has_baseline else {},
        "limits": results.limits,
        "limit_rule": results.limit_rule,
        "flagged": results.flagged,
        "notes": results.notes,
        "cautions": results.cautions,
    }
    return (
        jsonable(first)
        | (_of_outcomes(results.outcomes) if results.outcomes else {})
        | jsonable(last)
    )


def _of_outcomes(measured: Measurements) -> dict[str, Any]:
    headline = measured.headline
    shares = [[*each.values()] for each in measured.decision_shares] + [[], []]
    figures = {
        "rows_with_outcomes": measured.n_rows,
        "group_columns": measured.groups.names,
        "classes": measured.classes,
        "positive_label": measured.positive_label,
        "focus": measured.focus,
        "verdict": headline.verdict if headline else None,
        "metrics": {name: _metric(each) for name, each in measured.model.items()},
        "baseline_metrics": {name: _metric(each) for name, each in measured.baseline.items()},
        "decision_shares": shares[0],
        "baseline_decision_shares": shares[1],
        "comparisons": measured.comparisons,
        "sufficiency_gap": _gap(measured.calibration),
        "baseline_sufficiency_gap": _gap(measured.baseline_calibration),
        "calibration_curves": _curves(measured),
        "tail": measured.tail,
        "baseline_tail": measured.baseline_tail,
        "slices": measured.slices,
        "risk": measured.risk,
    }
    # The metrics are converted already, a column at a time, since there may be very many groups.
    return {key: each if "metrics" in key else jsonable(each) for key, each in figures.items()}


def _gap(calibration: Calibration | None) -> dict[str, float] | None:
    """Each group's own is among the metrics."""
    if calibration is None or (gap := calibration.gap) is None:
        return None
    return {each.name: getattr(gap, each.name) for each in fields(gap) if each.repr}


def _curves(measured: Measurements) -> dict[str, Any] | None:
    if (curves := measured.calibration.reliability) is None:
        return None
    keys = measured.groups.keys
    groups = [{"group": public_key(keys[at]), **vars(band)} for at, band in curves.groups.items()]
    return {"label": curves.label, "all_rows": curves.pooled, "groups": groups}


def _metric(breakdown: Breakdown) -> dict[str, Any]:
    return {
        "overall": jsonable(breakdown.overall),
        "worst_group": jsonable(breakdown.worst) if breakdown.metric.direction else None,
        "by_group": _by_group(breakdown),
    }


def _by_group(breakdown: Breakdown) -> list[dict[str, Any]]:
    groups = jsonable([*map(public_key, breakdown.keys)])
    columns = {"group": groups, "rows": breakdown.rows.tolist()}
    for name, values in breakdown.columns.items():
        if name in PER_PART:
            values = np.where(np.isfinite(values), values, np.array(None))
        columns[name] = values.tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def jsonable(value: Any) -> Any:
    """NaN and infinity become None, tuples lists, and dates and sets text."""
    if isinstance(value, np.ndarray | np.number):
        value = value.tolist()
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {name: jsonable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if is_dataclass(value) and not isinstance(value, UncertaintySet):
        return {field.name: jsonable(getattr(value, field.name)) for field in fields(value)}
    return str(value)
