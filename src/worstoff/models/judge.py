"""A set's risk on held-out rows, as an estimate of its risk on new ones."""

import numpy as np

from worstoff.arrays import Floats, Ints
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample
from worstoff.sets import UncertaintySet
from worstoff.stats.means import means_by_part
from worstoff.stats.pooling import shrink

HALF_TRUSTED_ROWS = 20
"""A cell with this many rows has its mean loss drawn half of the way to the other cells'."""


class CellJudge:
    """For a set of whole cells. It is bound to one row per cell of the whole sample."""

    def __init__(self, uncertainty: UncertaintySet, sample: Sample, cells: Partition) -> None:
        self.cells = cells
        self.collapsed = sample.collapsed(cells)
        self.region = uncertainty.bind(self.collapsed)
        self.mass = sample.mass

    def risk(self, losses: Floats, rows: Ints) -> float:
        """Pooled first, or a model with equal cells would be blamed for the unluckiest."""
        pooled = CellMeans(self, rows)
        present = np.flatnonzero(pooled.cells.counts)
        raw = means_by_part(losses, pooled.cells, Sample(pooled.mass), (-np.inf, np.inf))
        means = np.zeros(len(self.cells))
        means[present] = shrink(raw.take(present))
        return self.region.respond(pooled.trusted(means)).risk


class CellMeans:
    """Each cell's mean loss on some fixed rows, with tiny cells drawn towards the rest.

    Left raw, the worst cell would usually be a tiny one with bad luck. A cell with none of the
    rows gets the common mean, since absence is not zero loss.
    """

    def __init__(self, judge: CellJudge, rows: Ints) -> None:
        self.cells, self.mass = judge.cells.take(rows), judge.mass[rows]
        self.cell_mass = np.maximum(self.cells.sums(self.mass), 1e-150)
        sizes = self.cell_mass**2 / np.maximum(self.cells.sums(self.mass**2), 1e-200)
        self.trust = sizes**2 / (sizes**2 + HALF_TRUSTED_ROWS**2)

    def __call__(self, losses: Floats) -> Floats:
        return self.trusted(self.cells.sums(self.mass * losses) / self.cell_mass)

    def trusted(self, means: Floats) -> Floats:
        common = self.trust @ means / self.trust.sum()
        return common + self.trust * (means - common)


class RowJudge:
    """For any other set."""

    def __init__(self, uncertainty: UncertaintySet, sample: Sample) -> None:
        self.uncertainty, self.sample = uncertainty, sample

    def risk(self, losses: Floats, rows: Ints) -> float:
        return self.uncertainty.bind(self.sample.take(rows)).respond(losses).risk


def judge_for(uncertainty: UncertaintySet, sample: Sample) -> CellJudge | RowJudge:
    cells = uncertainty.cells(sample)
    if cells is None:
        return RowJudge(uncertainty, sample)
    return CellJudge(uncertainty, sample, cells)
