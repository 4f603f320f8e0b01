"""An uncertainty set's risk on held-out rows, as an estimate of its risk on new ones."""

from collections.abc import Callable, Sequence

import numpy as np

from worstoff.arrays import Floats, Ints
from worstoff.data.membership import Membership, ProbableMembership
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample
from worstoff.sets import UncertaintySet
from worstoff.sets.shared import bind_shared, shared_cells
from worstoff.stats.means import Means
from worstoff.stats.pooling import shrink

Risk = Callable[[Floats, float], float]
"""Of some rows' losses, at a temperature."""

SMALL_CELL = 20
"""A cell with this many rows has its mean loss drawn half of the way to its family's."""
SMALL_CLASS = 5
"""The same for a class, and the other classes. Much smaller ones cannot be learnt at all."""


class ValidationRisk:
    """For any uncertainty set. It is bound anew to the rows that are asked about."""

    def __init__(self, uncertainty: UncertaintySet, sample: Sample) -> None:
        self.uncertainty, self.sample = uncertainty, sample

    def risk_on(self, rows: Ints) -> Risk:
        region = bind_shared(self.uncertainty, self.sample.take(rows))
        return lambda losses, temperature: region.respond(losses, temperature=temperature).risk

    def risks(self, candidates: Sequence[Floats], rows: Ints) -> list[float]:
        """The risk of each candidate, given its losses on `rows`."""
        risk = self.risk_on(rows)
        return [risk(losses, 0.0) for losses in candidates]


class CellRisk(ValidationRisk):
    """For a set of whole cells. It is bound to one row per cell of the whole sample.

    Cells that should have similar losses form a family: all of them, or, where the set depends on
    the label, those of one class.
    """

    def __init__(self, uncertainty: UncertaintySet, sample: Sample, cells: Membership) -> None:
        super().__init__(uncertainty, sample)
        # Intersectional cells may all be tiny, while the overlapping groups themselves are large.
        uncertainty, self.membership = uncertainty.without_overlap(cells)
        self.cells = self.membership.groups
        self.collapsed = self.membership.entries.collapsed(self.cells)
        self.region = uncertainty.bind(self.collapsed)
        by_class = self.collapsed.labels if uncertainty.depends_on_label else None
        self.families = by_class or Partition.whole(len(self.cells))

    def risk_on(self, rows: Ints) -> Risk:
        means = CellMeans(self, rows)
        return lambda losses, temperature: self.soft_risk(means.pooled(losses), temperature)

    def soft_risk(self, means: Floats, temperature: float) -> float:
        """At a positive temperature the cells count equally, whatever their sizes."""
        evened = means - temperature * np.log(len(means) * self.collapsed.mass)
        return self.region.respond(evened, temperature=temperature).risk


class CellMeans:
    """Each cell's mean loss on some fixed rows, with tiny cells drawn towards their family.

    Left raw, the worst cell would usually be a tiny one with bad luck. A cell with none of the
    rows gets its family's mean, since absence is not zero loss.
    """

    def __init__(self, validation: CellRisk, rows: Ints) -> None:
        self.membership, self.families = validation.membership.take(rows), validation.families
        cells, mass = self.membership.groups, self.membership.entries.mass
        self.cell_mass = cells.sums(mass)
        self.sizes = _ratio(self.cell_mass**2, cells.sums(mass**2))
        self.cell_trust = _trust(self.sizes, SMALL_CELL)
        self.family_mass = self.families.sums(self.cell_mass)
        family_rows = self.families.sums(validation.membership.counts.astype(float))
        self.family_trust = _trust(family_rows, SMALL_CLASS) * (self.family_mass > 0)
        if isinstance(self.membership, ProbableMembership):
            self.sizes = self._sizes_if_apart(self.membership)

    def __call__(self, losses: Floats) -> Floats:
        return self.discounting_tiny(self.raw(losses))

    def raw(self, losses: Floats) -> Floats:
        return _ratio(self.membership.totals(losses), self.cell_mass)

    def pooled(self, losses: Floats) -> Floats:
        """Cells that differ only by chance are pooled too, or a model that had made them equal
        would be blamed for the unluckiest."""
        means, present = self.raw(losses), np.flatnonzero(self.sizes)
        variance = np.maximum(self.raw(np.square(losses)) - means**2, 0) / np.maximum(self.sizes, 1)
        usual = self.family_means(means)[self.families.codes]
        apart = Means(means - usual, variance, self.sizes, (-np.inf, np.inf))
        means[present] = usual[present] + shrink(apart.take(present))
        return self.discounting_tiny(means)

    def _sizes_if_apart(self, membership: ProbableMembership) -> Floats:
        """The sizes at which separate cells would stray as far from their family by chance.

        Cells that share rows share their luck too, so pooling by their own sizes would take real
        differences for noise.
        """
        cells, mass, family = membership.groups, membership.entries.mass, self.families.codes
        # Sums of squared weights: as they are, and as if each row were drawn into one cell.
        shared, drawn = cells.sums(mass**2), cells.sums(mass**2 / membership.probabilities)
        share = _ratio(self.cell_mass, self.family_mass[family])
        from_family = share**2 * self.families.sums(drawn)[family] - 2 * share * drawn
        strays = [np.maximum(each + from_family, 1e-9 * drawn) for each in (drawn, shared)]
        return _ratio(self.cell_mass**2, drawn) * _ratio(*strays)

    def family_means(self, means: Floats) -> Floats:
        return _ratio(self.families.sums(self.cell_mass * means), self.family_mass)

    def discounting_tiny(self, means: Floats) -> Floats:
        own = self.family_means(means)
        common = self.family_trust @ own / self.family_trust.sum()
        trusted = common + self.family_trust * (own - common)
        family = self.families.codes
        return trusted[family] + self.cell_trust * (means - own[family])


def validation_risk_for(uncertainty: UncertaintySet, sample: Sample) -> ValidationRisk:
    cells = shared_cells(uncertainty, sample)
    if cells is None:
        return ValidationRisk(uncertainty, sample)
    return CellRisk(uncertainty, sample, cells)


def _trust(rows: Floats, half_trusted: int) -> Floats:
    """Squares make it near 0 for a row or two, and near 1 soon after `half_trusted`."""
    return rows**2 / (rows**2 + half_trusted**2)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """0 where there are no rows."""
    return top / np.maximum(bottom, 1e-300)
