"""Uncertainty sets made from others."""

from copy import copy
from dataclasses import dataclass
from functools import reduce
from operator import and_

import numpy as np

from worstoff.arrays import Floats
from worstoff.data.membership import Membership
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample
from worstoff.errors import InputError, check_number
from worstoff.sets.base import OPERATORS, Empirical, Region, Response, UncertaintySet, check_set
from worstoff.sets.capped import CappedRegion
from worstoff.sets.groups import CellRegion, Groups, bind_to_entries, splits_rows
from worstoff.sets.intersection import CappedOverlapRegion, IntersectionRegion
from worstoff.sets.mmd import MMDBall, MMDRegion
from worstoff.sets.rowwise import Limits, RowwiseSet


class _Pair(UncertaintySet):
    _symbol: str

    def __init__(self, first: UncertaintySet, second: UncertaintySet) -> None:
        self.first = first
        self.second = second

    def __repr__(self) -> str:
        shown = (f"({part!r})" if isinstance(part, _Pair) else repr(part) for part in self.parts)
        return f" {self._symbol} ".join(shown)


class Union(_Pair):
    """`first | second`: every mixture of the two sets' weights, so the worse of their risks.

    At a temperature t the risk is t log(mean(exp(risk / t))) over the two smoothed risks.

    Examples
    --------
    >>> import worstoff as wo
    >>> wo.worst_case([1, 2, 6], wo.Empirical() | wo.Simplex()).risk
    6.0
    """

    _symbol = "|"

    def bind(self, sample: Sample) -> Region:
        return UnionRegion([check_set(part).bind(sample) for part in (self.first, self.second)])

    def cells(self, sample: Sample) -> Partition | None:
        first, second = self.first.cells(sample), self.second.cells(sample)
        return None if first is None or second is None else first.cross(second)


@dataclass(frozen=True)
class UnionRegion:
    regions: list[Region]

    def respond(self, losses: Floats, *, temperature: float = 0.0) -> Response:
        first, second = (each.respond(losses, temperature=temperature) for each in self.regions)
        risks = np.array([first.risk, second.risk])
        worse = CappedRegion(np.full(2, 0.5)).respond(risks, temperature=temperature)
        weights = worse.weights[0] * first.weights + worse.weights[1] * second.weights
        return Response(worse.risk, weights)


class Intersection(_Pair):
    """`first & second`: the weights that both sets allow, so a weaker adversary than either.

    Examples
    --------
    The worst half of the population, in whole groups:

    >>> import worstoff as wo
    >>> both = wo.Groups() & wo.CVaR(0.5)
    >>> wo.worst_case([9, 3, 0, 2], both, sensitive_features=["a", "b", "c", "c"]).risk
    6.0
    """

    _symbol = "&"

    def bind(self, sample: Sample) -> Region:
        parts = self._flattened()
        if not self.is_convex:
            raise InputError(f"{self!r} is not convex. Trim last: Trimmed(a & b, outliers).")
        if any(isinstance(part, Empirical) for part in parts):
            return Empirical().bind(sample)
        if splits_rows(self, sample):
            return bind_to_entries(self, sample)
        balls = [part for part in parts if isinstance(part, MMDBall)]
        rest = [part for part in parts if not isinstance(part, MMDBall)]
        cells = _shared_cells(rest, sample)
        embeddings = [ball.embed(sample) for ball in balls]
        units = sample if cells is None else sample.collapsed(cells)
        unmet = [part for part in rest if cells is None or not _is_cells(part, cells, sample)]
        region = _intersect(unmet, units)
        for ball, embedding in zip(balls, embeddings, strict=True):
            means = embedding if cells is None else cells.averager(sample.mass) @ embedding
            region = MMDRegion(region, units.mass, means, ball.radius)
        return region if cells is None else CellRegion(Membership(sample, cells), region)

    def cells(self, sample: Sample) -> Partition | None:
        return _shared_cells(self._flattened(), sample)

    def _flattened(self) -> list[UncertaintySet]:
        parts = []
        for part in self.first, self.second:
            parts += part._flattened() if isinstance(part, Intersection) else [check_set(part)]
        return parts


OPERATORS.update({"&": Intersection, "|": Union})


def _shared_cells(parts: list[UncertaintySet], sample: Sample) -> Partition | None:
    """Cells that every part can be bound to in place of the rows, if there are any."""
    found = [part.cells(sample) for part in parts if not isinstance(part, RowwiseSet)]
    known = [cells for cells in found if cells is not None]
    if not known or len(known) < len(found):
        return None
    # Weights that are even within a group and within a class are even wherever those link up.
    free = all(isinstance(part, RowwiseSet) or part.picks_worst_cell for part in parts)
    return reduce(Partition.join if free else Partition.cross, known)


def _is_cells(part: UncertaintySet, cells: Partition, sample: Sample) -> bool:
    """Whether keeping `cells` whole is all that this part asks."""
    return part.picks_worst_cell and len(part.cells(sample) or ()) >= len(cells)


def _intersect(parts: list[UncertaintySet], sample: Sample) -> Region:
    rowwise = [part for part in parts if isinstance(part, RowwiseSet)]
    others = [part for part in parts if not isinstance(part, RowwiseSet)]
    regions = [part.bind(sample) for part in others]
    limits = reduce(and_, (part.limits() for part in rowwise), Limits())
    match others:
        case [Groups(groups_overlap=True) as groups] if limits.alpha and not limits.budgets:
            return CappedOverlapRegion(groups.column_groups(sample), sample.mass, limits.alpha)
    if len(rowwise) == 1:
        regions.append(rowwise[0].bind(sample))
    elif limits.budgets or limits.alpha or not regions:
        regions.append(limits.region(sample.mass))
    return reduce(lambda first, second: IntersectionRegion(first, second, sample.mass), regions)


class Blend(UncertaintySet):
    """An uncertainty set shrunk towards the rows as they are.

    The risk is `strength` times the set's, plus the rest times the mean loss. So training on it
    trades the worst case against the average: see `tradeoff`.

    Parameters
    ----------
    uncertainty : UncertaintySet
    strength : float in [0, 1]

    Examples
    --------
    >>> import worstoff as wo
    >>> wo.worst_case([0, 4], wo.Blend(wo.Simplex(), 0.5)).risk
    3.0
    """

    def __init__(self, uncertainty: UncertaintySet, strength: float = 0.5) -> None:
        self.uncertainty = uncertainty
        self.strength = strength

    def bind(self, sample: Sample) -> Region:
        return self.around(check_set(self.uncertainty).bind(sample), sample)

    def around(self, region: Region, sample: Sample) -> Region:
        """As `bind`, given the inner set's region."""
        check_number("strength", self.strength, 0, 1)
        return _BlendedRegion(region, Empirical().bind(sample), self.strength)

    def cells(self, sample: Sample) -> Partition | None:
        return check_set(self.uncertainty).cells(sample)

    def without_overlap(self, cells: Membership) -> tuple[UncertaintySet, Membership]:
        if self.uncertainty.parts:
            return self, cells
        inner, membership = self.uncertainty.without_overlap(cells)
        return copy(self).set_params(uncertainty=inner), membership


@dataclass(frozen=True)
class _BlendedRegion:
    region: Region
    plain: Region
    strength: float

    def respond(self, losses: Floats, *, temperature: float = 0.0) -> Response:
        worst = self.region.respond(losses, temperature=temperature)
        mean = self.plain.respond(losses)
        risk = self.strength * worst.risk + (1 - self.strength) * mean.risk
        return Response(risk, self.strength * worst.weights + (1 - self.strength) * mean.weights)
