"""The steps of a whole audit."""

from typing import Any

from worstoff.data.labels import classes_of
from worstoff.errors import InputError
from worstoff.measure.breakdown import Breakdown
from worstoff.measure.calibration import MOST_CLASSES
from worstoff.measure.census import Census, Outputs, take_census
from worstoff.measure.grouping import SHARES_OF_DOUBT, by_group
from worstoff.measure.limits import check_limit
from worstoff.measure.measurements import Measurements
from worstoff.measure.metrics import Metric
from worstoff.measure.parity import Disparity, disparities
from worstoff.measure.request import Request
from worstoff.measure.risk import measure_risk
from worstoff.measure.shards import Shard, Steps, together
from worstoff.measure.slices import Slices, find_slices
from worstoff.measure.tail import TailCurve, tail_curve


def measure(outline: Shard, n_rows: int, request: Request, notes: list[str]) -> Steps[Measurements]:
    """`outline` has every row, or else none. `n_rows` is over all shards."""
    miss, metrics, uncertainty = (1 - request.confidence) / 2, request.metrics, request.uncertainty
    labels, positive = outline.sample.labels, outline.models[0].positive
    census = yield from take_census(outline, n_rows, MOST_CLASSES)
    focused = request.focus
    for outcomes in census.drawn.models:
        if obstacle := focused.obstacle(outcomes):
            raise InputError(f"The focus cannot be {focused.name!r}, because {obstacle}.")

    has_baseline = len(outline.models) > 1
    grouped, tail, their_tail, slices, risk = yield from together(
        by_group(census, metrics, request.overlapping, miss),
        _tail(census, metrics, 0, miss),
        _tail(census, metrics, 1, miss) if has_baseline and not census.same_outputs else None,
        _slices(census, outline, metrics, focused, miss),
        measure_risk(census, uncertainty, focused, miss) if uncertainty else None,
    )
    classes = None if labels is None else classes_of(labels)
    for outputs, whose in zip(census.outputs, ("model", "baseline"), strict=False):
        notes = notes + (_oddities(outputs, classes, whose) if n_rows > 1 else [])
    measured = Measurements(
        n_rows=n_rows,
        n_clusters=census.n_clusters,
        weighted=census.is_weighted,
        overlapping=grouped.overlapping,
        confidence=request.confidence,
        classes=classes,
        positive_label=None if classes is None or positive is None else classes[positive],
        focus=focused.name,
        model=grouped.model,
        baseline=grouped.baseline,
        baseline_name=request.baseline_name,
        same_as_baseline=census.same_outputs,
        comparisons=grouped.comparisons,
        calibration=grouped.calibration,
        baseline_calibration=grouped.baseline_calibration,
        parity=_parity(grouped.model),
        baseline_parity=_parity(grouped.baseline),
        tail=tail,
        baseline_tail=tail if census.same_outputs else their_tail,
        slices=slices,
        risk=risk,
        limits=[],
        limit_rule=request.limit_rule,
        notes=notes,
    )
    measured.limits.extend(
        check_limit(each, measured.figures, request.limit_rule) for each in request.limits
    )
    return measured


def _parity(breakdowns: dict[str, Breakdown]) -> dict[str, Disparity]:
    rates = breakdowns.get("selection_rate")
    return disparities(breakdowns) if rates and len(rates.keys) > 1 else {}


def _tail(census: Census, metrics: dict[str, Metric], model: int, miss: float) -> Steps[TailCurve]:
    names, outcomes = ("log_loss", "squared_error", "error"), census.drawn.models[model]
    metric = next(
        metrics[name] for name in names if name in metrics and not metrics[name].obstacle(outcomes)
    )
    return tail_curve(census, metric, model, miss)


def _slices(
    census: Census, outline: Shard, metrics: dict[str, Metric], focused: Metric, miss: float
) -> Steps[Slices] | None:
    """They are for the focus over all rows, or else for the first metric."""
    if outline.sample.table is None:
        return None
    is_plain = focused.by == "group" and focused.among is None
    metric = focused if is_plain else next(iter(metrics.values()))
    level = SHARES_OF_DOUBT["slices"] * 2 * miss
    return find_slices(census, outline.sample.table().schema, metric, level)


def _oddities(outputs: Outputs, classes: list[Any] | None, whose: str) -> list[str]:
    """Signs that the model has collapsed, or that its scores were misread."""
    notes = []
    if outputs.predictions.is_point:
        only = outputs.predictions.least
        value = f"{only:.4g}" if classes is None else repr(classes[int(only)])
        notes.append(f"The {whose} predicts {value} for every row.")
    if outputs.class_sizes.all():
        negative, positive = outputs.score_sums / outputs.class_sizes
        if positive < negative - 1e-9:
            notes.append(
                f"The {whose}'s scores are lower for the positive label than for the other. "
                f"Check which label they score."
            )
    return notes
