"""Each group's mean of a value, where groups are known only as probabilities.

Weighting the rows by their probabilities blurs the groups together, and so understates a gap.
Regressing on the probabilities credits the group with all that goes with them, such as living in a
poor district, and so overstates it. The truth usually lies between. Rows whose group is known
measure the first figure's bias directly.

References
----------
Chen, Kallus, Mao, Svacha and Udell (2019), Fairness under unawareness: assessing disparity when
protected class is unobserved. Elzayn et al. (2023), Estimating and implementing conventional
fairness metrics with probabilistic protected features.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from worstoff.arrays import Floats
from worstoff.audits.shards import Shard, Steps
from worstoff.data.group_probabilities import NOT_KNOWN
from worstoff.stats.contrasts import Bounded
from worstoff.stats.means import Limits, Means
from worstoff.stats.summaries import Span

OPPOSING = 0.25
"""Where a group's districts do well, its own members may not. So the range reaches beyond the
weighted figure on the worse side, by this share of that figure's distance from the regression's."""

Contrast = Callable[[Bounded, Bounded, Any], Bounded]


@dataclass(frozen=True)
class Measure:
    """`among` picks the rows that count. There is a last group for those with no probabilities."""

    values: Callable[[Shard], Any]
    among: Callable[[Shard], Any] | None = None
    is_rate: bool = True

    def rows(self, shard: Shard) -> tuple[Floats, list[Any]]:
        """The values, and the rows' mass in each group: by probability, and where the group is
        known also truly and by probability. Each matrix has a row for each group."""
        given, mass = shard.sample.group_probabilities, shard.sample.mass
        assert given is not None
        mass = mass if self.among is None else mass * self.among(shard)
        values, shares = np.asarray(self.values(shard), np.float64), memberships(shard)
        if given.known is None:
            return values, [shares * mass]
        truly = np.arange(len(shares))[:, None] == given.known
        return values, [shares * mass, truly * mass, shares * (mass * (given.known != NOT_KNOWN))]


def memberships(shard: Shard) -> Floats:
    """Groups by rows. A row with no probabilities is in its known group, or else in the last."""
    given = shard.sample.group_probabilities
    assert given is not None
    shares = np.vstack([given.matrix.T, np.zeros(len(shard))])
    bare = np.flatnonzero(shares.sum(axis=0) == 0)
    shares[NOT_KNOWN if given.known is None else given.known[bare], bare] = 1
    return shares


class Estimator(NamedTuple):
    """One way to estimate every group's mean. It is NaN where that way cannot."""

    mean: Floats
    covariance: Floats
    bounds: Callable[[float], tuple[Floats, Floats]]
    limits: Limits

    def bounded(self, alpha: float) -> Bounded:
        """Where there is no estimate, the bounds are the limits."""
        (low, high), (least, greatest) = self.bounds(alpha), self.limits
        ends = np.clip([np.fmax(low, least), np.fmin(high, greatest)], least, greatest)
        return Bounded(np.clip(self.mean, least, greatest), *ends)

    def against(self, contrast: Contrast, reference: int, alpha: float) -> Bounded:
        own, deviations = self.bounded(alpha), np.sqrt(self.covariance.diagonal())
        scale = np.maximum(deviations * deviations[reference], 1e-300)
        # A bound that is wider than the variance says is not shared with the reference.
        honest = np.clip(-ndtri(alpha) * deviations / np.fmax(np.max(own.margins, 0), 1e-300), 0, 1)
        correlation = np.clip(self.covariance[reference] / scale, -1, 1)
        correlation = np.minimum(correlation, correlation * honest * honest[reference])
        return contrast(own, own.take(reference), correlation)


class ProxyMeans(NamedTuple):
    """`reliability` is the share of each membership's variance that the probabilities explain.

    If any groups are known, `known` has the weighted mean corrected by those rows, and their own.
    """

    weighted: Estimator
    regression: Estimator
    known: list[Estimator]
    mass: Floats
    reliability: Floats


def proxy_means(measure: Measure) -> Steps[ProxyMeans]:
    """One pass for the means, and one for their covariances, from each row's influence."""
    masses, totals, gram, span = yield partial(_sums, measure)
    limits = (0.0, 1.0) if measure.is_rate else (span.least, span.greatest)
    with np.errstate(divide="ignore", invalid="ignore"):
        means, share = totals / masses, masses[0] / masses[0].sum()
        reliability = np.nan_to_num((gram.diagonal() / masses[0] - share) / (1 - share))
    scale = 1 / np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    inverse = scale * np.linalg.pinv(scale * gram * scale[:, None], 1e-10, True) * scale[:, None]
    slopes = inverse @ totals[0]
    corrected, shares = _corrected(means, measure.is_rate)
    fit = np.nan_to_num(means), np.where(masses > 0, masses, 1), inverse, slopes, shares
    covariances, squares, cubes = yield partial(_covariances, measure, *fit)

    def averaged(mean: Floats, at: int, covariance: Floats, heavier: Any = 1.0) -> Estimator:
        with np.errstate(divide="ignore", invalid="ignore"):
            size, imagined = masses[at] ** 2 / squares[at], cubes[at] / squares[at] / masses[at]
        found = Means(mean, covariance.diagonal(), size, limits, imagined=imagined * heavier)
        return Estimator(mean, covariance, found.bounds, limits)

    # Probabilities that are alike in every row, or in two columns, cannot tell those groups apart.
    slopes = np.where(np.abs((inverse @ gram).diagonal() - 1) < 1e-6, slopes, np.nan)
    deviations = np.sqrt(covariances[1].diagonal())

    def normal(alpha: float) -> tuple[Floats, Floats]:
        return slopes + ndtri(alpha) * deviations, slopes - ndtri(alpha) * deviations

    weighted = averaged(means[0], 0, covariances[0])
    regression = Estimator(slopes, covariances[1], normal, limits)
    known = []
    if corrected is not None:
        # Where few rows with one decision are known, one more of those would count for many.
        with np.errstate(divide="ignore", invalid="ignore"):
            heavier = np.fmax(means[0] / means[2], (1 - means[0]) / (1 - means[2]))
        known.append(averaged(corrected, 1, covariances[2], heavier if measure.is_rate else 1.0))
        known.append(averaged(means[1], 1, covariances[3]))
    return ProxyMeans(weighted, regression, known, masses[0], reliability)


