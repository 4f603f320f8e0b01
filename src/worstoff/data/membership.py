"""Which rows belong to which groups: a sparse matrix of rows by groups.

Each nonzero of that matrix is an *entry*, which puts one row in one group. Groups that share rows
never share entries, so whatever works on a partition of the rows works on the entries too. In the
fast case each row is in one group, and the entries are the rows themselves. Where groups are known
only as probabilities, an entry has that share of its row's mass.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from worstoff.arrays import Floats, Ints
from worstoff.communicator import cached
from worstoff.data.partition import Level, Partition
from worstoff.data.sample import Sample

NEGLIGIBLE = 1e-12
"""A smaller probability counts as none."""


@dataclass(frozen=True)
class Membership:
    """`groups` divides the `entries`: every row's first, then every row's second, and so on."""

    entries: Sample
    groups: Partition
    per_row: int = 1
    is_certain: ClassVar[bool] = True

    @property
    def counts(self) -> Ints | Floats:
        """The rows in each group."""
        return self.groups.counts

    @property
    def n_rows(self) -> int:
        return len(self.entries) // self.per_row

    def take(self, rows: Ints) -> "Membership":
        """Some of the rows, with their masses as they are."""
        kept = (np.arange(self.per_row)[:, None] * self.n_rows + rows).ravel()
        return Membership(Sample(self.entries.mass[kept]), self.groups.take(kept), self.per_row)

    def totals(self, values: Floats) -> Floats:
        """Each group's sum of mass times the rows' values."""
        return self.groups.sums((self.entries.mass.reshape(self.per_row, -1) * values).ravel())

    def sums(self, values: Floats) -> Floats:
        """Each group's sum of the rows' values."""
        return self.groups.sums(np.tile(values, self.per_row))

    def means(self, values: Floats) -> Floats:
        """Each group's mean of the rows' values. No group may be empty."""
        return self.groups.comm.sum(self.averager @ values)

    def spread(self, mixture: Floats) -> Floats:
        """The rows' weights, where each group shares its own out by mass."""
        return self._by_row(mixture[self.groups.codes] * self._share_of_group, np.sum)

    def at_rows(self, by_group: Floats) -> Floats:
        """For each row, the mean of its groups' values."""
        return self._by_row(by_group.take(self.groups.codes), np.mean)

    @cached
    def averager(self) -> Any:
        """The sparse matrix that takes this process's rows to their part in each group's mean."""
        own = self.groups.averager(self.entries.mass)
        if self.per_row == 1:
            return own
        shape = len(self.groups), self.n_rows
        return sparse.csr_array((own.data, own.indices % self.n_rows, own.indptr), shape=shape)

    @cached
    def _share_of_group(self) -> Floats:
        return self.entries.mass / self.groups.sums(self.entries.mass)[self.groups.codes]

    def _by_row(self, values: Floats, combine: Callable[..., Floats]) -> Floats:
        return values if self.per_row == 1 else combine(values.reshape(self.per_row, -1), axis=0)


@dataclass(frozen=True, kw_only=True)
class ProbableMembership(Membership):
    """Row i has the entries from `starts[i]` to `starts[i + 1]`, whose `probabilities` sum to 1.

    Every sum is what would be expected if each row's group were drawn by those.
    """

    starts: Ints
    probabilities: Floats
    is_certain: ClassVar[bool] = False

    @property
    def counts(self) -> Floats:
        return self.groups.sums(self.probabilities)

    @property
    def n_rows(self) -> int:
        return len(self.starts) - 1

    def take(self, rows: Ints) -> "ProbableMembership":
        lengths = np.diff(self.starts)[rows]
        starts = np.append(0, np.cumsum(lengths))
        kept = np.repeat(self.starts[rows] - starts[:-1], lengths) + np.arange(starts[-1])
        entries, groups = Sample(self.entries.mass[kept]), self.groups.take(kept)
        shares = self.probabilities[kept]
        return ProbableMembership(entries, groups, starts=starts, probabilities=shares)

    def totals(self, values: Floats) -> Floats:
        return self._masses @ values

    def sums(self, values: Floats) -> Floats:
        return values @ self._probabilities

    def spread(self, mixture: Floats) -> Floats:
        return mixture @ self.averager

    def at_rows(self, by_group: Floats) -> Floats:
        return (self._probabilities @ by_group).astype(by_group.dtype)

    @cached
    def averager(self) -> Any:
        return self._matrix(self._share_of_group).T.tocsr()

    @cached
    def _masses(self) -> Any:
        return self._matrix(self.entries.mass).T.tocsr()

    @cached
    def _probabilities(self) -> Any:
        return self._matrix(self.probabilities)

    def _matrix(self, values: Floats) -> Any:
        """Rows by groups, with a value for each entry."""
        shape = self.n_rows, len(self.groups)
        return sparse.csr_array((values, self.groups.codes, self.starts), shape=shape)


Grouping = Callable[[Sample], Membership]
"""A rule that puts any rows into groups. It holds no data, so it can travel to every shard."""


def intersectional(sample: Sample) -> Membership:
    """Each combination of the group columns' values is a group."""
    return Membership(sample, sample.groups_or_whole)


def by_column(sample: Sample) -> Membership:
    """Each value of each column is a group, so a row is in one group for each column."""
    assert sample.groups is not None
    table, keys = column_codes(sample.groups)
    groups = Partition(table[:, sample.groups.codes].ravel(), keys, ("group",), sample.groups.comm)
    entries = sample.take(np.tile(np.arange(len(sample)), len(table)))
    return Membership(replace(entries, groups=groups), groups, len(table))


def by_probability(sample: Sample) -> ProbableMembership:
    """Each row is split into an entry for each group that it may be in."""
    table, keys = sample.probable_groups()
    rows, codes = np.nonzero(table > NEGLIGIBLE)
    shares, groups = table[rows, codes], Partition(codes, keys, ("group",)).without_empty()
    entries = replace(sample, group_probabilities=None).take(rows, sample.mass[rows] * shares)
    starts = np.searchsorted(rows, np.arange(len(sample) + 1))
    entries = replace(entries, groups=groups)
    return ProbableMembership(entries, groups, starts=starts, probabilities=shares)


def column_codes(groups: Partition) -> tuple[Ints, list[tuple[Any, ...]]]:
    """The code of each intersectional group's value in each column, and the key of each code."""
    position: dict[tuple[Any, ...], int] = {}
    table = [
        [position.setdefault((Level(name, key[at]),), len(position)) for key in groups.keys]
        for at, name in enumerate(groups.names)
    ]
    return np.array(table), list(position)
