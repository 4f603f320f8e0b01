"""An audit's rows, as shards that may lie on many machines.

A figure is found by *steps*: a generator that yields a function of a shard, and is sent back what
that function gave, merged over all shards. So each `yield` is a pass over the rows. Steps that run
`together` share their passes. A yielded function travels to the shards with all that it refers to.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from worstoff.arrays import Floats, Ints
from worstoff.data.features import Encoded
from worstoff.data.hashing import GOLDEN_STEP, scrambled
from worstoff.data.membership import Grouping
from worstoff.data.outcomes import Outcomes
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample
from worstoff.stats.means import Moments, Units
from worstoff.stats.reach import LabelReach, Reach, TailReach

ROWS_AT_ONCE, ROWS_PER_GROUP = 2**16, 32
SLICE_HALVES, SAMPLED_ROWS, BLOCKS_OF_CLUSTERS = range(3)
"""The seeds of the random draws, which must not depend on each other."""

Found = TypeVar("Found")
Summarise = Callable[["Shard"], Any]
Steps = Generator[Summarise, Any, Found]
ValuesOf = Callable[["Shard"], Floats]
RowsOf = Callable[["Shard"], tuple[Outcomes, Partition, Sample]]
"""Picks one model's outcomes from a shard, with the parts that its rows are in."""


@dataclass(frozen=True)
class Shard:
    """Some rows, in whole clusters. Masses, groups and labels are as in the whole table."""

    sample: Sample  # Its masses sum to 1 only over all shards.
    models: list[Outcomes]  # The model's, and then the baseline's if there is one.
    positions: Ints  # Where each row is in the whole table.
    controls: Encoded | None = None
    _entries: dict[Grouping, "Shard"] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.sample)

    def take(self, rows: Ints | slice) -> "Shard":
        """Some of the rows, with their masses as they are. A slice shares this shard's memory."""
        sample = replace(self.sample.take(rows), mass=self.sample.mass[rows])
        models = [each.take(rows) for each in self.models]
        controls = self.controls and self.controls.take(rows)
        return Shard(sample, models, self.positions[rows], controls)

    def among(self, rows: Ints) -> Sample:
        """Only the masses and clusters of some rows, which is faster than `take`."""
        clusters = self.sample.clusters
        return Sample(self.sample.mass[rows], clusters=clusters and clusters.take(rows))

    def moments(self, values: Floats, parts: Partition | None = None) -> Moments:
        """What the mean of the rows' values is found from: in each part, or else over all."""
        return Units(parts, self.sample).moments(values)

    def cluster_draws(self, seed: int) -> Floats:
        """A random number from 0 to 1 for each row. A cluster's rows share their first one's."""
        if (clusters := self.sample.clusters) is None:
            return draws_at(self.positions, seed)
        firsts = np.full(len(clusters), self.positions.max())
        np.minimum.at(firsts, clusters.codes, self.positions)
        return draws_at(firsts, seed)[clusters.codes]

    @cached_property
    def with_other_labels(self) -> "Shard":
        """For classes: as if each row had another outcome, though in the same cell."""
        return replace(self, models=[each.with_other_labels() for each in self.models])

    def reach_of(self, values_of: ValuesOf, values: Floats) -> Reach:
        """`values` are what `values_of` gives for this shard."""
        if self.sample.labels is None:
            return TailReach.of(values)
        return LabelReach.of(values, values_of(self.with_other_labels))

    def entries(self, grouping: Grouping) -> "Shard":
        """A row for each entry. One row's entries share its mass, and form one cluster."""
        if grouping not in self._entries:
            if (membership := grouping(self.sample)).entries is self.sample:
                return self
            rows = np.tile(np.arange(len(self)), membership.per_row)
            clusters = membership.entries.clusters or Partition.unnamed(rows, len(self))
            mass = self.sample.mass[rows] * (1 / membership.per_row)
            sample = replace(membership.entries, mass=mass, clusters=clusters)
            models = [each.take(rows) for each in self.models]
            self._entries[grouping] = Shard(sample, models, self.positions[rows])
        return self._entries[grouping]


def positions_of(n_rows: int, first: int = 0) -> Ints:
    return np.arange(first, first + n_rows, dtype=np.min_scalar_type(first + n_rows))


def draws_at(positions: Ints, seed: int) -> Floats:
    """SplitMix64, so a row draws alike in any shard. NumPy's generators only run in order."""
    bits = positions.astype(np.uint64)
    bits += np.uint64((seed << 48) + 1)
    bits *= np.uint64(GOLDEN_STEP)
    return scrambled(bits) * 2.0**-64


def run(steps: Steps[Found], total: Callable[[Summarise], Any]) -> Found:
    """`total` makes one pass: it applies a function to every shard, and merges the results."""
    answer = None
    while True:
        try:
            asked = steps.send(answer)
        except StopIteration as done:
            return done.value
        answer = total(asked)


def run_on(whole: Shard, steps: Steps[Found]) -> Found:
    """A long table is cut into shards that fit the cache, but are worth their sums by group."""
    size = max(ROWS_AT_ONCE, ROWS_PER_GROUP * len(whole.sample.groups or ()))
    shards = [whole]
    if len(whole) > size and whole.sample.clusters is None:
        shards = [whole.take(slice(at, at + size)) for at in range(0, len(whole), size)]
    return run(steps, lambda summarise: reduce(merged, map(summarise, map(replace, shards))))


def together(*steps: Steps[Any] | None) -> Steps[list[Any]]:
    """The result of each, in as many passes as the longest takes. None gives None."""
    found: list[Any] = [None] * len(steps)
    running = {at: each for at, each in enumerate(steps) if each is not None}
    answers = dict.fromkeys(running)
    while True:
        asked = {}
        for at in list(answers):
            try:
                asked[at] = running[at].send(answers.pop(at))
            except StopIteration as done:
                found[at] = done.value
        if not asked:
            return found
        answers = yield partial(_answer_each, asked)


def _answer_each(asked: dict[int, Summarise], shard: Shard) -> dict[int, Any]:
    return {at: summarise(shard) for at, summarise in asked.items()}


def merged(first: Any, second: Any) -> Any:
    """Tuples, dicts and dataclasses with no `+` merge item by item. None is no summary."""
    if first is None or second is None:
        return second if first is None else first
    if type(first) is tuple:
        return tuple(merged(*pair) for pair in zip(first, second, strict=True))
    if type(first) is dict:
        return {key: merged(first.get(key), second.get(key)) for key in first | second}
    if is_dataclass(first) and not hasattr(first, "__add__"):
        names = (each.name for each in fields(first))
        return first.__class__(*(merged(getattr(first, at), getattr(second, at)) for at in names))
    return first + second


def in_table_order(pieces: list[tuple[Any, ...]]) -> list[Any]:
    """Columns, from each shard's positions and its piece of each. A column may be None."""
    positions, *columns = map(_end_to_end, zip(*pieces, strict=True))
    order = np.argsort(positions, kind="stable")
    return [None if column is None else column[order] for column in columns]


def _end_to_end(pieces: tuple[Any, ...]) -> Any:
    if pieces[0] is None:
        return None
    return sparse.vstack(pieces) if sparse.issparse(pieces[0]) else np.concatenate(pieces)
