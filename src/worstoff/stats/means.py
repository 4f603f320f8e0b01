"""Weighted means by part, with confidence intervals that hold for small and skewed samples.

References
----------
Clopper and Pearson (1934), The use of confidence or fiducial limits illustrated in the case of the
binomial. Rubin (1981), The Bayesian bootstrap.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.special import betaincinv

from worstoff.arrays import Floats, Ints
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample

FEW_QUANTILES = 32

Limits = tuple[Any, Any]


@dataclass(frozen=True)
class Means:
    """A weighted mean for each part. It is NaN where the part is empty.

    A side whose limit is infinite gets no confidence bound. `imagined` is the share of each part
    that the imagined row of `bounds` stands for, if that is not 1 / size.
    """

    mean: Floats
    variance: Floats  # The mean's sampling variance.
    size: Floats  # The effective sample size: so many independent, equally weighted rows.
    limits: Limits  # The least and the greatest value that a row could take: in all parts, or each.
    imagined: Floats | None = field(default=None, kw_only=True)
    rounding: float = field(default=0.0, kw_only=True)  # How far a mean may be from the exact one.

    def take(self, parts: Ints) -> Self:
        def own(value: Any) -> Any:
            """An array has a row for each part. Anything else is the same for all."""
            return value[parts] if isinstance(value, np.ndarray) else value

        taken = {name: own(each) for name, each in vars(self).items()}
        taken["limits"] = tuple(map(own, self.limits))
        return replace(self, **taken)

    def times(self, sign: int) -> Self:
        least, greatest = self.limits
        return self if sign > 0 else replace(self, mean=-self.mean, limits=(-greatest, -least))

    def bounds(self, alpha: float) -> tuple[Floats, Floats]:
        """Lower and upper confidence bounds, each of which fails with probability `alpha`.

        A bound adds one imagined row at the limit on its side, and takes a quantile of the
        Bayesian bootstrap of the mean, matched by a beta distribution. For values of 0 and 1
        this is exactly the Clopper-Pearson interval.
        """
        # The far limit hardly moves a bound, so any distant one can stand for an infinite one.
        far = 1e3 * (np.abs(self.mean) + np.sqrt(self.variance * self.size)) + 1e-300
        has_low, has_high = map(np.isfinite, self.limits)
        least = np.where(has_low, self.limits[0], self.mean - far)
        span = np.where(has_high, self.limits[1], self.mean + far) - least
        unit = np.where(span > 0, span, 1)
        mean = np.clip((self.mean - least) / unit, 0, 1)
        both = np.stack([mean, 1 - mean])
        size = self.size if self.imagined is None else 1 / self.imagined
        low, below_top = _lower_bound(both, self.variance / unit / unit, size, alpha)
        return (
            np.where(has_low, least + span * low, -np.inf),
            np.where(has_high, least + span * (1 - below_top), np.inf),
        )

    def of_the_others(self, mass: Floats) -> Self:
        """For each of two or more parts, the mean of all the other parts, by their `mass`."""
        squares = mass**2 / self.size
        total, weight, within = map(_sums_of_others, (mass, squares, mass**2 * self.variance))
        mean = _sums_of_others(mass * self.mean) / total
        first, second = (_sums_of_others(squares * self.mean**power) for power in (1, 2))
        between = second - 2 * mean * first + mean**2 * weight
        noise = within + between * (between > 1e-12 * second)  # Equal means leave rounding.
        imagined = None
        if self.imagined is not None:
            imagined = _sums_of_others(squares * mass * self.imagined) / weight / total
        variance, size = noise / total**2, total**2 / weight
        return replace(self, mean=mean, variance=variance, size=size, imagined=imagined)


def _sums_of_others(values: Floats) -> Floats:
    """Taking each from the total would lose the others where it is far the largest."""
    before, after = (np.append(0, np.cumsum(each[:-1])) for each in (values, values[::-1]))
    return before + after[::-1]


def _lower_bound(mean: Floats, variance: Floats, size: Floats, alpha: float) -> Floats:
    """For values from 0 to 1, with the imagined row at 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        # Unequal weights can leave more variance than `size` rows within the limits could have.
        varies = variance > 1e-24  # Equal values leave rounding.
        size = np.where(varies, np.minimum(size, mean * (1 - mean) / variance), size)
        centre = size * mean / (size + 1)
        spread = size * (size * variance + mean**2) / (size + 1) - centre**2
        strength = centre * (1 - centre) * (size + 2) / spread - 1
        bound = _beta_quantiles(centre * strength, (1 - centre) * strength, alpha)
    return np.minimum(np.fmax(bound, 0), mean)


