"""Telling the user when a model has given up."""

from worstoff.arrays import Floats
from worstoff.losses import probabilities
from worstoff.peers import ALONE, Peers
from worstoff.sets import UncertaintySet


def has_even_odds(scores: Floats, peers: Peers = ALONE) -> bool:
    shares = probabilities(*peers.some(4096, scores))
    return bool(shares.max(axis=1).mean() < 1 / shares.shape[1] + 0.02)


def even_odds(scores: Floats, *adversaries: object, peers: Peers = ALONE) -> str | None:
    """A message if a robust classifier's scores tell no rows apart."""
    if not has_even_odds(scores, peers):
        return None
    return (
        f"The model gives every row nearly even odds. That does minimise its loss under "
        f"{' and '.join(repr(each) for each in adversaries if each is not None)}, because the "
        f"worst-case rows cannot be predicted. Choose a milder set."
    )


def vote_is_worse(
    voted: float, randomized: float, plain: float, uncertainty: UncertaintySet
) -> str | None:
    """A message if a game's vote has lost what its mixture gained."""
    if voted <= randomized or (
        voted <= 1.1 * plain and (voted < 0.95 or uncertainty.treats_rows_alike)
    ):
        return None
    return (
        f"Under {uncertainty!r} the vote's risk is {voted:.3g}, which is no gain on plain "
        f"training. Only a member drawn at random reaches {randomized:.3g}. Use predict_random, a "
        f"stronger learner, or a solver that aims at the vote, such as GenAdaBoost()."
    )
