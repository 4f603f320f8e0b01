"""Columns cut into bins by their first periods, and their population stability index."""

from typing import NamedTuple

import numpy as np

from worstoff.arrays import Flags, Floats, Ints
from worstoff.data.features import Feature
from worstoff.data.people import FEWEST_PEOPLE

DECILES = np.arange(1, 10) / 10
MOST_CATEGORIES = 20


class Bins(NamedTuple):
    """Each row's bin, and which bins make up each event. `names` finish "rows where it is"."""

    codes: Ints
    events: Flags
    names: list[str]


def number_bins(values: Floats, is_baseline: Flags, quantiles: Floats = DECILES) -> Bins:
    """The events are to be above each quantile of the baseline, and last to be missing."""
    is_missing = np.isnan(values)
    known = values[is_baseline & ~is_missing]
    found = np.quantile(known, quantiles, method="inverted_cdf") if len(known) else known
    cuts, repeats = np.unique(found, return_counts=True)
    named = {cut: f"above {_rounded(cut)}" for cut in cuts}
    # A value that fills several quantiles needs a cut on both sides, to tell it from lower ones.
    for cut in cuts[repeats > 1]:
        named[np.nextafter(cut, -np.inf)] = f"{_rounded(cut)} or more"
    cuts = np.sort(list(named))
    events = np.tri(len(cuts) + 2, len(cuts) + 1, -1, dtype=bool)
    events[-1, :-1] = False
    codes = np.where(is_missing, len(cuts) + 1, cuts.searchsorted(values))
    return Bins(codes, events, [*map(named.__getitem__, cuts), "missing"])


def category_bins(positions: Floats, is_baseline: Flags, feature: Feature) -> Bins:
    """The baseline's commonest categories have a bin each. Rare and new ones share the last."""
    size = len(feature.categories)
    codes = np.nan_to_num(positions, nan=size).astype(np.intp)
    counts = np.bincount(codes[is_baseline], minlength=size)[:size]
    common = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
    common = common[counts[common] >= FEWEST_PEOPLE]  # A rare one may be someone's name.
    bins = np.full(size + 1, len(common))
    bins[common] = np.arange(len(common))
    names = ["missing" if (text := feature.categories[at]) is None else repr(text) for at in common]
    return Bins(bins[codes], np.eye(len(common) + 1, dtype=bool), [*names, "a new or rare value"])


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
