"""Telling the user when a model has given up."""

from worstoff.arrays import Floats
from worstoff.losses import probabilities
from worstoff.peers import ALONE, Peers
from worstoff.sets import UncertaintySet


def even_odds(scores: Floats, *adversaries: object, peers: Peers = ALONE) -> str | None:
    """A message if a robust classifier's scores tell no rows apart."""
    shares = probabilities(*peers.some(4096, scores))
    if shares.max(axis=1).mean() >= 1 / shares.shape[1] + 0.02:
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
    if voted <= 1.1 * plain or voted <= randomized:
        return None
    return (
        f"Under {uncertainty!r} the vote's risk is {voted:.3g}, above plain training's "
        f"{plain:.3g}. Only a member drawn at random reaches {randomized:.3g}. Use predict_random, "
        f"or a solver that aims at the vote, such as GenAdaBoost()."
    )
