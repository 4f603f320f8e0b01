"""Each group's favourable rate and mean score, in every table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from worstoff.arrays import Floats, Ints
from worstoff.audits.impact.divisions import rows_in
from worstoff.audits.impact.overview import Overview, Rule
from worstoff.audits.shards import Shard, Steps
from worstoff.data.partition import Partition
from worstoff.stats.means import Means, Units


@dataclass(frozen=True)
class Rates:
    """`squares` is the mean square of the score's distance from `centre`."""

    rows: Ints
    favorable_rows: Ints
    mass: Floats
    rate: Means
    centre: float
    score: Means | None = None
    squares: Means | None = None


def measure_rates(
    overview: Overview, rule: Rule, tables: list[Partition]
) -> Steps[tuple[Means, list[Rates]]]:
    """The rate over all rows, and the figures of each table."""
    tables = [*tables, Partition.whole(len(tables[0].codes) if tables else 1)]
    seen = overview.models[rule.model]
    centre = 0.0 if seen.score_span is None else seen.mean_score
    # Without clusters, each table's sums follow from those of the intersectional groups.
    is_pooled = overview.n_clusters is None
    summed = (
        [Partition.unnamed(np.arange(len(tables[0].codes)), len(tables[0].codes))]
        if is_pooled
        else tables
    )
    counts, moments = yield partial(_sum_up, rule, summed, overview.is_plain, centre)
    found, heavy = [], overview.unseen_mass(rule)
    for at, parts in enumerate(tables):
        others, hits = (parts.sums(each).astype(np.intp) for each in counts.reshape(-1, 2).T)
        rows = others + hits
        own = [each.pooled_by(parts) for each in moments[0]] if is_pooled else list(moments[at])
        if overview.is_plain:  # Exact fractions, so that rounding breaks no tie and no limit.
            mass, share = rows / overview.n_rows, hits / rows
            rate = Means(share, share * (1 - share) / rows, rows.astype(np.float64), (0.0, 1.0))
        else:
            mass, rate = own[0].mass, own.pop(0).means((0.0, 1.0), heavy)
        scores = []
        if span := seen.score_span:
            limits = (span.least, span.greatest), (0.0, np.inf)
            scores = [each.means(ends, heavy) for each, ends in zip(own, limits, strict=True)]
        found.append(Rates(rows, hits, mass, rate, centre, *scores))
    return found[-1].rate, found[:-1]


def _sum_up(
    rule: Rule, tables: list[Partition], is_plain: bool, centre: float, shard: Shard
) -> Any:
    groups, favored = shard.sample.groups_or_whole, rule.favored(shard)
    columns: list[Floats] = [] if is_plain else [favored.astype(np.float64)]
    if (scores := rule.scores(shard)) is not None:
        columns += [scores, np.square(scores - centre)]
    counts = np.bincount(2 * groups.codes + favored, minlength=2 * len(groups))
    if not columns:
        return counts, ((),)
    by_table = (Units(rows_in(each, shard), shard.sample) for each in tables)
    return counts, tuple(tuple(map(units.moments, columns)) for units in by_table)


def opposition(
    values_of: Callable[[Shard], Any], parts: Partition, means: Means, mass: Floats, reference: int
) -> Steps[Floats]:
    """The correlation of each group's mean with the reference's, where clusters make it negative.

    Candidates for one job are such a cluster: what one group gains, another loses. A positive
    correlation would narrow an interval, and few clusters measure it badly, so it counts as 0.
    """
    covariance = yield partial(_covariance, values_of, parts, means.mean, reference)
    spread = np.sqrt(means.variance) * mass
    return np.clip(covariance / np.maximum(spread * spread[reference], 1e-300), -1, 0)


def _covariance(
    values_of: Callable[[Shard], Any], parts: Partition, means: Floats, reference: int, shard: Shard
) -> Floats:
    own, clusters = rows_in(parts, shard), shard.sample.clusters
    assert clusters is not None
    errors = shard.sample.mass * (values_of(shard) - means[own.codes])
    return own.sums(errors * clusters.sums(errors * (own.codes == reference))[clusters.codes])
