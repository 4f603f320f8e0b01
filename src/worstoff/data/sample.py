"""What is known about each row besides its features: mass, group, class and cluster."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from worstoff.arrays import Flags, Floats, Ints
from worstoff.communicator import ALONE, Communicator, cached
from worstoff.data.ceilings import check_count
from worstoff.data.columns import finite_numbers
from worstoff.data.features import Encoded
from worstoff.data.group_probabilities import (
    NOT_KNOWN,
    GroupProbabilities,
    read_group_probabilities,
)
from worstoff.data.partition import Partition, read_groups
from worstoff.data.quantities import check_groups
from worstoff.errors import InputError, listed, phrased, warn

DIGEST_ROWS = 100_000


@dataclass(frozen=True)
class Sample:
    """The rows that an uncertainty set is bound to.

    Attributes
    ----------
    mass : array
        Each row's share of the population. Every mass is positive, and they sum to 1.
    groups, labels : Partition or None
        Each row's group and class, where they are known.
    clusters : Partition or None
        Rows that are not independent, such as one patient's visits.
    table : callable or None
        Gives the encoded features, where they are known. Few sets need them, so they are not
        read or copied until one asks.
    comm : Communicator
        On a cluster, who holds the other rows. The masses then sum to 1 over all of them.
    group_probabilities : GroupProbabilities or None
        In place of `groups`, where those are known only as probabilities.
    """

    mass: Floats
    groups: Partition | None = None
    labels: Partition | None = None
    clusters: Partition | None = None
    table: Callable[[], Encoded] | None = None
    comm: Communicator = ALONE
    group_probabilities: GroupProbabilities | None = None

    def __len__(self) -> int:
        return len(self.mass)

    @cached
    def total_rows(self) -> int:
        """With those of any other processes."""
        return int(self.comm.sum(len(self)))

    @property
    def features(self) -> Floats | None:
        """A row of numbers for each row. A category is its position, and a missing value NaN."""
        return None if self.table is None else self.table().matrix

    @property
    def groups_or_whole(self) -> Partition:
        return self.groups or Partition.whole(len(self))

    @property
    def has_groups(self) -> bool:
        """Whether they are known, if only as probabilities."""
        return self.groups is not None or self.group_probabilities is not None

    @property
    def likeliest_groups(self) -> Partition | None:
        if self.group_probabilities is None:
            return self.groups
        table, keys = self.probable_groups()
        return Partition(table.argmax(axis=1), keys, ("group",)).without_empty()

    def probable_groups(self) -> tuple[Floats, list[tuple[Any, ...]]]:
        """Each row's probability of each group, and the groups' keys in sorted order.

        A known group is certain. A row with neither that nor probabilities is in the missing group.
        """
        given = self.group_probabilities
        assert given is not None
        table = given.matrix
        if given.known is not None:
            known = given.known[:, None]
            table = np.where(known == NOT_KNOWN, table, known == np.arange(len(given.names)))
        order = sorted(range(len(given.names)), key=given.names.__getitem__)
        keys: list[tuple[Any, ...]] = [(given.names[at],) for at in order]
        return np.column_stack([table[:, order], ~table.any(axis=1)]), [*keys, (None,)]

    def take(self, rows: Ints | Flags | slice, mass: Floats | None = None) -> "Sample":
        """Some of the rows, with their own masses or new ones."""
        mass = self.mass[rows] if mass is None else mass
        known = self.groups, self.labels, self.clusters
        groups, labels, clusters = (None if each is None else each.take(rows) for each in known)
        whole = self.table
        table = None if whole is None else lambda: whole().take(rows)
        shares = self.group_probabilities and self.group_probabilities.take(rows)
        mass = mass / self.comm.sum(mass.sum())
        return Sample(mass, groups, labels, clusters, table, self.comm, shares)

    def collapsed(self, cells: Partition) -> "Sample":
        """One row for each cell, with the mass of the whole cell."""
        if self.comm is ALONE:
            return self.take(cells.representatives(), cells.sums(self.mass))
        groups, labels = (parts and cells.within(parts) for parts in (self.groups, self.labels))
        return Sample(cells.sums(self.mass), groups, labels)

    def digest(self, targets: Any, mass: Floats) -> list[Any]:
        """Targets and masses that are few enough to share, and spread as those of all rows are."""
        if self.comm is ALONE:
            return [targets, mass]
        if self.labels is not None:
            return [np.arange(len(self.labels)), self.labels.sums(mass)]
        return self.comm.some(DIGEST_ROWS, targets, mass)


def read_sample(
    n_rows: int,
    *,
    sample_weight: Any = None,
    sensitive_features: Any = None,
    group_probabilities: Any = None,
    clusters: Any = None,
    labels: Partition | None = None,
    table: Callable[[], Encoded] | None = None,
    comm: Communicator = ALONE,
) -> tuple[Sample, Ints | slice]:
    """The rows with a positive weight, and an index that picks them from all the rows."""
    if n_rows == 0:
        raise InputError("There are no rows. Pass at least one.")
    groups = None if sensitive_features is None else read_groups(sensitive_features, comm=comm)
    if groups is not None:
        check_count("sensitive_features", len(groups), "groups")
        check_groups(groups.keys, groups.names, groups.counts)
    units = None if clusters is None else _read_clusters(clusters)
    mass = np.ones(n_rows) if sample_weight is None else _read_weights(sample_weight, comm)
    for argument, found in ("sensitive_features", groups), ("clusters", units):
        if found is not None and len(found.codes) != n_rows:
            raise InputError(f"{argument} has {len(found.codes):,} rows, but needs {n_rows:,}.")
    shares = None
    if group_probabilities is not None:
        shares, groups = read_group_probabilities(group_probabilities, groups), None
        if len(shares.matrix) != n_rows:
            rows = len(shares.matrix)
            raise InputError(f"group_probabilities has {rows:,} rows, but needs {n_rows:,}.")
    sample = Sample(mass / comm.sum(mass.sum()), groups, labels, units, table, comm, shares)
    if not comm.max(not sample.mass.all()):
        return sample, slice(None)

    kept = np.flatnonzero(sample.mass)
    sample = sample.take(kept)
    if sample.groups is not None and not sample.groups.counts.all():
        empty = [sample.groups.keys[part] for part in np.flatnonzero(sample.groups.counts == 0)]
        warn(f"Groups whose weights are all zero are left out: {listed(map(public_key, empty))}.")
        sample = replace(sample, groups=sample.groups.without_empty())
    return sample, kept


def refuse_probabilities(group_probabilities: Any, who: str) -> None:
    """For whatever needs to know each row's group, and would otherwise protect nobody."""
    if group_probabilities is not None:
        argument = phrased("group_probabilities", "--group-probabilities")
        raise InputError(
            f"{who} cannot take {argument}. Give each row's group, or use Groups() with a "
            f"boosting, linear or game model on one machine."
        )


def public_key(key: tuple[Any, ...]) -> Any:
    """How users name a group: by its value, or by a tuple if it is intersectional."""
    return key[0] if len(key) == 1 else key


def _read_weights(sample_weight: Any, comm: Communicator) -> Floats:
    weights = finite_numbers(sample_weight, "sample_weight")
    least, greatest = comm.span(weights)
    if least < 0:
        raise InputError(f"sample_weight must not be negative, but has {least:g}.")
    if greatest == 0:
        raise InputError("sample_weight is zero in every row. At least one must be positive.")
    return weights / greatest


def _read_clusters(values: Any) -> Partition:
    """Rows whose cluster is missing are not known to be related, so each stands alone."""
    clusters = read_groups(values, "clusters")
    unknown = np.array([None in key for key in clusters.keys])[clusters.codes]
    codes = np.where(unknown, len(clusters) + np.cumsum(unknown) - 1, clusters.codes)
    keys = clusters.keys + [(None,)] * int(unknown.sum())
    return Partition(codes, keys, clusters.names).without_empty()
