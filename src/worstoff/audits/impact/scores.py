"""What other rules on the score would do: any cut-off, or the median."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from worstoff.arrays import Floats
from worstoff.audits.impact.overview import Overview, Rule
from worstoff.audits.impact.ratios import ComparedGroups
from worstoff.audits.impact.tables import CutoffCurve
from worstoff.audits.shards import Shard, Steps
from worstoff.audits.sufficiency.score_table import quantile_edges
from worstoff.stats.contrasts import ratio

N_BINS = 20


def cutoffs_of(scores: Floats) -> Floats:
    """About every twentieth of the rows, each with no more digits than keep it in its place."""
    edges = quantile_edges(scores, N_BINS)
    if len(edges) < N_BINS - 1 or len(np.unique(edges)) < 2:
        return edges
    gaps = np.diff(edges)
    nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    digits = 1 - np.floor(np.log10(nearest)).astype(int)
    return np.array([*map(round, edges.tolist(), digits.tolist())])


def favored_at(rule: Rule, cutoffs: Floats, by_bin: Floats) -> Floats:
    """From sums in the bins that the cut-offs part, a row for each cut-off."""
    below = by_bin.cumsum(axis=1)[:, :-1].T
    return by_bin[:, ::-1].cumsum(axis=1)[:, -2::-1].T if rule.higher_is_favorable else below


def bins_at(cutoffs: Floats, scores: Floats) -> Any:
    """Among so few cut-offs, comparing with each is several times faster than a search."""
    bins = np.zeros(len(scores), np.uint8)
    for each in cutoffs:
        bins += (scores >= each).view(np.uint8)
    return bins


def mass_by_score(rule: Rule, cutoffs: Floats) -> Steps[Floats]:
    """A row for each intersectional group, and a column for each bin."""
    return (yield partial(_binned, rule, cutoffs))


def _binned(rule: Rule, cutoffs: Floats, shard: Shard) -> Any:
    groups, width = shard.sample.groups_or_whole, len(cutoffs) + 1
    cells = groups.codes * width + bins_at(cutoffs, np.asarray(rule.scores(shard)))
    return np.bincount(cells, shard.sample.mass, len(groups) * width).reshape(-1, width)


def cutoff_curve(
    groups: ComparedGroups, rule: Rule, cutoffs: Floats, by_bin: Floats, correlation: Any
) -> CutoffCurve:
    """A cluster's rows count as copies of one another, which errs on the wide side."""
    own, parts = groups.rates, groups.division.parts
    favored = favored_at(rule, cutoffs, by_bin)
    rates = np.clip([parts.sums(each) / own.mass for each in favored], 0, 1).round(12)
    found = np.full((3, *rates.shape), np.nan)
    for at, share in enumerate(rates):
        rate = replace(own.rate, mean=share, variance=share * (1 - share) / own.rate.size)
        there = replace(groups, rates=replace(own, rate=rate))
        if there.reference is not None and share[there.reference] > 0:
            ratios = there.against_reference(ratio, np.min(correlation))
            figures = there.figures("impact_ratio", ratios, 1)
            found[:, at] = figures.estimate, figures.low, figures.high
    return CutoffCurve(cutoffs, favored.sum(axis=1), rates, *found)


def median_score(overview: Overview, rule: Rule) -> Steps[float]:
    """Exactly. The drawn rows say where to look, so that only the scores near it are gathered."""
    drawn, n_rows = np.asarray(overview.drawn_scores[rule.model]), overview.n_rows
    margin = 3 / np.sqrt(len(drawn))
    near = np.quantile(drawn, np.clip([0.5 - margin, 0.5 + margin], 0, 1))
    for least, greatest in near, (-np.inf, np.inf):
        below, pieces = yield partial(_between, rule, least, greatest)
        scores, counts = map(np.concatenate, zip(*pieces, strict=True))
        order, ranks = np.argsort(scores), np.array([n_rows - 1, n_rows]) // 2 - below
        if ranks[0] >= 0 and ranks[1] < counts.sum():
            break
    return float(scores[order][np.searchsorted(counts[order].cumsum(), ranks, "right")].mean())


def _between(rule: Rule, least: float, greatest: float, shard: Shard) -> Any:
    scores = np.asarray(rule.scores(shard))
    near = scores[(scores >= least) & (scores <= greatest)]
    return np.count_nonzero(scores < least), [np.unique(near, return_counts=True)]
