"""Weighted means by part, with intervals that hold for small and skewed samples."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from worstoff.arrays import Floats, Ints
from worstoff.data.partition import Partition, renumber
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
        return Means(self.mean[parts], self.variance[parts], self.size[parts], self.limits)

    def times(self, sign: int) -> "Means":
        least, greatest = sorted(sign * limit for limit in self.limits)
        return Means(sign * self.mean, self.variance, self.size, (least, greatest))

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
        bound = betaincinv(centre * strength, (1 - centre) * strength, miss)
    return np.minimum(np.nan_to_num(bound), mean)


def means_by_part(
    values: Floats, parts: Partition, sample: Sample, limits: tuple[float, float]
) -> Means:
    """The rows of a cluster count as one unit in each part that they fall in."""
    mass, totals = sample.mass, sample.mass * values
    if sample.clusters is not None:
        n_clusters = len(sample.clusters)
        pairs = parts.codes * n_clusters + sample.clusters.codes
        unit_of_row, units = renumber(pairs, len(parts) * n_clusters)
        mass, totals = (np.bincount(unit_of_row, each).astype(float) for each in (mass, totals))
        parts = Partition(units // n_clusters, parts.keys, parts.names)
    part_mass = parts.sums(mass)
    with np.errstate(invalid="ignore"):
        mean = np.clip(parts.sums(totals) / part_mass, *limits)
        variance = parts.sums(np.square(totals - mass * mean[parts.codes])) / part_mass**2
        size = part_mass**2 / parts.sums(mass * mass)
    return Means(mean, variance, size, limits)
