"""The steps of monitoring a log."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from worstoff.arrays import Flags
from worstoff.audits.impact.divisions import divisions_of
from worstoff.audits.monitoring import metrics
from worstoff.audits.monitoring.budget import AlarmBudget
from worstoff.audits.monitoring.findings import FEATURE, SHARE, Alarm, Timeline, Trend
from worstoff.audits.monitoring.impact import impact_trend
from worstoff.audits.monitoring.log import Log
from worstoff.audits.monitoring.period_limits import groups_named, period_limits
from worstoff.audits.monitoring.presence import Presence
from worstoff.audits.monitoring.watches import with_totals
from worstoff.audits.request import Request
from worstoff.data.features import Encoded
from worstoff.errors import listed, option, phrased


def watch_log(log: Log, request: Request, horizon: int, first_judged: int) -> Timeline:
    table = log.sample.table and log.sample.table()
    budget = AlarmBudget(1 - request.confidence, horizon)
    presence = Presence.find(log, budget)
    limits = period_limits(log, request, first_judged, presence.is_lost)  # One may be misspelt.
    rows, known = (with_totals(log.sums(each)).astype(np.intp) for each in (None, log.known))
    trends = {"rows": Trend.without_interval(metrics.ROWS, rows * 1.0, rows)}
    if known.any():
        trends["outcomes"] = Trend.without_interval(metrics.OUTCOMES, known * 1.0, rows)
    if log.groups.names:
        trends[SHARE] = presence.trend
    alarms, held_back, references = list[Alarm](), list[Alarm](), list[Any]()
    untested = table.schema.names if table else []
    decisions = metrics.decision_watch(log, request.metrics)
    for watch in chain(
        filter(None, [decisions]),
        metrics.outcome_watches(log, request.metrics),
        metrics.output_watches(log),
        metrics.feature_watches(log, table) if table else (),
    ):
        trends[watch.metric.name] = watch.trend(request.alpha)
        alarms += (raised := list(watch.alarms(budget)))
        held_back += watch.held_back(budget, raised)
        if watch.signal and watch.signal.first < len(log.periods):
            untested = [each for each in untested if FEATURE + each != watch.metric.name]
        if watch is decisions and log.favorable is not None and log.groups.names:
            division = divisions_of(log.groups, request.reference, is_crossed=True)[-1]
            trends["impact_ratio"], references = impact_trend(decisions, division, request.alpha)
    position = {period: at for at, (period,) in enumerate(log.periods.keys)}
    classes, positive = log.classes or [], log.outcomes.positive
    decision = None if log.decision is None else classes[log.decision]
    return Timeline(
        periods=list(position),
        period_name=log.periods.names[0],
        keys=log.groups.keys,
        names=log.groups.names,
        decision=decision if log.favorable is None else request.favorable_label,
        positive_label=None if positive is None else classes[positive],
        references=references,
        trends=trends,
        alarms=sorted(alarms, key=lambda each: position[each.period]),
        held_back=held_back,
        group_changes=presence.changes,
        limits=limits,
        limit_rule=request.limit_rule,
        first_judged=first_judged,
        n_baseline=min(log.baseline(), len(position)),
        confidence=request.confidence,
        horizon=horizon,
        notes=list(_notes(log, table, untested, horizon)),
        cautions=list(_cautions(log, presence.is_lost[-1])),
    )


def _notes(log: Log, table: Encoded | None, untested: list[str], horizon: int) -> Iterator[str]:
    n_periods, n_known = len(log.periods), log.known.sum()
    if log.favorable is None and log.decision is not None and log.groups.names:
        favorable = phrased("favorable_label", "--favorable")
        yield f"For impact ratios, name the decision that is good for the person in {favorable}."
    if 0 < n_known < len(log.known):
        yield (
            f"{n_known:,} of the {len(log.known):,} rows have an outcome. Errors and calibration "
            f"are of those, so their figures, alarms and limits may change as more arrive."
        )
    if n_periods > horizon:
        yield (
            f"The log has {n_periods:,} periods, and the chance of a false alarm is for any "
            f"{horizon:,} in a row. To cover more at once, raise {option('horizon')}."
        )
    if log.baseline() >= n_periods > 1:
        yield "Drift is not tested: there is no period after those that it is measured from."
    features = table.schema.features if table else ()
    if times := [each.name for each in features if metrics.is_time(each, log)]:
        yield f"Dates drift by their nature, so are watched only for blanks: {listed(times)}."
    if log.baseline() < n_periods and (untested := [n for n in untested if n not in times]):
        yield f"These features have too few values yet to be tested for drift: {listed(untested)}."


def _cautions(log: Log, is_lost: Flags) -> Iterator[str]:
    rows = log.sums()
    # Chance leaves a group of ten rows a period without any in under one period in 20,000.
    usual = np.median(rows / rows.sum(axis=1)[:, None], axis=0) * rows[-1].sum()
    if (is_gone := is_lost | ((rows[-1] == 0) & (usual >= 10))).any():
        yield (
            f"The last period has next to no rows of {groups_named(log, is_gone)}, unlike earlier "
            f"ones. Check whether they are now blank, spelt another way, or left out."
        )
    if log.is_all_selected:
        yield (
            "The decisions picked which rows have an outcome, as approvals do. The error rate is "
            "of those rows alone, and cannot show how often either outcome is decided wrongly."
        )
