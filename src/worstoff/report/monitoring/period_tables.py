"""The tables of a monitored log."""

import math
from collections import Counter

import numpy as np

from worstoff.audits.monitoring.findings import FEATURE, MISSING, Alarm, Timeline
from worstoff.errors import printable
from worstoff.report.monitoring import phrases
from worstoff.report.tables import Entry, TextTable
from worstoff.report.wording import capitalised, counted, value_name

MOST_GROUPS, MOST_COLUMNS, MOST_ALARMS = 25, 6, 100
_OVERVIEW = {
    "rows": "Rows",
    "outcomes": "Outcomes",
    "favorable_rate": "Favourable",
    "selection_rate": "Positive",
    "impact_ratio": "Lowest ratio",
    "error": "Error",
    "absolute_error": "Absolute error",
    "bias": "Bias",
    "score_drift": "Score PSI",
    "prediction_drift": "Prediction PSI",
}


def overview_table(timeline: Timeline, most: int) -> TextTable:
    """A row for each of the latest periods, over all groups."""
    trends = {name: timeline.trends[name] for name in _OVERVIEW if name in timeline.trends}
    alarms, rows = Counter(each.period for each in timeline.alarms), []
    for at, period in list(enumerate(timeline.periods))[-most:]:
        cells = [value_name(period)]
        for name, trend in trends.items():
            values = trend.estimate[at]
            value = np.fmin.reduce(values) if name == "impact_ratio" else values[-1]
            cells.append(phrases.figure(value, trend.metric))
        rows.append([*map(Entry, [*cells, str(alarms[period] or "")])])
    header = [printable(timeline.period_name), *map(_OVERVIEW.__getitem__, trends), "Alarms"]
    footnote = "PSI is the population stability index." * any("drift" in each for each in trends)
    footnote += _left_out(len(timeline.periods), most)
    return TextTable("By period", header, rows, footnote.strip())


def alarm_table(timeline: Timeline) -> TextTable:
    rows = []
    for alarm in timeline.alarms[-MOST_ALARMS:]:
        metric = timeline.trends[alarm.metric].metric
        sides = [
            Entry(
                phrases.figure(value, metric), f"{share:.1%}" if alarm.event else counted(n, "row")
            )
            for value, share, n in (
                (alarm.before, alarm.share_before, alarm.rows_before),
                (alarm.after, alarm.share_after, alarm.rows_after),
            )
        ]
        tested = f"share that is {printable(alarm.event)}" if alarm.event else ""
        what = Entry(capitalised(phrases.title(timeline, alarm.metric)), tested)
        when = Entry(value_name(alarm.period), f"since {value_name(alarm.window_start)}")
        rows.append([what, Entry(phrases.whose(timeline, alarm)), when, *sides])
    header = ["What changed", "For whom", "Alarm in", "Before", "After"]
    return TextTable("Alarms", header, rows, _left_out(len(timeline.alarms), MOST_ALARMS).strip())


def trend_table(timeline: Timeline, name: str) -> TextTable:
    """A row for each group, and a column for each of the last periods that have the metric."""
    trend = timeline.trends[name]
    periods = np.flatnonzero(~np.isnan(trend.estimate).all(axis=1))[-MOST_COLUMNS:]
    columns = [*telling_groups(timeline, name)[:MOST_GROUPS], -1]

    def entry(at: tuple[int, int]) -> Entry:
        value, low, high = (
            phrases.figure(each[at], trend.metric)
            for each in (trend.estimate, trend.low, trend.high)
        )
        has_interval = not math.isnan(trend.low[at]) and low != high
        return Entry(value, f"{low} to {high}" * has_interval)

    rows = [
        [Entry(phrases.group_name(timeline, timeline.groups[column]))]
        + [entry((period, column)) for period in periods]
        for column in columns
        if not np.isnan(trend.estimate[periods, column]).all()
    ]
    header = ["Group", *(value_name(timeline.periods[at]) for at in periods)]
    footnote = f"These are {MOST_GROUPS} of {len(timeline.keys):,} groups: those with alarms, and "
    footnote = f"{footnote}the largest." * (len(timeline.keys) > MOST_GROUPS)
    title = f"{capitalised(phrases.title(timeline, name))} in the latest periods"
    return TextTable(title, header, rows, footnote)


def feature_table(timeline: Timeline) -> TextTable:
    """Each feature's last stability index, over all rows and in the largest groups."""
    names, columns = drifting_features(timeline), [-1, *telling_groups(timeline, "")][:MOST_COLUMNS]
    rows = [
        [Entry(printable(name.removeprefix(FEATURE)))]
        + [Entry(phrases.figure(trend.estimate[-1, at], trend.metric)) for at in columns]
        for name in names[:MOST_GROUPS]
        if (trend := timeline.trends[name])
    ]
    header = ["Feature", *(phrases.group_name(timeline, timeline.groups[at]) for at in columns)]
    title = f"Stability index in {phrases.period_name(timeline, timeline.periods[-1])}"
    footnote = f"These are the {MOST_GROUPS} of {len(names):,} features that have drifted most."
    return TextTable(title, header, rows, footnote * (len(names) > MOST_GROUPS))


def drifting_features(timeline: Timeline) -> list[str]:
    """Their trends' names: those with alarms first, and then by their greatest drift."""
    alarmed = set(map(drift_name, timeline.alarms))
    greatest = {
        name: np.nanmax(trend.estimate[:, -1], initial=0)
        for name, trend in timeline.trends.items()
        if name.startswith(FEATURE)
    }
    return sorted(greatest, key=lambda name: (name not in alarmed, -greatest[name]))


def drift_name(alarm: Alarm) -> str:
    """Its metric, but a feature's missing values go with its drift."""
    is_missing = alarm.metric.startswith(MISSING)
    return FEATURE + alarm.metric.removeprefix(MISSING) if is_missing else alarm.metric


def telling_groups(timeline: Timeline, name: str) -> list[int]:
    """Their positions: those with an alarm in this metric first, and then the largest."""
    name = "favorable_rate" if name == "impact_ratio" else name
    alarmed = {each.group for each in timeline.alarms if each.metric == name}
    sizes, groups = timeline.trends["rows"].rows.sum(axis=0), timeline.groups
    positions = range(len(timeline.keys) if timeline.names else 0)
    return sorted(positions, key=lambda at: (groups[at] not in alarmed, -sizes[at]))


def _left_out(count: int, most: int) -> str:
    return f" These are the latest {most} of {count:,}." * (count > most)
