"""Alarms and limits in words."""

import math
from collections import defaultdict
from itertools import compress
from typing import Any

from worstoff.audits.limits import RULES
from worstoff.audits.metrics.definitions import Metric
from worstoff.audits.monitoring.findings import (
    ALL_GROUPS,
    FEATURE,
    SHARE,
    Alarm,
    PeriodLimit,
    Timeline,
)
from worstoff.audits.monitoring.period_limits import needs_outcomes
from worstoff.data.partition import Level
from worstoff.errors import printable
from worstoff.report.page import LimitMark
from worstoff.report.wording import (
    Finding,
    beside,
    bounds_on,
    capitalised,
    counted,
    joined,
    number,
    short_name,
    span,
    value_name,
)

MOST_NAMED = 4


def figure(value: float, metric: Metric) -> str:
    if math.isnan(value):
        return "-"
    if metric.name in ("rows", "outcomes"):
        return f"{value:,.0f}"
    if metric.name == "calibration_bias":
        return f"{value:+.1%}"
    is_index = metric.name == "impact_ratio" or metric.title.startswith("drift")
    return f"{value:.2f}" if is_index else number(value, metric)


def title(timeline: Timeline, name: str) -> str:
    if name == "selection_rate":
        return f"rate of the decision {value_name(timeline.decision)}"
    return printable(timeline.trends[name].metric.title)


def group_name(timeline: Timeline, group: Any) -> str:
    """A value that is not text would say nothing without its column."""
    if group == ALL_GROUPS:
        return short_name(ALL_GROUPS)
    pairs = zip(timeline.names, (group,) if len(timeline.names) == 1 else group, strict=True)
    return short_name(tuple(v if isinstance(v, str) else Level(name, v) for name, v in pairs))


def period_name(timeline: Timeline, period: Any) -> str:
    is_bare = isinstance(period, int | float)
    return f"{printable(timeline.period_name)} " * is_bare + value_name(period)


def whose(timeline: Timeline, alarm: Alarm) -> str:
    if alarm.group != ALL_GROUPS or not timeline.names:
        return group_name(timeline, alarm.group)
    alike = sum((a.period, a.metric) == (alarm.period, alarm.metric) for a in timeline.alarms)
    return "the other groups together" if alike > 1 else "the groups together"


def change(timeline: Timeline, alarm: Alarm, among: str = "") -> str:
    """As in "the error rate for Black rose from 10.0% to 20.0%".

    `among` are the groups that changed alike, if the alarm is only their example.
    """
    metric, who = timeline.trends[alarm.metric].metric, whose(timeline, alarm)
    before, after = figure(alarm.before, metric), figure(alarm.after, metric)
    name, verb = title(timeline, alarm.metric), _verb(alarm.before, alarm.after)
    if alarm.metric == SHARE:
        gone = "vanished" if alarm.after == 0 else "nearly vanished"
        told = "appeared" if alarm.after > alarm.before else gone
        share = f"the share of {who}" if among else "their share"
        return f"the rows of {among or who} {told}: {share} {verb} from {before} to {after}"
    moved = f"the {name} for {who} {verb} from {before} to {after}"
    if among:
        moved = f"the {name} {verb} for {among}: for {who}, from {before} to {after}"
    if alarm.event is None:
        return moved
    old, new = alarm.share_before, alarm.share_after
    shares = (
        f"the share of rows where it is {printable(alarm.event)} {_verb(old, new)} from "
        f"{old:.1%} to {new:.1%}"
    )
    if not name.startswith("drift of "):
        return f"{moved}, and {shares}"
    subject = "the feature " * alarm.metric.startswith(FEATURE) + name.removeprefix("drift of ")
    return (
        f"{subject} drifted for {f'{among}. For ' * bool(among)}{who} (stability index {after})"
        f"{',' if among else ':'} {shares}"
    )


def alike(alarms: list[Alarm]) -> list[list[Alarm]]:
    """Those of one period, metric and direction, with the largest group first."""
    found = defaultdict(list)
    for each in alarms:
        has_risen = each.after > each.before or "drift" in each.metric
        found[each.period, each.metric, has_risen].append(each)
    return [sorted(each, key=lambda a: -a.rows_before - a.rows_after) for each in found.values()]


