"""The steps that measure a model's outputs against the outcomes."""

from typing import NamedTuple

from worstoff.audits.first_pass import OutputSummary, run_first_pass
from worstoff.audits.groups.by_group import ERROR_RATE_SHARES, by_group
from worstoff.audits.measurements import Measurements
from worstoff.audits.metrics.definitions import Metric, check_metric
from worstoff.audits.output_checks import check_model_outputs, check_scales
from worstoff.audits.request import Request
from worstoff.audits.risk.interval import measure_risk
from worstoff.audits.shards import Shard, Steps, together
from worstoff.audits.slices.confirmation import find_slices
from worstoff.audits.sufficiency.calibration import MOST_CLASSES
from worstoff.audits.tail import tail_curve
from worstoff.data.labels import classes_of
from worstoff.errors import InputError


class OfOutcomes(NamedTuple):
    measurements: Measurements
    outputs: OutputSummary
    notes: list[str]
    cautions: list[str]


def measure_outcomes(outline: Shard, n_rows: int, request: Request) -> Steps[OfOutcomes]:
    alpha, metrics, focused = request.alpha, request.metrics, request.focus
    if outline.models[0].coverage == "selected":  # All but accuracy derive from undefined rates.
        metrics = {name: each for name, each in metrics.items() if each.source in ("", "error")}
        check_metric(
            focused.name,
            metrics,
            f"Where decisions pick the outcomes, the focus cannot be {focused.name!r}.",
        )
    first_pass = yield from run_first_pass(outline, n_rows, MOST_CLASSES)
    for outcomes in first_pass.drawn.models:
        if obstacle := focused.obstacle(outcomes):
            raise InputError(f"The focus cannot be {focused.name!r}, because {obstacle}.")

    if has_baseline := len(outline.models) > 1:
        check_scales(first_pass.outputs[0], first_pass.outputs[1], request.cutoff)
    # For plain rows, every derived metric follows from the counts of the others.
    is_plain = not (first_pass.is_weighted or first_pass.n_clusters or request.overlapping)
    summed = {name: each for name, each in metrics.items() if not (each.source and is_plain)}
    has_rival, table = has_baseline and not first_pass.same_outputs, outline.sample.table
    slice_level = ERROR_RATE_SHARES["slices"] * 2 * alpha
    grouped, tail, their_tail, slices, risk = yield from together(
        by_group(first_pass, summed, request.overlapping, alpha),
        tail_curve(first_pass, metrics, 0, alpha),
        tail_curve(first_pass, metrics, 1, alpha) if has_rival else None,
        table and find_slices(first_pass, table().schema, _sliced(request), slice_level),
        request.uncertainty and measure_risk(first_pass, request.uncertainty, focused, alpha),
    )
    classes = None if outline.sample.labels is None else classes_of(outline.sample.labels)
    notes, cautions = check_model_outputs(first_pass, grouped, request.cutoff, bool(request.limits))
    if "auc" in grouped.model and grouped.model["auc"].is_too_rough_to_flag:
        notes.append("No group is flagged by its AUC, which on a cluster is too rough for that.")
    label_at: dict[int | None, object] = dict(enumerate(classes or []))
    measured = Measurements(
        **vars(grouped),
        n_rows=n_rows,
        n_clusters=first_pass.n_clusters,
        weighted=first_pass.is_weighted,
        confidence=request.confidence,
        classes=classes,
        positive_label=label_at.get(outline.models[0].positive),
        favorable_label=label_at.get(request.favorable),
        focus=focused.name,
        baseline_name=request.baseline_name,
        same_as_baseline=first_pass.same_outputs,
        decision_shares=[
            dict(zip(classes, (each.decided / each.decided.sum()).tolist(), strict=True))
            for each in first_pass.outputs
            if classes is not None
        ],
        tail=tail,
        baseline_tail=tail if first_pass.same_outputs else their_tail,
        slices=slices,
        risk=risk,
        runs_backward=bool(cautions),
        derivable={name: each.without_functions() for name, each in metrics.items() if each.source},
    ).including([focused.name])
    return OfOutcomes(measured, first_pass.outputs[0], notes, cautions)


def _sliced(request: Request) -> Metric:
    """Slices are for the focus if it has a value for every row, or else for the first metric."""
    focus = request.focus
    is_plain = focus.by == "group" and focus.among is None and not focus.source
    return focus if is_plain else next(iter(request.metrics.values()))
