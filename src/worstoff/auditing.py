"""`audit`, and the result that it returns."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

from worstoff.audits.arguments import CONTEXT, split_arguments
from worstoff.audits.audit_frames import audit_frame
from worstoff.audits.by_name import figures_by_group, overall_figures
from worstoff.audits.estimates import Comparison, Estimate, Verdict, WorstGroup
from worstoff.audits.groups.breakdown import Breakdown
from worstoff.audits.impact.tables import Impact
from worstoff.audits.json_export import as_dict, jsonable
from worstoff.audits.limits import Limit
from worstoff.audits.measurements import Measurements
from worstoff.audits.metrics.definitions import check_metric
from worstoff.audits.metrics.parity import Disparity
from worstoff.audits.request import Request, read_controls, read_table
from worstoff.audits.results import Results
from worstoff.audits.run import measure
from worstoff.audits.shards import Shard, positions_of, run_on
from worstoff.audits.slices.confirmation import Slice
from worstoff.audits.sufficiency.gap import SufficiencyGap
from worstoff.audits.tail import TailCurve
from worstoff.data.columns import check_aligned
from worstoff.data.outcomes import read_models
from worstoff.data.sample import read_sample
from worstoff.errors import InputError, listed
from worstoff.files import PathLike
from worstoff.report.delivery import framed, written
from worstoff.report.model import Summary, summary_of
from worstoff.report.record import Checksum, Record
from worstoff.sets.base import UncertaintySet

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Audit:
    """What `audit` found. Print it for a summary. It holds no rows."""

    def __init__(self, results: Results, model_summary: Summary | None = None) -> None:
        self.results, self.model_summary = results, model_summary
        self.record = Record()

    @property
    def measurements(self) -> Measurements:
        """What was measured against the outcomes."""
        return self.results.measurements

    @cached_property
    def by_group(self) -> dict[Any, dict[str, Any]]:
        """For each group, its "rows" and its estimate under each metric's name."""
        return figures_by_group(self.results)

    @property
    def impact(self) -> Impact:
        """Favourable rates and impact ratios, for each column alone and for all together."""
        return self.results.impact

    @property
    def overall(self) -> dict[str, Estimate]:
        """Each metric over all rows."""
        return overall_figures(self.results)

    @property
    def verdict(self) -> Verdict | None:
        """How the worst off fare against the baseline, on the focus metric. None without one.

        It is "better", "worse" or "no detectable difference". Where a group that is too small to
        compare points the other way, it is "better in the larger groups", or "worse" in them.
        """
        headline = self.results.outcomes and self.results.outcomes.headline
        return headline.verdict if headline else None

    @property
    def risk(self) -> Estimate | None:
        """The focus metric under the worst case of `uncertainty`. None if there was no set."""
        risk = self.results.outcomes and self.results.outcomes.risk
        return risk.estimate if risk else None

    @property
    def flagged(self) -> bool:
        """Whether any group or slice does worse than chance explains, or `sufficiency` is above 0.

        It is corrected for multiple comparisons: where nothing really differs, it is true with a
        probability of at most 1 - confidence. With no outcomes, it is `impact.flagged`.
        """
        return self.results.flagged

    @property
    def sufficiency(self) -> SufficiencyGap | None:
        """See `sufficiency_gap`. None without groups or scores. Each group's is its "own_gap"."""
        return self.results.outcomes.calibration.gap if self.results.outcomes else None

    @property
    def parity(self) -> dict[str, Disparity]:
        """For two classes: "demographic_parity_ratio", "equal_opportunity_difference" and so on.

        They compare the favourable decision's rates, or if none was named the positive one's.
        """
        return self.results.parity

    @property
    def tail(self) -> TailCurve:
        """The mean loss of the worst share of the rows, for several shares."""
        return self.measurements.tail

    @property
    def slices(self) -> list[Slice]:
        """Confirmed slices of the features where the model does badly. It needs `X`."""
        return self.measurements.confirmed_slices()

    @property
    def limits(self) -> list[Limit]:
        """Each stated limit, with its figure and whether it `passed`."""
        return self.results.limits

    @property
    def passed(self) -> bool:
        return all(each.passed for each in self.limits)

    def worst_group(self, metric: str | None = None) -> WorstGroup:
        """The group with the worst value of a metric, by default the focus.

        Worst is lowest where higher is better, as for "accuracy" or "recall", and for
        "selection_rate". "cell_error" ranks group-label pairs, and "class_error" the true labels.
        With no outcomes the default is "impact_ratio", whose worst group is sought in every table.
        """
        if impacts := self.results.impacts:
            name = metric or (self.measurements.focus if self.results.outcomes else "impact_ratio")
            if worst := impacts.model.worst_group(name):
                return worst
            if impacts.model.has_probabilities and not name.startswith("class_"):
                check_metric(
                    name,
                    impacts.model.tables[0].worst,
                    f"With group probabilities, {name!r} has no worst group.",
                )
        breakdown = self._breakdown(metric)
        if breakdown.metric.direction == 0:
            raise InputError(
                f"{metric!r} is not worse in one known direction. Read it from by_group, or for "
                f"your own metric set greater_is_better in CustomMetric."
            )
        return breakdown.worst

    def comparison(self, metric: str | None = None) -> Comparison:
        """The change from the baseline in a metric, by default the focus."""
        name = self._breakdown(metric).metric.name
        self.measurements.check_baseline()
        comparisons = self.measurements.complete.comparisons
        if name not in comparisons:
            choices = listed(comparisons, len(comparisons))
            raise InputError(f"The models cannot be compared on {name!r}. Choose from {choices}.")
        return comparisons[name]

    def to_frame(
        self, table: str = "by_group", *, baseline: bool = False, backend: str | None = None
    ) -> Any:
        """The figures as a tidy data frame.

        Parameters
        ----------
        table : str, default "by_group"
            "by_group" has a row for each group and metric: the group columns, then `metric`,
            `estimate`, its confidence interval as `low` and `high`, and the `rows` it rests on.
            "by_group_and_label" and "by_label" have the error rates for each true `label`.
            "impact" has each group column alone as well, and "cutoffs" the impact ratios at other
            cut-offs. The others are "overall", "comparison", "parity", "limits", "slices" and
            "tail".
        baseline : bool, default False
            Give the baseline's figures in place of the model's.
        backend : {"pandas", "polars"}, optional
            By default pandas, if it is installed.
        """
        return audit_frame(self.results, table, baseline, backend)

    def to_dict(self) -> dict[str, Any]:
        """Every figure, in types that `json.dumps` accepts. An undefined value is None."""
        model = {"model": jsonable(self.model_summary.facts)} if self.model_summary else {}
        # Equal results may come from models that differ, so only a report names the model.
        record = jsonable(self._record(self.model_summary if self.record.command else None).facts)
        return as_dict(self.results) | model | {"record": record}

    def to_html(
        self,
        path: PathLike | None = None,
        *,
        title: str | None = None,
        model: Any = None,
        figures: Mapping[str, Any] | None = None,
    ) -> str:
        """The report as one self-contained page, which is also written to `path` if given.

        Pass the fitted `model` to add how it was trained and what it relies on; `audit_model` does
        so itself. `figures` are more matplotlib figures for that section, by caption.
        """
        from worstoff.report.audit_page import audit_page

        summary = self.model_summary if model is None else summary_of(model)
        page = audit_page(
            self.results, summary, figures or {}, self._record(summary).plus(title=title)
        )
        return written(page, path)

    def plot(self, name: str | None = None) -> "Figure":
        """A matplotlib figure: "calibration", "tail", "cutoffs", or any metric.

        By default it is the focus, or with no outcomes "impact_ratio".
        """
        from worstoff.report.figures import audit_plot

        return audit_plot(self.results, name)

    def _repr_html_(self) -> str:
        return framed(self.to_html(), "Audit")

    def __repr__(self) -> str:
        from worstoff.report.text import audit_text, plain_text

        return plain_text(audit_text(self.results, self.model_summary))

    def _record(self, summary: Summary | None) -> Record:
        method = "A hash of the values, whatever their order or file format"
        values = Checksum("Values audited", self.results.fingerprint, method)
        model = summary.fingerprint if summary else None
        return self.record.plus(values, model, options=self.results.options)

    def _breakdown(self, metric: str | None) -> Breakdown:
        breakdowns = self.measurements.complete.model
        name = self.measurements.focus if metric is None else metric
        check_metric(name, breakdowns, f"This audit has no metric {name!r}.")
        return breakdowns[name]


