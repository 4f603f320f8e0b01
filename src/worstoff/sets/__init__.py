"""The adversary: sets of reweightings of the rows, and the worst case within each."""

from worstoff.sets.algebra import Blend, Intersection, Union
from worstoff.sets.balls import ChiSquareBall, KLBall
from worstoff.sets.base import Empirical, Region, Response, UncertaintySet
from worstoff.sets.divergence import DivergenceBall
from worstoff.sets.groups import Classes, Groups
from worstoff.sets.mmd import MMDBall
from worstoff.sets.risk import worst_case
from worstoff.sets.tail import CVaR, Simplex
from worstoff.sets.trimmed import Trimmed

__all__ = [
    "Blend",
    "CVaR",
    "ChiSquareBall",
    "Classes",
    "DivergenceBall",
    "Empirical",
    "Groups",
    "Intersection",
    "KLBall",
    "MMDBall",
    "Region",
    "Response",
    "Simplex",
    "Trimmed",
    "UncertaintySet",
    "Union",
    "worst_case",
]
