"""The steps of a whole audit."""

from dataclasses import replace

from worstoff.audits.arguments import check_columns
from worstoff.audits.fingerprint import fingerprint
from worstoff.audits.first_pass import OutputSummary
from worstoff.audits.impact.controls import check_controls
from worstoff.audits.impact.overview import Overview, Rule, look_over
from worstoff.audits.impact.run import measure_impacts
from worstoff.audits.judging import judge_limits
from worstoff.audits.metrics.definitions import Metric
from worstoff.audits.missing_outcomes import (
    RowsWithOutcomes,
    caution_about,
    check_direction_if_selected,
)
from worstoff.audits.of_outcomes import measure_outcomes
from worstoff.audits.output_checks import check_scales, check_threshold
from worstoff.audits.request import Request
from worstoff.audits.results import Results
from worstoff.audits.shards import Shard, Steps, together
from worstoff.data.labels import classes_of
from worstoff.data.outcomes import Coverage, Outcomes

NEARLY_ALL = 0.99


def measure(outline: Shard, n_rows: int, request: Request, n_weightless: int) -> Steps[Results]:
    """`outline` has every row, or else none. `n_rows` are those with a weight, in all shards."""
    is_impact = request.favorable is not None or outline.sample.group_probabilities is not None
    steps = _with_impact if is_impact else _outcomes_alone
    (results, outputs), hashed = yield from together(
        steps(outline, n_rows, request), fingerprint(outline)
    )
    if n_weightless:
        results.notes.insert(0, f"{n_weightless:,} rows have a weight of zero, and are left out.")
    return replace(results, limits=judge_limits(results, request, outputs), fingerprint=hashed)


def _outcomes_alone(
    outline: Shard, n_rows: int, request: Request
) -> Steps[tuple[Results, OutputSummary]]:
    measured, outputs, notes, cautions = yield from measure_outcomes(outline, n_rows, request)
    results = _results(request, n_rows, measured.n_clusters, measured.weighted)
    return replace(results, outcomes=measured, notes=notes, cautions=cautions), outputs


def _with_impact(
    outline: Shard, n_rows: int, request: Request
) -> Steps[tuple[Results, OutputSummary]]:
    groups, controls = outline.sample.groups_or_whole, outline.controls
    check_columns(groups.names, controls.schema.names if controls else [], request.preset)
    rules = [Rule(at, request.favorable, request.cutoff) for at in range(len(outline.models))]
    overview = yield from look_over(rules, n_rows)
    seen = overview.models[0]
    n_outcomes = int(seen.rows_with_outcomes.sum())
    is_uncut = seen.outputs.cuts_another_scale and request.cutoff.threshold is None
    wants_impact = (
        controls or request.preset or request.reference is not None or n_outcomes < n_rows
    )
    if is_uncut and not (wants_impact or outline.sample.group_probabilities):
        return (yield from _outcomes_alone(outline, n_rows, request))  # The AUC needs no decisions.
    _check_decisions(outline, overview, request)
    if controls:
        check_controls(controls.schema.names, overview)

    coverage: Coverage = "all"
    of_outcomes = measure_outcomes(outline, n_rows, request) if n_outcomes == n_rows else None
    if 0 < n_outcomes < n_rows:
        some = yield from RowsWithOutcomes.find(outline, rules)
        coverage = some.coverage
        of_outcomes = some.run(measure_outcomes(some.of(outline), n_outcomes, request))
    is_guessed = request.cutoff.label is None and any(
        each.outputs.thresholded_shards for each in overview.models
    )
    if coverage == "selected" and is_guessed and outline.sample.labels:
        check_direction_if_selected(
            seen.rows, seen.rows_with_outcomes, classes_of(outline.sample.labels)
        )
    metrics = [
        _proxy_metrics(request, replace(outcomes, coverage=coverage), each.outputs)
        if n_outcomes
        else []
        for outcomes, each in zip(outline.models, overview.models, strict=True)
    ]
    found, (impacts, notes) = yield from together(
        of_outcomes, measure_impacts(outline, overview, rules, request, metrics)
    )
    results = _results(request, n_rows, overview.n_clusters, overview.is_weighted)
    if found is None:
        return replace(results, impacts=impacts, notes=notes), seen.outputs
    measured, _, read, cautions = found
    if coverage != "all":
        cautions.append(caution_about(seen, coverage))
        side = int(outline.models[0].positive == request.favorable)
        is_known = seen.rows_with_outcomes[side] >= NEARLY_ALL * seen.rows[side]
        results = replace(results, knows_positive_decisions=bool(is_known))
    results = replace(results, outcomes=measured, impacts=impacts, coverage=coverage)
    return replace(results, notes=read + notes, cautions=cautions), seen.outputs


def _results(request: Request, n_rows: int, n_clusters: int | None, is_weighted: bool) -> Results:
    """With nothing found yet."""
    return Results(
        n_rows,
        n_clusters,
        is_weighted,
        request.confidence,
        request.baseline_name,
        request.limit_rule,
        request.options,
    )


def _check_decisions(outline: Shard, overview: Overview, request: Request) -> None:
    """All of an impact audit rests on the decisions, so none may come from a guessed threshold."""
    outputs = [each.outputs for each in overview.models]
    if request.favorable is not None and not request.is_by_median(outline.models[0]):
        if len(outputs) > 1:
            check_scales(outputs[0], outputs[1], request.cutoff)
        check_threshold(outputs[0], request.cutoff, "An impact audit")


def _proxy_metrics(request: Request, outcomes: Outcomes, outputs: OutputSummary) -> list[Metric]:
    """Those that are means of a value on each row, and so can be given a range."""
    outcomes = replace(
        outcomes, are_probabilities=outcomes.scores is not None and not outputs.improbable_shards
    )
    means = (each for each in request.metrics.values() if each.values and not each.source)
    return [
        each
        for each in means
        if each.by == "group" and each.direction and not each.obstacle(outcomes)
    ]
