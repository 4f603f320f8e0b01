"""Which figure each stated limit is about, and whether the rows can judge it at all."""

from dataclasses import replace

from worstoff.audits.first_pass import OutputSummary
from worstoff.audits.impact.limits import impact_limitable
from worstoff.audits.impact.tables import IMPACT_METRICS
from worstoff.audits.limits import Limit, Limitable, check_limit
from worstoff.audits.output_checks import check_threshold
from worstoff.audits.request import Request
from worstoff.audits.results import Results
from worstoff.data.quantities import check_shared
from worstoff.errors import InputError, option, phrased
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
    unseen = _n_groups(results) - len(measured.groups.keys)
    if measured.overlapping:
        tables = results.impact.tables if results.impacts else []
        unseen = sum(len(each.keys) for each in tables) - len(measured.groups.keys)
    if unseen > 0:
        for name, each in found.items():  # Groups with no outcome at all could not be checked.
            figures = [replace(one, undefined_in=one.undefined_in + unseen) for one in each.figures]
            found[name] = replace(each, figures=figures) if each.direction else each
    return found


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