def told_together(timeline: Timeline, alarms: list[Alarm], is_dated: bool = True) -> str:
    """A sentence on alarms that are alike."""
    first, among = alarms[0], ""
    if len(alarms) == len(timeline.keys) > 1:
        among = "both groups" if len(alarms) == 2 else f"all {len(alarms):,} groups"
    elif len(alarms) > 1:
        among = _some([whose(timeline, each) for each in alarms])
    told = f"{change(timeline, first, among)}."
    if is_dated or first.window_start != first.period:
        return f"Since {period_name(timeline, first.window_start)}, {told}"
    return capitalised(told)


def alarm_findings(timeline: Timeline, most: int) -> list[Finding]:
    """The latest."""
    sets = alike(timeline.alarms)
    found = [
        (f"Alarm in {period_name(timeline, each[0].period)}", told_together(timeline, each, False))
        for each in sets[-most:]
    ]
    left_out = sum(map(len, sets[:-most]))
    return [("Alarms", f"{counted(left_out, 'earlier one')} not shown.")] * (left_out > 0) + found


def limit_marks(timeline: Timeline) -> list[LimitMark]:
    """The broken ones first."""
    return [
        LimitMark(printable(each.text), each.passed, _limit_detail(timeline, each))
        for each in sorted(timeline.limits, key=lambda each: each.passed)
    ]


def _limit_detail(timeline: Timeline, limit: PeriodLimit) -> str:
    def written(value: float) -> str:
        return beside(value, bounds_on([limit], limit.name), digits=3, form="g")

    def periods(some: list[Any]) -> str:
        return _some([period_name(timeline, some[0]), *map(value_name, some[1:])])

    n_judged = len(timeline.periods) - timeline.first_judged - len(limit.awaited)
    if not n_judged:
        return f"The figure is undefined, because {printable(str(limit.reason))}."
    judged, when = counted(n_judged, "period"), period_name(timeline, limit.period)
    told = [f"It holds in each of {judged}."]
    if limit.broken_in:
        told = [f"It fails in {len(limit.broken_in):,} of {judged}: {periods(limit.broken_in)}."]
    told *= n_judged > 1
    if math.isnan(limit.estimate):
        told.append(f"In {when} the figure is undefined, because {printable(str(limit.reason))}.")
    else:
        who = "" if limit.group in (None, ALL_GROUPS) else f" for {_limited(limit.group)}"
        ends = span(limit.low, limit.high, written)
        opening = "At its worst it" if n_judged > 1 else "It"
        told.append(f"{opening} is {written(limit.estimate)} ({ends}){who}, in {when}.")
    if limit.incomplete_in:
        unchecked = _unchecked(timeline, limit)
        told.append(f"It is not checked for {unchecked}, in {periods(limit.incomplete_in)}.")
    if limit.awaited:
        told.append(f"It is not yet judged in {periods(limit.awaited)}, for lack of outcomes.")
    if timeline.limit_rule != "estimate":
        told.append(f"Under the chosen rule it is broken if {RULES[timeline.limit_rule]}.")
    return " ".join(told)


def _unchecked(timeline: Timeline, limit: PeriodLimit) -> str:
    """The groups that a limit leaves out, by name if a lack of outcomes is all that it takes."""
    if "outcomes" in timeline.trends and needs_outcomes(limit.text):
        known, some = timeline.trends["outcomes"], set(limit.incomplete_in)
        lacks = ((known.estimate == 0) & (known.rows > 0))[[p in some for p in timeline.periods]]
        if lacks.any(axis=1).all():
            groups = compress(timeline.groups, lacks.any(axis=0))
            return f"{_some([group_name(timeline, each) for each in groups])}, for lack of outcomes"
    return "some groups, which have no figure"


def _limited(group: Any) -> str:
    """A limit may be about one column's group, or a group and a label."""
    return short_name(group if type(group) is tuple else (group,))


def _some(names: list[str]) -> str:
    if len(names) > MOST_NAMED:
        names = [*names[: MOST_NAMED - 1], f"{len(names) - MOST_NAMED + 1:,} more"]
    return "; ".join(names) if any(", " in each for each in names) else joined(names)


def _verb(before: float, after: float) -> str:
    return "rose" if after > before else "fell"
