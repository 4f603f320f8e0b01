"""The user's own metrics, with intervals from a jackknife."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import stdtrit

from worstoff.arrays import Floats, Ints
from worstoff.data.labels import class_array, classes_of
from worstoff.data.outcomes import Outcomes, Truth
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample
from worstoff.errors import InputError
from worstoff.measure.census import Census
from worstoff.measure.metrics import Metric
from worstoff.measure.shards import RowsOf, Steps
from worstoff.stats.jackknife import jackknife_error
from worstoff.stats.means import Means

BLOCKS = 10
_HINTS = {
    1: "loss|error|deviance|cost|mae|r?mse|mape|fpr|fnr|false.(positive|negative)",
    -1: "score|accuracy|auc|precision|recall|f1|r2|corrcoef|tpr|tnr|true.(positive|negative)",
}


@dataclass(frozen=True)
class CustomMetric:
    """A metric of your own for `audit`, where a bare function would be misread.

    Parameters
    ----------
    function : callable
        Takes the true labels and the decisions, and `sample_weight` if the rows have weights.
    greater_is_better : bool, optional
        By default it is read from a name such as "f1", "recall", "mae" or "..._loss". Under any
        other name the metric is measured, but no group is called worst or flagged by it.
    uses_scores : bool, default False
        Pass the scores in place of the decisions.

    Examples
    --------
    >>> import worstoff as wo
    >>> from sklearn.metrics import average_precision_score
    >>> own = {"ap": wo.CustomMetric(average_precision_score, uses_scores=True)}
    >>> round(wo.audit([0, 1, 0, 1], [0.1, 0.3, 0.4, 0.8], metrics=own).overall["ap"].estimate, 2)
    0.83
    """

    function: Callable[..., float]
    greater_is_better: bool | None = None
    uses_scores: bool = False


@dataclass(frozen=True)
class _Jackknifed(Means):
    def bounds(self, miss: float) -> tuple[Floats, Floats]:
        """A part with fewer units than blocks, or with no spread at all, gets no bounds."""
        margin = stdtrit(BLOCKS - 1, 1 - miss) * np.sqrt(self.variance)
        margin = np.where((self.size >= BLOCKS) & (margin > 0), margin, np.inf)
        return self.mean - margin, self.mean + margin


def custom_metrics(given: Any, truth: Truth) -> list[Metric]:
    """From a dict by name, or a list of functions."""
    if callable(given) or isinstance(given, CustomMetric):
        given = [given]
    if isinstance(given, Sequence) and not isinstance(given, str):
        given = {
            getattr(getattr(each, "function", each), "__name__", str(each)): each for each in given
        }
    if not isinstance(given, Mapping):
        raise InputError(f"metrics must be a dict from name to function, but got {given!r}.")
    classes = None if truth.labels is None else class_array(classes_of(truth.labels))
    metrics = []
    for name, each in given.items():
        own = each if isinstance(each, CustomMetric) else CustomMetric(each)
        if not callable(own.function):
            raise InputError(f"The metric {name!r} must be a function, but got {each!r}.")
        direction = _direction(own, str(name))
        metrics.append(
            Metric(
                str(name),
                str(name),
                ["your own", "your own; lower is better", "your own; higher is better"][direction],
                summarise=partial(_summarise, own, str(name), classes),
                direction=direction,
                needs="scores" if own.uses_scores and classes is not None else None,
                comparable=False,
                if_undefined="the function gave no finite value for these rows",
            )
        )
    return metrics


def _direction(own: CustomMetric, name: str) -> int:
    if own.greater_is_better is not None:
        return -1 if own.greater_is_better else 1
    for text in getattr(own.function, "__name__", ""), name:
        for direction, pattern in _HINTS.items():
            if re.search(rf"(^|[^a-z])({pattern})([^a-z]|$)", text.lower()):
                return direction
    return 0


def _summarise(
    own: CustomMetric, name: str, classes: Any, census: Census, rows_of: RowsOf
) -> Steps[Means]:
    assert census.whole, "A function's values on shards do not merge."
    yield from ()
    return _by_part(own, name, classes, *rows_of(census.whole))


def _by_part(
    own: CustomMetric, name: str, classes: Any, outcomes: Outcomes, parts: Partition, sample: Sample
) -> Means:
    is_weighted = np.ptp(sample.mass) > 0

    def value(rows: Ints) -> float:
        actual, said = outcomes.actual[rows], outcomes.predicted[rows]
        if classes is not None:
            actual, said = classes[actual], classes[said]
        if own.uses_scores and outcomes.scores is not None:
            said = outcomes.scores[rows]
        weights = (
            {"sample_weight": sample.mass[rows] / sample.mass[rows].mean()} if is_weighted else {}
        )
        try:
            return float(own.function(actual, said, **weights))
        except (ValueError, ZeroDivisionError, TypeError) as error:
            if isinstance(error, TypeError) or len(rows) == len(sample):
                raise InputError(f"The metric {name!r} failed: {error}") from error
            return np.nan

    found = np.full((len(parts), 3), np.nan)
    members = np.split(np.argsort(parts.codes, kind="stable"), np.cumsum(parts.counts)[:-1])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Small groups would set off thousands.
        for part, rows in enumerate(members):
            some = Sample(sample.mass, clusters=sample.clusters).take(rows)
            units = len(rows) if some.clusters is None else len(np.unique(some.clusters.codes))
            mean, error = value(rows), 0.0
            if units >= BLOCKS and np.isfinite(mean):
                error = jackknife_error(lambda used: value(rows[used]), some, BLOCKS)[0]  # noqa: B023
            found[part] = (
                mean if np.isfinite(mean) else np.nan,
                error**2 if np.isfinite(error) else 0,
                units,
            )
    return _Jackknifed(found[:, 0], found[:, 1], found[:, 2], (-np.inf, np.inf))
