"""A timeline as data frames, and as plain types for JSON."""

from dataclasses import fields
from typing import Any

import numpy as np

from worstoff.audits.frames import FIGURES, columns_of, group_frame
from worstoff.audits.json_export import jsonable
from worstoff.audits.monitoring.findings import Alarm, Timeline
from worstoff.data.frames import result_frame
from worstoff.errors import check_choice

TABLES = "by_group", "overall", "alarms", "limits"


def timeline_frame(timeline: Timeline, table: str, backend: str | None) -> Any:
    check_choice("table", table, TABLES)
    if table == "alarms":
        names = (each.name for each in fields(Alarm))
        return result_frame(columns_of(timeline.alarms, *names), backend)
    if table == "limits":
        rest = "period", *FIGURES, "observed", "group", "passed", "settled"
        return result_frame(
            columns_of(timeline.limits, *rest, limit="text", metric="name"), backend
        )
    keys, own = (timeline.keys, np.s_[:, :-1]) if table == "by_group" else ([()], np.s_[:, -1])
    trends, periods = timeline.trends, [each for each in timeline.periods for _ in keys]
    columns: dict[str, Any] = {"period": periods * len(trends)}
    columns["metric"] = [name for name in trends for _ in periods]
    for name in *FIGURES, "rows":
        columns[name] = np.concatenate(
            [getattr(each, name)[own].ravel() for each in trends.values()]
        )
    return group_frame(timeline.names if table == "by_group" else (), keys, columns, backend)


def timeline_dict(timeline: Timeline) -> dict[str, Any]:
    """Each figure of a metric is a list with an entry for each period."""

    def metric(name: str) -> dict[str, Any]:
        figures = {each: getattr(timeline.trends[name], each).T for each in (*FIGURES, "rows")}
        *by_group, overall = (
            dict(zip(figures, each, strict=True)) for each in zip(*figures.values(), strict=True)
        )
        named = zip(timeline.groups, by_group, strict=False)
        return {"overall": overall, "by_group": [{"group": key} | each for key, each in named]}

    return jsonable(
        {
            "rows": timeline.n_rows,
            "period_column": timeline.period_name,
            "periods": timeline.periods,
            "since": timeline.periods[timeline.first_judged],
            "group_columns": timeline.names,
            "decision": timeline.decision,
            "positive_label": timeline.positive_label,
            "reference_groups": timeline.references,
            "confidence": timeline.confidence,
            "horizon": timeline.horizon,
            "alarms": timeline.alarms,
            "held_back": timeline.held_back,
            "group_changes": timeline.group_changes,
            "limits": timeline.limits,
            "limit_rule": timeline.limit_rule,
            "passed": all(each.passed for each in timeline.limits),
            "metrics": {name: metric(name) for name in timeline.trends},
            "notes": timeline.notes,
            "cautions": timeline.cautions,
        }
    )
