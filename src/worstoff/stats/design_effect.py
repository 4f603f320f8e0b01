"""How much clusters inflate the noise in a group's mean."""

import numpy as np

from worstoff.arrays import Floats
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample


def design_effect(residuals: Floats, groups: Partition, sample: Sample) -> float:
    """The variance of a group's total by cluster, over that by row. It is at least 1.

    Only spread within groups counts, so that real differences between them are not taken for it.
    """
    if sample.clusters is None:
        return 1.0
    mass, group_mass = sample.mass, np.maximum(groups.sums(sample.mass), 1e-300)
    totals = mass * (residuals - (groups.sums(mass * residuals) / group_mass)[groups.codes])
    units, their_groups = groups.units_of(sample.clusters)
    # Centring takes a unit's own share of its group out of its total.
    left = 1 - units.sums(mass) / group_mass[their_groups.codes]
    if not (left > 1e-9).any():  # Each group is one cluster, so the two cannot be told apart.
        return 1.0
    by_cluster = np.sum(units.sums(totals) ** 2 / np.maximum(left, 1e-9))
    rows_left = np.maximum(1 - mass / group_mass[groups.codes], 1e-9)
    by_row = np.sum((totals**2 / rows_left)[left[units.codes] > 1e-9])
    return max(float(by_cluster / by_row), 1.0) if by_row else 1.0
