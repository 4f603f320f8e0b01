"""A last shift and stretch of a forest's scores."""

import numpy as np
from scipy.optimize import minimize

from worstoff.arrays import Floats
from worstoff.models.boosting.forest import Forest
from worstoff.models.boosting.growth import Grown
from worstoff.models.boosting.problem import Problem
from worstoff.sets import UncertaintySet

ENOUGH_ROWS = 50_000
"""Two or three numbers are fitted, so more rows would only cost time."""


def rescale(
    grown: Grown, problem: Problem, uncertainty: UncertaintySet, largest_stretch: float
) -> Grown:
    """Minimise the set's risk of the trees' own loss, on the rows that `grown` has scores for.

    The problem is convex, and the adversary's weights give its gradient.
    """
    forest = grown.forest
    offset = forest.offset - problem.origin
    trees = grown.scores - offset
    some = np.random.default_rng(0).random(len(trees)) * len(trees) < ENOUGH_ROWS
    rows, their_trees = grown.rows[some], trees[some]
    region, targets = uncertainty.bind(problem.sample.take(rows)), problem.targets[rows]
    # The search then sees sizes near 1, whatever the unit of a regression's targets.
    unit = float(their_trees.std()) or 1.0
    first_risk = region.respond(problem.loss.values(offset + their_trees, targets)).risk or 1.0

    def risk_and_gradient(point: Floats) -> tuple[float, Floats]:
        scores = offset + point[0] * their_trees + unit * point[1:]
        worst = region.respond(problem.loss.values(scores, targets))
        slopes = problem.loss.slopes(scores, targets)
        gradient = np.append(
            np.sum(worst.weights @ (slopes * their_trees)), unit * worst.weights @ slopes
        )
        return worst.risk / first_risk, gradient / first_risk

    best = minimize(
        risk_and_gradient,
        np.append(1.0, np.zeros(offset.size)),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, largest_stretch)] + [(None, None)] * offset.size,
        options={"maxfun": 25, "ftol": 1e-5},
    ).x
    stretch, shift = float(best[0]), unit * best[1:].reshape(offset.shape)
    moved = Forest(forest.boosters, np.asarray(forest.offset + shift), stretch * forest.scale)
    return Grown(moved, grown.rounds, grown.rows, offset + shift + stretch * trees)
