"""Columns cut into bins by their first periods, and their population stability index."""

from typing import NamedTuple

import numpy as np

from worstoff.arrays import Flags, Floats, Ints
from worstoff.data.partition import Partition
from worstoff.data.people import FEWEST_PEOPLE, count_people
from worstoff.data.sample import Sample

DECILES = np.arange(1, 10) / 10
MOST_CATEGORIES = 20


class Bins(NamedTuple):
    """Each row's bin or -1, and which bins make up each event. `names` finish "rows where it is".

    The stability index takes the bins from each of `coarse` to the next as one. `choosers` are
    the rows that picked the bins, if they must be left out of the tests.
    """

    codes: Ints
    events: Flags
    names: list[str]
    coarse: Ints
    choosers: Flags | None = None


def number_bins(values: Floats, is_baseline: Flags, quantiles: Floats | None = None) -> Bins:
    """The events are to be above each quantile of the baseline: by default its deciles and tails.

    The baseline may be tested too. Its count above its own quantile is fixed, but the later rows'
    count then has the same tail as in Fisher's test, to within one row.
    """
    known = values[is_baseline & ~np.isnan(values)]
    named, tails = dict[float, str](), dict[float, str]()
    if len(known):
        levels = DECILES if quantiles is None else quantiles
        found = np.quantile(known, levels, method="inverted_cdf")
        cuts, repeats = np.unique(found, return_counts=True)
        named = {cut: f"above {_rounded(cut)}" for cut in cuts}
        # A value that fills several quantiles needs a cut below too, to tell it from lower ones.
        named |= {_below(cut): f"{_rounded(cut)} or more" for cut in cuts[repeats > 1]}
        if quantiles is None:
            tails = {c: name for c, name in _tails(known).items() if not cuts[0] <= c <= cuts[-1]}
    names = tails | named
    cuts = np.sort(list(names))
    return Bins(
        np.where(np.isnan(values), -1, cuts.searchsorted(values)),
        np.tri(len(cuts) + 1, len(cuts), -1, dtype=bool),
        [names[cut] for cut in cuts],
        np.flatnonzero([True, *(cut in named for cut in cuts)]),
    )


def _tails(known: Floats) -> dict[float, str]:
    """Cuts that show a code such as 999999. Few people may lie beyond, so no value is named."""
    least, low, high, most = np.quantile(known, [0, 0.01, 0.99, 1], method="inverted_cdf")
    return {
        low: "above its earlier 1st percentile",
        least: "above its earlier minimum",
        _below(high): "at least its earlier 99th percentile",
        _below(most): "at least its earlier maximum",
    }


def _below(value: float) -> float:
    return float(np.nextafter(value, -np.inf))


def category_bins(codes: Ints, is_baseline: Flags, names: list[str], sample: Sample) -> Bins:
    """The baseline's commonest categories have a bin each. Rare ones share one, as do new ones.

    Of many categories, the commonest are partly the luckiest, and would seem to fall afterwards.
    So where there is a choice, half of the baseline makes it and takes no part in the tests.
    """
    rows, choosers = np.flatnonzero(is_baseline & (codes >= 0)), None
    common = _commonest(codes, rows, len(names), sample)
    if not np.isin(codes[rows], common).all():
        choosers = _half_of(rows, codes, sample)
        rows = rows[choosers[rows]]
        common = _commonest(codes, rows, len(names), sample)
    size = len(common) + 2
    bins = np.where(np.bincount(codes[rows], minlength=len(names)), size - 2, size - 1)
    bins[common] = np.arange(len(common))
    return Bins(
        np.where(codes < 0, -1, bins[codes]),
        np.eye(size, dtype=bool),
        [*(repr(names[at]) for at in common), "a rare value", "a new or rare value"],
        np.arange(size),
        choosers,
    )


def _commonest(codes: Ints, rows: Ints, size: int, sample: Sample) -> Ints:
    if not len(rows):
        return rows
    people = count_people(Partition.unnamed(codes[rows], size), sample.take(rows))
    common = np.argsort(-people, kind="stable")[:MOST_CATEGORIES]
    return common[people[common] >= FEWEST_PEOPLE]  # A rare one may be someone's name.


def _half_of(rows: Ints, codes: Ints, sample: Sample) -> Flags:
    """At random, whatever their order. A cluster goes whole, with its later rows."""
    if sample.clusters is None:
        people = np.arange(len(codes))
        among = rows[np.lexsort((sample.groups_or_whole.codes[rows], codes[rows]))]
    else:
        people = sample.clusters.codes
        among = np.unique(people[rows])
    return np.isin(people, among[np.random.default_rng(0).random(len(among)) < 0.5])


def stability_index(baseline: Floats, later: Floats, row_mass: float) -> Floats:
    """From the mass in each bin, on the last axis. A bin that one side lacks gets half a row."""
    totals = [each.sum(axis=-1, keepdims=True) for each in (baseline, later)]
    with np.errstate(divide="ignore", invalid="ignore"):
        old, new = baseline / totals[0], later / totals[1]
        old, new = (
            np.where(own == 0, np.minimum(row_mass / 2 / total, other), own)
            for own, other, total in ((old, new, totals[0]), (new, old, totals[1]))
        )
        return np.where(old == new, 0, (new - old) * np.log(new / old)).sum(axis=-1)


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if 10_000 <= abs(value) < 1e15 else f"{value:.4g}"
