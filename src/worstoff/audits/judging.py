"""Which figure each stated limit is about, and whether the rows can judge it at all."""

import math
from dataclasses import replace
from typing import Any

from worstoff.audits.by_name import leading_tables
from worstoff.audits.first_pass import OutputSummary
from worstoff.audits.groups.breakdown import FEWEST_ROWS
from worstoff.audits.impact.limits import impact_limitable
from worstoff.audits.impact.tables import IMPACT_METRICS
from worstoff.audits.limits import Figure, Limit, Limitable, check_limit
from worstoff.audits.output_checks import check_threshold
from worstoff.audits.request import Request
from worstoff.audits.results import Results
from worstoff.data.quantities import check_shared
from worstoff.data.sample import public_key
from worstoff.errors import InputError, listed, option, phrased
from worstoff.objectives.limits import parse_limit


def judge_limits(results: Results, request: Request, outputs: OutputSummary) -> list[Limit]:
    if not request.limits:
        return []
    of_outcomes = _of_outcomes(results)
    of_impact = impact_limitable(results.impacts) if results.impacts else {}
    # Both have demographic parity. Only with every outcome is theirs of every row.
    limitable = of_impact | of_outcomes if results.coverage == "all" else of_outcomes | of_impact
    limits = []
    for text in request.limits:
        name = parse_limit(text)[0]
        metric = name.removeprefix("overall_")
        needs_outcomes = metric not in IMPACT_METRICS and not name.startswith("demographic")
        if name not in limitable:
            _explain_absence(name, results, request)
            if not (needs_outcomes or results.impacts):
                check_threshold(outputs, request.cutoff)
        elif needs_outcomes:
            _check_outcomes(metric, results)
        limits.append(check_limit(text, limitable, request.limit_rule))
        if limitable[name].direction:
            check_shared(_n_groups(results), results.n_rows)
        if limitable[name].is_of_decisions and (needs_outcomes or not results.impacts):
            check_threshold(outputs, request.cutoff)
    return limits


def _check_outcomes(metric: str, results: Results) -> None:
    is_whole = metric == "precision" and results.knows_positive_decisions
    if results.coverage == "selected" and not is_whole:
        raise InputError(
            f"A limit on {metric!r} cannot be judged, because the decisions picked which rows "
            f"have an outcome. To check it on those rows alone, pass only them."
        )


def _of_outcomes(results: Results) -> dict[str, Limitable]:
    if (measured := results.outcomes) is None:
        return {}
    found = measured.complete.limitable
    if measured.has_inferred_groups:  # All rows together must not pass for the worst group.
        kept = "overall_", "class_", "risk"
        return {name: each for name, each in found.items() if name.startswith(kept)}
    seen, unseen = set(measured.groups.keys), dict[Any, int]()
    for keys, table in leading_tables(results):
        unseen |= {key: rows for key, rows in zip(keys, table.rows, strict=True) if key not in seen}
    large = [public_key(key) for key, rows in unseen.items() if rows >= FEWEST_ROWS]

    def checked(figure: Figure) -> Figure:
        """Groups with no outcome could not be checked, and a large one must not pass unseen."""
        figure = replace(figure, undefined_in=figure.undefined_in + len(unseen))
        return (
            replace(figure, estimate=math.nan, reason=without_outcomes(large)) if large else figure
        )

    return {
        name: replace(each, figures=[*map(checked, each.figures)]) if each.direction else each
        for name, each in found.items()
    }


def without_outcomes(groups: list[Any]) -> str:
    return f"no row of {listed(groups, 4)} has an outcome"


def _n_groups(results: Results) -> int:
    if results.impacts and results.impacts.model.tables:
        return max(len(each.keys) for each in results.impacts.model.tables)
    return len(results.outcomes.groups.keys) if results.outcomes else 1


def _explain_absence(name: str, results: Results, request: Request) -> None:
    """Where an argument is lacking. A misspelt name is left to `check_limit`."""
    metric, impact = name.removeprefix("overall_"), results.impacts and results.impacts.model
    lacking = None
    if metric in IMPACT_METRICS and request.favorable is None:
        lacking = f"the favourable decision, in {phrased('favorable_label', '--favorable')}"
    elif name in IMPACT_METRICS and impact and not impact.tables:
        lacking = f"groups, in {phrased('sensitive_features', '--groups')}"
    elif name == "adjusted_impact_ratio":
        lacking = option("controls").rstrip("=")
    elif name == "standardized_mean_difference":
        lacking = f"scores, in {phrased('y_score', '--score')}"
    elif results.outcomes is None and (metric in request.metrics or name.startswith("equal")):
        lacking = f"outcomes, in {phrased('y_true', '--target')}"
    if lacking:
        raise InputError(f"A limit on {name!r} needs {lacking}.")
