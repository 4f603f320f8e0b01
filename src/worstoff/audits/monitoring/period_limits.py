"""Limits, which must hold in each period as an audit of its rows would judge them."""

import copy
import math
import re
from dataclasses import replace
from typing import Any

import numpy as np

from worstoff.arrays import Flags, Ints
from worstoff.audits.groups.breakdown import FEWEST_ROWS
from worstoff.audits.impact.tables import IMPACT_METRICS
from worstoff.audits.judging import without_outcomes
from worstoff.audits.limits import Limit
from worstoff.audits.monitoring.findings import FEATURE, MISSING, SHARE, PeriodLimit
from worstoff.audits.monitoring.log import Log
from worstoff.audits.request import Request
from worstoff.audits.run import NEARLY_ALL, measure
from worstoff.audits.shards import Shard, run_on
from worstoff.data.outcomes import NO_OUTCOME
from worstoff.data.sample import public_key
from worstoff.errors import InputError, listed, phrased
from worstoff.objectives.limits import parse_limit

SELECTED = "the decisions picked which rows have an outcome"
_WATCHED_ONLY = re.compile(
    rf"(overall_)?({FEATURE}|{MISSING}|({SHARE}|rows|outcomes|calibration_bias|"
    rf"(score|prediction)_drift|mean_(score|prediction))\b)"
)


def period_limits(log: Log, request: Request, first: int, is_lost: Flags) -> list[PeriodLimit]:
    """For the periods from the position `first` on. `is_lost` is by period and group."""
    _check_limitable(request.limits)
    kinds = {text: _kind(text) for text in request.limits}
    found: dict[str, PeriodLimit] = {}
    # A group's outcomes may be late, but one that has none in any judged period was never checked.
    is_judged = log.has_outcomes & (np.arange(len(log.periods)) >= first)
    rows, known = (log.sums(each)[is_judged].sum(axis=0) for each in (None, log.known))
    is_unseen = (rows >= FEWEST_ROWS) & (known == 0)
    unseen = [public_key(log.groups.keys[at]) for at in np.flatnonzero(is_unseen)]
    for kind in dict.fromkeys(kinds.values()):
        own = copy.copy(request)
        own.limits = [text for text in kinds if kinds[text] == kind]
        by_period = _by_period(log, own, kind, first)
        for at, text in enumerate(own.limits):
            limits = {
                log.periods.keys[period][0]: _unless_lost(each[at], log, is_lost[period])
                for period, each in by_period.items()
            }
            if unseen and kind.endswith("outcomes") and not text.strip().startswith("overall_"):
                never = _undefined(text, without_outcomes(unseen))
                limits = {
                    key: never if each and each.passed else each for key, each in limits.items()
                }
            found[text] = _over_periods(text, limits)
    return [found[text] for text in request.limits]


def _check_limitable(limits: list[str]) -> None:
    for text in limits:
        if _WATCHED_ONLY.match(str(text).strip()):
            alarms = phrased("new_alarms", "--fail-on-alarm")
            raise InputError(
                f"The limit {text!r} is on a figure that is watched, but takes no limit. Limits "
                f"are those of an audit, such as 'error<=0.2' or 'calibration_error<=0.05'. To act "
                f"on a change, use {alarms}."
            )


def needs_outcomes(limit: str) -> bool:
    return _kind(limit).endswith("outcomes")


def _kind(text: str) -> str:
    """What the limit needs: limits of one kind share an audit."""
    name = parse_limit(text)[0].removeprefix("overall_")
    if name in IMPACT_METRICS:
        return "impact"
    if name == "selection_rate" or name.startswith("demographic_parity"):
        return "decisions"
    return "positive decisions' outcomes" if name == "precision" else "outcomes"


def _by_period(log: Log, request: Request, kind: str, first: int) -> dict[int, list[Limit | None]]:
    """None where a limit is not judged yet."""
    if kind.endswith("outcomes") and not log.known.any():
        outcomes = phrased("y_true", "--target")
        raise InputError(f"The limit {request.limits[0]!r} needs outcomes, in {outcomes}.")
    found, failures, n_audits = dict[int, list[Limit | None]](), list[InputError](), 0
    for period in range(first, len(log.periods)):
        try:
            if kind.endswith("outcomes") and not log.has_outcomes[period]:
                found[period] = [None] * len(request.limits)
            elif _is_biased(log, period, kind):
                found[period] = _if_selected(log, period, request)
            else:
                n_audits += 1
                found[period] = [*_audit(log, log.rows_in(period), request, kind)]
        except InputError as error:  # As when the period lacks the reference group.
            failures.append(error)
            why = f"its rows cannot be audited ({str(error).split('. ')[0]})"
            found[period] = [_undefined(text, why) for text in request.limits]
    if failures and len(failures) >= n_audits:
        raise failures[0]
    return found


def _is_biased(log: Log, period: int, kind: str) -> bool:
    """Whether the decisions picked the outcomes. Precision needs only the positive ones'."""
    if not (kind.endswith("outcomes") and log.is_selected[period]):
        return False
    rows = log.rows_in(period)
    known = log.known[rows][log.outcomes.predicted[rows] == log.outcomes.positive]
    return kind == "outcomes" or known.sum() < NEARLY_ALL * len(known)


def _if_selected(log: Log, period: int, request: Request) -> list[Limit | None]:
    """Such rows cannot show that a limit is kept, but they may be waiting for one decision's.

    The wait excuses a limit only if it would hold were all those decisions right.
    """
    if log.is_all_selected or not log.lacks_a_decision[period]:
        return [_undefined(text, SELECTED) for text in request.limits]
    actual = np.where(log.known, log.outcomes.actual, log.outcomes.predicted)
    hoped = replace(
        log, outcomes=replace(log.outcomes, actual=actual), known=np.ones_like(log.known)
    )
    at_best = _audit(hoped, log.rows_in(period), request, "outcomes")
    return [None if each.passed else _undefined(each.text, SELECTED) for each in at_best]


def _unless_lost(limit: Limit | None, log: Log, is_lost: Flags) -> Limit | None:
    """A limit on groups is not kept by losing one of them."""
    if not (limit and limit.passed and is_lost.any()) or limit.name.startswith("overall_"):
        return limit
    return _undefined(limit.text, f"the log has lost {groups_named(log, is_lost)}")


def groups_named(log: Log, among: Flags) -> str:
    names = [", ".join(map(str, log.groups.keys[at])) for at in np.flatnonzero(among)]
    return f"the group{'s' * (len(names) > 1)} {listed(names, 4)}"


def _over_periods(text: str, by_period: dict[Any, Limit | None]) -> PeriodLimit:
    limits = {period: each for period, each in by_period.items() if each}
    awaited = [period for period in by_period if period not in limits]
    broken = [period for period, each in limits.items() if not each.passed]
    is_settled = any(limits[each].settled for each in broken) or (
        not broken and not awaited and all(each.settled for each in limits.values())
    )
    period = max(limits, key=lambda each: _badness(limits[each]), default=None)
    worst = limits[period] if limits else _undefined(text, "its outcomes have not arrived")
    return PeriodLimit(
        **vars(replace(worst, settled=is_settled)),
        period=period,
        broken_in=broken,
        awaited=awaited,
        incomplete_in=[period for period, each in limits.items() if each.undefined_in],
    )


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
