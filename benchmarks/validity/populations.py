"""A population is a finite table of kinds of rows with their shares, so its figures are exact."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, ndtr

STEP = 0.05
"""Of the grid that scores lie on, so that groups share scores."""
CLUSTER_SIZE, CLUSTER_CORRELATION = 5, 0.5
THINNING = 10


@dataclass(frozen=True)
class Table:
    """A population, or rows drawn from one. For classes, `y` says if a row is a positive one."""

    group: np.ndarray
    y: np.ndarray
    scores: tuple[np.ndarray, np.ndarray]
    feature: np.ndarray
    mass: np.ndarray
    threshold: float | None
    clusters: np.ndarray | None = None

    def take(self, rows):
        return replace(
            self,
            group=self.group[rows],
            y=self.y[rows],
            scores=tuple(each[rows] for each in self.scores),
            feature=self.feature[rows],
            mass=self.mass[rows] / self.mass[rows].sum(),
            clusters=None if self.clusters is None else self.clusters[rows],
        )

    @cached_property
    def group_mass(self):
        return np.bincount(self.group, self.mass)

    @cached_property
    def cumulative(self):
        return np.cumsum(self.mass)

    @cached_property
    def thinned(self):
        """What is sampled from, if the commoner outcome is thinned and then weighted up."""
        is_common = (self.y > 0.5) == (self.mass @ (self.y > 0.5) > 0.5)
        weights = np.where(is_common, THINNING, 1.0)
        return replace(self, mass=self.mass / weights / (self.mass @ (1 / weights))), weights


def population(case):
    """A model's score is the true one, moved up or down by an amount that depends on the group."""
    n_groups, is_heavy = case.groups, case.tails == "heavy"
    shares = np.geomspace(1, 100 if case.sizes == "unequal" else 1, n_groups)
    # The worst groups are neither all the smallest nor all the largest.
    hardness = np.linspace(0, 1, n_groups)[np.random.default_rng(3).permutation(n_groups)]
    blurs = {
        "alike": [0.5 + 0 * hardness] * 2,
        "apart": [0.3 + 0.7 * hardness, 0.6 + hardness],
        "swapped": [0.3 + hardness, 1.3 - hardness],
    }[case.truth]
    step = 4 * STEP if case.outcome == "quantity" else STEP
    if case.outcome == "quantity":
        group, z, sign, centre = _crossed(n_groups, _grid(7, 0.125), [-1, 1], _grid(3, step))
        noise = np.exp(z) - np.exp(0.5) if is_heavy else z
        y, feature, threshold = centre + noise, np.sign(centre), None
        chance = np.exp(-(centre**2) / 2)
    else:
        group, z, sign, y = _crossed(n_groups, _grid(4, step / 2), [-1, 1], [0, 1])
        base = -4.5 if case.outcome == "rare" else 0
        centre = base + 2 * z - _rounded(hardness * (case.truth != "alike"), step)[group]
        feature, chance = np.sign(z), expit((2 * y - 1) * centre)
    scores = [
        (centre + side * sign * _rounded(blur, step)[group]).round(6)
        for side, blur in zip((1, -1), blurs, strict=True)
    ]
    if case.outcome != "quantity":
        steepness = 4 if is_heavy else 1  # An overconfident model has a long tail of losses.
        side = 1 if case.positive else -1
        scores = [expit(side * steepness * each) for each in scores]
        threshold = float(expit(side * steepness * (min(base + 3.5, 0) + STEP / 2)))
        y = y == case.positive
    mass = shares[group] * np.exp(-(z**2) / 2) * chance
    whole = Table(group, y, tuple(scores), feature, mass, threshold)
    # Neighbours in this order have like losses, which is what the rows of a cluster share.
    return whole.take(np.lexsort((np.abs(y - scores[0]), group)))


def _crossed(n_groups, *others):
    return (each.ravel() for each in np.meshgrid(np.arange(n_groups), *others, indexing="ij"))


def _grid(reach, step):
    return step * np.arange(-round(reach / step), round(reach / step) + 1)


def _rounded(values, step):
    return np.round(values / step) * step


def draw(whole, case, rng):
    """Weights change the noise, and not the truth."""
    if case.weights == "by outcome":
        whole, by_outcome = whole.thinned
    n_rows, shares = case.rows, whole.group_mass
    units = np.arange(n_rows) // (1 if case.clusters == "none" else CLUSTER_SIZE)
    group = rng.choice(case.groups, n_rows, p=shares)
    if case.clusters == "within groups":
        group = group[units]
    luck = np.sqrt([CLUSTER_CORRELATION, 1 - CLUSTER_CORRELATION]) @ [
        rng.normal(size=n_rows)[units],
        rng.normal(size=n_rows),
    ]
    places = (np.cumsum(shares) - shares)[group] + shares[group] * ndtr(luck)
    picked = np.searchsorted(whole.cumulative[:-1], places)
    rows, weights = whole.take(picked), np.ones(n_rows)
    if case.weights == "by outcome":
        weights = by_outcome[picked]
    elif case.weights == "survey":
        weights = rng.lognormal(0, 0.7, n_rows)
    elif case.weights == "Pareto":
        weights += rng.pareto(1, n_rows)[units]
    elif case.weights == "a few heavy":
        weights[rng.choice(n_rows, rng.integers(1, 6), replace=False)] = n_rows / 3
    clusters = None if case.clusters == "none" else units
    return replace(rows, mass=weights / weights.sum(), clusters=clusters)