def audit(
    y_true: Any,
    y_score: Any = None,
    *,
    y_pred: Any = None,
    sensitive_features: Any = None,
    group_probabilities: Any = None,
    sample_weight: Any = None,
    clusters: Any = None,
    baseline_score: Any = None,
    baseline_pred: Any = None,
    baseline_name: str | None = None,
    threshold: float | None = None,
    pos_label: Any = None,
    favorable_label: Any = None,
    favorable_outcome: Any = None,
    reference_group: Any = None,
    controls: Any = None,
    preset: str | None = None,
    score_label: Any = None,
    labels: Any = None,
    task: str = "auto",
    focus: str | None = None,
    uncertainty: UncertaintySet | None = None,
    X: Any = None,
    costs: Any = None,
    metrics: Any = None,
    overlapping: bool = False,
    limits: str | Sequence[str] = (),
    limit_rule: str = "estimate",
    confidence: float = 0.95,
) -> Audit:
    """Measure any model's outputs in each group, on rows that it was not trained on.

    Parameters
    ----------
    y_true : column or None
        The true labels or values. With a `favorable_label` any may be missing, or it may be None:
        impact needs only the decisions.
    y_score : column or table, optional
        The positive label's score, or a column for each class: in sorted order, or named after
        them. Scores outside [0, 1] are allowed, and leave the probability metrics undefined.
    y_pred : column, optional
        The decisions, or for regression the predictions.
    sensitive_features : column or table, optional
        Each row's group. Several columns give intersectional groups.
    group_probabilities : table, optional
        Where groups are only inferred, a column of probabilities for each. Figures are then ranges
        that allow for the proxy's bias. `sensitive_features` narrows them where it is not missing.
    sample_weight : column, optional
        Each row's share of the population.
    clusters : column, optional
        Rows with the same value, such as one patient's visits, count as one piece of evidence.
    baseline_score, baseline_pred : optional
        Another model's outputs for the same rows, to compare with.
    baseline_name : str, optional
        What the report calls that model.
    threshold : float, optional
        Where there are no decisions, a score of at least this is a positive one. By default 0.5.
        Of two logits the higher decides, and a threshold is on their difference.
    pos_label : optional
        The positive one of two classes. By default, the later in sorted order.
    favorable_label : optional
        The decision that is good for the person, such as "approved". It adds the impact audit, and
        parity compares its rates. Without it, a limit on parity must hold for both decisions.
    favorable_outcome : optional
        The outcome that this decision predicts, such as "repaid", if it has another name.
    reference_group : optional
        The group that impact ratios are against: a value, or a dict of values by column. By
        default, the group with the highest favourable rate.
    controls : column or table, optional
        Columns to allow for, such as income. They add "adjusted_impact_ratio".
    preset : {"nyc-ll144"}, optional
        The tables of a bias audit under New York City's Local Law 144.
    score_label : optional
        The label that higher scores point to, and that `threshold` decides for, in the model and
        the baseline. By default the positive one, unless the scores clearly run the other way.
    labels : list, optional
        Every class, in the order of the scores' columns. Needed if `y_true` lacks one.
    task : {"auto", "classification", "regression"}
        "auto" takes numbers with fractions, or with over 20 distinct values, for regression.
    focus : str, optional
        The metric that leads the report and decides the verdict. By default "error", or
        "squared_error" for regression.
    uncertainty : UncertaintySet, optional
        Any uncertainty set but plain groups or classes. The verdict is then about the focus in
        its worst case. For classes the default focus is "log_loss" unless the set uses labels.
    X : table, optional
        The features, in which to look for slices where the model does badly.
    costs : dict, optional
        By true label, the cost of an error; other labels cost 1. Adds the metrics "cost", which is
        then the default focus, "cell_cost" and "class_cost".
    metrics : dict or list, optional
        Functions of your own, by name, that take the true labels and the decisions. See
        `CustomMetric` for one that takes scores.
    overlapping : bool, default False
        Make each value of each group column a group, in place of intersectional groups.
    limits : list of str, optional
        Such as "recall>=0.7", for the worst group; "overall_error<=0.1"; "sufficiency_gap<=0.02";
        or "impact_ratio>=0.8". `passed` says whether all are kept.
    limit_rule : {"estimate", "proven", "possible"}
        A limit fails if the figure, all of its confidence interval, or any of it is beyond it.
    confidence : float, default 0.95
        The level of every confidence interval.

    Examples
    --------
    >>> import worstoff as wo
    >>> groups = ["a"] * 100 + ["b"] * 100
    >>> y_true = [0, 1] * 100
    >>> y_pred = [0, 1] * 50 + [0, 0] * 50
    >>> worst = wo.audit(y_true, y_pred=y_pred, sensitive_features=groups).worst_group("error")
    >>> worst.group, round(worst.estimate, 2), round(worst.low, 2), round(worst.high, 2)
    ('b', 0.5, 0.38, 0.6)
    """
    columns, named, options = split_arguments(locals())
    check_aligned(**columns)
    truth, columns["y_pred"] = named.read(y_true, y_score, y_pred)
    request = Request(truth, **options)
    n_rows, table = len(truth.values), None if X is None else cache(partial(read_table, X))
    context = {name: columns[name] for name in CONTEXT}
    sample, kept = read_sample(n_rows, labels=truth.labels, table=table, **context)
    models = read_models(truth, columns, request.cutoff, kept)
    adjusting = None if controls is None else read_controls(controls).take(kept)
    shard = Shard(sample, models, positions_of(n_rows)[kept], adjusting)
    return Audit(run_on(shard, measure(shard, len(shard), request, n_rows - len(shard))))
