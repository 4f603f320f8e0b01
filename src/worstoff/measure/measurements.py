"""Everything that an audit finds, computed once so that it can be rendered in many ways."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from worstoff.arrays import Floats, Ints
from worstoff.data.labels import classes_of
from worstoff.data.outcomes import Outcomes, Truth
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample
from worstoff.errors import InputError, suggestion
from worstoff.measure.breakdown import Breakdown, break_down
from worstoff.measure.comparison import compare
from worstoff.measure.estimates import Change, Comparison, Estimate
from worstoff.measure.metrics import Metric, metrics_for
from worstoff.measure.risk import compare_risks, estimate_risk
from worstoff.sets import UncertaintySet
from worstoff.sets.groups import CellSet


@dataclass(frozen=True)
class SetRisk:
    """The focus metric under the worst reweighting in a set."""

    uncertainty: UncertaintySet
    estimate: Estimate
    change: Change | None


@dataclass(frozen=True)
class Measurements:
    """Summaries only: no row is kept. The dictionaries are by metric name.

    `focus` is the metric that the verdict is about. `baseline` and `comparisons` are empty if
    there is no baseline.
    """

    n_rows: int
    n_clusters: int | None
    weighted: bool
    confidence: float
    classes: list[Any] | None
    positive_label: Any
    focus: str
    model: dict[str, Breakdown]
    baseline: dict[str, Breakdown]
    baseline_name: str | None
    same_as_baseline: bool
    comparisons: dict[str, Comparison]
    risk: SetRisk | None
    notes: list[str]

    @property
    def groups(self) -> Breakdown:
        """The first metric, which counts every row of every group."""
        return next(iter(self.model.values()))

    def worst_parts(self, metric: str, most: int) -> Ints:
        """The model's worst parts, in order, with room made for the baseline's few worst."""
        ranking = self.model[metric].ranking
        theirs = self.baseline[metric].ranking[: most // 4] if self.baseline else ranking[:0]
        wanted = np.isin(ranking, theirs)
        return ranking[wanted | (np.cumsum(~wanted) <= most - wanted.sum())]

    @property
    def headline(self) -> Change | None:
        """The change that the verdict is about."""
        if self.risk:
            return self.risk.change
        return self.comparisons[self.focus].worst if self.focus in self.comparisons else None


def measure(
    truth: Truth,
    model: Outcomes,
    baseline: Outcomes | None,
    sample: Sample,
    *,
    baseline_name: str | None,
    focus: str | None,
    uncertainty: UncertaintySet | None,
    costs: Floats | None,
    confidence: float,
    notes: list[str],
) -> Measurements:
    miss = (1 - confidence) / 2
    parts = {"group": sample.groups or Partition.whole(len(sample))}
    if sample.labels is not None:
        parts["class"] = sample.labels.without_empty()
        parts["cell"] = parts["group"].cross(sample.labels)
    metrics = metrics_for(truth, costs)
    if costs is not None:
        focus = focus or "cost"
    if uncertainty and truth.labels is not None:
        focus = focus or ("error" if uncertainty.depends_on_label else "log_loss")
    focused = _focus(metrics, focus, model, baseline)

    ours, theirs, comparisons = {}, {}, {}
    for name, metric in metrics.items():
        ours[name], new = break_down(metric, model, parts[metric.by], sample, miss)
        if baseline:
            theirs[name], old = break_down(metric, baseline, parts[metric.by], sample, miss)
            if metric.comparable and new and old:
                comparisons[name] = compare(new, old, metric.direction, metric.is_rate)

    classes = None if truth.labels is None else classes_of(truth.labels)
    return Measurements(
        n_rows=len(sample),
        n_clusters=None
        if sample.clusters is None
        else int(np.count_nonzero(sample.clusters.counts)),
        weighted=bool(np.ptp(sample.mass) > 0),
        confidence=confidence,
        classes=classes,
        positive_label=None
        if classes is None or truth.positive is None
        else classes[truth.positive],
        focus=focused.name,
        model=ours,
        baseline=theirs,
        baseline_name=baseline_name,
        same_as_baseline=baseline is not None and model.same_outputs(baseline),
        comparisons=comparisons,
        risk=_risk(uncertainty, focused, model, baseline, sample, miss) if uncertainty else None,
        notes=notes + _oddities(model, classes, "model") + _oddities(baseline, classes, "baseline"),
    )


def _focus(metrics: dict[str, Metric], name: str | None, *models: Outcomes | None) -> Metric:
    choices = [metric.name for metric in metrics.values() if metric.comparable]
    name = choices[0] if name is None else name
    if name not in choices:
        raise InputError(f"The focus cannot be {name!r}. {suggestion(name, choices)}")
    for outcomes in filter(None, models):
        if obstacle := metrics[name].obstacle(outcomes):
            raise InputError(f"The focus cannot be {name!r}, because {obstacle}.")
    return metrics[name]


def _risk(
    uncertainty: UncertaintySet,
    metric: Metric,
    model: Outcomes,
    baseline: Outcomes | None,
    sample: Sample,
    miss: float,
) -> SetRisk:
    if isinstance(uncertainty, CellSet) and not uncertainty.overlapping:
        raise InputError(
            f"The risk under {uncertainty!r} is that of the worst group, cell or class, which "
            f"every audit reports. Leave uncertainty out, and choose the focus."
        )
    if metric.is_rate and uncertainty.treats_rows_alike:
        raise InputError(
            f"Under {uncertainty!r}, {metric.name!r} only rises and falls with its overall value. "
            f"Leave uncertainty out, or choose a focus such as 'log_loss'."
        )
    losses = metric.values(model)
    if baseline is None:
        return SetRisk(uncertainty, estimate_risk(uncertainty, sample, losses, miss), None)
    change = compare_risks(uncertainty, sample, losses, metric.values(baseline), miss)
    after = change.model
    return SetRisk(uncertainty, Estimate(after.estimate, after.low, after.high), change)


def _oddities(outcomes: Outcomes | None, classes: list[Any] | None, whose: str) -> list[str]:
    """Signs that the model has collapsed, or that its scores were misread."""
    if outcomes is None or len(outcomes.actual) < 2:
        return []
    notes = []
    if np.ptp(outcomes.predicted) == 0:
        first = outcomes.predicted[0]
        value = f"{first:.4g}" if classes is None else repr(classes[first])
        notes.append(f"The {whose} predicts {value} for every row.")
    if outcomes.scores is not None and outcomes.scores.ndim == 1:
        is_positive = outcomes.actual == outcomes.positive
        positives, negatives = outcomes.scores[is_positive], outcomes.scores[~is_positive]
        if len(positives) and len(negatives) and positives.mean() < negatives.mean() - 1e-9:
            notes.append(
                f"The {whose}'s scores are lower for the positive label than for the other. "
                f"Check which label they score."
            )
    return notes
