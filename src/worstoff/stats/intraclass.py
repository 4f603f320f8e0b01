"""Design effects for a test, from an analysis of variance of the clusters within groups.

A test over many groups adds up any bias in them, and with few clusters it must allow for their
noise. A *unit* is a cluster's rows in one group.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, fdtri

from worstoff.arrays import Floats
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample

FAR_TAIL = 0.01
"""The effects are widened for a test at about this level."""


@dataclass(frozen=True)
class UnitSums:
    """Each is summed over a group's units. Those of sets of whole clusters add up.

    Attributes
    ----------
    mass, squared_mass, cubed_mass : array
    row_squares, leaning_squares : array
        The rows' squared masses, and those times their unit's mass.
    between : array
        The squares of the units' totals, about their group's mean.
    within : array
        The rows' masses times their squares about their unit's mean.
    room : array
        What `within` would be, for a variance of 1.
    """

    mass: Floats
    squared_mass: Floats
    cubed_mass: Floats
    row_squares: Floats
    leaning_squares: Floats
    between: Floats
    within: Floats
    room: Floats

    @classmethod
    def of(cls, centred: Floats, groups: Partition, sample: Sample) -> "UnitSums":
        """`centred` has a mean of 0 in each group, over all its rows."""
        assert sample.clusters is not None
        units, theirs = groups.units_of(sample.clusters)
        rows = sample.mass
        mass, squares, totals = (units.sums(rows * each) for each in (1, rows, centred))
        within = units.sums(rows * centred**2) - totals**2 / mass
        columns = mass, mass**2, mass**3, squares, squares * mass, totals**2, within
        return cls(*map(theirs.sums, (*columns, mass - squares / mass)))

    def __add__(self, other: "UnitSums") -> "UnitSums":
        return UnitSums(*map(np.add, vars(self).values(), vars(other).values()))

    @property
    def sizes(self) -> Floats:
        """Each group's typical rows in a unit."""
        return np.maximum(self.squared_mass / np.maximum(self.row_squares, 1e-200), 1)

    def effects(self) -> Floats:
        """How much clusters inflate the variance of each group's mean, by one common correlation.

        None is greater than if a cluster's rows were copies, as they are taken to be where each
        group is one cluster.
        """
        mass, squares = np.maximum(self.mass, 1e-100), self.row_squares
        sizes, concentration = self.sizes, self.squared_mass / mass**2
        # Groups tell by their effective units, and not at all if those are single rows.
        telling = (1 - 1 / sizes) * (sizes > 1 + 1e-6) * (concentration < 1 - 1e-6)
        freedom = telling @ (1 / np.maximum(concentration, 1e-100) - 1)
        if freedom < 0.5:
            return sizes
        votes = telling / np.maximum(self.squared_mass * concentration, 1e-200)
        own = max(votes * mass @ self.within / (votes * mass @ self.room), 0)
        # What `between` would be, for a variance of 1 in the rows alone, and in the units alone.
        of_rows = votes @ (squares * (1 + concentration) - 2 * self.leaning_squares / mass)
        of_units = votes @ (self.squared_mass * (1 + concentration) - 2 * self.cubed_mass / mass)
        shared = max(votes @ self.between - own * of_rows, 0) / of_units
        correlation = shared / (shared + own) if shared else 0.0
        # A chi-square must reach as far as an F does, for one group and for all.
        tested = np.array([1, len(mass)])
        widening = fdtri(tested, freedom, 1 - FAR_TAIL) * tested / chdtri(tested, FAR_TAIL)
        return np.minimum((1 + correlation * (sizes - 1)) * widening.max(), sizes)


@dataclass(frozen=True)
class Clustering:
    """What clusters do to the noise.

    Attributes
    ----------
    effects : array
        How much they inflate the variance of each group's mean.
    lumps : array
        How many rows move as one, as far as the tails of that mean go.
    pooled_effect : float
        The effect on the mean of all rows, where a cluster may span groups.
    """

    effects: Floats
    lumps: Floats
    pooled_effect: float

    @classmethod
    def none(cls, n_groups: int) -> "Clustering":
        return cls(np.ones(n_groups), np.ones(n_groups), 1.0)

    @classmethod
    def of(cls, by_group: Sequence[UnitSums], in_all: UnitSums) -> "Clustering":
        """`by_group` has the sums of several contrasts. The most correlated one speaks for all."""
        effects = np.max([each.effects() for each in by_group], axis=0)
        # Rare events whose rate varies by cluster are so skewed, as in a negative binomial.
        return cls(effects, np.minimum(2 * effects - 1, by_group[0].sizes), in_all.effects().item())
