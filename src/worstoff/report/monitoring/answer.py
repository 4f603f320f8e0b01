"""Whether anything has changed: the first screen of the report, and the printed summary."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from rich.console import Group
from rich.text import Text

from worstoff.audits.monitoring.findings import MISSING, Alarm, Timeline
from worstoff.errors import printable
from worstoff.report.monitoring import phrases
from worstoff.report.monitoring.period_tables import overview_table
from worstoff.report.page import Answer, Chart, KeyFigure
from worstoff.report.text import drawn_opening, drawn_table
from worstoff.report.wording import Finding, capitalised, counted, joined, value_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_TOLD, MOST_PERIODS = 12, 24


def monitoring_text(timeline: Timeline) -> Group:
    found = phrases.alarm_findings(timeline, MOST_TOLD) + notes(timeline)
    opening = drawn_opening(monitoring_answer(timeline), found, scope(timeline))
    return Group(*opening, Text(), *drawn_table(overview_table(timeline, MOST_PERIODS)))


def monitoring_answer(timeline: Timeline) -> Answer:
    n_broken = sum(not each.passed for each in timeline.limits)
    broken = {0: "", 1: " A limit is broken."}.get(n_broken, f" {n_broken} limits are broken.")
    return Answer(
        f"Has anything changed{' for any group' * bool(timeline.names)}?",
        _sentence(timeline) + broken,
        list(_key_figures(timeline))[:4],
        trend_chart(timeline, leading_metric(timeline)),
        phrases.limit_marks(timeline),
        [*_held_back(timeline), *_group_changes(timeline), *map(printable, timeline.cautions)],
    )


def notes(timeline: Timeline) -> list[Finding]:
    return [("Note", printable(each)) for each in timeline.notes]


def scope(timeline: Timeline) -> str:
    first, last = (phrases.period_name(timeline, timeline.periods[at]) for at in (0, -1))
    groups = counted(len(timeline.keys), "group")
    if timeline.names != ("group",):
        groups += f" by {printable(joined(timeline.names))}"
    return (
        f"{counted(timeline.n_rows, 'row')}{f' in {groups}' * bool(timeline.names)}, from {first} "
        f"to {last}. Where nothing changes, the chance of any alarm in "
        f"{counted(timeline.horizon, 'period')} is at most {100 * (1 - timeline.confidence):.3g}%."
    )


def leading_metric(timeline: Timeline) -> str:
    """That of the weightiest alarm, or else the one that says most about the groups."""
    if alarm := _leading_alarm(timeline):
        return alarm.metric
    choices = "impact_ratio", "favorable_rate", "selection_rate", "error", "absolute_error"
    return next((name for name in choices if name in timeline.trends), "prediction_drift")


def trend_chart(timeline: Timeline, name: str) -> Chart:
    def draw() -> "Figure":  # A printed summary needs no matplotlib.
        from worstoff.report.monitoring.trend_plots import trend_plot

        return trend_plot(timeline, name)

    metric = timeline.trends[name].metric
    caption = f"For each group: {printable(metric.meaning)}."
    if "positive" in metric.meaning:
        caption += f" The positive label is {value_name(timeline.positive_label)}."
    if any(each.metric == name for each in timeline.alarms):
        caption += " A ring marks an alarm."
        if np.isfinite(timeline.trends[name].low).any():
            caption += " Any band is a confidence interval."
    return Chart(capitalised(phrases.title(timeline, name)), draw, caption)


def _leading_alarm(timeline: Timeline) -> Alarm | None:
    """Decisions and errors come before the inputs."""
    return min(timeline.new_alarms, key=_weight, default=None)


def _weight(alarm: Alarm) -> tuple[bool, float]:
    return "drift" in alarm.metric or alarm.metric.startswith(MISSING), alarm.p_value


def _with_its_like(timeline: Timeline, alarm: Alarm, alarms: list[Alarm]) -> str:
    (like,) = (each for each in phrases.alike(alarms) if any(a is alarm for a in each))
    return phrases.told_together(timeline, like)


def _held_back(timeline: Timeline) -> Iterator[str]:
    if timeline.held_back:
        alarm = min(timeline.held_back, key=lambda a: (a.metric != "error", a.p_value))
        yield (
            f"{_with_its_like(timeline, alarm, timeline.held_back)} That is of the outcomes that "
            f"have arrived. It raises no alarm only because the missing ones could undo it."
        )


def _group_changes(timeline: Timeline) -> Iterator[str]:
    if changes := timeline.new_group_changes:
        first = min(changes, key=lambda each: (each.after > each.before, each.p_value))
        more = f" There are {len(changes):,} such changes in all." * (len(changes) > 1)
        yield (
            f"{_with_its_like(timeline, first, [first])}{more} A group is compared only with its "
            f"own past, so no alarm can show how those people now fare."
        )


def _sentence(timeline: Timeline) -> str:
    if len(timeline.periods) == 1:
        return "There is only one period, so no change can be seen yet."
    stretch = f"in {counted(len(timeline.periods), 'period')}"
    if timeline.first_judged:
        stretch = (
            f"from {phrases.period_name(timeline, timeline.periods[timeline.first_judged])} on"
        )
    if (alarm := _leading_alarm(timeline)) is None:
        if timeline.held_back:
            return f"No alarm {stretch}, but the outcomes that have arrived have changed."
        if timeline.new_group_changes:
            return f"No alarm {stretch}, but groups have appeared or vanished."
        further = "further " * bool(timeline.alarms)
        return f"No alarm {stretch}: no {further}change was found that chance does not explain."
    count = counted(len(timeline.new_alarms), "alarm")
    return f"{count} {stretch}. {_with_its_like(timeline, alarm, timeline.alarms)}"


def _key_figures(timeline: Timeline) -> Iterator[KeyFigure]:
    """Each is from the last period that has it."""
    trends, alarms = timeline.trends, timeline.new_alarms

    def when(position: int) -> str:
        return f"in {phrases.period_name(timeline, timeline.periods[position])}"

    latest = f"the latest {when(timeline.periods.index(alarms[-1].period))}" if alarms else ""
    yield KeyFigure("Alarms", f"{len(alarms):,}", latest)
    rate = "favorable_rate" if "favorable_rate" in trends else "selection_rate"
    for name in rate, "impact_ratio", "error", "absolute_error", "score_drift", "prediction_drift":
        if name not in trends or np.isnan(trends[name].estimate).all():
            continue
        at = int(np.flatnonzero(~np.isnan(trends[name].estimate).all(axis=1))[-1])
        values, label, column = trends[name].estimate[at], phrases.title(timeline, name), -1
        if name == "impact_ratio":
            label, column = f"lowest {label}", int(np.nanargmin(values))
        detail = f"{phrases.group_name(timeline, timeline.groups[column])}, {when(at)}"
        if name == "impact_ratio":
            detail += f" ({counted(trends[name].rows[at, column], 'row')})"
        value = phrases.figure(values[column], trends[name].metric)
        yield KeyFigure(capitalised(label), value, detail)
