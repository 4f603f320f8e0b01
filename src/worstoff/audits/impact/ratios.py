"""One table of known groups, each set against the reference."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from worstoff.arrays import Flags, Floats, Ints
from worstoff.audits.estimates import WorstGroup
from worstoff.audits.groups.breakdown import FEWEST_ROWS, Breakdown, break_down
from worstoff.audits.groups.group_means import GroupMeans
from worstoff.audits.impact.divisions import Division
from worstoff.audits.impact.rates import Rates
from worstoff.audits.impact.tables import (
    IMPACT_METRICS,
    NO_PAIR,
    NOBODY_FAVORED,
    SMALLEST_CATEGORY,
    UNKNOWN,
    GroupFigures,
    no_worst_group,
)
from worstoff.audits.metrics.parity import Disparity, disparities_in
from worstoff.data.sample import public_key
from worstoff.stats.contrasts import Bounded, difference, fisher_exact, ratio
from worstoff.stats.means import Means


@dataclass(frozen=True)
class ComparedGroups:
    """Which groups take part, and which is the reference.

    Under a preset, `is_literal`: small categories are left out, and no rate is shrunk.
    """

    division: Division
    rates: Rates
    whole: Means
    alpha: float
    is_literal: bool

    @cached_property
    def too_small(self) -> Flags:
        known = self.rates.rows * ~self.division.unknown
        return (known > 0) & (known < SMALLEST_CATEGORY * known.sum()) & self.is_literal

    @cached_property
    def among(self) -> Ints:
        return np.flatnonzero(~self.division.unknown & ~self.too_small)

    @cached_property
    def breakdown(self) -> Breakdown:
        """Of the favourable rate. Groups that take no part have no rows in it."""
        rates, rows = self.rates, np.zeros_like(self.rates.rows)
        rows[self.among] = rates.rows[self.among]
        means = GroupMeans(rates.rate, self.whole, rows, rates.mass, rates.rate.limits)
        return break_down(IMPACT_METRICS["favorable_rate"], means, self.division.parts, self.alpha)

    @cached_property
    def rate(self) -> Bounded:
        """Of every group, whether or not it takes part."""
        return Bounded.of(self.rates.rate, self.alpha)

    @cached_property
    def judged(self) -> Floats:
        """The observed rates. Among very many groups, tiny ones' are luck, and are shrunk."""
        rates = self.breakdown
        return np.where((rates.rows >= FEWEST_ROWS) | self.is_literal, rates.estimate, rates.judged)

    def judged_if(self, flagged: Flags) -> Floats:
        """A group whose own rows prove a gap is not excused by the others."""
        return np.where(flagged, np.fmin(self.judged, self.breakdown.estimate), self.judged)

    @cached_property
    def candidates(self) -> Ints:
        """The groups that could be the reference."""
        fits = self.division.may_be_reference
        return self.among if fits is None else self.among[fits[self.among]]

    @cached_property
    def reference(self) -> int | None:
        """The highest rate among the candidates, and of equals the largest group."""
        among = self.candidates
        if len(self.among) < 2 or not len(among):
            return None
        return int(among[np.lexsort((self.rates.rows[among], self.judged[among]))[-1]])

    @property
    def is_reference_named(self) -> bool:
        return self.division.may_be_reference is not None and len(self.candidates) == 1

    @property
    def parity(self) -> dict[str, Disparity]:
        return disparities_in("demographic_parity", [self.breakdown], is_positive=True)

    @property
    def n_comparisons(self) -> float:
        """Any candidate could have come out as the reference, so every such pair counts."""
        k = len(self.candidates)
        return k * (len(self.among) - k) + k * (k - 1) / 2

    def against_reference(
        self, contrast: Callable[..., Bounded], correlation: Any, means: Means | None = None
    ) -> Bounded:
        """Of the rates, unless other `means` are given.

        The reference may be the luckiest of several, so its lower bound allows for them all.
        """
        own = self.rate if means is None else Bounded.of(means, self.alpha)
        reference, n_others = np.array([self.reference]), max(len(self.candidates) - 1, 1)
        low, _ = (means or self.rates.rate).take(reference).bounds(self.alpha / n_others)
        return contrast(own, own.take(reference)._replace(low=low), correlation)

    def figures(self, name: str, found: Bounded | str, own: float, **more: Any) -> GroupFigures:
        """`found` may be a reason why there are none. `own` is the reference's, against itself."""
        size = len(self.rates.rows)
        reasons = np.full(size, found if isinstance(found, str) else None, object)
        reasons[self.too_small] = f"it has under {SMALLEST_CATEGORY:.0%} of the people"
        reasons[self.division.unknown] = UNKNOWN
        values = np.full((3, size), np.nan)
        if not isinstance(found, str):
            values[:, self.among] = found.take(self.among)
            values[:, self.reference] = own
        return GroupFigures(IMPACT_METRICS[name], values[0], values[1], values[2], reasons, **more)

    def lowest(self, figures: GroupFigures, joint_high: Floats, low: float = np.inf) -> WorstGroup:
        """Of a ratio. The truly lowest is above its own lower bound, and below every joint one."""
        others = self.among[self.among != self.reference]
        others = others[~np.isnan(figures.estimate[others])]
        if not len(others):
            return no_worst_group(figures.reasons[self.among[0]] if len(self.among) else NO_PAIR)
        at = others[np.argmin(figures.for_limits[others])]
        high = joint_high[others].min()
        return WorstGroup(
            public_key(self.division.parts.keys[at]),
            float(figures.for_limits[at]),
            float(min(figures.low[others].min(), low)),
            float(min(high, 1) if self.division.may_be_reference is None else high),
            observed=float(figures.estimate[at]),
            rows=int(self.rates.rows[at]),
            stands_out=bool(figures.details["flagged"].any()),
        )


