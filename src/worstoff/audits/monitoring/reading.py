"""The arguments of `monitor`, read as those of `audit` are, with outcomes for any or no rows."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from worstoff.arrays import Flags
from worstoff.audits.first_pass import OutputSummary
from worstoff.audits.missing_outcomes import check_direction_if_selected
from worstoff.audits.monitoring.log import Log
from worstoff.audits.output_checks import check_threshold
from worstoff.audits.request import Request
from worstoff.data.columns import (
    as_column,
    check_aligned,
    is_present,
    plain_value,
)
from worstoff.data.decisions import NamedLabels, unnamed_favorable
from worstoff.data.features import Encoded, read_features
from worstoff.data.labels import classes_of
from worstoff.data.outcomes import NO_OUTCOME, Truth, read_outcomes, read_truth
from worstoff.data.partition import Partition
from worstoff.data.periods import read_periods
from worstoff.data.sample import read_sample
from worstoff.errors import BackwardScoreError, InputError, option, phrased, silenced, suggestion

MOST_CELLS = 2_000_000
CLEARLY = 4.0
ONE_MACHINE = "Monitoring runs on one machine, and not on a Dask cluster."
_CONTEXT = "sensitive_features", "sample_weight", "clusters"
_SHARED = "threshold", "favorable_label", "score_label", "reference_group", "limits", "limit_rule"
_OF_AUDITS_ALONE: dict[str, Any] = {"overlapping": False} | dict.fromkeys(
    ["baseline_name", "preset", "focus", "uncertainty", "costs", "metrics"]
)


def read_log(given: Mapping[str, Any]) -> tuple[Log, Request]:
    _check_arguments(given)
    periods, score = read_periods(given["periods"], given["every"]), given["y_score"]
    named = NamedLabels(
        task=given["task"],
        classes=given["labels"],
        positive=given["pos_label"],
        favorable=given["favorable_label"],
        favorable_outcome=given["favorable_outcome"],
        scored=given["score_label"],
        has_preset=False,
        has_threshold=given["threshold"] is not None,
        cuts_a_score=given["y_pred"] is None,
    )
    truth, decisions, known = _read_truth(named, given["y_true"], score, given["y_pred"])
    shared = {name: given[name] for name in (*_SHARED, "confidence")}
    request = Request(truth, **shared, **_OF_AUDITS_ALONE)
    table = None if given["X"] is None else cache(partial(_read_table, given["X"]))
    context = {name: given[name] for name in _CONTEXT}
    sample, kept = read_sample(len(known), labels=truth.labels, table=table, **context)
    log = Log(
        sample,
        periods.take(kept).without_empty(),
        read_outcomes(truth, score, decisions, request.cutoff, "y", kept),
        known[kept],
        None if truth.labels is None else classes_of(truth.labels),
        truth.favorable,
        given["baseline_periods"],
    )
    _check_size(log)
    check_threshold(OutputSummary.of(log.outcomes, sample), request.cutoff, "Monitoring")
    if request.cutoff.label is None:
        _check_direction(log)
        if log.is_all_selected and log.favorable is not None and given["y_pred"] is None:
            rows, with_outcomes = log.by_decision_in_all
            check_direction_if_selected(rows, with_outcomes, log.classes or [])
    return log, request


def _check_arguments(given: Mapping[str, Any]) -> None:
    columns = {
        name: given[name] for name in ("y_true", "y_score", "y_pred", "periods", "X", *_CONTEXT)
    }
    if any(hasattr(each, "__dask_graph__") for each in columns.values()):
        raise InputError(f"{ONE_MACHINE} Call .compute() on the columns first.")
    if given["y_score"] is None and given["y_pred"] is None:
        raise InputError("There is nothing to monitor. Pass y_score, y_pred or both.")
    check_aligned(**columns)
    needs_label = given["reference_group"] is not None or given["favorable_outcome"] is not None
    if needs_label and given["favorable_label"] is None:
        raise unnamed_favorable([])
    if given["reference_group"] is not None and given["sensitive_features"] is None:
        groups = phrased("sensitive_features", "--groups")
        raise InputError(f"A reference group needs groups, in {groups}.")


def _read_table(X: Any) -> Encoded:
    """Every category is kept, since one that is rare so far may be common in a later period."""
    with silenced():
        return read_features(X)


def _read_truth(
    named: NamedLabels, y_true: Any, y_score: Any, y_pred: Any
) -> tuple[Truth, Any, Flags]:
    """With the decisions, and which rows have an outcome."""
    if named.favorable is not None:
        truth, y_pred = named.read(y_true, y_score, y_pred)
        return truth, y_pred, truth.values != NO_OUTCOME
    column = None if y_true is None else as_column(y_true, "y_true")
    if column is not None and (known := is_present(column, "y_true")).any():
        arrived = column.filter(known) if hasattr(column, "is_null") else column[known]
        truth = read_truth(arrived, y_score, y_pred, named.task, named.classes, named.positive)
        values = np.zeros(len(known), truth.values.dtype)
        values[known] = truth.values
        labels = truth.labels and replace(truth.labels, codes=values)
        return replace(truth, values=values, labels=labels), y_pred, known
    stand_in = _stand_in(named, y_score) if y_pred is None else y_pred
    positive = named.scored if named.positive is None and y_pred is None else named.positive
    truth = read_truth(stand_in, y_score, y_pred, named.task, named.classes, positive)
    return truth, y_pred, np.zeros(len(truth.values), bool)


def _stand_in(named: NamedLabels, y_score: Any) -> Any:
    """For the outcomes, where there are only scores: something with the right classes."""
    if named.task == "regression":
        return y_score
    shape = np.shape(y_score)
    label = plain_value(named.scored if named.positive is None else named.positive)
    if named.classes is not None:
        return np.resize(named.classes, shape[0])
    if label is not None and label not in (0, 1):
        return np.resize([label, f"not {label}"], shape[0])
    return np.arange(shape[0]) % max([*shape[1:], 2])


def position_of(period: Any, periods: Partition) -> int:
    """A period may be named as it is printed, and a day also without its time."""
    for at, (each,) in enumerate(periods.keys):
        if each == plain_value(period) or str(period) == str(each).removesuffix(" 00:00:00"):
            return at
    hint = suggestion(period, (str(each) for (each,) in periods.keys))
    raise InputError(f"{option('since')} needs one of the log's periods, not {period!r}. {hint}")


def _check_size(log: Log) -> None:
    if np.prod(log.shape) > MOST_CELLS:
        raise InputError(
            f"{log.shape[0]:,} periods of {log.shape[1]:,} groups are too many to monitor. Use "
            f"longer periods, and leave out any group column that is an identifier."
        )


def _check_direction(log: Log) -> None:
    """Stop if the scores are clearly lower for the label that they are taken to point to."""
    scores, outcomes = log.outcomes.scores, log.outcomes
    if scores is None or outcomes.positive is None or not log.classes or not log.known.any():
        return
    scores, is_positive = scores[log.known], outcomes.actual[log.known] == outcomes.positive
    terms = (scores - scores.mean()) * (is_positive - is_positive.mean())
    if terms.sum() < -CLEARLY * max(
        np.linalg.norm(terms), scores.std() * is_positive.std() * len(terms) ** 0.5
    ):
        raise BackwardScoreError(
            f"The scores are lower for the positive label, {log.classes[outcomes.positive]!r}, "
            f"than for the other. Name the label that higher scores point to in "
            f"{option('score_label')}."
        )
