"""Each set's definition in CVXPY, written from the formulas and sharing no code with the sets."""

import cvxpy as cp
import numpy as np

import worstoff as wo
from worstoff.sets import Intersection, Union


def quartic(ratios):
    return (ratios - 1) ** 4


class Halves(wo.UncertaintySet):
    """A user's own set: the rows whose first feature is positive keep their share."""

    def bind(self, sample):
        return HalvesRegion(sample.mass, sample.features[:, 0] > 0)


class HalvesRegion:
    def __init__(self, mass, side):
        self.mass, self.sides = mass, [rows for rows in (side, ~side) if rows.any()]

    def respond(self, losses, *, temperature=0.0):
        risk, weights = 0.0, np.zeros(len(losses))
        for rows in self.sides:
            share = self.mass[rows].sum()
            worst = wo.worst_case(
                losses[rows], wo.Simplex(), sample_weight=self.mass[rows], temperature=temperature
            )
            risk, weights[rows] = risk + share * worst.risk, share * worst.weights
        return wo.sets.Response(risk, weights)


def masses(context):
    return context["sample_weight"] / context["sample_weight"].sum()


def distributions(uncertainty, context):
    """A column for each group of a set of mixtures: that group's own weights."""
    y, columns = context["y"], np.atleast_2d(context["sensitive_features"].T)
    if isinstance(uncertainty, wo.Classes):
        divisions = [y]
    else:
        divisions = columns if uncertainty.overlapping else [100 * columns[0] + columns[-1]]
        divisions = [10 * each + uncertainty.by_label * y for each in divisions]
    members = [(each == cell) * masses(context) for each in divisions for cell in np.unique(each)]
    return np.column_stack([each / each.sum() for each in members])


def kernel_root(X, p):
    X = (X - p @ X) / np.maximum(np.sqrt(p @ (X - p @ X) ** 2), 1e-12)
    distances = np.square(X[:, None] - X).sum(axis=2)
    values, vectors = np.linalg.eigh(np.exp(-distances / (p @ distances @ p or 1)))
    return (vectors * np.sqrt(np.maximum(values, 0))).T


def constraints(uncertainty, w, context, total=1):
    """That w is in the set, scaled by `total`."""
    mass = masses(context)
    p = total * mass
    match uncertainty:
        case wo.Empirical():
            return [w == p]
        case wo.Simplex():
            return []
        case wo.CVaR(alpha=alpha):
            return [w <= p / alpha]
        case wo.KLBall(radius=radius):
            return [cp.sum(cp.rel_entr(w, p)) <= radius * total]
        case wo.ChiSquareBall(radius=radius):
            return [cp.norm((w - p) / np.sqrt(mass)) <= np.sqrt(radius) * total]
        case wo.DivergenceBall(radius=radius):
            return [divergence(uncertainty, w, mass) <= radius]
        case wo.MMDBall(radius=radius):
            return [cp.norm(kernel_root(context["X"], mass) @ (w - p)) <= radius * total]
        case wo.Groups() | wo.Classes():
            columns = distributions(uncertainty, context)
            return [w == columns @ cp.Variable(columns.shape[1], nonneg=True)]
        case Halves():
            side = context["X"][:, 0] > 0
            return [side @ w == total * (side @ mass)]
        case wo.Blend(uncertainty=inner, strength=strength):
            own = cp.Variable(len(mass), nonneg=True)
            return [w == (1 - strength) * p + strength * own, *constraints(inner, own, context)]
        case Intersection(first=first, second=second):
            return constraints(first, w, context, total) + constraints(second, w, context, total)
        case Union(first=first, second=second):
            one, other = cp.Variable((2, len(mass)), nonneg=True)
            return [
                w == one + other,
                *constraints(first, one, context, cp.sum(one)),
                *constraints(second, other, context, cp.sum(other)),
            ]


def divergence(ball, w, p):
    match ball.divergence:
        case "total_variation":
            return cp.norm1(w - p) / 2
        case "hellinger":
            return 2 - 2 * np.sqrt(p) @ cp.sqrt(w)
        case "reverse_kl":
            return cp.sum(cp.rel_entr(p, w))
        case "cressie_read":
            return (p @ cp.power(w / p, ball.power) - 1) / (ball.power * (ball.power - 1))
    assert ball.divergence is quartic
    return p @ cp.power(w / p - 1, 4)


def maximum(payoff, w, uncertainty, context):
    limits = [cp.sum(w) == 1, *constraints(uncertainty, w, context)]
    return solve(cp.Problem(cp.Maximize(payoff), limits))


def solve(problem):
    """Clarabel's full steps stall on a few exponential cones."""
    return problem.solve(cp.CLARABEL, max_step_fraction=0.9)


def distance_to_set(weights, uncertainty, context):
    w = cp.Variable(len(weights), nonneg=True)
    return -maximum(-cp.norm_inf(w - weights), w, uncertainty, context)