def rate_figures(groups: ComparedGroups) -> tuple[GroupFigures, WorstGroup]:
    """Every group has a rate, but a limit is only on those that take part."""
    found = groups.rate
    reasons = np.full(len(found.estimate), None, object)
    figures = GroupFigures(IMPACT_METRICS["favorable_rate"], *found, reasons, judged=groups.judged)
    worst = groups.breakdown.worst
    if len(groups.among):
        at = groups.among[np.argmin(groups.judged[groups.among])]
        named: dict[str, Any] = {
            "group": public_key(groups.division.parts.keys[at]),
            "rows": int(groups.rates.rows[at]),
        }
        worst = replace(
            worst, estimate=float(groups.judged[at]), observed=float(found.estimate[at]), **named
        )
    return figures, worst


def impact_ratios(
    groups: ComparedGroups, correlation: Any, n_comparisons: float, is_plain: bool
) -> tuple[GroupFigures, WorstGroup]:
    """`n_comparisons` counts those of all tables, which share one family-wise error rate."""
    rate, reference, alpha = groups.rates.rate, groups.reference, groups.alpha
    p_values, flagged = np.full(len(rate.mean), np.nan), np.zeros(len(rate.mean), bool)
    details: dict[str, Any] = {"p_value": p_values, "flagged": flagged}
    if reference is None or not rate.mean[reference] > 0:
        reason = NO_PAIR if reference is None else NOBODY_FAVORED
        return groups.figures("impact_ratio", reason, 1, details=details), no_worst_group(reason)

    others = groups.among[groups.among != reference]
    hits, rows = np.array([groups.rates.favorable_rows, groups.rates.rows], np.float64)
    if not is_plain:
        hits, rows = _effective_counts(rate, 1 - np.min(correlation))
    p_values[others] = fisher_exact(hits[others], rows[others], hits[reference], rows[reference])
    flagged[:] = (p_values <= 2 * alpha / n_comparisons) & (rate.mean < rate.mean[reference])
    found = groups.against_reference(ratio, correlation)
    judged = groups.judged_if(flagged) / groups.judged[reference]
    figures = groups.figures("impact_ratio", found, 1, details=details, judged=judged)

    joint = Bounded.of(rate, alpha / groups.n_comparisons)
    joint_high = ratio(joint, joint.take(reference), correlation).high
    # Another candidate may truly have the highest rate.
    own = groups.rate
    rival = groups.candidates[np.argmax(own.high[groups.candidates])]
    lows = ratio(own, own.take(rival), np.min(correlation)).low[groups.among[groups.among != rival]]
    return figures, groups.lowest(figures, joint_high, lows.min())


def _effective_counts(rate: Means, inflation: float) -> tuple[Floats, Floats]:
    """So many independent rows of equal weight would be as noisy (Rao and Scott, 1992)."""
    with np.errstate(divide="ignore", invalid="ignore"):
        rows = np.fmin(rate.size, rate.mean * (1 - rate.mean) / rate.variance)
    if rate.imagined is not None:
        rows = np.where(rate.variance > 1e-24, rows, np.minimum(rows, 1 / rate.imagined))
    rows = np.floor(rows / inflation + 1e-6)
    return np.round(rate.mean * rows), rows


def shortfalls(groups: ComparedGroups, correlation: Any, n_rows: int) -> GroupFigures:
    """In people. Weights are scaled to a mean of 1."""
    if groups.reference is None:
        return groups.figures("shortfall", NO_PAIR, 0)
    gap = groups.against_reference(difference, correlation)
    return groups.figures("shortfall", gap.negated().times(groups.rates.mass * n_rows), 0)


def pooled_variances(
    means: Floats, squares: Floats, mass: Floats, rows: Any, reference: int
) -> tuple[Floats, Floats]:
    """Of each group with the reference, NaN if it is 0; and that group's share of the two.

    `means` and `squares` are the mean and mean square of the scores, about one centre.
    """
    spread = squares - np.square(means)
    spread *= spread > 1e-12 * squares  # Equal scores leave rounding.
    share, both = mass / (mass + mass[reference]), rows + rows[reference]
    pooled = (share * spread + (1 - share) * spread[reference]) * both
    return np.where((pooled > 0) & (both > 2), pooled, np.nan) / np.maximum(both - 2, 1e-9), share


def mean_differences(groups: ComparedGroups, correlation: Any) -> GroupFigures:
    """Cohen's d. Its interval allows for the noise in the pooled deviation too."""
    rates, reference, name = groups.rates, groups.reference, "standardized_mean_difference"
    assert rates.score is not None
    assert rates.squares is not None
    if reference is None:
        return groups.figures(name, NO_PAIR, 0)
    pooled, share = pooled_variances(
        rates.score.mean - rates.centre, rates.squares.mean, rates.mass, rates.rows, reference
    )
    noise = share**2 * rates.squares.variance + (1 - share) ** 2 * rates.squares.variance[reference]
    gap = groups.against_reference(difference, correlation, rates.score)
    found = gap.times(pooled**-0.5)
    margin = ndtri(groups.alpha) * found.estimate * np.sqrt(noise) / (2 * pooled)
    below, above = (np.hypot(each, margin) for each in found.margins)
    found = Bounded(found.estimate, found.estimate - below, found.estimate + above)
    figures = groups.figures(name, found, 0)
    is_constant = np.isnan(figures.estimate[groups.among])
    figures.reasons[groups.among[is_constant]] = figures.metric.if_undefined
    return figures
