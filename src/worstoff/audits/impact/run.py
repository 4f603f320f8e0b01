"""The steps of an impact audit."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from worstoff.audits.estimates import estimates_of, unpaired_change
from worstoff.audits.groups.breakdown import FEWEST_ROWS
from worstoff.audits.impact import ratios
from worstoff.audits.impact.controls import Basis, adjusted_ratios
from worstoff.audits.impact.divisions import divisions_of
from worstoff.audits.impact.overview import Overview, Rule
from worstoff.audits.impact.proxy_table import proxy_table
from worstoff.audits.impact.rates import measure_rates, opposition
from worstoff.audits.impact.ratios import ComparedGroups
from worstoff.audits.impact.scores import cutoff_curve, cutoffs_of, mass_by_score, median_score
from worstoff.audits.impact.tables import Impact, Impacts, ImpactTable
from worstoff.audits.metrics.definitions import Metric
from worstoff.audits.request import Request
from worstoff.audits.shards import Shard, Steps, together
from worstoff.data.outcomes import USUAL_THRESHOLD
from worstoff.data.sample import public_key
from worstoff.errors import listed, phrased


def measure_impacts(
    outline: Shard,
    overview: Overview,
    rules: list[Rule],
    request: Request,
    metrics: list[list[Metric]],
) -> Steps[tuple[Impacts, list[str]]]:
    """With notes. `metrics` are each model's of outcomes, for groups that are probabilities."""
    rules = [_with_direction(each, overview, outline) for each in rules]
    wanted = {"model": rules[0]} | ({"baseline": rules[1]} if len(rules) > 1 else {})
    for name, rule in list(wanted.items()):
        if request.preset and rule.higher_is_favorable is not None:
            by_median = replace(rule, median=(yield from median_score(overview, rule)))
            if request.is_by_median(outline.models[rule.model]):
                wanted[name] = by_median
            elif name == "model":
                wanted["scoring"] = by_median
    steps = (
        _impact(outline, overview, each, request, metrics[each.model]) for each in wanted.values()
    )
    found = yield from together(*steps)
    impacts: dict[str, Any] = {name: each for name, (each, _) in zip(wanted, found, strict=True)}
    new, old = impacts["model"], impacts.get("baseline")
    # A scoring rate and a selection rate are not two answers to one question.
    if old and old.lowest and new.lowest and (old.median is None) == (new.median is None):
        impacts["change"] = unpaired_change(old.lowest, new.lowest, -1)
    return Impacts(**impacts, preset=request.preset), found[0][1]


def _with_direction(rule: Rule, overview: Overview, outline: Shard) -> Rule:
    """Unless the user says which way the score runs, the decisions show it."""
    seen, outcomes = overview.models[rule.model], outline.models[rule.model]
    if seen.score_sums is None or rule.favorable is None:
        return rule
    if rule.cutoff.label is None and outcomes.decided_by == "predictions" and seen.rows.all():
        others, favored = seen.score_sums / seen.rows
        return replace(rule, higher_is_favorable=bool(favored >= others))
    scored = outcomes.positive if rule.cutoff.label is None else rule.cutoff.label
    return replace(rule, higher_is_favorable=scored == rule.favorable)


