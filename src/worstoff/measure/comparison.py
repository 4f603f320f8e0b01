"""A model against a baseline, on the same rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from worstoff.arrays import Floats
from worstoff.measure.breakdown import Ranked
from worstoff.measure.estimates import Comparison, change
from worstoff.measure.readings import Readings
from worstoff.stats.means import Means

FEWEST_COMPARED_ROWS = 30


def compare(
    model: Readings,
    baseline: Readings,
    paired: Readings,
    keys: list[tuple[Any, ...]],
    direction: int,
    has_clusters: bool,
    miss: float,
) -> Comparison:
    """`paired` are of the row-by-row differences, which cancel the noise that the models share."""
    shift = paired.overall(miss)
    overall = change(baseline.overall(miss), model.overall(miss), shift.low, shift.high, direction)

    ours, theirs = model.by_part, baseline.by_part
    present = np.flatnonzero(model.rows)
    is_large = ours.size[present].round() >= FEWEST_COMPARED_ROWS
    # One tiny group would leave every verdict open, so it counts only if it is evidently worst.
    compared = is_large | ~is_large.any()
    for means in ours, theirs:
        badness = means.take(present).times(direction)
        to_beat = badness.mean[is_large].max(initial=-np.inf)
        compared |= badness.bounds(miss / len(present))[0] > to_beat
    among = present[compared]

    first, second, gaps = (
        means.take(among).times(direction) for means in (ours, theirs, paired.by_part)
    )
    # A cluster can tie two groups together, and then their noise does not add in squares.
    add_noise = np.add if has_clusters else np.hypot
    rise = _largest_rise(first, second, gaps, miss / len(among), add_noise)
    fall = _largest_rise(second, first, gaps.times(-1), miss / len(among), add_noise)
    low, high = (-fall, rise) if direction > 0 else (-rise, fall)
    before, after = (
        Ranked(badness, miss).worst(keys, model.rows, among, direction)
        for badness in (second, first)
    )
    return Comparison(
        change(before, after, low, high, direction), overall, len(present) - len(among)
    )


def _largest_rise(
    new: Means, old: Means, gaps: Means, miss: float, add_noise: Callable[[Floats, Floats], Floats]
) -> float:
    """An upper bound on max(new) - max(old). `gaps` are the paired differences new - old.

    Whichever part is worst under `new`, the rise is at most its new mean minus any part's old one.
    Two are tried: the same part, paired, and the part whose old mean is most surely high.
    """
    old_low = old.bounds(miss)[0]
    rival = old_low.argmax()
    noise = add_noise(new.bounds(miss)[1] - new.mean, old.mean[rival] - old_low[rival])
    unpaired = new.mean - old.mean[rival] + noise
    unpaired[rival] = np.inf
    return float(np.minimum(gaps.bounds(miss)[1], unpaired).max())
