"""The risk under a set, with an approximate interval."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from worstoff.arrays import Floats, Ints
from worstoff.data.sample import Sample
from worstoff.measure.census import Census
from worstoff.measure.estimates import Change, Estimate, change
from worstoff.measure.metrics import Metric
from worstoff.measure.score_table import bins_of, quantile_edges
from worstoff.measure.shards import JACKKNIFE_BLOCKS, Shard, Steps, together
from worstoff.sets import UncertaintySet
from worstoff.sets.algebra import Blend, Intersection, Union
from worstoff.sets.base import Empirical
from worstoff.sets.groups import Classes, Groups
from worstoff.sets.trimmed import Trimmed
from worstoff.stats.jackknife import BLOCKS, error_of
from worstoff.stats.summaries import Tally

FEW_CLUSTERS = 10_000
FINEST_LEVELS, COARSEST_LEVELS = 8, 3
"""The binary digits of a loss that tell its level. Where there are many cells, fewer do."""


@dataclass(frozen=True)
class SetRisk:
    """The focus metric under the worst reweighting in a set."""

    uncertainty: UncertaintySet
    estimate: Estimate
    change: Change | None

    @property
    def judged(self) -> float:
        return self.estimate.estimate

    observed = judged


def needs_every_row(uncertainty: UncertaintySet) -> bool:
    """Whether the set may see more of a row than its group, its class and its loss."""
    if uncertainty.treats_rows_alike or type(uncertainty) in (Empirical, Groups, Classes):
        return False
    is_made_of_others = type(uncertainty) in (Union, Intersection, Blend, Trimmed)
    return not is_made_of_others or any(map(needs_every_row, uncertainty.parts))


def measure_risk(
    census: Census, uncertainty: UncertaintySet, metric: Metric, miss: float
) -> Steps[SetRisk]:
    """The interval is from a jackknife, which leaves out one random block of clusters at a time."""
    blocks_of = yield from _deal_blocks(census)
    risks = yield from together(
        *(
            _risks(census, uncertainty, metric, model, blocks_of)
            for model in range(len(census.drawn.models))
        )
    )
    after, *before = (_estimate(each, miss) for each in risks)
    if not before:
        return SetRisk(uncertainty, after, None)
    difference, margin = _with_margin(risks[0] - risks[1], miss)
    return SetRisk(
        uncertainty, after, change(before[0], after, difference - margin, difference + margin)
    )


def _deal_blocks(census: Census) -> Steps[Callable[[Shard], Ints]]:
    """Clusters go to blocks by lot. Where there are few, the lots are cut into equal blocks."""
    edges: Floats = np.arange(1, BLOCKS) / BLOCKS
    if (census.n_clusters or census.n_rows) <= FEW_CLUSTERS:
        lots = yield lambda shard: [np.unique(shard.cluster_draws(JACKKNIFE_BLOCKS))]
        edges = quantile_edges(np.concatenate(lots), BLOCKS)
    return lambda shard: bins_of(shard.cluster_draws(JACKKNIFE_BLOCKS), edges)


def _risks(
    census: Census,
    uncertainty: UncertaintySet,
    metric: Metric,
    model: int,
    blocks_of: Callable[[Shard], Ints],
) -> Steps[Floats]:
    """The risk of all rows, and then without each block."""
    if whole := census.whole:
        sample, losses, blocks = whole.sample, metric.losses(whole.models[model]), blocks_of(whole)
    else:
        sample, losses, blocks = yield from _stand_ins(
            census.drawn.sample, uncertainty, metric, model, blocks_of
        )
    used = np.unique(blocks)
    kept = (blocks != block for block in [-1, *(used if len(used) > 1 else [])])
    return np.array(
        [uncertainty.bind(sample.take(rows)).respond(losses[rows]).risk for rows in kept]
    )


def _stand_ins(
    outline: Sample,
    uncertainty: UncertaintySet,
    metric: Metric,
    model: int,
    blocks_of: Callable[[Shard], Ints],
) -> Steps[tuple[Sample, Floats, Ints]]:
    """One row for all that share a block and what the set sees: group, class, level of loss."""
    groups = outline.groups if uncertainty.needs_groups else None
    labels = outline.labels if uncertainty.depends_on_label else None
    n_groups, n_labels = len(groups or [()]), len(labels or [()])
    digits = max(FINEST_LEVELS - int(math.log2(n_groups * n_labels)) // 2, COARSEST_LEVELS)
    has_levels = uncertainty.cells(outline) is None
    shape = BLOCKS, n_groups, n_labels, 2 ** (11 + digits)

    def tally(shard: Shard) -> Tally:
        losses, sample = np.abs(metric.losses(shard.models[model])), shard.sample  # Not -0.
        codes = (
            blocks_of(shard),
            sample.groups.codes if sample.groups and n_groups > 1 else 0,
            sample.labels.codes if sample.labels and n_labels > 1 else 0,
            losses.view(np.int64) >> (52 - digits) if has_levels else 0,
        )
        return Tally.of(np.ravel_multi_index(codes, shape), sample.mass, sample.mass * losses)

    found: Tally = yield tally
    (blocks, group_codes, label_codes, _), (mass, totals) = (
        np.unravel_index(found.used, shape),
        found.sums,
    )
    sample = Sample(
        mass,
        groups and replace(groups, codes=group_codes),
        labels and replace(labels, codes=label_codes),
    )
    return sample, totals / mass, blocks


def _estimate(risks: Floats, miss: float) -> Estimate:
    """The interval is on the log scale: a risk is positive, and its noise grows with it."""
    risk, margin = _with_margin(risks, miss)
    factor = math.exp(min(margin / risk, 50)) if risk > 0 else 1.0
    return Estimate(risk, risk / factor, risk * factor)


def _with_margin(risks: Floats, miss: float) -> tuple[float, float]:
    whole, *left_out = risks.tolist()
    error, freedom = error_of(left_out)
    return whole, float(stdtrit(max(freedom, 1), 1 - miss)) * error
