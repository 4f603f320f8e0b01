"""Imagined rows, as good and as bad as could be, to see how far they would move any metric."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from worstoff.arrays import Floats
from worstoff.data.outcomes import Outcomes
from worstoff.data.partition import Partition

Row = tuple[Any, Any, Any]
"""The true value, the prediction and the scores."""

STANDARD_ERRORS = 4
"""With fewer, intervals for the root mean square of a few dozen lognormal residuals fall short."""


class Extremes:
    """They come from all rows, since any part could have had them."""

    def __init__(self, outcomes: Outcomes, clusters: Partition | None, has_classes: bool) -> None:
        self.has_classes = has_classes
        self.residuals = [] if has_classes else _far_residuals(outcomes, clusters)
        self.surest = _surest_scores(outcomes)

    def added_to(self, rows: Outcomes, copies: int) -> Iterator[Outcomes]:
        """These rows, with copies of one imagined row at a time."""

        def longer(column: Any, value: Any) -> Any:
            if column is None:
                return None
            return np.concatenate([column, np.array([value] * copies, column.dtype)])

        for actual, said, scores in self._confusions(rows) if self.has_classes else self.residuals:
            yield replace(
                rows,
                actual=longer(rows.actual, actual),
                predicted=longer(rows.predicted, said),
                scores=longer(rows.scores, scores),
            )

    def _confusions(self, rows: Outcomes) -> list[Row]:
        """Each pair of two classes. Of more, the rarest sways a metric most."""
        pair = [0, 1]
        if rows.positive is None:
            counts = np.bincount(rows.actual, minlength=2)
            order = np.argsort(-counts, kind="stable")
            pair = [order[0], order[max(int(np.count_nonzero(counts)), 2) - 1]]
        return [
            (actual, said, None if self.surest is None else self.surest[said])
            for actual in pair
            for said in pair
        ]


def _surest_scores(outcomes: Outcomes) -> Floats | None:
    """For each class, the scores that favour it most."""
    if (scores := outcomes.scores) is None:
        return None
    if scores.ndim == 2:
        return scores[scores.argmax(axis=0)]
    return np.array([scores.min(), scores.max()])[:: 1 if outcomes.positive else -1]


def _far_residuals(outcomes: Outcomes, clusters: Partition | None) -> list[Row]:
    """A perfect row, and one beyond the worst on each side. Positive values stay positive."""
    actual, predicted = outcomes.actual, outcomes.predicted
    residuals = predicted - actual
    sizes = np.abs(residuals)
    if clusters is not None:  # Rows that repeat would make the tail look short.
        sizes = np.zeros(len(clusters))
        np.maximum.at(sizes, clusters.codes, np.abs(residuals))
    beyond = sizes.max() * _stretch(sizes)
    under, over = predicted[residuals.argmin()], actual[residuals.argmax()]
    return [(over, over, None), (under + beyond, under, None), (over, over + beyond, None)]


def _stretch(sizes: Floats) -> float:
    """How many times the largest size a rarer one could be, if the tail goes on as a power law.

    Its index is Hill's estimate from the largest few, raised by some standard errors.
    """
    largest = np.log(np.sort(sizes[sizes > 0])[-math.isqrt(len(sizes)) - 1 :])
    if len(largest) < 2:
        return 1.0
    index = np.mean(largest[1:] - largest[0]) * (1 + STANDARD_ERRORS / math.sqrt(len(largest) - 1))
    return math.exp(min(index, 5))
