"""`monitor`, and the result that it returns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from worstoff.audits.fingerprint import fingerprint
from worstoff.audits.json_export import jsonable
from worstoff.audits.metrics.definitions import check_metric
from worstoff.audits.monitoring.export import timeline_dict, timeline_frame
from worstoff.audits.monitoring.findings import FEATURE, Alarm, PeriodLimit, Timeline
from worstoff.audits.monitoring.reading import position_of, read_log
from worstoff.audits.monitoring.run import watch_log
from worstoff.audits.shards import Shard, positions_of, run_on
from worstoff.errors import check_number
from worstoff.files import PathLike
from worstoff.report.delivery import framed, written
from worstoff.report.record import Checksum, Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Monitoring:
    """What `monitor` found. Print it for a summary. It holds no rows."""

    def __init__(self, timeline: Timeline, record: Record) -> None:
        self.timeline, self.record = timeline, record

    @property
    def periods(self) -> list[Any]:
        """In order, from the earliest."""
        return self.timeline.periods

    @property
    def alarms(self) -> list[Alarm]:
        """Every change that chance does not explain, from the earliest."""
        return self.timeline.alarms

    @property
    def new_alarms(self) -> list[Alarm]:
        """Those from the period `since` on."""
        return self.timeline.new_alarms

    @property
    def group_changes(self) -> list[Alarm]:
        """Groups that appeared or vanished from `since` on. They are not among the alarms."""
        return self.timeline.new_group_changes

    @property
    def limits(self) -> list[PeriodLimit]:
        """Each stated limit, with its figure in its worst period and whether it `passed`."""
        return self.timeline.limits

    @property
    def passed(self) -> bool:
        """Whether every limit is kept. Alarms have no part in it."""
        return all(each.passed for each in self.limits)

    def to_frame(self, table: str = "by_group", *, backend: str | None = None) -> Any:
        """The figures as a tidy data frame.

        Parameters
        ----------
        table : str, default "by_group"
            "by_group" has the group columns, `period`, `metric`, `estimate`, its confidence
            interval as `low` and `high`, and the `rows` it rests on. The others are "overall",
            "alarms" and "limits".
        backend : {"pandas", "polars"}, optional
            By default pandas, if it is installed.
        """
        return timeline_frame(self.timeline, table, backend)

    def to_dict(self) -> dict[str, Any]:
        """Every figure, in types that `json.dumps` accepts. An undefined value is None."""
        return timeline_dict(self.timeline) | {"record": jsonable(self.record.facts)}

    def to_html(self, path: PathLike | None = None, *, title: str | None = None) -> str:
        """The report as one self-contained page, which is also written to `path` if given."""
        from worstoff.report.monitoring.layout import monitoring_page

        page = monitoring_page(self.timeline, self.record.plus(title=title))
        return written(page, path)

    def plot(self, name: str | None = None) -> "Figure":
        """A matplotlib figure of a metric over time, or with "features" of their drift.

        By default it is the metric of the weightiest alarm.
        """
        from worstoff.report.monitoring.answer import leading_metric
        from worstoff.report.monitoring.trend_plots import drift_plot, trend_plot

        name, names = name or leading_metric(self.timeline), list(self.timeline.trends)
        names += ["features"] * any(each.startswith(FEATURE) for each in names)
        check_metric(name, names, f"This log has no plot {name!r}.")
        return drift_plot(self.timeline) if name == "features" else trend_plot(self.timeline, name)

    def _repr_html_(self) -> str:
        return framed(self.to_html(), "Monitoring")

    def __repr__(self) -> str:
        from worstoff.report.monitoring.answer import monitoring_text
        from worstoff.report.text import plain_text

        return plain_text(monitoring_text(self.timeline))


def monitor(
    y_true: Any,
    y_score: Any = None,
    *,
    y_pred: Any = None,
    periods: Any,
    sensitive_features: Any = None,
    X: Any = None,
    sample_weight: Any = None,
    clusters: Any = None,
    every: str | None = None,
    threshold: float | None = None,
    pos_label: Any = None,
    favorable_label: Any = None,
    favorable_outcome: Any = None,
    reference_group: Any = None,
    score_label: Any = None,
    labels: Any = None,
    task: str = "auto",
    limits: str | Sequence[str] = (),
    limit_rule: str = "estimate",
    since: Any = None,
    baseline_periods: int | None = None,
    confidence: float = 0.95,
    horizon: int = 24,
) -> Monitoring:
    """Watch a model's log from period to period, and raise an alarm where a group's lot changes.

    Parameters
    ----------
    y_true : column or None
        The outcomes. One that has not arrived is missing.
    y_score, y_pred : optional
        The model's scores and its decisions, as in `audit`. One of them is needed.
    periods : column
        Each row's period: numbers, dates, text such as "2026-03", or ordered categories.
    sensitive_features : column or table, optional
        Each row's group. Several columns give intersectional groups.
    X : table, optional
        The features, each of which is watched for drift.
    sample_weight : column, optional
        Each row's share of the population.
    clusters : column, optional
        Marks rows that are not independent, such as one person's, in one period or in many.
    every : {"day", "week", "month", "quarter", "year"}, optional
        Group dates or times into such periods.
    threshold, pos_label, favorable_label, favorable_outcome, reference_group : optional
        As in `audit`. A `favorable_label` adds impact ratios.
    score_label, labels, task : optional
        As in `audit`.
    limits : list of str, optional
        As in `audit`, such as "impact_ratio>=0.8". Each must hold in every period.
    limit_rule : {"estimate", "proven", "possible"}
        A limit fails if the figure, all of its confidence interval, or any of it is beyond it.
    since : period, optional
        Judge the limits from this period on. Earlier ones still serve for comparison.
    baseline_periods : int, optional
        How many of the first periods drift is measured from. By default, enough for 100 rows.
    confidence : float, default 0.95
        Where nothing changes, the probability of no alarm at all. Also the level of intervals.
    horizon : int, default 24
        How many periods in a row that probability is for.

    Examples
    --------
    >>> import worstoff as wo
    >>> month = [number for number in range(1, 7) for _ in range(400)]
    >>> group = ["a", "b"] * 1200
    >>> approved = [row % 20 < (4 if row % 2 and row >= 1600 else 12) for row in range(2400)]
    >>> result = wo.monitor(None, y_pred=approved, sensitive_features=group, periods=month)
    >>> [(each.period, each.group, round(each.before, 2), round(each.after, 2))
    ...  for each in result.alarms]
    [(5, 'b', 0.6, 0.2)]
    """
    given = dict(locals())
    check_number("horizon", horizon, 2, 100_000, whole=True)
    if baseline_periods is not None:
        check_number("baseline_periods", baseline_periods, 1, whole=True)
    log, request = read_log(given)
    first_judged = 0 if since is None else position_of(since, log.periods)
    timeline = watch_log(log, request, horizon, first_judged)

    by_period = replace(log.sample, groups=log.groups.cross(log.periods))
    shard = Shard(by_period, [log.outcomes], positions_of(len(by_period)))
    values = Checksum("Values", run_on(shard, fingerprint(shard)), "Whatever file held them")
    own = {name: given[name] for name in ("every", "since", "baseline_periods", "horizon")}
    options = request.options | {name: each for name, each in own.items() if each is not None}
    return Monitoring(timeline, Record(fingerprints=(values,), options=options))
