"""The metrics. Most are the mean of a per-row value, over some of the rows of a part."""

import difflib
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from operator import eq
from typing import Literal

import numpy as np

from worstoff.arrays import Flags, Floats
from worstoff.audits.first_pass import FirstPass
from worstoff.audits.groups.partitions import By
from worstoff.audits.metrics.auc import auc_by_part
from worstoff.audits.shards import RowsOf, Steps, ValuesOf
from worstoff.data.outcomes import Outcomes, Truth
from worstoff.errors import InputError, listed
from worstoff.objectives.losses import SMALLEST_PROBABILITY
from worstoff.stats.means import Means


@dataclass(frozen=True)
class Metric:
    """The mean of `values` over the rows that `among` picks, or else whatever `summarise` gives.

    `direction` is 1 if higher is worse, -1 if lower is, and 0 if neither. A metric is `comparable`
    if it is a mean that measures quality, on the same rows for any model. One that `is_pooled` has
    no raw value. One with a `source` is a function of that other mean: see `derived`.
    """

    name: str
    title: str
    meaning: str
    values: Callable[[Outcomes], Floats] | None = None
    summarise: Callable[[FirstPass, RowsOf], Steps[Means]] | None = None
    direction: int = 1
    is_rate: bool = False
    by: By = "group"
    among: Callable[[Outcomes], Flags] | None = None
    if_undefined: str = "there are no rows"
    needs: Literal["scores", "probabilities"] | None = None
    comparable: bool = True
    greatest: float | None = None
    is_pooled: bool = False
    source: str = ""

    @property
    def ceiling(self) -> float | None:
        """The most that a row's value can be, if any decision could reach it."""
        return 1.0 if self.is_rate else self.greatest

    @property
    def mixes_labels(self) -> bool:
        """Whether one part's rows may have different true labels."""
        return self.by == "group" and not (self.among and self.comparable)

    @property
    def can_flag(self) -> bool:
        """Fewer positive decisions may be better or worse for a group, so parity tells of those."""
        is_tested = self.direction != 0 and self.name != "selection_rate" and not self.source
        return self.by == "group" and is_tested

    def without_functions(self) -> "Metric":
        """To describe a result. A function, which may be the user's lambda, would not pickle."""
        return replace(self, values=None, summarise=None, among=None)

    def losses(self, outcomes: Outcomes) -> Floats:
        assert self.values is not None
        return self.values(outcomes)

    def of_model(self, model: int) -> ValuesOf:
        """What gives a shard's losses under the model at this position."""
        return lambda shard: self.losses(shard.models[model])

    def obstacle(self, outcomes: Outcomes) -> str | None:
        """Why the metric is undefined for this model, if it is."""
        if self.needs and outcomes.scores is None:
            return "there are no scores"
        if self.needs == "probabilities" and not outcomes.are_probabilities:
            return "the scores are not probabilities"
        if outcomes.coverage != "all" and self.name == "selection_rate":
            return "it would leave out the rows with no outcome, which the favourable rate counts"
        if outcomes.coverage == "selected" and not self.mixes_labels:
            return "the decisions picked which rows have an outcome"
        return None


def _wrong(outcomes: Outcomes) -> Floats:
    return (outcomes.predicted != outcomes.actual).astype(np.float64)


def _right(outcomes: Outcomes) -> Floats:
    return (outcomes.predicted == outcomes.actual).astype(np.float64)


def _selected(outcomes: Outcomes) -> Floats:
    return (outcomes.predicted == outcomes.positive).astype(np.float64)


def _probability_of_truth(outcomes: Outcomes) -> Floats:
    scores = np.asarray(outcomes.scores)
    if scores.ndim == 1:
        return np.where(outcomes.actual == outcomes.positive, scores, 1 - scores)
    return scores[np.arange(len(scores)), outcomes.actual]


def _log_loss(outcomes: Outcomes) -> Floats:
    return -np.log(np.maximum(_probability_of_truth(outcomes), SMALLEST_PROBABILITY))


def _brier_score(outcomes: Outcomes) -> Floats:
    scores, of_truth = np.asarray(outcomes.scores), _probability_of_truth(outcomes)
    others = 0 if scores.ndim == 1 else np.square(scores).sum(axis=1) - of_truth**2
    return (1 - of_truth) ** 2 + others


def _residual(outcomes: Outcomes) -> Floats:
    return outcomes.predicted - outcomes.actual


def _and_by_label(metric: Metric, in_cells: str, in_classes: str) -> tuple[Metric, ...]:
    """With the same for each group-label pair and for each true label, which mean as given."""
    return (
        metric,
        replace(metric, name=f"cell_{metric.name}", meaning=in_cells, by="cell"),
        replace(metric, name=f"class_{metric.name}", meaning=in_classes, by="class"),
    )


_rate = partial(Metric, is_rate=True)
_derived = partial(_rate, direction=-1, comparable=False)

