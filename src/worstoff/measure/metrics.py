"""The metrics. Each is the mean of a per-row value, over some of the rows of a part."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from worstoff.arrays import Flags, Floats
from worstoff.data.outcomes import Outcomes, Truth
from worstoff.losses import SMALLEST_PROBABILITY


@dataclass(frozen=True)
class Rows:
    """The rows that a metric counts, and why it is undefined where there are none."""

    pick: Callable[[Outcomes], Flags]
    if_none: str


@dataclass(frozen=True)
class Metric:
    """`direction` is 1 if higher is worse, -1 if lower is, and 0 if neither.

    A metric is `comparable` if it measures quality, on the same rows for any model.
    """

    name: str
    title: str
    meaning: str
    values: Callable[[Outcomes], Floats]
    direction: int = 1
    is_rate: bool = False
    by: Literal["group", "cell", "class"] = "group"
    among: Rows | None = None
    needs_probabilities: bool = False
    comparable: bool = True

    def obstacle(self, outcomes: Outcomes) -> str | None:
        """Why the metric is undefined for this model, if it is."""
        if not self.needs_probabilities or outcomes.are_probabilities:
            return None
        return (
            "there are no scores" if outcomes.scores is None else "the scores are not probabilities"
        )


def _wrong(outcomes: Outcomes) -> Floats:
    return (outcomes.predicted != outcomes.actual).astype(np.float64)


def _right(outcomes: Outcomes) -> Floats:
    return 1 - _wrong(outcomes)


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


_POSITIVES = Rows(lambda rows: rows.actual == rows.positive, "no row has the positive label")
_NEGATIVES = Rows(lambda rows: rows.actual != rows.positive, "every row has the positive label")
_SELECTED = Rows(lambda rows: rows.predicted == rows.positive, "no row is predicted positive")

_ANY_CLASSES = (
    Metric("error", "error rate", "the share of rows decided wrongly", _wrong, is_rate=True),
    Metric(
        "cell_error",
        "error rate",
        "the same in each cell: the rows of one group that have one true label",
        _wrong,
        is_rate=True,
        by="cell",
    ),
    Metric(
        "class_error",
        "error rate",
        "the same among all rows that have one true label",
        _wrong,
        is_rate=True,
        by="class",
    ),
    Metric(
        "log_loss",
        "log loss",
        "minus the logarithm of the probability given to the true label; lower is better",
        _log_loss,
        needs_probabilities=True,
    ),
    Metric(
        "brier_score",
        "Brier score",
        "the squared error of the probabilities; lower is better",
        _brier_score,
        needs_probabilities=True,
    ),
)
_TWO_CLASSES = (
    Metric(
        "true_positive_rate",
        "true-positive rate",
        "the share of positive rows that are predicted positive",
        _right,
        direction=-1,
        is_rate=True,
        among=_POSITIVES,
    ),
    Metric(
        "false_positive_rate",
        "false-positive rate",
        "the share of negative rows that are predicted positive",
        _wrong,
        is_rate=True,
        among=_NEGATIVES,
    ),
    Metric(
        "precision",
        "precision",
        "the share of rows predicted positive that are positive",
        _right,
        direction=-1,
        is_rate=True,
        among=_SELECTED,
        comparable=False,
    ),
    Metric(
        "selection_rate",
        "selection rate",
        "the share of rows that are predicted positive",
        _selected,
        direction=-1,
        is_rate=True,
        comparable=False,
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
    )
    return (
        cost,
        replace(cost, name="cell_cost", meaning="the same in each cell", by="cell"),
        replace(cost, name="class_cost", meaning="the same for each true label", by="class"),
    )


def metrics_for(truth: Truth, costs: Floats | None) -> dict[str, Metric]:
    """The task's metrics by name, with the usual one first."""
    metrics: tuple[Metric, ...] = _REGRESSION if truth.labels is None else _ANY_CLASSES
    if truth.positive is not None:
        metrics += _TWO_CLASSES
    if costs is not None:
        metrics += _priced(costs)
    return {metric.name: metric for metric in metrics}
