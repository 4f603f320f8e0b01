"""Each stated limit in words: its figure, its worst group and its confidence interval."""

import math
from collections.abc import Callable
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
    rates = rates if measured.favorable_label is None else rates.of_known_groups
    shares = rates.estimate if decision == measured.positive_label else 1 - rates.estimate
    order = rates.ranking[shares[rates.ranking].argsort()]
    low, high = (
        f"{number(shares[part], rates.metric)} for {short_name(rates.keys[part])}"
        for part in order[[0, -1]]
    )
    return f"The rate of the decision {value_name(decision)} ranges from {low} to {high}"


def _told(results: Results, limit: Limit) -> list[str]:
    view, measured = ImpactView.of(results), results.outcomes
    is_range = bool(view and view.is_range and limit.name in view.metrics)
    if not (is_defined := not math.isnan(limit.estimate)):
        told = [f"The figure is undefined, because {limit.reason}."]
    elif view and limit.name in view.metrics:
        told = [_impact_figure(view, limit)]
    else:
        found = measured and measured.complete.model.get(limit.name)
        whose = measured and found and found.names and full_name(limit.group, found, measured)
        written = partial(beside, bounds=bounds_on([limit], limit.name), digits=4, form="g")
        told = [_figure(limit, written, f", for {whose}" if whose else "")]
    is_of_all = measured and measured.parity and measured.n_rows == results.n_rows
    if measured and is_of_all and is_defined and limit.name == "demographic_parity_ratio":
        told.append(f"{rates_apart(measured, limit.decision)}.")
    if limit.decision is not None and not results.impacts:
        told.append(
            f"No favourable label was named, so the limit must hold for both decisions. The "
            f"ratio shown is the lower one, for the decision {value_name(limit.decision)}."
        )
    if is_defined and limit.undefined_in:
        told.append(f"It leaves out {counted(limit.undefined_in, 'group')} where it is undefined.")
    elif is_defined and not limit.settled and is_range:
        told.append("The range spans the limit, so the true figure could lie on either side.")
    elif is_defined and not limit.settled:
        told.append("The confidence interval spans the limit, so more rows could change this.")
    if results.limit_rule != "estimate":
        told.append(f"Under the chosen rule it is broken if {RULES[results.limit_rule]}.")
    return told


def _impact_figure(view: ImpactView, limit: Limit) -> str:
    written, group = partial(view.written, limit.name), limit.group
    whose = f", for {short_name(group if type(group) is tuple else (group,))}"
    if view.scoring and limit.name in view.impact.tables[0].worst:
        own = [worst.estimate for _, worst in view.extremes(limit.name)]
        whose += ", by scoring rate" * (limit.estimate not in own)
    if not view.is_range:
        return _figure(limit, written, whose)
    end = "its worse end, " * (limit.estimate in (limit.low, limit.high))
    ends, judged = span(limit.low, limit.high, written), written(limit.estimate)
    return f"Whichever group is worst off, its range is {ends}. The figure is {end}{judged}{whose}."


def _figure(limit: Limit, written: Callable[[float], str], whose: str) -> str:
    judged, observed = written(limit.estimate), written(limit.observed)
    ends = span(limit.low, limit.high, written)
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
