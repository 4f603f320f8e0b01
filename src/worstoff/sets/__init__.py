"""The adversary: sets of reweightings of the rows, and the worst case within each."""

from worstoff.sets.balls import ChiSquareBall, KLBall
from worstoff.sets.base import Empirical, Region, Response, UncertaintySet
from worstoff.sets.groups import Classes, Groups
from worstoff.sets.risk import worst_case
from worstoff.sets.tail import CVaR

__all__ = [
    "CVaR",
    "ChiSquareBall",
    "Classes",
    "Empirical",
    "Groups",
    "KLBall",
    "Region",
    "Response",
    "UncertaintySet",
    "worst_case",
]
