"""The steps of a whole audit."""

from typing import Any

from worstoff.data.labels import classes_of
from worstoff.data.quantities import check_shared
from worstoff.errors import InputError
from worstoff.measure.breakdown import Breakdown
from worstoff.measure.calibration import MOST_CLASSES
from worstoff.measure.census import Census, take_census
from worstoff.measure.grouping import SHARES_OF_DOUBT, by_group
from worstoff.measure.limits import check_limit, parse_limit
from worstoff.measure.measurements import Measurements
from worstoff.measure.metrics import Metric
from worstoff.measure.misreading import check_reading, check_scales, check_threshold
from worstoff.measure.parity import Disparity, disparities
from worstoff.measure.request import Request
from worstoff.measure.risk import measure_risk
from worstoff.measure.shards import Shard, Steps, together
from worstoff.measure.slices import Slices, find_slices
from worstoff.measure.tail import TailCurve, tail_curve


def measure(
    outline: Shard, n_rows: int, request: Request, n_weightless: int
) -> Steps[Measurements]:
    """`outline` has every row, or else none. `n_rows` are those with a weight, in all shards."""
    miss, metrics, uncertainty = (1 - request.confidence) / 2, request.metrics, request.uncertainty
    labels, positive = outline.sample.labels, outline.models[0].positive
    census = yield from take_census(outline, n_rows, MOST_CLASSES)
    focused = request.focus
    for outcomes in census.drawn.models:
        if obstacle := focused.obstacle(outcomes):
            raise InputError(f"The focus cannot be {focused.name!r}, because {obstacle}.")

    has_baseline = len(outline.models) > 1
    if has_baseline:
        check_scales(census.outputs[0], census.outputs[1], request.cutoff)
    grouped, tail, their_tail, slices, risk = yield from together(
        by_group(census, metrics, request.overlapping, miss),
        _tail(census, metrics, 0, miss),
        _tail(census, metrics, 1, miss) if has_baseline and not census.same_outputs else None,
        _slices(census, outline, metrics, focused, miss),
        measure_risk(census, uncertainty, focused, miss) if uncertainty else None,
    )
    classes = None if labels is None else classes_of(labels)
    notes, cautions = check_reading(census, grouped, request.cutoff, bool(request.limits))
    if n_weightless:
        notes.insert(0, f"{n_weightless:,} rows have a weight of zero, and are left out.")
    if grouped.model.get("auc") and grouped.model["auc"].is_too_rough_to_flag:
        notes.append("No group is flagged by its AUC, which on a cluster is too rough for that.")
    favorable = request.favorable
    measured = Measurements(
        n_rows=n_rows,
        n_clusters=census.n_clusters,
        weighted=census.is_weighted,
        overlapping=grouped.overlapping,
        confidence=request.confidence,
        classes=classes,
        positive_label=None if classes is None or positive is None else classes[positive],
        favorable_label=None if classes is None or favorable is None else classes[favorable],
        focus=focused.name,
        model=grouped.model,
        baseline=grouped.baseline,
        baseline_name=request.baseline_name,
        same_as_baseline=census.same_outputs,
        decision_shares=[
            dict(zip(classes, (each.decided / each.decided.sum()).tolist(), strict=True))
            for each in census.outputs
            if classes is not None
        ],
        comparisons=grouped.comparisons,
        calibration=grouped.calibration,
        baseline_calibration=grouped.baseline_calibration,
        parities=_parities(grouped.model, classes, positive, favorable),
        baseline_parities=_parities(grouped.baseline, classes, positive, favorable),
        tail=tail,
        baseline_tail=tail if census.same_outputs else their_tail,
        slices=slices,
        risk=risk,
        limits=[],
        limit_rule=request.limit_rule,
        runs_backward=bool(cautions),
        notes=notes,
        cautions=cautions,
    )
    limitable = measured.limitable if request.limits else {}
    for text in request.limits:
        subject = parse_limit(text, limitable)[0]
        if subject.direction and measured.groups.names:
            check_shared(len(measured.groups.keys), n_rows)
        if subject.is_of_decisions:
            check_threshold(census.outputs[0], request.cutoff)
        measured.limits.append(check_limit(text, limitable, request.limit_rule))
    return measured


def _parities(
    breakdowns: dict[str, Breakdown],
    classes: list[Any] | None,
    positive: int | None,
    favorable: int | None,
) -> dict[Any, dict[str, Disparity]]:
    if classes is None or positive is None:
        return {}
    decisions = [positive, 1 - positive] if favorable is None else [favorable]
    return {classes[each]: disparities(breakdowns, each == positive) for each in decisions}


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
