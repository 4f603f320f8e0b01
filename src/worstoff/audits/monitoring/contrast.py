"""The test of whether a rate is higher in a window of periods than before it.

It is Fisher's one-sided test, by the double saddlepoint approximation, which also takes the
fractional counts that weights and clusters leave. The p-value is the mid-p-value, which counts half
the chance of the table that was seen. So the test uses about its whole level, where the exact one
leaves some unused.

References
----------
Skovgaard (1987), Saddlepoint expansions for conditional distributions. Mantel and Haenszel (1959),
Statistical aspects of the analysis of data from retrospective studies of disease.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, xlogy

from worstoff.arrays import Flags, Floats, Ints, renumber
from worstoff.data.sample import Sample

SCREEN = 1.0
"""A rise of fewer standard errors than this gets the p-value 1, which spares most of the work."""


class Contrast(NamedTuple):
    """Arrays of one shape: two rates, and the effective numbers of rows behind them."""

    before: Floats
    after: Floats
    n_before: Floats
    n_after: Floats

    def take(self, index: Any) -> "Contrast":
        return Contrast(*(each[index] for each in self))

    @property
    def information(self) -> Floats:
        """The variance of the difference is that of one row, over this."""
        return self.n_before * self.n_after / np.maximum(self.n_before + self.n_after, 1e-300)

    @property
    def level(self) -> Floats:
        """The rate of both sides together."""
        total = self.before * self.n_before + self.after * self.n_after
        return total / np.maximum(self.n_before + self.n_after, 1e-300)

    @property
    def z(self) -> Floats:
        variance = np.maximum(self.level * (1 - self.level), 1e-12)
        return (self.after - self.before) * np.sqrt(self.information / variance)

    def deflated(self, design_effect: Floats | float) -> "Contrast":
        sizes = self.n_before / design_effect, self.n_after / design_effect
        return Contrast(self.before, self.after, *sizes)

    def pooled(self, among: Flags | bool = True) -> "Contrast":
        """Over the groups on axis 1. Both sides weigh them alike, so their mix cannot matter."""
        weights = self.information * among
        total = weights.sum(axis=1, keepdims=True)
        rates = ((weights * each).sum(axis=1, keepdims=True) for each in self[:2])
        sizes = ((among * each).sum(axis=1, keepdims=True) for each in self[2:])
        whole = Contrast(*(each / np.maximum(total, 1e-300) for each in rates), *sizes)
        scale = total / np.maximum(whole.information, 1e-300)
        return whole._replace(n_before=whole.n_before * scale, n_after=whole.n_after * scale)

    def p_values(self) -> Floats:
        # Half a row moves back, as a correction for continuity.
        before = self.before + 0.5 / np.maximum(self.n_before, 1e-6)
        after = self.after - 0.5 / np.maximum(self.n_after, 1e-6)
        corrected = self._replace(before=before, after=after)
        is_high = (after > before) & (corrected.z > SCREEN)
        found = np.ones(is_high.shape)
        found[is_high] = _upper_tail(corrected.take(is_high))
        return found


def median_group(values: Floats, among: Flags) -> Floats:
    """Over axis 1, or 0 if there is none."""
    ordered, count = np.sort(np.where(among, values, np.inf), axis=1), among.sum(axis=1)[:, None]
    return np.where(count, np.take_along_axis(ordered, count // 2, axis=1), 0)


def _upper_tail(table: Contrast) -> Floats:
    level = table.level
    deviance, information = np.zeros_like(level), np.ones_like(level)
    for rate, size in (table.before, table.n_before), (table.after, table.n_after):
        deviance += (
            2 * size * (xlogy(rate, rate / level) + xlogy(1 - rate, (1 - rate) / (1 - level)))
        )
        information *= size * rate * (1 - rate)
    information /= (table.n_before + table.n_after) * level * (1 - level)
    log_odds = np.log(table.after * (1 - table.before) / (table.before * (1 - table.after)))
    root, wald = np.sqrt(deviance), 2 * np.sinh(log_odds / 2) * np.sqrt(information)
    # Each further row shrinks the tail by the odds ratio, and the mid-p-value is halfway there.
    return ndtr(-root - np.log(wald / root) / root) * (1 + np.exp(-log_odds)) / 2


def design_effect(
    sample: Sample, rows: Ints, strata: Ints, in_window: Flags, values: Floats, information: Floats
) -> float:
    """How much noisier the contrast of these rows is than each stratum's `information` allows for.

    It is a sandwich estimate that follows each cluster through the periods, and is at least 1.
    """
    mass, sides, size = sample.mass[rows], 2 * strata + in_window, 2 * len(information)
    side_mass, side_squares, side_rows = (
        np.bincount(sides, w, size) for w in (mass, mass**2, None)
    )
    means = np.bincount(strata, mass * values) / side_mass.reshape(-1, 2).sum(axis=1)
    signs = np.outer(information, [-1, 1]).ravel()
    terms = (signs / side_mass)[sides] * (values - means[strata])
    allowed_for = 1 / information / (side_squares / side_mass**2).reshape(-1, 2).sum(axis=1)
    assumed = np.square(terms) @ (np.repeat(allowed_for, 2) * side_squares / side_rows)[sides]
    terms *= mass
    if sample.clusters is not None:
        terms = np.bincount(renumber(sample.clusters.codes[rows], len(sample.clusters))[0], terms)
    return max(1.0, float(terms @ terms / max(assumed, 1e-300)))
