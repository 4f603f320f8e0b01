"""Each stated limit in words: its figure, its worst group and its confidence interval."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

from worstoff.audits.limits import RULES, Limit
from worstoff.audits.measurements import Measurements
from worstoff.audits.results import Results
from worstoff.errors import printable
from worstoff.report.impact.view import ImpactView
from worstoff.report.page import LimitMark
from worstoff.report.wording import (
    beside,
    bounds_on,
    counted,
    full_name,
    number,
    short_name,
    span,
    value_name,
)


def limit_marks(results: Results) -> list[LimitMark]:
    """The broken ones first."""
    return [
        LimitMark(printable(each.text), each.passed, " ".join(_told(results, each)))
        for each in sorted(results.limits, key=lambda each: each.passed)
    ]


def rates_apart(measured: Measurements, decision: Any) -> str:
    """The lowest and the highest group's observed share of a decision."""
    rates = measured.model["selection_rate"]
    shares = rates.estimate if decision == measured.positive_label else 1 - rates.estimate
    order = rates.ranking[shares[rates.ranking].argsort()]
    low, high = (
        f"{number(shares[part], rates.metric)} for {short_name(rates.keys[part])}"
        for part in order[[0, -1]]
    )
    return f"The rate of the decision {value_name(decision)} ranges from {low} to {high}"


def _told(results: Results, limit: Limit) -> list[str]:
    measured = results.outcomes
    assert measured
    told = [_figure(measured, limit)]
    is_defined = not math.isnan(limit.estimate)
    if is_defined and limit.name == "demographic_parity_ratio":
        told.append(f"{rates_apart(measured, limit.decision)}.")
    if limit.decision is not None and measured.favorable_label is None:
        told.append(
            f"No favourable label was named, so the limit must hold for both decisions. The "
            f"ratio shown is the lower one, for the decision {value_name(limit.decision)}."
        )
    if is_defined and limit.undefined_in:
        told.append(f"It leaves out {counted(limit.undefined_in, 'group')} where it is undefined.")
    elif is_defined and not limit.settled:
        told.append("The confidence interval spans the limit, so more rows could change this.")
    if results.limit_rule != "estimate":
        told.append(f"Under the chosen rule it is broken if {RULES[results.limit_rule]}.")
    return told


def _figure(measured: Measurements, limit: Limit) -> str:
    if math.isnan(limit.estimate):
        return f"The figure is undefined, because {limit.reason}."
    written = partial(beside, bounds=bounds_on([limit], limit.name), digits=4, form="g")
    judged, observed = written(limit.estimate), written(limit.observed)
    ends = span(limit.low, limit.high, written)
    found = measured.complete.model.get(limit.name)
    whose = f", for {full_name(limit.group, found, measured)}" if found and found.names else ""
    if judged == observed:
        return f"The figure is {judged} ({ends}){whose}."
    if limit.name.endswith(("_gap", "calibration_error")):
        return (
            f"The estimate is {observed} ({ends}). With so few rows it could be far too low, so "
            f"the limit is applied to half its upper bound: {judged}{whose}."
        )
    return (
        f"The observed figure is {observed}. Adjusted for sampling noise among so many groups it "
        f"is {judged} ({ends}){whose}, and the limit is applied to that."
    )
