"""What the user asked of an audit, checked, and how its arguments were read."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from worstoff.audits.limits import RULES
from worstoff.audits.metrics.custom.metrics import custom_metrics
from worstoff.audits.metrics.definitions import Metric, check_metric, metrics_for
from worstoff.data.columns import plain_value
from worstoff.data.features import Encoded, read_features
from worstoff.data.frames import column_frame
from worstoff.data.labels import classes_of, read_costs
from worstoff.data.outcomes import Cutoff, Outcomes, Truth, one_of_two
from worstoff.data.people import FEWEST_PEOPLE
from worstoff.errors import InputError, check_choice, check_number, silenced
from worstoff.sets.base import UncertaintySet, check_set


class Request:
    """The arguments of `audit` that are not rows. `favorable` is that label's position."""

    def __init__(
        self,
        truth: Truth,
        *,
        baseline_name: str | None,
        threshold: float | None,
        favorable_label: Any,
        score_label: Any,
        reference_group: Any,
        preset: str | None,
        focus: str | None,
        uncertainty: UncertaintySet | None,
        costs: Any,
        metrics: Any,
        overlapping: bool,
        limits: str | Sequence[str] | None,
        limit_rule: str,
        confidence: float,
    ) -> None:
        limits = [limits] if isinstance(limits, str) else list(() if limits is None else limits)
        given = {name: each for name, each in locals().items() if name not in ("self", "truth")}
        self.options = _recorded(given)
        if threshold is not None:
            check_number("threshold", threshold)
        check_number("confidence", confidence, 0.5, 0.9999)
        check_choice("limit_rule", limit_rule, RULES)
        self.confidence, self.limit_rule = confidence, limit_rule
        self.baseline_name, self.overlapping = baseline_name, overlapping
        self.limits = limits
        self.metrics = _metrics(truth, costs, metrics)
        focus = focus or ("cost" if costs else None)
        if uncertainty is not None and check_set(uncertainty) and truth.labels is not None:
            focus = focus or ("error" if uncertainty.depends_on_label else "log_loss")
        choices = [name for name, each in self.metrics.items() if each.comparable or each.source]
        focus = focus or choices[0]
        check_metric(focus, choices, f"The focus cannot be {focus!r}.")
        self.focus, self.uncertainty = self.metrics[focus], uncertainty
        if uncertainty is not None:
            _check_risk(uncertainty, self.focus)
        classes = [] if truth.labels is None else classes_of(truth.labels)
        self.cutoff = Cutoff(threshold, one_of_two(classes, score_label, "score label"))
        self.favorable, self.favorable_label = truth.favorable, plain_value(favorable_label)
        self.other_decisions = [
            each for each in truth.decided_as or () if each != self.favorable_label
        ]
        self.reference, self.preset = reference_group, preset

    @property
    def alpha(self) -> float:
        """The probability that a confidence interval misses on one side."""
        return (1 - self.confidence) / 2

    def is_by_median(self, outcomes: Outcomes) -> bool:
        """Whether the preset's scoring rate stands in for decisions, of which there are none."""
        has_decisions = outcomes.decided_by == "predictions" or self.cutoff.threshold is not None
        return self.preset is not None and not has_decisions


def _recorded(options: dict[str, Any]) -> dict[str, Any]:
    """Those that were given, with nothing that would not pickle."""
    found = {name: each for name, each in options.items() if each is not None and each is not False}
    if isinstance(own := found.get("metrics"), Mapping):
        found["metrics"] = list(own)
    elif own is not None:
        found["metrics"] = [
            getattr(each, "__name__", type(each).__name__) for each in np.atleast_1d(own)
        ]
    if hasattr(found.get("costs"), "items"):
        found["costs"] = {str(label): cost for label, cost in found["costs"].items()}
    return {name: each for name, each in found.items() if name != "limits" or each}


def _metrics(truth: Truth, costs: Any, own_metrics: Any) -> dict[str, Metric]:
    if costs is not None and truth.labels is None:
        raise InputError("costs apply only to classification.")
    costs = dict(costs.items()) if hasattr(costs, "items") else costs  # It may be a series.
    by_class = read_costs(costs, classes_of(truth.labels)) if costs and truth.labels else None
    metrics = metrics_for(truth, by_class)
    for own in [] if own_metrics is None else custom_metrics(own_metrics, truth):
        if own.name in metrics and metrics[own.name].source:
            del metrics[own.name]  # The user's own "accuracy" takes the place of ours.
        if own.name in {*metrics, "calibration_error", "own_gap", "calibration", "tail"}:
            raise InputError(f"The name {own.name!r} is taken. Give your metric another.")
        metrics[own.name] = own
    return metrics


def _check_risk(uncertainty: UncertaintySet, metric: Metric) -> None:
    if uncertainty.picks_worst_cell:
        raise InputError(
            f"The risk under {uncertainty!r} is that of the worst group, class or pair of them, "
            f"which every audit reports. Leave uncertainty out, and choose the focus."
        )
    if metric.among or metric.source:
        raise InputError(
            f"An uncertainty set weighs a loss on every row, which {metric.name!r} is not. Choose "
            f"the focus 'error', with a set such as Groups(by_label=True) & CVaR(0.2)."
        )
    if metric.is_rate and uncertainty.treats_rows_alike:
        raise InputError(
            f"Under {uncertainty!r}, {metric.name!r} depends only on its overall value. "
            f"Leave uncertainty out, or choose a focus such as 'log_loss'."
        )


def read_table(X: Any) -> Encoded:
    """A rare category is never named in a slice, and a column of no use does no harm here."""
    with silenced():
        return read_features(X, FEWEST_PEOPLE)


def read_controls(controls: Any) -> Encoded:
    """A column, a dict of them or a table. Rare categories count as one."""
    return read_table(column_frame(controls, "controls"))
