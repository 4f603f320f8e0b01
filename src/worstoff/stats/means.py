"""Weighted means by part, with intervals that hold for small and skewed samples."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincinv

from worstoff.arrays import Floats, Ints
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample


@dataclass(frozen=True)
class Means:
    """A mean for each part. It is NaN where the part is empty.

    Attributes
    ----------
    mean, variance : array
        The weighted mean, and its sampling variance.
    size : array
        The number of independent, equally weighted rows that the part is worth.
    limits : (float, float)
        The least and the greatest value that a row could take.
    """

    mean: Floats
    variance: Floats
    size: Floats
    limits: tuple[float, float]

    def take(self, parts: Ints) -> "Means":
        return replace(
            self, mean=self.mean[parts], variance=self.variance[parts], size=self.size[parts]
        )

    def times(self, sign: int) -> "Means":
        least, greatest = sorted(sign * limit for limit in self.limits)
        return replace(self, mean=sign * self.mean, limits=(least, greatest))

    def bounds(self, miss: float) -> tuple[Floats, Floats]:
        """Lower and upper bounds, each of which misses the true mean with chance `miss`.

        A bound adds one imagined row at the limit on its side, and takes a quantile of the
        Bayesian bootstrap of the mean, matched by a beta distribution. For values of 0 and 1
        this is exactly the Clopper-Pearson interval.
        """
        least, greatest = self.limits
        span = greatest - least
        if span == 0:
            return self.mean, self.mean
        mean = np.clip((self.mean - least) / span, 0, 1)
        variance = self.variance / span**2
        low = _lower_bound(mean, variance, self.size, miss)
        high = 1 - _lower_bound(1 - mean, variance, self.size, miss)
        return least + span * low, least + span * high


def _lower_bound(mean: Floats, variance: Floats, size: Floats, miss: float) -> Floats:
    """For values from 0 to 1, with the imagined row at 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        # Unequal weights can leave more variance than `size` rows within the limits could have.
        size = np.where(variance > 0, np.minimum(size, mean * (1 - mean) / variance), size)
        centre = size * mean / (size + 1)
        spread = size * (size * variance + mean**2) / (size + 1) - centre**2
        strength = centre * (1 - centre) * (size + 2) / spread - 1
        bound = _beta_quantiles(centre * strength, (1 - centre) * strength, miss)
    return np.minimum(np.nan_to_num(bound), mean)


def _beta_quantiles(first: Floats, second: Floats, chance: float) -> Floats:
    """Each is slow, and many groups' rates have the same counts, so each is found only once."""
    with np.errstate(invalid="ignore"):
        rounded = np.round(np.log(first), 10) + 1j * np.round(np.log(second), 10)
    _, some, back = np.unique(rounded, return_index=True, return_inverse=True)
    return betaincinv(first[some], second[some], chance)[back]


def means_by_part(
    values: Floats, parts: Partition | None, sample: Sample, limits: tuple[float, float]
) -> Means:
    """The rows of a cluster count as one unit in each part that they fall in. None is one part."""
    mass = sample.mass
    totals: Floats = mass * values
    if sample.clusters is not None:
        units = sample.clusters
        if parts is not None:
            units, parts = parts.units_of(units)
        mass, totals = units.sums(mass), units.sums(totals)

    def sums(each: Floats) -> Floats:
        return each.sum(keepdims=True) if parts is None else parts.sums(each)

    part_mass = sums(mass)
    with np.errstate(invalid="ignore"):
        mean = np.clip(sums(totals) / part_mass, *limits)
        expected: Floats = np.full(len(mass), mean[0]) if parts is None else mean[parts.codes]
        expected *= mass
        totals -= expected
        variance = sums(np.square(totals, out=totals)) / part_mass**2
        size = part_mass**2 / sums(np.square(mass, out=expected))
    return Means(mean, variance, size, limits)
