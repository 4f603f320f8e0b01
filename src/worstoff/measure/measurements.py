"""Everything that an audit finds, computed once so that it can be rendered in many ways."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from worstoff.arrays import Floats, Ints
from worstoff.data.labels import classes_of
from worstoff.data.outcomes import Outcomes, Truth
from worstoff.data.sample import Sample
from worstoff.errors import InputError, suggestion
from worstoff.measure.breakdown import Breakdown
from worstoff.measure.calibration import Calibration
from worstoff.measure.estimates import Change, Comparison, Estimate
from worstoff.measure.grouping import SHARES_OF_DOUBT, by_group
from worstoff.measure.limits import Limit, check_limit
from worstoff.measure.metrics import Metric, metrics_for
from worstoff.measure.parity import Disparity, disparities
from worstoff.measure.risk import compare_risks, estimate_risk
from worstoff.measure.slices import Slices, find_slices
from worstoff.measure.tail import TailCurve, tail_curve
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
    overlapping: bool
    confidence: float
    classes: list[Any] | None
    positive_label: Any
    focus: str
    model: dict[str, Breakdown]
    baseline: dict[str, Breakdown]
    baseline_name: str | None
    same_as_baseline: bool
    comparisons: dict[str, Comparison]
    calibration: Calibration
    baseline_calibration: Calibration | None
    parity: dict[str, Disparity]
    baseline_parity: dict[str, Disparity]
    tail: TailCurve
    baseline_tail: TailCurve | None
    slices: Slices | None
    risk: SetRisk | None
    limits: list[Limit]
    limit_rule: str
    notes: list[str]
    cautions: list[str] = field(default_factory=list)
    """Reasons to doubt the rest, which a report gives first."""

    @property
    def groups(self) -> Breakdown:
        """The first metric, which counts every row of every group."""
        return next(iter(self.model.values()))

    @property
    def figures(self) -> dict[str, tuple[Any, int, bool]]:
        """What a limit can name, as `check_limit` takes it."""
        figures: dict[str, tuple[Any, int, bool]] = {}
        for name, each in self.model.items():
            is_share = each.metric.is_rate or name == "auc"
            figures[f"overall_{name}"] = each.overall, 0, is_share
            if each.metric.direction:
                figures[name] = each.worst, each.metric.direction, is_share
            if name == "own_gap":
                figures["sufficiency_gap"] = each.overall, 1, is_share
        for name, disparity in self.parity.items():
            figures[name] = disparity, -1 if name.endswith("ratio") else 1, True
        return figures | ({"risk": (self.risk.estimate, 1, False)} if self.risk else {})

    @property
    def flagged(self) -> bool:
        """Whether any group or slice is flagged, or the scores' meaning differs by group."""
        gap = self.model.get("own_gap")
        is_found = bool(gap and gap.worst.stands_out) or bool(self.slices and self.slices.confirmed)
        return is_found or any(each.flagged.any() for each in self.model.values())

    def rival(self, metric: str) -> Breakdown | None:
        """The baseline's breakdown, if there is one and it is not the model's own."""
        theirs = self.baseline.get(metric)
        return None if theirs is self.model[metric] else theirs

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


@dataclass(frozen=True)
class Request:
    """What the user asked of an audit, checked."""

    baseline_name: str | None
    focus: str | None
    uncertainty: UncertaintySet | None
    costs: Floats | None
    own_metrics: list[Metric]
    overlapping: bool
    limits: list[str]
    limit_rule: str
    confidence: float


def measure(
    truth: Truth,
    model: Outcomes,
    baseline: Outcomes | None,
    sample: Sample,
    request: Request,
    notes: list[str],
) -> Measurements:
    miss, uncertainty = (1 - request.confidence) / 2, request.uncertainty
    metrics = metrics_for(truth, request.costs)
    for own in request.own_metrics:
        if own.name in {*metrics, "calibration_error", "own_gap", "calibration", "tail"}:
            raise InputError(f"The name {own.name!r} is taken. Give your metric another.")
        metrics[own.name] = own
    focus = request.focus or ("cost" if request.costs is not None else None)
    if uncertainty and truth.labels is not None:
        focus = focus or ("error" if uncertainty.depends_on_label else "log_loss")
    focused = _focus(metrics, focus, model, baseline)
    grouped = by_group(metrics, model, baseline, sample, request.overlapping, miss)

    classes = None if truth.labels is None else classes_of(truth.labels)
    tail = _tail(metrics, model, sample, miss)
    their_tail = None
    if baseline:
        their_tail = tail if grouped.is_same else _tail(metrics, baseline, sample, miss)
    measured = Measurements(
        n_rows=len(sample),
        n_clusters=None
        if sample.clusters is None
        else int(np.count_nonzero(sample.clusters.counts)),
        weighted=bool(np.ptp(sample.mass) > 0),
        overlapping=grouped.overlapping,
        confidence=request.confidence,
        classes=classes,
        positive_label=None
        if classes is None or truth.positive is None
        else classes[truth.positive],
        focus=focused.name,
        model=grouped.model,
        baseline=grouped.baseline,
        baseline_name=request.baseline_name,
        same_as_baseline=grouped.is_same,
        comparisons=grouped.comparisons,
        calibration=grouped.calibration,
        baseline_calibration=grouped.baseline_calibration,
        parity=_parity(grouped.model),
        baseline_parity=_parity(grouped.baseline),
        tail=tail,
        baseline_tail=their_tail,
        slices=_slices(metrics, focused, model, sample, miss) if sample.table else None,
        risk=_risk(uncertainty, focused, model, baseline, sample, miss) if uncertainty else None,
        limits=[],
        limit_rule=request.limit_rule,
        notes=notes + _oddities(model, classes, "model") + _oddities(baseline, classes, "baseline"),
    )
    measured.limits.extend(
        check_limit(each, measured.figures, request.limit_rule) for each in request.limits
    )
    return measured


def _parity(breakdowns: dict[str, Breakdown]) -> dict[str, Disparity]:
    rates = breakdowns.get("selection_rate")
    return disparities(breakdowns) if rates and len(rates.keys) > 1 else {}


def _tail(metrics: dict[str, Metric], outcomes: Outcomes, sample: Sample, miss: float) -> TailCurve:
    names = "log_loss", "squared_error", "error"
    metric = next(
        metrics[name] for name in names if name in metrics and not metrics[name].obstacle(outcomes)
    )
    return tail_curve(metric.name, metric.losses(outcomes), sample, miss)


def _slices(
    metrics: dict[str, Metric], focused: Metric, model: Outcomes, sample: Sample, miss: float
) -> Slices:
    """They are for the focus over all rows, or else for the first metric."""
    is_plain = focused.by == "group" and focused.among is None
    metric = focused if is_plain else next(iter(metrics.values()))
    residuals = None
    if sample.labels is None:
        residuals = model.actual - model.predicted
    elif model.are_probabilities and model.positive is not None:
        residuals = (model.actual == model.positive) - np.asarray(model.scores)
    return find_slices(
        metric.name, metric.losses(model), residuals, sample, SHARES_OF_DOUBT["slices"] * 2 * miss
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
    losses = metric.losses(model)
    if baseline is None:
        return SetRisk(uncertainty, estimate_risk(uncertainty, sample, losses, miss), None)
    change = compare_risks(uncertainty, sample, losses, metric.losses(baseline), miss)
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
