"""The audit of a fitted model, led by what the model was trained for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.pipeline import make_pipeline

import worstoff as wo
from worstoff.audits.results import Results
from worstoff.errors import each_warning_once
from worstoff.model_selection.dataset import Dataset
from worstoff.model_selection.new_rows import as_model_takes, check_rows_are_new
from worstoff.model_selection.repeats import keep_repeats_together
from worstoff.model_selection.weighted_risk import weighted_risk_notes
from worstoff.models.model import Model
from worstoff.models.refitting import outputs_of, split_pipeline
from worstoff.objectives.losses import decisions, probabilities
from worstoff.objectives.objective import objective_of
from worstoff.postprocessing.base import unwrapped
from worstoff.report.model import summary_of
from worstoff.report.wording import interval, number, shares_of


def audit_new_rows(
    model: Any,
    steps: Sequence[Any],
    rows: Dataset,
    independent_rows: bool,
    allow_training_rows: bool = True,
    **options: Any,
) -> wo.Audit:
    """`audit_rows`, once repeats are made into clusters and the `steps` have transformed X."""
    model, rows = as_model_takes(model, steps, rows)
    rows, _, notes, cautions = keep_repeats_together(rows, independent_rows)
    has_limits = bool(options.get("limits"))
    unsure, seen = check_rows_are_new(model, steps, rows, has_limits, allow_training_rows)
    result = audit_rows(model, rows, **options)
    result.results.notes.extend(notes + unsure)
    result.results.cautions[:0] = seen + cautions
    return result


@each_warning_once()
def audit_rows(model: Any, rows: Dataset, baseline: Any = None, **given: Any) -> wo.Audit:
    """Audit the model's own decisions, with the focus on what it was trained to protect.

    `baseline` is its plainly trained twin. `given` are arguments of `audit`, and None is no choice.
    """
    whole, (steps, model) = model, split_pipeline(unwrapped(model))
    rival = make_pipeline(*steps, baseline) if steps and baseline is not None else baseline
    # Another library's model gets the defaults of ours.
    outer, inner = (each if isinstance(each, Model) else Model() for each in (whole, model))
    given = {name: value for name, value in given.items() if value is not None}
    costs = given.pop("costs", getattr(model, "costs", None))
    costs = dict(costs.items()) if hasattr(costs, "items") else costs
    options = _focus(model, rows.sample, bool(costs)) | {"task": _task(model)}
    if given.keys() & {"focus", "uncertainty"}:  # Each suits the other, so neither is kept alone.
        options |= {"focus": None, "uncertainty": None}
    objective = objective_of(model)
    is_tuned = baseline is not None and objective and objective.tunes_baseline
    if baseline is not None:
        tuning = ", with its threshold tuned for the worst case" if is_tuned else ""
        options["baseline_name"] = inner._baseline_name + tuning
    if hasattr(model, "classes_"):
        options["labels"] = whole.classes_
        # Its scores point to the right label, however poor they are. Given ones may not.
        if len(whole.classes_) == 2 and "baseline_score" not in given | (rows.sample.outputs or {}):
            options["score_label"] = given.get("pos_label", whole.classes_.tolist()[1])
    options |= given | {"costs": costs}

    def outputs(some: Dataset) -> dict[str, Any]:
        ours = outputs_of(whole, some.X, some.own_groups)
        found = {
            "y_pred": ours[0],
            "y_score": _logits(whole, some.X) if ours[1] is None else ours[1],
            **(some.outputs or {}),
        }
        if baseline is not None:
            theirs = ours if baseline is whole else outputs_of(rival, some.X, None)
            found |= {"baseline_pred": theirs[0], "baseline_score": theirs[1]}
        # A set may need a text's vector. A slice on one coordinate would mean nothing to a reader.
        if some.texts and options.get("uncertainty"):
            return found | {"X": some.X}
        readable = some.without_texts
        return found | {"X": readable if readable.width else None}

    results = rows.audit(outputs, **options).results
    has_one_score = outer._has_one_score and inner._has_one_score
    if len(options.get("labels", ())) == 2 and results.outcomes and not has_one_score:
        results = _with_auc_of_deciding_score(results, whole, rows, options)
    if results.outcomes is None or results.coverage != "all":  # The notes below need them all.
        return wo.Audit(results, summary_of(whole))
    notes = results.notes
    if objective and rival is not None and rows.sample.group_probabilities is not None:
        notes.extend(weighted_risk_notes(objective, whole, rival, rows))
    for step in steps:
        rows = rows.transformed(step)
    if is_tuned:
        notes.append(_at_the_usual_threshold(baseline, rows, options))
    if isinstance(getattr(model, "perturbation", None), wo.Adversarial):
        notes.append(_under_attack(model, baseline, rows))
    notes.extend(inner.audit_notes(rows))
    return wo.Audit(results, summary_of(whole))


def _task(model: Any) -> str:
    if hasattr(model, "classes_"):
        return "classification"
    return "regression" if isinstance(model, RegressorMixin) else "auto"


def _logits(model: Any, X: Any) -> Any:
    """For a classifier with no probabilities: a score for each class, if it has any."""
    if not (hasattr(model, "classes_") and hasattr(model, "decision_function")):
        return None
    scores = model.decision_function(X)
    return np.column_stack([np.zeros(len(scores)), scores]) if scores.ndim == 1 else scores


def _with_auc_of_deciding_score(
    results: Results, model: Any, rows: Dataset, options: dict[str, Any]
) -> Results:
    def outputs(some: Dataset) -> dict[str, Any]:
        inner = unwrapped(model)
        scores = (inner if hasattr(inner, "decision_function") else model).decision_function(some.X)
        found = {"y_score": probabilities(scores), "y_pred": model.classes_[decisions(scores)]}
        return found | (some.outputs or {})

    found = rows.audit(outputs, **options)
    pairs = zip(results.limits, found.limits, strict=True)
    limits = [other if own.name in ("auc", "overall_auc") else own for own, other in pairs]
    metrics = results.measurements.model | {"auc": found.measurements.model["auc"]}
    return replace(results, outcomes=replace(results.measurements, model=metrics), limits=limits)


def _at_the_usual_threshold(baseline: Any, rows: Dataset, options: dict[str, Any]) -> str:
    """What the protection has bought and cost, beside doing nothing at all."""

    def likeliest(some: Dataset) -> dict[str, Any]:
        return {"y_pred": baseline.classes_[baseline.predict_proba(some.X).argmax(axis=1)]}

    alike = {name: options[name] for name in ("labels", "overlapping") if name in options}
    found = rows.audit(likeliest, task="classification", **alike).measurements
    is_by_class = str(options["focus"]).startswith("class") or not found.groups.names
    by, where = ("class", "class") if is_by_class else ("cell", "group-label pair")
    shares = found.decision_shares[0]
    decided = shares_of(shares, sorted(shares, key=lambda label: -shares[label]))
    return (
        f"At its default threshold, the baseline would predict {decided}. Its "
        f"error rate would be {found.groups.overall.estimate:.1%} overall, and "
        f"{found.model[f'{by}_error'].worst.estimate:.1%} in the worst {where}."
    )


def _under_attack(model: Any, baseline: Any, rows: Dataset) -> str:
    def overall(each: Any) -> str:
        def attacked(some: Dataset) -> dict[str, Any]:
            return {"y_pred": each.predict_attacked(some.X, some.target, model.perturbation)}

        labels = getattr(model, "classes_", None)
        found = rows.audit(attacked, task=_task(model), labels=labels).measurements.groups
        metric, value = found.metric, found.overall
        return f"{metric.title} is {number(value.estimate, metric)} ({interval(value, metric)})"

    theirs = "" if baseline is None else f" The baseline's {overall(baseline)}."
    return (
        f"The other figures are for the rows as they are. Under the worst attack that "
        f"{model.perturbation!r} allows, the {overall(model)}.{theirs}"
    )


def _focus(model: Any, rows: Dataset, has_costs: bool) -> dict[str, Any]:
    """The metric that the model aimed at, and the set, unless a table of groups shows its risk."""
    if (objective := objective_of(model)) is None:
        is_ours = isinstance(model, Model) and hasattr(model, "predict_proba")
        return {"focus": "log_loss" if is_ours and not has_costs else None}
    uncertainty = objective.uncertainty
    while isinstance(uncertainty, wo.Blend):
        uncertainty = uncertainty.uncertainty
    metric = "cost" if has_costs else objective.metric
    if isinstance(uncertainty, wo.Classes):
        return {"focus": f"class_{metric}"}
    lacks_groups = rows.groups is None or rows.group_probabilities is not None
    if isinstance(uncertainty, wo.Groups) or (lacks_groups and uncertainty.needs_groups):
        focus = f"cell_{metric}" if uncertainty.depends_on_label else metric
        return {"focus": focus, "overlapping": getattr(uncertainty, "overlapping", False)}
    if isinstance(uncertainty, wo.Empirical) or (
        metric == "error" and uncertainty.treats_rows_alike
    ):
        return {"focus": metric}
    return {"focus": metric, "uncertainty": uncertainty}
