"""The one loop: the learner answers the adversary's weights until the gap has closed."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from worstoff.arrays import Floats
from worstoff.game.play import Play


@dataclass(frozen=True)
class Move:
    """A fitted member and its loss on each row, penalty included.

    The best member's mean loss, under the weights that this one answered, may be `shortfall` less.
    """

    member: Any
    losses: Floats
    shortfall: float = 0.0


@dataclass(frozen=True)
class Round:
    member: Any
    lower: float
    upper: float


def rounds(play: Play, answer: Callable[[Floats], Move]) -> Iterator[Round]:
    """The lower bound is the learner's loss at the weights that were hardest for it.

    A learner that is not exact may later beat its own answer there, which corrects the bound.
    """
    lower, hardest = -math.inf, play.tangent()
    while not play.is_over:
        weights, constant = tangent = play.tangent()
        total = float(weights.sum())
        move = answer(weights / total if total else play.weights)
        reached = weights @ move.losses - total * move.shortfall
        if len(play.mixture):
            reached = min(reached, weights @ play.mixed)
        lower = min(lower, float(hardest[1] + hardest[0] @ move.losses))
        if constant + reached > lower:
            lower, hardest = float(constant + reached), tangent
        play.add(move.losses, lower)
        upper = play.risk()
        yield Round(move.member, min(lower, upper), upper)
