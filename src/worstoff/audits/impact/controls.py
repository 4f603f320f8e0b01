"""Impact ratios that allow for controls, such as income and the size of the loan.

A logistic regression of the decision on the controls and the group says at what rate each group's
own members would be favoured, were they in the reference group. The group has a term of its own:
without one, controls that merely go with the group would explain part of a real disparity away.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.special import expit

from worstoff.arrays import Floats
from worstoff.audits.estimates import WorstGroup
from worstoff.audits.impact.divisions import rows_in
from worstoff.audits.impact.overview import Overview, Rule
from worstoff.audits.impact.ratios import ComparedGroups
from worstoff.audits.impact.tables import NO_PAIR, NOBODY_FAVORED, GroupFigures, no_worst_group
from worstoff.audits.shards import Shard, Steps
from worstoff.data.features import Schema
from worstoff.data.partition import Partition
from worstoff.errors import InputError
from worstoff.stats.contrasts import Bounded, ratio
from worstoff.stats.means import Units

MOST_KNOTS, OUTLYING = 16, 0.005
CURVE_PENALTY, CATEGORY_PENALTY, GROUP_PENALTY = 0.01, 0.1, 1e-6
"""Ridge penalties, in rows. What could be a control's doing or the group's is left to the group."""
MOST_STEPS, LEAST_GAIN = 60, 1e-3


@dataclass(frozen=True)
class Basis:
    """A category gets a column for each value, and a number a piecewise linear curve.

    `knots` are None for a category. The last of each control's `widths` is for missing values.
    """

    knots: list[Floats | None]
    widths: list[int]

    @classmethod
    def of(cls, schema: Schema, drawn: Floats, n_rarer: float) -> "Basis":
        """The more rows have the rarer decision, the more bends they can show."""
        count = int(np.clip(np.cbrt(n_rarer), 2, MOST_KNOTS))
        knots = [
            None if feature.categories else _knots(values[np.isfinite(values)], count)
            for feature, values in zip(schema.features, drawn.T, strict=True)
        ]
        pairs = zip(schema.features, knots, strict=True)
        return cls(knots, [1 + len(one.categories if own is None else own) for one, own in pairs])

    @property
    def penalties(self) -> Floats:
        by_control = [CATEGORY_PENALTY if each is None else CURVE_PENALTY for each in self.knots]
        return np.repeat(by_control, self.widths)

    def design(self, controls: Floats, groups: Partition) -> Any:
        """The controls' columns, and then one for each group."""
        columns, values, start = list[Any](), list[Any](), 0
        for control, knots, width in zip(controls.T, self.knots, self.widths, strict=True):
            place = control if knots is None else np.interp(control, knots, np.arange(len(knots)))
            place = np.where(np.isnan(control), width - 1, place)
            left = place.astype(np.int32)
            columns.append(start + left)
            values.append(1 - (place - left))
            if knots is not None:
                columns.append(start + np.minimum(left + 1, width - 1))
                values.append(place - left)
            start += width
        columns.append(start + groups.codes.astype(np.int32))
        values.append(np.ones(len(controls)))
        starts = np.arange(len(controls) + 1) * len(columns)
        entries = np.column_stack(values).ravel(), np.column_stack(columns).ravel(), starts
        return sparse.csr_array(entries, shape=(len(controls), start + len(groups)))


def check_controls(names: list[str], overview: Overview) -> None:
    """The score or the decision itself would explain any disparity away."""
    assert overview.drawn_controls is not None
    scores, favored = overview.drawn_scores[0], np.asarray(overview.drawn_favored)
    for name, values in zip(names, overview.drawn_controls.T, strict=True):
        # As labels, the two decisions each have one value, and not the same one.
        is_decision = [
            len(np.unique(each)) for each in (values, values[favored], values[~favored])
        ] == [2, 1, 1]
        if is_decision or (
            scores is not None and np.allclose(values, scores, rtol=1e-9, atol=1e-15)
        ):
            raise InputError(
                f"The control {name!r} repeats the {'decision' if is_decision else 'score'} that "
                f"is being audited, and so would explain any disparity away. Leave it out."
            )


def _knots(values: Floats, count: int) -> Floats:
    distinct = np.unique(values if len(values) else 0.0)
    if len(distinct) <= count:
        return distinct
    knots = np.unique(np.quantile(values, np.linspace(OUTLYING, 1 - OUTLYING, count)))
    return knots if len(knots) > 1 else distinct[[0, -1]]


@dataclass(frozen=True)
class DecisionModel:
    """What the shards need to fit it. The weights sum to `n_rows`."""

    basis: Basis
    rule: Rule
    parts: Partition
    n_rows: int

    def rows(self, coefficients: Floats, shard: Shard) -> tuple[Any, Floats, Floats, Floats]:
        """The design, the logits, the decisions and the weights."""
        assert shard.controls is not None
        design = self.basis.design(shard.controls.matrix, rows_in(self.parts, shard))
        favored = self.rule.favored(shard).astype(np.float64)
        return design, design @ coefficients, favored, shard.sample.mass * self.n_rows

    def derivatives(self, coefficients: Floats, shard: Shard) -> tuple[float, Floats, Any]:
        design, logits, favored, weights = self.rows(coefficients, shard)
        fitted = expit(logits)
        loss = float(weights @ (np.logaddexp(0, logits) - favored * logits))
        hessian = design.T @ _scaled(design, weights * fitted * (1 - fitted))
        return loss, (weights * (fitted - favored)) @ design, hessian

    def as_reference(self, coefficients: Floats, reference: int, shard: Shard) -> tuple[Any, ...]:
        """Each group's expected rate, its slopes, and the covariance of the regression's score."""
        design, logits, favored, weights = self.rows(coefficients, shard)
        groups, terms = rows_in(self.parts, shard), coefficients[-len(self.parts) :]
        fitted, expected = expit(logits), expit(logits - terms[groups.codes] + terms[reference])
        members, scores = design[:, -len(terms) :], _scaled(design, weights * (favored - fitted))
        slopes = members.T @ _scaled(design, weights * expected * (1 - expected))
        if (clusters := shard.sample.clusters) is not None:
            entries = np.ones(len(shard)), (clusters.codes, np.arange(len(shard)))
            scores = sparse.csr_array(entries, shape=(len(clusters), len(shard))) @ scores
        units = Units(groups, shard.sample)
        moments = tuple(map(units.moments, (expected, fitted, fitted - expected)))
        return moments, slopes, scores.T @ scores


