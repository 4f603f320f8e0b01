"""Bounds on a model's risk, and on its change from the baseline's."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from worstoff.arrays import Floats, Ints
from worstoff.data.sample import Sample
from worstoff.measure.census import Census
from worstoff.measure.estimates import Change, Estimate, change
from worstoff.measure.metrics import Metric
from worstoff.measure.risk.algebra import can_linearize, keeps_cells_whole, linearize
from worstoff.measure.risk.stand_ins import stand_ins
from worstoff.measure.risk.tangents import Linearized, Tangent
from worstoff.measure.score_table import bins_of, quantile_edges
from worstoff.measure.shards import BLOCKS_OF_CLUSTERS, Shard, Steps, ValuesOf, together
from worstoff.sets import UncertaintySet
from worstoff.stats.jackknife import BLOCKS, error_of
from worstoff.stats.means import Units
from worstoff.stats.reach import LabelReach, TailReach, unseen_gap
from worstoff.stats.summaries import Span

FEW_CLUSTERS = 10_000


@dataclass(frozen=True)
class SetRisk:
    """The focus metric under the worst reweighting in a set.

    Where the set picks whole groups, `estimate` allows for chance and `observed` does not. A limit
    goes by `judged`.
    """

    uncertainty: UncertaintySet
    estimate: Estimate
    observed: float
    judged: float
    change: Change | None


def measure_risk(
    census: Census, uncertainty: UncertaintySet, metric: Metric, miss: float
) -> Steps[SetRisk]:
    losses: list[ValuesOf] = [
        partial(_losses, metric, model) for model in range(len(census.drawn.models))
    ]
    ceiling = metric.ceiling or math.inf
    if not can_linearize(uncertainty):
        return (yield from _by_jackknife(census, uncertainty, losses, ceiling, miss))
    models = yield from together(*(linearize(census, uncertainty, each, miss) for each in losses))
    after, *before = yield from together(*(_estimate(each, ceiling, miss) for each in models))
    found = None
    if before and census.same_outputs:
        found = change(before[0], after, 0, 0)
    elif before and models[0].rests_on_largest:  # No pairing tells of a loss that was not seen.
        found = change(before[0], after, after.low - before[0].high, after.high - before[0].low)
    elif before:
        rise, fall = yield from together(
            *(_rise(census, uncertainty, models[::way], losses[::way], miss) for way in (1, -1))
        )
        found = change(before[0], after, min(-fall, rise), max(-fall, rise))
    _, observed, judged = models[0].figures.tolist()
    return SetRisk(uncertainty, after, observed, judged, found)


def _losses(metric: Metric, model: int, shard: Shard) -> Floats:
    return metric.losses(shard.models[model])


def _bounds(tangent: Tangent, miss: float) -> Steps[tuple[float, float]]:
    moments = yield lambda shard: Units(None, shard.sample).moments(tangent.values_of(shard))
    low, high = moments.means(tangent.limits).bounds(miss)
    return float(low[0]), float(high[0])


def _each(lists: list[list[Tangent]], step: Callable[[Tangent], Steps[Any]]) -> Steps[list[Any]]:
    return together(*(together(*map(step, some)) for some in lists))


def _estimate(risk: Linearized, ceiling: float, miss: float) -> Steps[Estimate]:
    bounds = partial(_bounds, miss=miss)
    above, below = yield from together(_each(risk.above, bounds), _each(risk.below, bounds))
    pooled = float(risk.figures[0])
    low = max(min(low for low, _ in some) for some in below)
    high = min(max(high for _, high in some) for some in above)
    return Estimate(pooled, min(max(low, 0), pooled), max(min(high, ceiling), pooled))


def _rise(
    census: Census,
    uncertainty: UncertaintySet,
    models: list[Linearized],
    losses: list[ValuesOf],
    miss: float,
) -> Steps[float]:
    """An upper bound on the first model's risk less the second's, with the rows paired."""

    def over_the_old(ours: Tangent) -> Steps[float]:
        highs = yield from _each(models[1].below, partial(_paired_high, census, ours, miss=miss))
        return min(map(max, highs))

    rises = yield from _each(models[0].above, over_the_old)
    if keeps_cells_whole(uncertainty):
        # It is also at most the risk of the rises, which is closer where cells are nearly tied.
        has_classes = census.drawn.sample.labels is not None
        least_gap = unseen_gap(models[0].greatest, census.n_rows) if has_classes else 0.0
        gaps = yield from linearize(
            census, uncertainty, lambda shard: losses[0](shard) - losses[1](shard), miss, least_gap
        )
        bounds = yield from _each(gaps.above, partial(_bounds, miss=miss))
        rises += [[high for _, high in some] for some in bounds]
    return min(map(max, rises))


def _paired_high(census: Census, ours: Tangent, theirs: Tangent, miss: float) -> Steps[float]:
    """An upper bound on the first one's true mean less the second's."""

    def gaps_of(shard: Shard) -> Floats:
        """Of whole clusters, since it is one of those that is imagined."""
        gaps = ours.values_of(shard) - theirs.values_of(shard)
        if (clusters := shard.sample.clusters) is None:
            return gaps
        mass = shard.sample.mass
        return clusters.sums(mass * gaps)[clusters.codes] / clusters.sums(mass)[clusters.codes]

    def describe(shard: Shard) -> tuple[Any, ...]:
        sizes = np.abs(gaps := gaps_of(shard))
        moments = Units(None, shard.sample).moments(gaps)
        return (
            TailReach.of(ours.values_of(shard) - floor),
            shard.reach_of(gaps_of, gaps),
            Span.of(gaps),
            sizes @ sizes,
            sizes**2 @ sizes,
            moments,
        )

    floor = ours.limits[0]
    own, reach, span, squares, cubes, moments = yield describe
    top = reach.whole()
    if reach.seen:
        # The largest gain says little of losses, but one of the size behind the noise may hide.
        top *= max(span.greatest, cubes / squares) / reach.seen
    widest = ours.limits[1] - theirs.limits[0]
    if math.isinf(widest):
        widest = floor + own.whole() - theirs.limits[0]
    top = max(min(top, widest), span.greatest)
    if isinstance(reach, LabelReach) and math.isfinite(widest):
        top = max(top, unseen_gap(widest, census.n_rows))
    return float(moments.means((-reach.seen, top)).bounds(miss)[1][0])


def _by_jackknife(
    census: Census, uncertainty: UncertaintySet, losses: list[ValuesOf], ceiling: float, miss: float
) -> Steps[SetRisk]:
    """For a set of unknown make. More rows could give it more room, so there is no upper bound."""
    blocks_of = yield from _deal_blocks(census)
    tables = yield from together(
        *(stand_ins(census, uncertainty, each, blocks_of) for each in losses)
    )
    risks = []
    for sample, own, blocks in tables:
        used = np.unique(blocks)
        kept = (blocks != block for block in [-1, *(used if len(used) > 1 else [])])
        risks.append(
            np.array([uncertainty.bind(sample.take(rows)).respond(own[rows]).risk for rows in kept])
        )

    def estimate(risk: float, margin: float) -> Estimate:
        """On the log scale: a risk is positive, and its noise grows with it."""
        low = risk * math.exp(-margin / risk) if risk > 0 else 0.0
        return Estimate(risk, low, ceiling)

    after, *before = (estimate(*_with_margin(each, miss)) for each in risks)
    found = None
    if before:
        difference, margin = _with_margin(risks[0] - risks[1], miss)
        # The jackknife cannot see what the rows missed, so take at least the margin of the means.
        plain = [Tangent(each, (0, ceiling)) for each in losses]
        highs = yield from together(
            *(_paired_high(census, plain[at], plain[1 - at], miss) for at in (0, 1))
        )
        margin = max(margin, sum(highs) / 2)
        if census.whole:  # Nor can it judge a worst case that a few rows carry.
            margin = max(margin, _sign_flip_margin(uncertainty, tables, miss))
        found = change(before[0], after, difference - margin, difference + margin)
    return SetRisk(uncertainty, after, after.estimate, after.estimate, found)


def _sign_flip_margin(
    uncertainty: UncertaintySet, tables: list[tuple[Sample, Floats, Ints]], miss: float
) -> float:
    """The noise in the worst cases' gaps, were each block as likely to favour either model."""
    (sample, ours, blocks), (_, theirs, _) = tables
    region = uncertainty.bind(sample)
    weights = np.maximum(region.respond(ours).weights, region.respond(theirs).weights)
    return float(-ndtri(miss) * np.linalg.norm(np.bincount(blocks, weights * (ours - theirs))))


def _deal_blocks(census: Census) -> Steps[Callable[[Shard], Ints]]:
    """Clusters go to blocks by lot. Where there are few, the lots are cut into equal blocks."""
    edges: Floats = np.arange(1, BLOCKS) / BLOCKS
    if (census.n_clusters or census.n_rows) <= FEW_CLUSTERS:
        lots = yield lambda shard: [np.unique(shard.cluster_draws(BLOCKS_OF_CLUSTERS))]
        edges = quantile_edges(np.concatenate(lots), BLOCKS)
    return lambda shard: bins_of(shard.cluster_draws(BLOCKS_OF_CLUSTERS), edges)


def _with_margin(risks: Floats, miss: float) -> tuple[float, float]:
    """From the risk of all rows, and then without each block."""
    whole, *left_out = risks.tolist()
    error, freedom = error_of(left_out)
    return whole, float(stdtrit(max(freedom, 1), 1 - miss)) * error
