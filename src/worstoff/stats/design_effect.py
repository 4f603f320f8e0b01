"""How much clusters inflate the noise in each group's mean."""

import numpy as np

from worstoff.arrays import Floats
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample


def design_effects(residuals: Floats, groups: Partition, sample: Sample) -> Floats:
    """1 + (the group's typical cluster size - 1) x the correlation within a cluster.

    That correlation is measured within groups, so that real differences between them are not taken
    for it. Where each group is one cluster it cannot be measured, and counts as total.
    """
    if sample.clusters is None:
        return np.ones(len(groups))
    mass, group_mass = sample.mass, np.maximum(groups.sums(sample.mass), 1e-300)
    units, their_groups = groups.units_of(sample.clusters)
    unit_mass, unit_squares = units.sums(mass), units.sums(mass * mass)
    centred = residuals - (groups.sums(mass * residuals) / group_mass)[groups.codes]
    # Centring takes a unit's own share of its group out of its total.
    left = 1 - unit_mass / group_mass[their_groups.codes]
    is_telling = (left > 0.2 + 1e-9) & (unit_mass**2 > 1.001 * unit_squares)
    totals = (units.sums(mass * centred) ** 2 / np.maximum(left, 0.2))[is_telling]
    alone = units.sums(np.square(mass * centred))[is_telling] / left[is_telling]
    # Were a unit's rows copies, its total would be this much more. A few large ones must not rule.
    at_most = alone * (unit_mass**2 / unit_squares - 1)[is_telling]
    votes = 1 / unit_mass[is_telling]
    excess, greatest_excess = float(votes @ (totals - alone)), float(votes @ at_most)
    correlation = np.clip(excess / greatest_excess, 0, 1) if greatest_excess else 1
    sizes = their_groups.sums(unit_mass**2) / np.maximum(their_groups.sums(unit_squares), 1e-300)
    return 1 + correlation * np.maximum(sizes - 1, 0)
