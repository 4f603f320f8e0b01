"""Ratios and differences of two estimates, and Fisher's exact test of two rates.

An interval for a contrast is put together from the two estimates' own intervals, so it keeps their
skew and holds in small groups: the method of variance estimates recovery (MOVER).

References
----------
Donner and Zou (2012), Closed-form confidence intervals for functions of the normal mean and
standard deviation.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from worstoff.arrays import Floats
from worstoff.stats.means import Means

TAIL_DEVIATIONS, MOST_TERMS = 9, 2**20


class Bounded(NamedTuple):
    """Estimates with their confidence bounds."""

    estimate: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, means: Means, alpha: float) -> "Bounded":
        return cls(means.mean, *means.bounds(alpha))

    def take(self, parts: Any) -> "Bounded":
        return Bounded(*(each[parts] for each in self))

    def times(self, factor: Any) -> "Bounded":
        """No factor may be negative."""
        return Bounded(*(each * factor for each in self))

    def negated(self) -> "Bounded":
        return Bounded(0 - self.estimate, -self.high, -self.low)  # Not -0.

    @property
    def margins(self) -> tuple[Floats, Floats]:
        return self.estimate - self.low, self.high - self.estimate


def difference(first: Bounded, second: Bounded, correlation: Any = 0.0) -> Bounded:
    below, above = (
        np.sqrt(np.maximum(ours**2 + theirs**2 - 2 * correlation * ours * theirs, 0))
        for ours, theirs in zip(first.margins, second.margins[::-1], strict=True)
    )
    gap = first.estimate - second.estimate
    return Bounded(gap, gap - below, gap + above)


def ratio(top: Bounded, bottom: Bounded, correlation: Any = 0.0) -> Bounded:
    """Neither may be negative. Its bounds are where those of `top - ratio * bottom` reach 0."""

    def roots(ours: Floats, theirs: Floats) -> tuple[Floats, Floats]:
        square, constant = bottom.estimate**2 - theirs**2, top.estimate**2 - ours**2
        middle = top.estimate * bottom.estimate - correlation * ours * theirs
        far = middle + np.sqrt(np.maximum(middle**2 - square * constant, 0))
        return np.fmax(constant / far, 0), np.where(square > 0, far / square, np.inf)

    with np.errstate(divide="ignore", invalid="ignore"):
        low, _ = roots(top.margins[0], bottom.margins[1])
        _, high = roots(top.margins[1], bottom.margins[0])
        return Bounded(top.estimate / bottom.estimate, low, high)


def fisher_exact(hits: Floats, rows: Floats, other_hits: Any, other_rows: Any) -> Floats:
    """Two-sided p-values, as `scipy.stats.fisher_exact` gives, which takes one table at a time."""
    counts = np.array(np.broadcast_arrays(hits, rows, other_hits, other_rows), np.float64)
    # Many small groups have the same counts, so each table is worked out only once.
    order = np.lexsort(counts)
    is_new = np.append(True, np.diff(counts[:, order]).any(axis=0))[: len(order)]
    found = np.empty(len(order))
    found[order] = _two_sided(*counts[:, order[is_new]])[is_new.cumsum() - 1]
    return found


def _two_sided(hits: Floats, rows: Floats, other_hits: Floats, other_rows: Floats) -> Floats:
    """The probability of every count that is no likelier than the one seen."""
    all_hits, total = hits + other_hits, rows + other_rows

    def log_probability(count: Floats) -> Floats:
        """It is minus infinity for a count that the margins rule out."""
        ways = _log_choose(rows, count) + _log_choose(other_rows, all_hits - count)
        return ways - _log_choose(total, all_hits)

    mode = np.floor((rows + 1) * (all_hits + 1) / (total + 2))
    seen, side = log_probability(hits) + 1e-7, np.where(hits < mode, -1, 1)
    near, far = mode, mode - side * (rows + 1)
    while (np.abs(far - near) > 1).any():  # Bisect for where the opposite tail starts.
        middle = near + np.trunc((far - near) / 2)
        is_likelier = (log_probability(middle) > seen) | (middle == near)
        near, far = np.where(is_likelier, middle, near), np.where(is_likelier, far, middle)

    # A tail upwards is the other group's tail downwards.
    found = np.zeros(len(hits))
    for start, way in (hits, side), (far, -side):
        ours, theirs = (start, rows, other_rows), (all_hits - start, other_rows, rows)
        first, own, others = np.where(way < 0, ours, theirs)
        found += np.exp(log_probability(start)) * _lower_tail(first, own, others, all_hits)
    return np.where(log_probability(mode) > seen, np.minimum(found, 1), 1.0)


def _lower_tail(start: Floats, rows: Floats, other_rows: Floats, all_hits: Floats) -> Floats:
    """The probability of `start` hits or fewer, over that of `start` itself."""
    # A tail is spent within a few standard deviations, so tables are summed by its length.
    share = all_hits / np.maximum(rows + other_rows, 1)
    deviation = np.sqrt(np.minimum(rows, other_rows) * share * (1 - share))
    lengths, found = 2 ** np.ceil(np.log2(TAIL_DEVIATIONS * deviation + 16)), np.ones(len(start))
    for length in np.unique(lengths):
        alike = np.flatnonzero(lengths == length)
        for at in np.array_split(alike, 1 + int(len(alike) * length) // MOST_TERMS):
            count = start[at] - np.arange(length)[:, None]
            others = all_hits[at] - count
            steps = np.maximum(count, 0) * np.maximum(other_rows[at] - others, 0)
            found[at] += np.cumprod(steps / ((rows[at] - count + 1) * (others + 1)), axis=0).sum(
                axis=0
            )
    return found


def _log_choose(total: Floats, some: Floats) -> Floats:
    return gammaln(total + 1) - gammaln(some + 1) - gammaln(total - some + 1)