def _impact(
    outline: Shard, overview: Overview, rule: Rule, request: Request, metrics: list[Metric]
) -> Steps[tuple[Impact, list[str]]]:
    groups, given, n_known = outline.sample.groups, outline.sample.group_probabilities, None
    divisions = (
        [] if groups is None else divisions_of(groups, request.reference, not request.overlapping)
    )
    whole, rates = yield from measure_rates(overview, rule, [each.unnamed for each in divisions])
    if given is not None:
        table, n_known, notes = yield from proxy_table(
            overview, rule, given, request.reference, metrics, request.alpha
        )
        tables = [table]
    else:
        compared = [
            ComparedGroups(*pair, whole, request.alpha, request.preset is not None)
            for pair in zip(divisions, rates, strict=True)
        ]
        tables = yield from _tables(overview, rule, compared, outline)
        notes = list(_notes(tables, request))
    is_cut = rule.median is None and overview.models[rule.model].outputs.thresholded_shards
    threshold = USUAL_THRESHOLD if rule.cutoff.threshold is None else rule.cutoff.threshold
    impact = Impact(
        tables,
        request.favorable_label if rule.median is None else None,
        estimates_of(whole, request.alpha)[0],
        median=rule.median,
        higher_is_favorable=rule.higher_is_favorable,
        cutoff=threshold if is_cut else None,
        controls=tuple(outline.controls.schema.names) if outline.controls else (),
        proxy_known_rows=n_known,
        is_test_exact=overview.is_plain,
    )
    return impact, notes


def _tables(
    overview: Overview, rule: Rule, compared: list[ComparedGroups], outline: Shard
) -> Steps[list[ImpactTable]]:
    n_comparisons = sum(each.n_comparisons for each in compared)
    basis, curves, scores = None, None, overview.drawn_scores[rule.model]
    if outline.controls and overview.drawn_controls is not None:
        n_rarer = overview.models[rule.model].rows.min()
        n_rarer = n_rarer if rule.median is None else overview.n_rows / 2
        basis = Basis.of(outline.controls.schema, overview.drawn_controls, n_rarer)
    if scores is not None and compared and len(cutoffs := cutoffs_of(scores)):
        curves = cutoffs, (yield from mass_by_score(rule, cutoffs))

    def table(groups: ComparedGroups) -> Steps[ImpactTable]:
        rates, correlations = groups.rates, [np.zeros(1), np.zeros(1)]
        if overview.n_clusters is not None and groups.reference is not None:
            between = partial(
                opposition,
                parts=groups.division.unnamed,
                mass=rates.mass,
                reference=groups.reference,
            )
            correlations = yield from together(
                between(rule.favored, means=rates.rate),
                between(rule.scores, means=rates.score) if rates.score else None,
            )
        rate, lowest_rate = ratios.rate_figures(groups)
        ratio, lowest = ratios.impact_ratios(
            groups, correlations[0], n_comparisons, overview.is_plain
        )
        figures = [rate, ratio, ratios.shortfalls(groups, correlations[0], overview.n_rows)]
        worst = {"favorable_rate": lowest_rate, "impact_ratio": lowest}
        if rates.score:
            figures.append(ratios.mean_differences(groups, correlations[1]))
        if basis:
            adjusted, worst["adjusted_impact_ratio"] = yield from adjusted_ratios(
                overview, rule, basis, groups, n_comparisons
            )
            figures += adjusted
        return ImpactTable(
            names=groups.division.parts.names,
            keys=groups.division.parts.keys,
            rows=rates.rows,
            favorable_rows=rates.favorable_rows,
            unknown=groups.division.unknown,
            too_small=groups.too_small,
            reference=groups.reference,
            is_reference_named=groups.is_reference_named,
            figures={each.metric.name: each for each in figures},
            worst=worst,
            parity=groups.parity,
            make_curve=curves and partial(cutoff_curve, groups, rule, *curves, correlations[0]),
        )

    return (yield from together(*map(table, compared)))


def _notes(tables: list[ImpactTable], request: Request) -> Iterator[str]:
    if request.other_decisions[1:]:
        yield f"Each of {listed(request.other_decisions)} counts as an unfavourable decision."
    for table in tables:
        at = table.reference
        if at is not None and table.rows[at] < FEWEST_ROWS <= table.rows[~table.unknown].max():
            remedy = f" Name a larger one in {phrased('reference_group', '--reference')}."
            yield (
                f"The reference group {public_key(table.keys[at])!r} has only {table.rows[at]} of "
                f"the rows, so the ratios against it are uncertain.{remedy * (not request.preset)}"
            )
