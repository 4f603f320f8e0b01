"""How far the outcomes lie from the curve of all rows, summed by group and by bin of the score."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from worstoff.arrays import Floats, Ints
from worstoff.data.partition import Partition
from worstoff.measure.census import Census
from worstoff.measure.dealing import tally_cards
from worstoff.measure.score_table import Scored, ScoreTable, bins_of, quantile_edges, summing
from worstoff.measure.shards import Shard, Steps
from worstoff.stats.design_effect import cluster_sums, effects_from
from worstoff.stats.summaries import Tally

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
    mean_scores, mean_outcomes : array
        For each bin.
    totals, second, fourth : array
        Sums of mass times the residuals, their squares and their fourth powers. The first two are
        by group and bin, and the last by bin.
    cards : Tally
        For dealing the residuals at random.
    group_effects, bin_effects : array
        How much clusters inflate the variance of each group's and each bin's mean.
    """

    table: ScoreTable
    mean_scores: Floats
    mean_outcomes: Floats
    totals: Floats
    second: Floats
    fourth: Floats
    cards: Tally
    group_effects: Floats
    bin_effects: Floats


def sum_residuals(
    census: Census, rows_of: Callable[[Shard], Scored], some_scores: Floats
) -> Steps[ResidualSums]:
    curve, table, mean_scores, mean_outcomes = yield from _fit_curve(
        census.n_rows, rows_of, some_scores
    )
    (n_groups, n_bins), typical_mass = table.rows.shape, table.typical_mass

    def tabulate(shard: Shard) -> tuple[Any, ...]:
        rows = rows_of(shard)
        bins, residuals = curve.bins_and_residuals(rows)
        sums, totals = summing(rows.groups, bins, n_bins), rows.sample.mass * residuals
        second = totals * residuals
        return (
            sums(totals),
            sums(second),
            np.bincount(bins, second * residuals**2, n_bins),
            tally_cards(rows, bins, residuals, typical_mass, rows.outcomes.dtype != bool),
        )

    totals, second, fourth, cards = yield tabulate
    # Rounding leaves a little, which is all there is if the scores are perfect.
    totals -= table.mass * table.bin_means(totals)
    by_group, by_bin = ((table.mass.sum(axis=at), totals.sum(axis=at)) for at in (1, 0))

    def in_clusters(shard: Shard) -> tuple[Any, Any]:
        rows = rows_of(shard)
        bins, residuals = curve.bins_and_residuals(rows)
        return (
            cluster_sums(residuals, rows.groups, rows.sample, *by_group),
            cluster_sums(residuals, Partition(bins, [()] * n_bins, ()), rows.sample, *by_bin),
        )

    effects: list[Floats] = [np.ones(n_groups), np.ones(n_bins)]
    if census.n_clusters is not None:
        effects = [effects_from(*each) for each in (yield in_clusters)]
    return ResidualSums(table, mean_scores, mean_outcomes, totals, second, fourth, cards, *effects)


def _fit_curve(
    n_rows: int, rows_of: Callable[[Shard], Scored], some_scores: Floats
) -> Steps[tuple[PooledCurve, ScoreTable, Floats, Floats]]:
    """Also gives each bin's mean score and mean outcome."""
    n_knots = int(np.clip(n_rows ** (1 / 3), 4, 100))
    coarse, fine = (quantile_edges(some_scores, count) for count in (N_BINS, n_knots))
    edges = np.union1d(coarse, fine)
    bins, stretches = (bins_of(np.append(-np.inf, edges), each) for each in (coarse, fine))

    def by_piece(shard: Shard) -> tuple[Any, ...]:
        rows = rows_of(shard)
        pieces, mass = bins_of(rows.scores, edges), rows.sample.mass
        sums = Partition(pieces, [()] * (len(edges) + 1), ()).sums
        table = ScoreTable.of(rows, bins[pieces], len(coarse) + 1)
        return table, sums(mass), sums(mass * rows.scores), sums(mass * rows.outcomes)

    table, mass, scores, outcomes = yield by_piece

    def means(parts: Ints, totals: Floats) -> Floats:
        return np.bincount(parts, totals) / np.bincount(parts, mass)

    knots, heights = means(stretches, scores), means(stretches, outcomes)
    is_rising = len(knots) > 1 and (np.diff(knots) > 0).all()
    slopes = np.gradient(heights, knots) if is_rising else 0 * knots
    slopes, intercepts = slopes[stretches], (heights - slopes * knots)[stretches]
    intercepts += means(bins, outcomes - slopes * scores - intercepts * mass)[bins]
    curve = PooledCurve(edges, bins, slopes, intercepts)
    return curve, table, means(bins, scores), means(bins, outcomes)