def _beta_quantiles(first: Floats, second: Floats, alpha: float) -> Floats:
    """Each is slow, and many groups' rates have the same counts, so each is found only once."""
    if first.size < FEW_QUANTILES:
        return betaincinv(first, second, alpha)
    with np.errstate(invalid="ignore"):
        rounded = np.round(np.log(first), 10) + 1j * np.round(np.log(second), 10)
    _, some, back = np.unique(rounded, return_index=True, return_inverse=True)
    return betaincinv(first.flat[some], second.flat[some], alpha)[back]


@dataclass(frozen=True)
class Moments:
    """What `Means` are made from. Those of different units add up, with no loss of precision.

    Masses are summed over each part's units. A unit's error is its total, less its mass times its
    part's mean.
    """

    mass: Floats
    squared_mass: Floats
    cubed_mass: Floats
    mean: Floats  # It is 0 where the part is empty.
    squared_error: Floats  # The sum of the errors squared.
    weighted_error: Floats  # The sum of the errors times the masses.

    def __add__(self, other: "Moments") -> "Moments":
        both = map(np.stack, zip(vars(self).values(), vars(other).values(), strict=True))
        return Moments(*both)._pooled(_sum_of_rows, slice(None))

    def as_one_part(self) -> "Moments":
        """No unit may have rows in two parts."""
        return Moments(*(each[:, None] for each in vars(self).values()))._pooled(
            _sum_of_rows, slice(None)
        )

    def pooled_by(self, wider: Partition) -> "Moments":
        """`wider` has a row for each part. No unit may have rows in two of those."""
        return self._pooled(wider.sums, wider.codes)

    def means(self, limits: Limits, unseen_mass: float = 0.0) -> Means:
        """`unseen_mass` is that of a row which any part may have missed."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return Means(
                np.where(self.mass > 0, np.clip(self.mean, *limits), np.nan),
                np.maximum(self.squared_error, 0) / self.mass**2,
                self.mass**2 / self.squared_mass,
                limits,
                # It is as heavy as the units that the noise comes from.
                imagined=np.maximum(self.cubed_mass / self.squared_mass, unseen_mass) / self.mass,
            )

    def _pooled(self, total: Callable[[Floats], Floats], places: Ints | slice) -> "Moments":
        """`places` says where `total` puts each part."""
        mass = total(self.mass)
        mean = total(self.mass * self.mean) / np.where(mass > 0, mass, 1)
        shift = self.mean - mean[places]
        weighted = self.weighted_error + shift * self.squared_mass
        squared = self.squared_error + shift * (self.weighted_error + weighted)
        squares, cubes = total(self.squared_mass), total(self.cubed_mass)
        return Moments(mass, squares, cubes, mean, total(squared), total(weighted))


def _sum_of_rows(values: Floats) -> Floats:
    return values.sum(axis=0)


class Units:
    """The rows of a cluster count as one unit in each part that they fall in. None is one part."""

    def __init__(self, parts: Partition | None, sample: Sample) -> None:
        self.row_mass, self.clusters, self.parts = sample.mass, sample.clusters, parts
        if self.clusters is not None and parts is not None:
            self.clusters, self.parts = parts.units_of(self.clusters)
        self.mass = sample.mass if self.clusters is None else self.clusters.sums(sample.mass)
        squares = self.mass * self.mass
        self.by_part = [self._sums(each) for each in (self.mass, squares, squares * self.mass)]

    def moments(self, values: Floats) -> Moments:
        mass, squares, cubes = self.by_part
        totals: Floats = self.row_mass * values
        if self.clusters is not None:
            totals = self.clusters.sums(totals)
        mean = self._sums(totals) / np.where(mass > 0, mass, 1)
        scratch = np.full(len(totals), mean[0]) if self.parts is None else mean[self.parts.codes]
        scratch *= self.mass
        errors = np.subtract(totals, scratch, out=totals)
        weighted = self._sums(np.multiply(errors, self.mass, out=scratch))
        squared = self._sums(np.square(errors, out=scratch))
        return Moments(mass, squares, cubes, mean, squared, weighted)

    def _sums(self, values: Floats) -> Floats:
        return values.sum(keepdims=True) if self.parts is None else self.parts.sums(values)
