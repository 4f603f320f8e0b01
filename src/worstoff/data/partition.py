"""Rows divided into named parts: groups, classes, or their pairs, called cells."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from worstoff.arrays import Flags, Floats, Ints, renumber
from worstoff.communicator import ALONE, Communicator, cached
from worstoff.data.columns import factorize, group_columns, shared_levels, whole_if_possible
from worstoff.errors import InputError

UNKNOWN_WORDS = frozenset(
    ["", "unknown", "not known", "not provided", "not reported", "not specified", "not stated",
     "not disclosed", "undisclosed", "declined to state", "prefer not to say"]
)  # fmt: skip


def is_unknown(value: Any) -> bool:
    """Whether a group's value is missing, or says in so many words that it is not known."""
    if isinstance(value, str):
        return value.strip().lower().replace("_", " ") in UNKNOWN_WORDS
    return value is None


class Level(NamedTuple):
    """A group that overlaps others: all rows with this value in this column."""

    column: str
    value: Any


@dataclass(frozen=True)
class Partition:
    """Row i is in the part `keys[codes[i]]`. A key has one value for each of `names`.

    With `comm`, the codes are for this process's rows, and keys, counts and sums are for all.
    """

    codes: Ints
    keys: list[tuple[Any, ...]]
    names: tuple[str, ...]
    comm: Communicator = ALONE

    def __len__(self) -> int:
        return len(self.keys)

    @cached
    def counts(self) -> Ints:
        return self.comm.sum(np.bincount(self.codes, minlength=len(self)))

    def sums(self, values: Floats) -> Floats:
        own = np.bincount(self.codes, values, minlength=len(self))
        return np.asarray(self.comm.sum(own), np.float64)

    def representatives(self) -> Ints:
        """One row from each part, none of which may be empty."""
        rows = np.empty(len(self), dtype=np.intp)
        rows[self.codes] = np.arange(len(self.codes))
        return rows

    def within(self, wider: "Partition") -> "Partition":
        """A row for each part, in the part of `wider` where one of its own rows is."""
        codes = np.zeros(len(self), dtype=np.intp)
        codes[self.codes] = wider.codes
        return Partition(self.comm.max(codes), wider.keys, wider.names)

    def take(self, rows: Ints | Flags | slice) -> "Partition":
        """Some of the rows, in the same parts: a part may be left empty."""
        return Partition(self.codes[rows], self.keys, self.names, self.comm)

    def without_empty(self) -> "Partition":
        codes, kept = self._renumbered(self.codes, len(self))
        return replace(self, codes=codes, keys=[self.keys[part] for part in kept])

    def cross(self, other: "Partition") -> "Partition":
        """The combinations of a part from each that hold a row."""
        width = len(other)
        codes, kept = self._renumbered(self.codes * width + other.codes, len(self) * width)
        keys = [self.keys[pair // width] + other.keys[pair % width] for pair in kept.tolist()]
        return Partition(codes, keys, self.names + other.names, self.comm)

    def units_of(self, clusters: "Partition") -> tuple["Partition", "Partition"]:
        """The rows by cluster within each part, and those units by part. Units have no names."""
        width = len(clusters)
        codes, pairs = renumber(self.codes * width + clusters.codes, len(self) * width)
        parts = pairs // width
        return Partition.unnamed(codes, len(pairs)), Partition(parts, self.keys, self.names)

    def join(self, other: "Partition") -> "Partition":
        """The smallest parts that split no part of either. Their keys are only numbers."""
        size = len(self) + len(other)
        pairs = self.cross(other)
        ends = pairs.within(self).codes, len(self) + pairs.within(other).codes
        links = sparse.coo_array((np.ones(len(pairs)), ends), shape=(size, size))
        count, component = connected_components(links, directed=False)
        keys = [(number,) for number in range(count)]
        codes = component[self.codes].astype(np.intp)
        return Partition(codes, keys, ("part",), self.comm).without_empty()

    def averager(self, mass: Floats) -> Any:
        """The sparse matrix that takes rows to each part's mean of them."""
        shares = mass / self.sums(mass)[self.codes]
        starts = np.arange(len(mass) + 1)
        return sparse.csc_array((shares, self.codes, starts), shape=(len(self), len(mass))).tocsr()

    def _renumbered(self, codes: Ints, n_codes: int) -> tuple[Ints, Ints]:
        codes, own = renumber(codes, n_codes)
        kept = self.comm.combine(own, _used_anywhere)
        return codes if len(kept) == len(own) else kept.searchsorted(own)[codes], kept

    @classmethod
    def unnamed(cls, codes: Ints, n_parts: int) -> "Partition":
        return cls(codes, [()] * n_parts, ())

    @classmethod
    def whole(cls, n_rows: int) -> "Partition":
        """Every row in one part."""
        return cls.unnamed(np.zeros(n_rows, dtype=np.intp), 1)


def _used_anywhere(codes: list[Ints]) -> Ints:
    return reduce(np.union1d, codes)


def read_groups(
    values: Any, argument: str = "sensitive_features", comm: Communicator = ALONE
) -> Partition:
    """One column's groups, or several columns' intersectional ones. Missing is a group, None."""
    if isinstance(values, str):
        raise InputError(
            f"{argument} takes a column's values, not its name: pass table[{values!r}]."
        )
    if not (columns := group_columns(values, argument)):
        raise InputError(f"{argument} has no columns. Pass at least one.")

    def divide(name: str) -> Partition:
        described = f"Column {name!r} of {argument}"
        found = factorize(columns[name], described, keep_apart=argument != "clusters")
        codes, levels = shared_levels(*found, described, comm)
        return Partition(codes, [(whole_if_possible(level),) for level in levels], (name,), comm)

    return reduce(Partition.cross, map(divide, columns))
