"""The first pass of an audit: what all the rows are like, and a bounded number of them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from worstoff.arrays import Floats, Ints
from worstoff.audits.shards import SAMPLED_ROWS, Shard, Steps, draws_at, in_table_order
from worstoff.audits.sufficiency.score_table import bins_of, quantile_edges
from worstoff.data.outcomes import Outcomes
from worstoff.data.sample import Sample
from worstoff.stats.summaries import Span

MOST_DRAWN_ROWS = 200_000
"""About so many rows choose the bins of the scores."""
LEAST_RATIO = 1.5
LEVELS_OF_A_QUANTITY, ROWS_PER_LEVEL = 16, 50


@dataclass(frozen=True)
class OutputSummary:
    """Of one model. `decided` is the mass that it decides for each class, by position."""

    predictions: Span
    improbable_shards: int
    thresholded_shards: int
    decided: Floats

    @classmethod
    def of(cls, outcomes: Outcomes, sample: Sample) -> "OutputSummary":
        decided: Any = np.zeros(0)
        if sample.labels is not None:
            decided = np.bincount(outcomes.predicted, sample.mass, len(sample.labels))
        shards = not outcomes.are_probabilities, outcomes.decided_by == "threshold"
        return cls(Span.of(outcomes.predicted), *shards, decided)

    @property
    def cuts_another_scale(self) -> bool:
        """Whether its decisions come from a threshold on scores that are not probabilities."""
        return bool(self.thresholded_shards and self.improbable_shards)


@dataclass(frozen=True)
class Thinning:
    """Weights that follow the outcome, as when the commoner class was undersampled and weighted up.

    A small group then often has none of the heavy rows, and its own weights give no hint of that.
    `masses` are a row's typical one in each class, or in each range of a quantity.
    """

    edges: Floats | None
    masses: Floats
    total: float

    @classmethod
    def of(cls, drawn: Shard) -> "Thinning | None":
        """None unless the weights clearly follow the outcome."""
        mass, labels, edges = drawn.sample.mass, drawn.sample.labels, None
        if labels is None:
            count = min(LEVELS_OF_A_QUANTITY, len(drawn) // ROWS_PER_LEVEL + 2)
            edges = quantile_edges(drawn.models[0].actual, count)
        levels, logs = _levels(drawn, edges), np.log(mass)
        rows = np.bincount(levels, minlength=len(labels or ()) if edges is None else len(edges) + 1)
        # Logarithms keep a few heavy rows from passing for a pattern.
        means = np.bincount(levels, logs - logs.mean(), len(rows)) / np.maximum(rows, 1)
        noise = 3 * np.std(logs - means[levels]) / np.sqrt(np.maximum(rows, 1))
        if (means - noise).max() - (means + noise).min() < np.log(LEAST_RATIO):
            return None
        masses = np.exp(means + logs.mean())
        return cls(edges, masses, float((mass / masses[levels]).sum() / mass.sum()))

    def undone(self, shard: Shard) -> Shard:
        """The rows as they were sampled, with only the rest of their weights."""
        mass = shard.sample.mass / self.masses[_levels(shard, self.edges)] / self.total
        return replace(shard, sample=replace(shard.sample, mass=mass))


def _levels(shard: Shard, edges: Floats | None) -> Ints:
    actual = shard.models[0].actual
    return actual.astype(np.intp) if edges is None else bins_of(actual, edges)


@dataclass(frozen=True)
class FirstPass:
    """`whole` has every row, if they are all in this process.

    `drawn` has the rows drawn at random, with no clusters or features. Its keys, and whether its
    scores are probabilities, are those of the whole table.
    """

    whole: Shard | None
    n_rows: int
    n_clusters: int | None
    is_weighted: bool
    same_scores: bool
    same_outputs: bool
    outputs: tuple[OutputSummary, ...]
    drawn: Shard
    thinning: Thinning | None


def run_first_pass(outline: Shard, n_rows: int, most_classes: float) -> Steps[FirstPass]:
    """`outline` has every row, or else none.

    Beyond `most_classes`, the drawn rows' scores are not needed, and keep no columns.
    """
    share, is_whole = MOST_DRAWN_ROWS / n_rows, len(outline) == n_rows
    width = None if len(outline.sample.labels or ()) <= most_classes else 0
    (n_clusters, masses, other_scores, other_outputs, outputs), pieces = yield lambda shard: (
        _described(shard),
        None if is_whole and share >= 1 else [_draw(share, width, shard)],
    )
    drawn = outline if pieces is None else _joined(outline, in_table_order(pieces))
    models = [
        replace(each, are_probabilities=each.scores is not None and not seen.improbable_shards)
        for each, seen in zip(drawn.models, outputs, strict=True)
    ]
    return FirstPass(
        outline if is_whole else None,
        n_rows,
        n_clusters,
        not masses.is_point,
        len(models) > 1 and not other_scores,
        len(models) > 1 and not other_outputs,
        outputs,
        Shard(replace(drawn.sample, clusters=None, table=None), models, drawn.positions),
        None if masses.is_point else Thinning.of(drawn),
    )


def _described(shard: Shard) -> tuple[Any, ...]:
    clusters, (model, *baseline) = shard.sample.clusters, shard.models
    return (
        None if clusters is None else int(np.count_nonzero(clusters.counts)),
        Span.of(shard.sample.mass),
        sum(not model.same_scores(each) for each in baseline),
        sum(not model.same_outputs(each) for each in baseline),
        tuple(OutputSummary.of(each, shard.sample) for each in shard.models),
    )


def _draw(share: float, width: int | None, shard: Shard) -> tuple[Any, ...]:
    rows, sample = np.flatnonzero(draws_at(shard.positions, SAMPLED_ROWS) < share), shard.sample
    columns: list[Any] = [shard.positions, shard.positions, sample.mass]
    columns += [each and each.codes for each in (sample.groups, sample.labels)]
    for each in shard.models:
        scores: Any = each.scores
        scores = scores[:, :width] if np.ndim(scores) == 2 else scores
        columns += [each.actual, each.predicted, scores]
    return tuple(None if column is None else column[rows] for column in columns)


def _joined(outline: Shard, columns: list[Any]) -> Shard:
    """The reverse of `_draw`."""
    (positions, mass, groups, labels), outputs = columns[:4], iter(columns[4:])
    own = outline.sample
    groups = own.groups and replace(own.groups, codes=groups)
    labels = own.labels and replace(own.labels, codes=labels)
    models = [
        replace(each, actual=next(outputs), predicted=next(outputs), scores=next(outputs))
        for each in outline.models
    ]
    return Shard(Sample(mass, groups, labels), models, positions)
