"""Bounds on a game's vote, and on the risk of FAMS's group models."""

from worstoff.bounds.pac_bayes import FAMSBound, fams_bound, pac_bayes_bound, sufficiency_term
from worstoff.bounds.votes import Boostability, VoteBounds, boostability, vote_bounds

__all__ = [
    "Boostability",
    "FAMSBound",
    "VoteBounds",
    "boostability",
    "fams_bound",
    "pac_bayes_bound",
    "sufficiency_term",
    "vote_bounds",
]
