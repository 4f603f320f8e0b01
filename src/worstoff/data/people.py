"""How many people stand behind a figure. A model keeps nothing of its own for fewer than five."""

import numpy as np

from worstoff.arrays import Ints
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample

FEWEST_PEOPLE = 5
LEAST_WEIGHT = 1e-3
"""Of the mean weight in a part. Someone who weighs less hides nobody else."""


def count_people(parts: Partition, sample: Sample) -> Ints:
    """In each part. The rows of one cluster are one person."""
    mass = sample.mass
    if sample.clusters is not None:
        people, parts = parts.units_of(sample.clusters)
        mass = people.sums(mass)
    counted = mass * parts.counts[parts.codes] > LEAST_WEIGHT * parts.sums(mass)[parts.codes]
    return parts.take(counted).counts


def person_of_each_row(sample: Sample, kept: Ints | slice, n_rows: int) -> Ints:
    """`kept` picks the sample from all rows. The others have no weight, and get -1."""
    people = np.full(n_rows, -1)
    people[kept] = np.arange(len(sample)) if sample.clusters is None else sample.clusters.codes
    return people
