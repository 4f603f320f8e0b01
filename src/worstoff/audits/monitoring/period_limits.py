"""Limits, which must hold in each period as an audit of its rows would judge them."""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np

from worstoff.arrays import Ints
from worstoff.audits.impact.tables import IMPACT_METRICS
from worstoff.audits.judging import GIVEN_THE_SCORE
from worstoff.audits.limits import Limit
from worstoff.audits.monitoring.findings import PeriodLimit
from worstoff.audits.monitoring.log import Log
from worstoff.audits.request import Request
from worstoff.audits.run import measure
from worstoff.audits.shards import Shard, run_on
from worstoff.data.outcomes import NO_OUTCOME
from worstoff.errors import InputError, phrased
from worstoff.objectives.limits import parse_limit

SELECTED = "the decisions picked which rows have an outcome"


def period_limits(log: Log, request: Request, first: int) -> list[PeriodLimit]:
    """For the periods from the position `first` on."""
    kinds = {text: _kind(text) for text in request.limits}
    found: dict[str, PeriodLimit] = {}
    for kind in dict.fromkeys(kinds.values()):
        own = copy.copy(request)
        own.limits = [text for text in kinds if kinds[text] == kind]
        found |= zip(own.limits, _of_kind(log, own, kind, first), strict=True)
    return [found[text] for text in request.limits]


def needs_outcomes(limit: str) -> bool:
    return _kind(limit).endswith("outcomes")


def _kind(text: str) -> str:
    """What the limit needs: limits of one kind share an audit."""
    name = parse_limit(text)[0].removeprefix("overall_")
    if name in IMPACT_METRICS:
        return "impact"
    if name == "selection_rate" or name.startswith("demographic_parity"):
        return "decisions"
    return "any outcomes" if name in GIVEN_THE_SCORE else "outcomes"


def _of_kind(log: Log, request: Request, kind: str, first: int) -> list[PeriodLimit]:
    is_judged, reason = np.arange(len(log.periods)) >= first, "no outcome has arrived"
    can_judge = log.has_outcomes | (not kind.endswith("outcomes"))
    if kind == "outcomes" and (log.is_selected & is_judged).any():
        # A period may only be waiting for one decision's outcomes. A whole log is not.
        can_judge, reason = can_judge & ~log.is_selected & (not log.is_all_selected), SELECTED
    judged, failures = dict[int, list[Limit]](), []
    for period in np.flatnonzero(is_judged & can_judge).tolist():
        try:
            judged[period] = _audit(log, log.rows_in(period), request, kind)
        except InputError as error:  # As when the period lacks the reference group.
            failures.append(error)
            why = f"its rows cannot be audited ({str(error).split('. ')[0]})"
            judged[period] = [_undefined(text, why) for text in request.limits]
    if failures and len(failures) == len(judged):
        raise failures[0]
    if not (judged or log.known.any()):
        outcomes = phrased("y_true", "--target")
        raise InputError(f"The limit {request.limits[0]!r} needs outcomes, in {outcomes}.")
    awaited = [log.periods.keys[at][0] for at in np.flatnonzero(is_judged & ~can_judge)]
    return [
        _over_periods({log.periods.keys[p][0]: own[at] for p, own in judged.items()}, awaited)
        if judged
        else PeriodLimit(
            **vars(_undefined(text, reason)), period=None, broken_in=[], awaited=awaited
        )
        for at, text in enumerate(request.limits)
    ]


def _over_periods(limits: dict[Any, Limit], awaited: list[Any]) -> PeriodLimit:
    period = max(limits, key=lambda each: _badness(limits[each]))
    broken = [each for each in limits if not limits[each].passed]
    is_settled = any(limits[each].settled for each in broken) or (
        not broken and not awaited and all(each.settled for each in limits.values())
    )
    worst = replace(limits[period], settled=is_settled)
    return PeriodLimit(**vars(worst), period=period, broken_in=broken, awaited=awaited)


def _audit(log: Log, rows: Ints, request: Request, kind: str) -> list[Limit]:
    n_groups = len(np.unique(log.groups.codes[rows]))
    rows = rows[log.known[rows]] if kind.endswith("outcomes") else rows
    sample, outcomes = log.sample.take(rows), log.outcomes.take(rows)
    if kind == "impact" and log.favorable is not None:
        outcomes = replace(outcomes, actual=np.full(len(rows), NO_OUTCOME, np.int8))
    elif not kind.endswith("outcomes"):  # The decisions stand in for outcomes, which go unused.
        outcomes = replace(
            outcomes, actual=outcomes.predicted, scores=None, are_probabilities=False
        )
    groups, clusters = (each and each.without_empty() for each in (sample.groups, sample.clusters))
    labels = sample.labels and replace(
        sample.labels, codes=np.maximum(outcomes.actual, 0).astype(np.intp)
    )
    shard = Shard(
        replace(sample, groups=groups, clusters=clusters, labels=labels), [outcomes], rows
    )
    limits = run_on(shard, measure(shard, len(rows), request, 0)).limits
    if not (unseen := n_groups - len(shard.sample.groups_or_whole)):
        return limits
    # Groups with no outcome could not be checked, which the strictest rule does not forgive.
    is_lenient = request.limit_rule != "possible"
    return [
        each
        if each.name.startswith("overall_")
        else replace(
            each,
            undefined_in=each.undefined_in + unseen,
            passed=each.passed and is_lenient,
            settled=each.settled and not each.passed,
        )
        for each in limits
    ]


def _badness(limit: Limit) -> tuple[bool, float]:
    beyond = parse_limit(limit.text)[1] * limit.estimate
    return not limit.passed, -math.inf if math.isnan(beyond) else beyond


def _undefined(text: str, reason: str) -> Limit:
    figures: dict[str, Any] = dict.fromkeys(("estimate", "low", "high", "observed"), math.nan)
    name = parse_limit(text)[0]
    return Limit(
        name=name, reason=reason, text=text.strip(), passed=False, settled=False, **figures
    )