def _scaled(design: Any, factors: Floats) -> Any:
    """Every row has as many entries."""
    values = design.data.reshape(len(factors), -1) * factors[:, None]
    return sparse.csr_array((values.ravel(), design.indices, design.indptr), shape=design.shape)


def _fit(model: DecisionModel, start: Floats, penalties: Floats) -> Steps[tuple[Floats, Any]]:
    """Newton's method, with a pass for each step. Returns the Hessian's factors too."""
    best, least, step = start, np.inf, np.zeros(len(start))
    for _ in range(MOST_STEPS):
        trial = best - step
        loss, gradient, hessian = yield partial(model.derivatives, trial)
        if (loss := loss + penalties @ trial**2 / 2) > least:
            step = step / 2
            continue
        factors = splu(sparse.csc_array(hessian + sparse.diags_array(penalties)), "MMD_AT_PLUS_A")
        gradient = gradient + penalties * trial
        best, least, step = trial, loss, factors.solve(gradient)
        if gradient @ step < LEAST_GAIN:
            return best - step, factors
    return best, factors


def adjusted_ratios(
    overview: Overview, rule: Rule, basis: Basis, groups: ComparedGroups, n_comparisons: float
) -> Steps[tuple[list[GroupFigures], WorstGroup]]:
    """The expected rates and the adjusted ratios, and the lowest of those."""
    rate, reference, size = groups.rates.rate, groups.reference, len(groups.rates.rows)
    details = {"flagged": np.zeros(size, bool)}
    if reference is None or not rate.mean[reference] > 0:
        reason = NO_PAIR if reference is None else NOBODY_FAVORED
        ratios = groups.figures("adjusted_impact_ratio", reason, 1, details=details)
        return [groups.figures("expected_rate", reason, 0), ratios], no_worst_group(reason)

    model = DecisionModel(basis, rule, groups.division.unnamed, overview.n_rows)
    width, people = sum(basis.widths), groups.rates.mass * overview.n_rows
    penalties = np.append(basis.penalties, np.full(size, GROUP_PENALTY))
    odds = (people * rate.mean + 0.5) / (people * (1 - rate.mean) + 0.5)
    coefficients, factors = yield from _fit(
        model, np.append(np.zeros(width), np.log(odds)), penalties
    )
    moments, slopes, meat = yield partial(model.as_reference, coefficients, reference)

    # The sandwich estimate of the noise in the controls' terms and in the reference's.
    used = np.append(np.arange(width), width + reference)
    inverse = factors.solve(sparse.eye_array(width + size, format="csc")[:, used].toarray())
    carried = meat @ inverse
    covariance = inverse.T @ (carried + penalties[:, None] * inverse)
    slopes = np.column_stack([slopes[:, :width].toarray(), slopes[:, width:].diagonal()])
    slopes /= people[:, None]
    expected, fitted, gap = (each.means((-1.0, 1.0)) for each in moments)
    factor = rate.mean / np.maximum(expected.mean, 1e-100)
    # Which people a group happens to hold moves its two rates together, and their ratio little.
    shared = (fitted.variance + expected.variance - gap.variance) / 2
    mix = np.maximum(fitted.variance - 2 * factor * shared + factor**2 * expected.variance, 0)
    own = replace(rate, variance=meat.diagonal()[width:] / people**2 + mix)
    noise = np.maximum(np.sum(slopes @ covariance * slopes, axis=1), 0)
    theirs = replace(rate.take(np.full(size, reference)), mean=expected.mean, variance=noise)
    together = np.sum(carried[width:] * slopes, axis=1) / people
    correlation = np.clip(together / np.maximum(np.sqrt(own.variance * noise), 1e-300), -1, 0)

    def bounded(alpha: float) -> Bounded:
        below = theirs.bounds(alpha / max(len(groups.candidates) - 1, 1))[0]
        return ratio(
            Bounded.of(own, alpha), Bounded.of(theirs, alpha)._replace(low=below), correlation
        )

    found, joint_high = bounded(groups.alpha), bounded(groups.alpha / n_comparisons).high
    details["flagged"][groups.among] = (joint_high < 1)[groups.among] & (groups.among != reference)
    judged = groups.judged_if(details["flagged"]) / np.maximum(expected.mean, 1e-100)
    judged[reference] = 1
    ratios = groups.figures("adjusted_impact_ratio", found, 1, details=details, judged=judged)
    rates = groups.figures("expected_rate", Bounded.of(theirs, groups.alpha), rate.mean[reference])
    return [rates, ratios], groups.lowest(ratios, joint_high)