_ANY_CLASSES = (
    *_and_by_label(
        _rate("error", "error rate", "the share of rows decided wrongly", _wrong),
        "the error rate among the rows of one group that have one true label",
        "the error rate among all rows that have one true label",
    ),
    Metric(
        "log_loss",
        "log loss",
        "minus the logarithm of the probability given to the true label; lower is better",
        _log_loss,
        needs="probabilities",
    ),
    Metric(
        "brier_score",
        "Brier score",
        "the squared error of the probabilities; lower is better",
        _brier_score,
        needs="probabilities",
    ),
    _derived("accuracy", "accuracy", "the share of rows decided rightly", source="error"),
    _derived(
        "balanced_accuracy",
        "balanced accuracy",
        "the classes' mean recall",
        source="balanced",
        if_undefined="the rows lack one of the classes",
    ),
)
_TWO_CLASSES = (
    Metric(
        "auc",
        "AUC",
        "the probability that a positive row scores higher than a negative one; 0.5 is guessing",
        summarise=auc_by_part,
        direction=-1,
        if_undefined="the rows have only one label",
        needs="scores",
        comparable=False,
    ),
    _rate(
        "true_positive_rate",
        "true-positive rate",
        "the share of positive rows that are predicted positive",
        _right,
        direction=-1,
        among=lambda rows: rows.actual == rows.positive,
        if_undefined="no row has the positive label",
    ),
    _rate(
        "false_positive_rate",
        "false-positive rate",
        "the share of negative rows that are predicted positive",
        _wrong,
        among=lambda rows: rows.actual != rows.positive,
        if_undefined="every row has the positive label",
    ),
    _rate(
        "precision",
        "precision",
        "the share of rows predicted positive that are positive",
        _right,
        direction=-1,
        among=lambda rows: rows.predicted == rows.positive,
        if_undefined="no row is predicted positive",
        comparable=False,
    ),
    _rate(
        "selection_rate",
        "selection rate",
        "the share of rows that are predicted positive",
        _selected,
        direction=-1,
        comparable=False,
    ),
    _derived("recall", "recall", "the true-positive rate", source="true_positive_rate"),
    _derived(
        "false_negative_rate",
        "false-negative rate",
        "the share of positive rows that are predicted negative",
        source="true_positive_rate",
        direction=1,
    ),
    _derived(
        "true_negative_rate",
        "true-negative rate",
        "the share of negative rows that are predicted negative",
        source="false_positive_rate",
    ),
    _derived(
        "f1",
        "F1 score",
        "the harmonic mean of precision and recall",
        _right,
        source="jaccard",
        among=lambda rows: (rows.actual == rows.positive) | (rows.predicted == rows.positive),
        if_undefined="no row is positive or predicted positive",
    ),
)
_REGRESSION = (
    Metric(
        "squared_error",
        "squared error",
        "the mean of (prediction - truth) squared",
        lambda rows: _residual(rows) ** 2,
    ),
    Metric(
        "absolute_error",
        "absolute error",
        "the mean distance between prediction and truth",
        lambda rows: np.abs(_residual(rows)),
    ),
    Metric(
        "bias", "bias", "the mean of prediction - truth", _residual, direction=0, comparable=False
    ),
)


def _priced(costs: Floats) -> tuple[Metric, ...]:
    cost = Metric(
        "cost",
        "cost per row",
        "the error rate, with each error counted at the cost of its true label",
        lambda rows: _wrong(rows) * costs[rows.actual],
        greatest=float(costs.max()),
    )
    return _and_by_label(cost, "the same by group and true label", "the same for each true label")


def metrics_for(truth: Truth, costs: Floats | None) -> dict[str, Metric]:
    """The task's metrics by name, with the usual one first."""
    metrics: tuple[Metric, ...] = _REGRESSION if truth.labels is None else _ANY_CLASSES
    if truth.positive is not None:
        metrics += _TWO_CLASSES
    if costs is not None:
        metrics += _priced(costs)
    return {metric.name: metric for metric in metrics}


def check_metric(name: str, choices: Collection[str], complaint: str) -> None:
    """A guess must share each word's initial: "false" is never corrected to "true"."""
    if name in choices:
        return
    text, initials = str(name).lower(), re.compile("([a-z0-9])[a-z0-9]*").findall
    alike = [each for each in choices if all(map(eq, initials(text), initials(each.lower())))]
    hint = f"Choose from {listed(choices, 60)}."
    if str(name).removeprefix("overall_") in (each.name for each in _TWO_CLASSES):
        hint = hint if "true_positive_rate" in choices else f"It needs exactly two classes. {hint}"
    elif nearest := difflib.get_close_matches(text, alike, n=1):
        hint = f"Did you mean {nearest[0]!r}?"
    raise InputError(f"{complaint} {hint}")
