"""Worst-case weights at temperature 0, for NumPy arrays and torch tensors alike.

They use only the methods that the two have in common, and never branch on a value, so on a GPU
nothing waits for the host. A row may have no mass, provided that its loss ties with another's.
"""

from collections.abc import Callable
from typing import Any

Array = Any
ClosedForm = Callable[[Array, Array], Array]
"""From the rows' losses and masses to their weights."""

_TINY = 1e-30


def on_worst_rows(losses: Array, mass: Array) -> Array:
    weights = mass * (losses == losses.max())
    return weights / weights.sum()


def on_tail(losses: Array, mass: Array, alpha: float, cutoff: Array = None) -> Array:
    """Rows above the cutoff get mass / alpha, and those at it share what is left."""
    if cutoff is None:
        order = (-losses).argsort()
        n_full = (mass[order[:-1]].cumsum(0) < alpha).sum()
        cutoff = losses[order[n_full[None]]]
    weights, tied = mass * (losses > cutoff), mass * (losses == cutoff)
    weights *= 1 / alpha
    tied *= (1 - weights.sum()).clip(min=0) / tied.sum()
    weights += tied
    return weights


def in_chi_square_ball(losses: Array, mass: Array, radius: float, support: Array = None) -> Array:
    """Weights grow as (loss - floor), for the floor that puts them on the edge of the ball.

    `support` is the mass of the rows above that floor, if they are known.
    """
    losses = losses - losses.max()
    losses = losses / (-losses.min()).clip(min=_TINY)
    if support is None:
        support = mass * (losses > _highest_unweighted(losses, mass, radius))
    total = support.sum()
    centred = losses - support @ losses / total
    room = (radius * total - (mass - support).sum()).clip(min=_TINY)
    depth = (support @ (centred * centred) / (total * room)) ** 0.5
    # Where the worst rows tie and lie inside the ball, they all get the least excess.
    weights = support * (centred + depth).clip(min=_TINY)
    return weights / weights.sum()


def _highest_unweighted(losses: Array, mass: Array, radius: float) -> Array:
    """Lower the floor row by row, until the weights are spread enough to lie in the ball."""
    order = (-losses).argsort()
    floors, mass = losses[order], mass[order]
    weighted = mass * floors
    total, first, second = mass.cumsum(0), weighted.cumsum(0), (weighted * floors).cumsum(0)
    mean_excess = first - floors * total
    mean_square = second - floors * (first + mean_excess)
    inside = (floors < 0) & (mean_square <= (1 + radius) * mean_excess**2)
    return (floors * inside - 2 * ~inside).max()