def _sums(measure: Measure, shard: Shard) -> tuple[Any, ...]:
    values, masses = measure.rows(shard)
    totals = np.array([(each.sum(axis=1), each @ values) for each in masses])
    return totals[:, 0], totals[:, 1], masses[0] @ memberships(shard).T, Span.of(values)


def _corrected(means: Floats, is_rate: bool) -> tuple[Floats | None, Floats]:
    """The weighted mean less the bias that it has in the known rows, and its slope in each mean.

    A rate is corrected in log odds, so it holds where the decision sways whose group is recorded.
    """
    if len(means) == 1:
        return None, means
    signs = np.array([[1.0], [1.0], [-1.0]])
    if not is_rate:
        return (signs * means).sum(axis=0), signs * np.ones_like(means)
    with np.errstate(divide="ignore", invalid="ignore"):
        favored, others = (each[0] * each[1] / each[2] for each in (means, 1 - means))
        rate = favored / (favored + others)
        slopes = signs * rate * (1 - rate) / (means * (1 - means))
    return rate, np.nan_to_num(slopes, nan=0, posinf=0, neginf=0)


def _covariances(
    measure: Measure,
    means: Floats,
    totals: Floats,
    inverse: Floats,
    slopes: Floats,
    shares: Floats,
    shard: Shard,
) -> tuple[Any, ...]:
    values, masses = measure.rows(shard)
    errors = [
        each * (values - means[at, :, None]) / totals[at, :, None] for at, each in enumerate(masses)
    ]
    influences: list[Any] = [
        errors[0],
        inverse @ (masses[0] * (values - slopes @ memberships(shard))),
    ]
    if len(masses) > 1:
        influences += [np.einsum("eg,egr->gr", shares, errors), errors[1]]
    if (clusters := shard.sample.clusters) is not None:
        influences, masses = (
            [np.array([*map(clusters.sums, each)]) for each in both]
            for both in (influences, masses)
        )
    squares = [np.square(each) for each in masses[:2]]
    return (
        np.array([each @ each.T for each in influences]),
        np.array([each.sum(axis=1) for each in squares]),
        np.array([np.einsum("gr,gr->g", *pair) for pair in zip(squares, masses, strict=False)]),
    )


@np.errstate(invalid="ignore")
def proxy_range(
    found: ProxyMeans, figure: Callable[[Estimator], Bounded], direction: int, limits: Limits
) -> tuple[Bounded, dict[str, Floats]]:
    """The range of a figure, and each estimate of it. `direction` is the worse way."""
    weighted, regression = figure(found.weighted), figure(found.regression)
    details = {"weighted": weighted.estimate, "regression": regression.estimate}
    other = np.where(np.isfinite(regression.estimate), regression.estimate, weighted.estimate)
    # A regression that overshoots every possible rate is the surest sign of opposing effects.
    unclipped = figure(found.regression._replace(limits=(found.regression.limits[0], np.inf)))
    opposing = OPPOSING * np.maximum(direction * (weighted.estimate - unclipped.estimate), 0)
    low = np.minimum(weighted.low - (opposing if direction < 0 else 0), regression.low)
    high = np.maximum(weighted.high + (opposing if direction > 0 else 0), regression.high)
    low, high = np.fmax(low, limits[0]), np.fmin(high, limits[1])
    whole = Bounded(np.clip((weighted.estimate + other) / 2, low, high), low, high)
    if not found.known:
        return whole, details
    # One holds if the decision sways who states their group, and the other if the group does.
    corrected, own = map(figure, found.known)
    known = Bounded(
        corrected.estimate, np.minimum(corrected.low, own.low), np.maximum(corrected.high, own.high)
    )
    return _narrowed(whole, known), details | {"known": known.estimate}


def _narrowed(whole: Bounded, known: Bounded) -> Bounded:
    """The known rows' interval takes the range's place if it is narrower, or refutes the range."""
    refutes = (known.low > whole.high) | (known.high < whole.low)
    is_narrower = known.high - known.low <= whole.high - whole.low
    # Otherwise it trims the range. Moved inside first, it cannot leave a sliver by chance.
    centre, (below, above) = np.clip(known.estimate, whole.low, whole.high), known.margins
    low, high = np.fmax(whole.low, centre - below), np.fmin(whole.high, centre + above)
    trimmed = np.clip(whole.estimate, low, high), low, high
    found = np.where(refutes | is_narrower, known, trimmed)
    return Bounded(*np.where(np.isfinite(known.estimate), found, whole))
