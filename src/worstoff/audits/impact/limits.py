"""What a limit can name in an impact audit. It must hold in every table."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from worstoff.audits.impact.tables import Impact, Impacts, ImpactTable
from worstoff.audits.limits import Figure, Limitable
from worstoff.data.sample import public_key

SIZES = "standardized_mean_difference"
"""A limit on it is on its size: `<=0.3` and `>=-0.3` mean the same."""


def impact_limitable(impacts: Impacts) -> dict[str, Limitable]:
    model, figures = impacts.model, defaultdict[str, list[Figure]](list)
    for impact in filter(None, (model, impacts.scoring)):
        tables = [each for each in impact.tables if each.reference is not None] or impact.tables
        for table in tables:
            # A column with only one known group could not be checked.
            for figure in _figures(table, impact, len(impact.tables) - len(tables)):
                figures[figure.name].append(figure)
    found = {}
    for name, own in figures.items():
        metric = model.tables[0].figures[name].metric
        found[name] = Limitable(own, metric.direction, metric.is_rate, not metric.needs)
    if model.has_favorable:
        rate, name = model.favorable_rate, "overall_favorable_rate"
        overall = Figure(name=name, observed=rate.estimate, **vars(rate))
        found[name] = Limitable([overall], 0, True, True)
    for name in model.parity:
        is_ratio = name.endswith("ratio")
        disparity = vars(model.parity[name]).copy()
        disparity["estimate"] = disparity.pop("judged")
        figure = Figure(
            name=name, decision=model.favorable_label if is_ratio else None, **disparity
        )
        found[name] = Limitable([figure], -1 if is_ratio else 1, True, True)
    return found


def _figures(table: ImpactTable, impact: Impact, n_unchecked: int) -> list[Figure]:
    def left_out(name: str) -> int:
        return n_unchecked + int(np.sum(np.isnan(table.figures[name].for_limits) & ~table.unknown))

    found = [
        Figure(
            name=name,
            **{
                key: getattr(worst, key)
                for key in ("estimate", "low", "high", "observed", "reason")
            },
            group=None if worst.reason else impact.named(table, worst.group),
            undefined_in=left_out(name),
        )
        for name, worst in table.worst.items()
        if name != "shortfall"
    ]
    if SIZES in table.figures:
        own = table.figures[SIZES]
        sizes = np.where(
            np.arange(len(table.keys)) == table.reference, np.nan, np.abs(own.for_limits)
        )
        if np.isnan(sizes).all():
            unknown: dict[str, Any] = dict.fromkeys(
                ("estimate", "low", "high", "observed"), math.nan
            )
            return [
                *found,
                Figure(name=SIZES, reason="no two groups' scores can be compared", **unknown),
            ]
        at = int(np.nanargmax(sizes))
        largest = Figure(
            name=SIZES,
            estimate=float(sizes[at]),
            low=float(np.nanmax(np.maximum(own.low, -own.high))),
            high=float(np.nanmax(np.maximum(own.high, -own.low))),
            observed=abs(float(own.estimate[at])),
            reason=None,
            group=impact.named(table, public_key(table.keys[at])),
            undefined_in=left_out(SIZES),
        )
        signed = {key: -getattr(largest, key) for key in ("estimate", "observed")}
        found += [largest, replace(largest, low=-largest.high, high=-largest.low, **signed)]
    return found
