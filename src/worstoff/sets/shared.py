"""A set bound to rows that several processes share.

The processes pool a small table, each binds the set to that as one machine would, and each spreads
the answer over its own rows. The table has a row for each cell, or for each level of the loss.
"""

import math
from dataclasses import dataclass

import numpy as np

from worstoff.arrays import Floats
from worstoff.communicator import ALONE
from worstoff.data.membership import Membership
from worstoff.data.sample import Sample
from worstoff.errors import InputError
from worstoff.sets.algebra import Blend, Union, UnionRegion
from worstoff.sets.base import Empirical, Region, Response, UncertaintySet
from worstoff.sets.groups import CellRegion, cell_membership

FIRST_LEVELS, MOST_NEW_LEVELS, MOST_SPLITS = 512, 8192, 5


def bind_shared(uncertainty: UncertaintySet, sample: Sample, precision: float = 1e-5) -> Region:
    """`bind`, wherever the rows are. The risk may be short by the share `precision`."""
    if sample.comm is ALONE or isinstance(uncertainty, Empirical):
        return uncertainty.bind(sample)
    if (cells := shared_cells(uncertainty, sample)) is not None:
        return CellRegion(cells, uncertainty.bind(sample.collapsed(cells.groups)))
    if uncertainty.treats_rows_alike:
        return LevelRegion(uncertainty, sample, precision)
    if isinstance(uncertainty, Union):
        return UnionRegion([bind_shared(part, sample, precision) for part in uncertainty.parts])
    if isinstance(uncertainty, Blend):
        return uncertainty.around(bind_shared(uncertainty.uncertainty, sample, precision), sample)
    raise InputError(
        f"{uncertainty!r} cannot be used on a cluster, which has only a summary of the "
        f"rows. Choose sets of groups or classes, CVaR, or a divergence ball."
    )


def shared_cells(uncertainty: UncertaintySet, sample: Sample) -> Membership | None:
    """The set's cells, unless it has made them up from one process's rows."""
    cells = cell_membership(uncertainty, sample)
    return cells if cells is not None and cells.groups.comm is sample.comm else None


@dataclass(frozen=True)
class Levels:
    """Rows of nearly equal loss, as one row each. `worst` is the response of `region` to those."""

    of_row: np.ndarray
    mass: Floats
    losses: Floats
    region: Region
    worst: Response

    def spread(self, per_level: Floats, row_mass: Floats) -> Floats:
        return (per_level / self.mass).take(self.of_row) * row_mass


@dataclass(frozen=True)
class LevelRegion:
    """For a set that sees only the losses. Whatever the levels, the weights lie in the set.

    The risk falls short only where the weight should have varied within a level, so those levels
    are split: evenly for a smooth ball, and ever more finely around the edge of a tail.
    """

    uncertainty: UncertaintySet
    sample: Sample
    precision: float

    def respond(self, losses: Floats, *, temperature: float = 0.0) -> Response:
        levels = self.levels(losses, temperature)
        return Response(levels.worst.risk, levels.spread(levels.worst.weights, self.sample.mass))

    def levels(self, losses: Floats, temperature: float) -> Levels:
        comm, row_mass = self.sample.comm, self.sample.mass
        least, greatest = comm.span(losses)
        weighted, widths = row_mass * losses, np.array([(greatest - least) * (1 + 1e-9) or 1.0])
        # How far through its level each row lies.
        place, pieces = (losses - least) * (FIRST_LEVELS / widths[0]), np.array([FIRST_LEVELS])
        of_row = place.astype(np.intp)
        place -= of_row
        for splits in range(MOST_SPLITS + 1):
            widths = np.repeat(widths / pieces, pieces)
            own = tuple(np.bincount(of_row, each, len(widths)) for each in (row_mass, weighted))
            mass, totals = comm.sum(own)
            used = mass > 0
            if not used.all():
                of_row = (np.cumsum(used) - 1).take(of_row)
            mass, means, widths = mass[used], totals[used] / mass[used], widths[used]
            region = self.uncertainty.bind(Sample(mass))
            worst = region.respond(means, temperature=temperature)
            pieces = _pieces(worst.weights / mass, mass * widths, self.precision * abs(worst.risk))
            if pieces.max() == 1 or splits == MOST_SPLITS:
                break
            own_pieces = pieces.take(of_row)
            place *= own_pieces
            piece = np.minimum(place.astype(np.intp), own_pieces - 1)
            place -= piece
            of_row = (np.cumsum(pieces) - pieces).take(of_row) + piece
        return Levels(of_row, mass, means, region, worst)


def _pieces(ratios: Floats, areas: Floats, allowed: float) -> np.ndarray:
    """How many pieces to cut each level into. A cut into k divides its shortfall by k squared."""
    steps = np.abs(np.diff(ratios, prepend=ratios[0], append=ratios[-1]))
    shortfalls = areas * (steps[1:] + steps[:-1]) / 24
    if shortfalls.sum() <= allowed or allowed == 0:
        return np.ones(len(ratios), np.intp)
    needs = np.cbrt(shortfalls)
    factor = min(math.sqrt(2 * needs.sum() / allowed), MOST_NEW_LEVELS / needs.sum())
    return np.maximum(np.ceil(factor * needs), 1).astype(np.intp)
