"""Measurements as plain dictionaries and lists, ready for JSON."""

import math
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from worstoff.data.sample import public_key
from worstoff.measure.breakdown import Breakdown
from worstoff.measure.calibration import Calibration
from worstoff.measure.measurements import Measurements
from worstoff.sets import UncertaintySet


def as_dict(measured: Measurements) -> dict[str, Any]:
    headline = measured.headline
    return jsonable(
        {
            "rows": measured.n_rows,
            "clusters": measured.n_clusters,
            "confidence": measured.confidence,
            "group_columns": measured.groups.names,
            "classes": measured.classes,
            "positive_label": measured.positive_label,
            "focus": measured.focus,
            "verdict": headline.verdict if headline else None,
            "metrics": {name: _metric(each) for name, each in measured.model.items()},
            "baseline_metrics": {name: _metric(each) for name, each in measured.baseline.items()},
            "comparisons": measured.comparisons,
            "sufficiency_gap": _gap(measured.calibration),
            "baseline_sufficiency_gap": _gap(measured.baseline_calibration),
            "calibration_curves": _curves(measured),
            "parity": measured.parity,
            "baseline_parity": measured.baseline_parity,
            "tail": measured.tail,
            "baseline_tail": measured.baseline_tail,
            "slices": measured.slices,
            "limits": measured.limits,
            "flagged": measured.flagged,
            "risk": measured.risk,
            "notes": measured.notes,
            "cautions": measured.cautions,
        }
    )


def _gap(calibration: Calibration | None) -> dict[str, float] | None:
    """Each group's own is among the metrics."""
    gap = calibration and calibration.gap
    return {name: value for name, value in vars(gap).items() if name != "by_group"} if gap else None


def _curves(measured: Measurements) -> dict[str, Any] | None:
    if (pictures := measured.calibration.pictures) is None:
        return None
    groups = [
        {"group": public_key(measured.groups.keys[part]), **vars(band)}
        for part, band in pictures.groups.items()
    ]
    label = (
        measured.positive_label
        if pictures.label is None
        else (measured.classes or [])[pictures.label]
    )
    return {"label": label, "all_rows": pictures.pooled, "groups": groups}


def _metric(breakdown: Breakdown) -> dict[str, Any]:
    return {
        "overall": breakdown.overall,
        "worst_group": breakdown.worst if breakdown.metric.direction else None,
        "by_group": [
            {
                "group": public_key(key),
                "rows": int(breakdown.rows[part]),
                **vars(breakdown.at(part)),
            }
            for part, key in enumerate(breakdown.keys)
        ],
    }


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
