"""The page of a monitored log."""

from collections.abc import Iterator
from functools import partial

from worstoff.audits.impact.tables import NOT_LEGAL_ADVICE
from worstoff.audits.monitoring.budget import WINDOWS
from worstoff.audits.monitoring.findings import MISSING, Timeline
from worstoff.audits.monitoring.presence import FOLD
from worstoff.report.html import render_page
from worstoff.report.monitoring import period_tables, phrases
from worstoff.report.monitoring.answer import (
    leading_metric,
    monitoring_answer,
    notes,
    scope,
    trend_chart,
)
from worstoff.report.monitoring.trend_plots import drift_plot
from worstoff.report.page import Blank, Block, Chart, Page, Section
from worstoff.report.record import Record
from worstoff.report.wording import counted, joined

MOST_PERIODS, MOST_CHARTS = 120, 3
_OF_OUTCOMES = (
    "error",
    "false_negative_rate",
    "false_positive_rate",
    "calibration_bias",
    "absolute_error",
    "bias",
)


def monitoring_page(timeline: Timeline, record: Record) -> str:
    def blocks(*names: str) -> Iterator[Block]:
        for name in (each for each in names if each in timeline.trends):
            if name != leading_metric(timeline):  # The first screen has that chart.
                yield trend_chart(timeline, name)
            yield period_tables.trend_table(timeline, name)

    alarms: list[Block] = [
        period_tables.alarm_table(timeline),
        Blank("Causes found, and action taken"),
    ]
    gaps = [each.metric for each in timeline.alarms if each.metric.startswith(MISSING)]
    sections: dict[str, list[Block]] = {
        "Alarms": alarms if timeline.alarms else [],
        "By period": [period_tables.overview_table(timeline, MOST_PERIODS), *notes(timeline)],
        "Decisions": [*blocks("favorable_rate", "selection_rate", "mean_prediction")],
        "Impact": [*_reference(timeline), *blocks("impact_ratio")],
        "Errors and calibration": [*blocks(*_OF_OUTCOMES)],
        "Drift": [
            _baseline(timeline),
            *blocks("score_drift", "prediction_drift"),
            *_features(timeline),
            *blocks(*list(dict.fromkeys(gaps))[:MOST_CHARTS]),
        ],
        "Volumes": [*blocks("rows")],
    }
    if not any("drift" in name or name.startswith(MISSING) for name in timeline.trends):
        del sections["Drift"]
    filled = [Section(title, content) for title, content in sections.items() if content]
    opening = "Monitoring report", scope(timeline), monitoring_answer(timeline)
    return render_page(Page(*opening, filled, record, _methods(timeline)))


def _reference(timeline: Timeline) -> Iterator[str]:
    if "impact_ratio" in timeline.trends:
        groups = [*dict.fromkeys(each for each in timeline.references if each is not None)]
        which = "whichever has the highest rate in that period"
        if len(groups) == 1:
            which = phrases.group_name(timeline, groups[0])
        yield f"The reference group is {which}. An unknown group has no ratio. {NOT_LEGAL_ADVICE}"


def _baseline(timeline: Timeline) -> str:
    first = counted(timeline.n_baseline, "period") if timeline.n_baseline > 1 else "period"
    return (
        f"Drift is the population stability index (PSI), measured from the first {first}. By "
        f"custom 0.1 is a moderate shift and 0.25 a large one, but chance alone gives about 0.2 in "
        f"a group of 100 rows. So the index is only the size, and alarms come from tests."
    )


def _features(timeline: Timeline) -> Iterator[Block]:
    if period_tables.drifting_features(timeline):
        caption = "The colour is the index over all rows. A ring marks an alarm in any group,"
        caption += " for the values or for how many are missing."
        yield Chart("Drift of the features", partial(drift_plot, timeline), caption)
        yield period_tables.feature_table(timeline)


def _methods(timeline: Timeline) -> list[Block]:
    return [
        (
            "Alarms",
            f"In each period, a group's last {joined([*map(str, WINDOWS)])} periods are each "
            f"compared with all its earlier ones, by Fisher's test. The groups are also tested "
            f"together, at a fixed mix. Errors raise an alarm only when they rise. After an "
            f"alarm the comparison starts again, so a lasting change is reported once. No alarm "
            f"depends on a later period.",
        ),
        (
            "False alarms",
            f"All tests share one error budget. If nothing changes, the chance of any alarm in "
            f"{counted(timeline.horizon, 'period')} is at most "
            f"{100 * (1 - timeline.confidence):.3g}%, over all groups, metrics and features. A "
            f"seasonal pattern is a change. The lack of an alarm shows little in a small group, "
            f"and nothing about a harm that was there from the start.",
        ),
        (
            "Drift",
            "A number is cut at the deciles and the extremes of the first periods that have it. "
            "The share of rows above each cut is tested, as is that of each common category. "
            "Missing values are tested apart.",
        ),
        (
            "Groups that come and go",
            f"A changing mix of groups raises no alarm. A share of the rows that falls or rises "
            f"{FOLD}-fold gets a caution, and a limit on groups is broken while one is lost.",
        ),
        (
            "Outcomes",
            "Errors are of the rows whose outcome has arrived. Those that come first may not be "
            "typical, so an alarm must stand whatever the late ones turn out to be.",
        ),
        (
            "Limits and intervals",
            f"A limit must hold in each period, as an audit of that period's rows would judge it. "
            f"A {100 * timeline.confidence:.4g}% confidence interval is for one group in one "
            f"period, with no correction for the number of them.",
        ),
    ]
