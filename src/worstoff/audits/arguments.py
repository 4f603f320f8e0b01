"""Which of `audit`'s arguments go together, on one machine or on a cluster."""

from collections.abc import Mapping
from typing import Any

from worstoff.audits.impact.tables import LOCAL_LAW_144
from worstoff.data.decisions import NamedLabels, unnamed_favorable
from worstoff.errors import InputError, check_choice, listed, phrased

CONTEXT = "sensitive_features", "group_probabilities", "sample_weight", "clusters"
BY_ROW = "y_true", "y_score", "y_pred", "baseline_score", "baseline_pred", *CONTEXT, "controls", "X"
"""The arguments that have a value for each row."""
FLAGS = {
    "y_true": "--target",
    "sensitive_features": "--groups",
    "sample_weight": "--weight",
    "reference_group": "--reference",
    "costs": "--false-positive-cost or --false-negative-cost",
}


def split_arguments(given: Mapping[str, Any]) -> tuple[dict[str, Any], NamedLabels, dict[str, Any]]:
    """Those with a value for each row, those that name labels, and those of a `Request`."""
    _check_together({name for name, value in given.items() if value is not None}, given)
    options = dict(given)
    columns = {name: options.pop(name) for name in BY_ROW}
    labels = NamedLabels(
        task=options.pop("task"),
        classes=options.pop("labels"),
        positive=options.pop("pos_label"),
        favorable=options["favorable_label"],
        favorable_outcome=options.pop("favorable_outcome"),
        scored=options["score_label"],
        has_preset=options["preset"] is not None,
        has_threshold=options["threshold"] is not None,
        cuts_a_score=any(
            columns[f"{name}_score"] is not None and columns[f"{name}_pred"] is None
            for name in ("y", "baseline")
        ),
    )
    return columns, labels, options


def _named(argument: str) -> str:
    return phrased(argument, FLAGS.get(argument, "--" + argument.replace("_", "-")))


def _check_together(given: set[str], values: Mapping[str, Any]) -> None:
    def refuse(arguments: set[str], problem: str) -> None:
        for each in sorted(arguments & given):
            raise InputError(f"{_named(each)} {problem}")

    if not given & {"y_score", "y_pred"}:
        raise InputError("There is nothing to audit. Pass y_score, y_pred or both.")
    if not given & {"favorable_label", "preset"} and (
        "y_true" not in given or given & {"reference_group", "controls", "favorable_outcome"}
    ):
        raise unnamed_favorable([])
    if "y_true" not in given:
        refuse(
            {"focus", "uncertainty", "costs", "metrics"}, f"needs outcomes, in {_named('y_true')}."
        )
    if not given & {"sensitive_features", "group_probabilities"}:
        needs = {"reference_group", "controls", "preset"}
        refuse(needs, f"needs groups, in {_named('sensitive_features')}.")
    if "group_probabilities" in given:
        beside = f"cannot be used with {_named('group_probabilities')}"
        refuse(
            {"controls"}, f"{beside}: nothing is known of the proxy's bias at each of their values."
        )
        refuse({"preset"}, f"{beside}, since the rule counts the people in each category.")
        if getattr(values["uncertainty"], "needs_groups", False):
            refuse({"uncertainty"}, f"{beside} if it is a set of groups. Leave it out.")
    if "preset" in given:
        check_choice(_named("preset"), values["preset"], [LOCAL_LAW_144])
        rule = f"cannot be used with {LOCAL_LAW_144}, whose rule"
        refuse({"reference_group"}, f"{rule} compares each category with the one selected most.")
        refuse({"sample_weight"}, f"{rule} counts people.")
        refuse(
            {"overlapping"} if values["overlapping"] else set(),
            f"{rule} needs intersectional categories.",
        )


def check_columns(groups: tuple[str, ...], controls: list[str], preset: str | None) -> None:
    if both := sorted(set(groups) & set(controls)):
        raise InputError(f"{listed(both)} cannot be both a group and a control.")
    if preset and len(groups) < 2:
        raise InputError(
            f"{preset} needs two group columns, one for sex and one for race and ethnicity, but "
            f"there is only {listed(groups)}."
        )
