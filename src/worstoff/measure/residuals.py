"""How far the outcomes lie from the curve of all rows, summed by group and by bin of the score."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from worstoff.arrays import Floats, Ints
from worstoff.data.partition import Partition
from worstoff.measure.census import Census
from worstoff.measure.score_table import Scored, ScoreTable, bins_of, quantile_edges, summing
from worstoff.measure.shards import Shard, Steps
from worstoff.stats.design_effect import cluster_sums, effects_from

N_BINS = 16


@dataclass(frozen=True)
class PooledCurve:
    """The expected outcome, as a line between each two `edges`. Each such piece is in one bin.

    Lines, and not steps, keep a group's lower scores from counting as a difference.
    """

    edges: Floats
    bins: Ints
    slopes: Floats
    intercepts: Floats

    def bins_and_residuals(self, rows: Scored) -> tuple[Ints, NDArray[Any]]:
        pieces = bins_of(rows.scores, self.edges)
        expected = self.slopes[pieces]
        expected *= rows.scores
        expected += self.intercepts[pieces]
        return self.bins[pieces], np.subtract(rows.outcomes, expected, out=expected)


@dataclass(frozen=True)
class ResidualSums:
    """The residuals have a mean of 0 in each bin.

    Attributes
    ----------
    drawn : Scored
        A bounded number of the rows.
    mean_scores, mean_outcomes, fourth : array
        For each bin. The last sums mass times the residuals' fourth power.
    table, second
        For each group and bin. The last sums mass times the residuals' square.
    group_effects, bin_effects : array
        How much clusters inflate the variance of each group's and each bin's mean.
    """

    drawn: Scored
    curve: PooledCurve
    mean_scores: Floats
    mean_outcomes: Floats
    table: ScoreTable
    second: Floats
    fourth: Floats
    group_effects: Floats
    bin_effects: Floats


def sum_residuals(
    census: Census, rows_of: Callable[[Shard], Scored], drawn: Scored
) -> Steps[ResidualSums]:
    curve, *bin_means = yield from _fit_curve(census.n_rows, rows_of, drawn.scores)
    n_bins = int(curve.bins[-1]) + 1

    def tabulate(shard: Shard) -> tuple[ScoreTable, Any, Any]:
        rows = rows_of(shard)
        bins, residuals = curve.bins_and_residuals(rows)
        table = ScoreTable.of(rows, bins, n_bins, residuals)
        squares = np.square(residuals, out=residuals)
        second = summing(rows.groups, bins, n_bins)(rows.sample.mass * squares)
        return table, second, np.bincount(bins, rows.sample.mass * squares**2, n_bins)

    table, second, fourth = yield tabulate
    # Rounding leaves a little, which is all there is if the scores are perfect.
    table = replace(table, totals=table.totals - table.mass * table.bin_means(table.totals))
    by_group, by_bin = ((table.mass.sum(axis=at), table.totals.sum(axis=at)) for at in (1, 0))

    def in_clusters(shard: Shard) -> tuple[Any, Any]:
        rows = rows_of(shard)
        bins, residuals = curve.bins_and_residuals(rows)
        return (
            cluster_sums(residuals, rows.groups, rows.sample, *by_group),
            cluster_sums(residuals, Partition(bins, [()] * n_bins, ()), rows.sample, *by_bin),
        )

    effects: list[Floats] = [np.ones(len(table.rows)), np.ones(n_bins)]
    if census.n_clusters is not None:
        effects = [effects_from(*each) for each in (yield in_clusters)]
    return ResidualSums(drawn, curve, bin_means[0], bin_means[1], table, second, fourth, *effects)


def _fit_curve(
    n_rows: int, rows_of: Callable[[Shard], Scored], some_scores: Floats
) -> Steps[tuple[PooledCurve, Floats, Floats]]:
    """Also gives each bin's mean score and mean outcome."""
    n_knots = int(np.clip(n_rows ** (1 / 3), 4, 100))
    coarse, fine = (quantile_edges(some_scores, count) for count in (N_BINS, n_knots))
    edges = np.union1d(coarse, fine)

    def by_piece(shard: Shard) -> Floats:
        rows = rows_of(shard)
        pieces, mass = bins_of(rows.scores, edges), rows.sample.mass
        sums = Partition(pieces, [()] * (len(edges) + 1), ()).sums
        return np.array([sums(mass), sums(mass * rows.scores), sums(mass * rows.outcomes)])

    mass, scores, outcomes = yield by_piece
    bins, stretches = (bins_of(np.append(-np.inf, edges), each) for each in (coarse, fine))

    def means(parts: Ints, totals: Floats) -> Floats:
        return np.bincount(parts, totals) / np.bincount(parts, mass)

    knots, heights = means(stretches, scores), means(stretches, outcomes)
    is_rising = len(knots) > 1 and (np.diff(knots) > 0).all()
    slopes = np.gradient(heights, knots) if is_rising else 0 * knots
    slopes, intercepts = slopes[stretches], (heights - slopes * knots)[stretches]
    intercepts += means(bins, outcomes - slopes * scores - intercepts * mass)[bins]
    return PooledCurve(edges, bins, slopes, intercepts), means(bins, scores), means(bins, outcomes)
