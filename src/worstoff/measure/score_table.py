"""Outcomes summed by group and by bin of the score, as they are and with the groups shuffled."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from worstoff.arrays import Floats, Ints
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample

ROWS_TO_SHUFFLE, FEWEST_SHUFFLES = 2_000_000, 8
PLENTY_IN_A_CELL = 100


class Scored(NamedTuple):
    """Rows with one score each. An outcome is a yes or no, or a quantity."""

    outcomes: NDArray[Any]
    scores: Floats
    groups: Partition
    sample: Sample


def quantile_edges(scores: Floats, n_bins: int) -> Floats:
    """Between bins that are about equally full, never empty, and never part equal scores.

    Few distinct scores get one bin each.
    """
    ordered = np.sort(scores)
    edges = ordered[1:][ordered[1:] != ordered[:-1]]
    if len(edges) < n_bins:
        return edges
    edges = ordered[len(ordered) * np.arange(1, n_bins) // n_bins]
    # A score that fills a whole bin is kept apart from those just above it.
    above = np.searchsorted(ordered, edges[1:][edges[1:] == edges[:-1]], side="right")
    edges = np.union1d(edges, ordered[above[above < len(ordered)]])
    return edges[edges > ordered[0]]


def bins_of(scores: Floats, edges: Floats) -> Ints:
    return np.searchsorted(edges, scores, side="right")


def width_bins(scores: Floats, n_bins: int) -> Ints:
    """Equal parts of 0 to 1."""
    return np.minimum(scores * n_bins, n_bins - 1).astype(np.intp)


@dataclass(frozen=True)
class ScoreTable:
    """Each has the shape (groups, bins). `totals` sum mass times value, `energy` its square."""

    rows: Ints
    mass: Floats
    squares: Floats
    totals: Floats
    energy: Floats

    @classmethod
    def of(cls, rows: Scored, bins: Ints, n_bins: int, values: Floats) -> "ScoreTable":
        mass, sums = rows.sample.mass, summing(rows.groups, bins, n_bins)
        totals = mass * values
        return cls(sums(None), sums(mass), sums(mass * mass), sums(totals), sums(totals * totals))

    def __add__(self, other: "ScoreTable") -> "ScoreTable":
        return ScoreTable(
            *(getattr(self, at.name) + getattr(other, at.name) for at in fields(self))
        )

    @cached_property
    def bin_mass(self) -> Floats:
        return self.mass.sum(axis=0)

    def bin_means(self, totals: Floats) -> Floats:
        return totals.sum(axis=0) / np.maximum(self.bin_mass, 1e-300)

    def shuffled_totals(
        self,
        drawn: Scored,
        bins: Ints,
        centred: NDArray[Any],
        count: int,
        rng: np.random.Generator,
        match_energy: bool = False,
    ) -> Iterator[Floats]:
        """Batches of the totals of `centred`, had each bin's rows been dealt to groups at random.

        One shuffle serves many deals. Each starts at a random place in the shuffled order, and a
        group's total is a difference of running sums, so it costs no pass over the rows.

        If only some rows were `drawn`, a cell is dealt fewer than it has, and their total is scaled
        to the right variance. With `match_energy`, so is the rows' own. Fewer rows leave longer
        tails, which errs towards finding no gap.
        """
        dealt = self._rows_to_deal(len(bins))
        sizes, ends = dealt.sum(axis=0), np.cumsum(dealt, axis=0)
        typical = np.sqrt(self.squares / np.maximum(self.rows, 1))
        energy = (self.energy / np.maximum(typical, 1e-150) ** 2).sum(axis=0)
        by_bin = []
        for at, size in enumerate(sizes):
            rows = np.flatnonzero(bins == at)
            values = drawn.sample.mass[rows] * centred[rows] / typical[drawn.groups.codes[rows], at]
            values = np.resize(values, max(size, 1))
            if match_energy and (own := np.mean(values.real**2)):
                values.real *= np.sqrt(energy[at] / self.rows[:, at].sum() / own)
            # The running sums then return to 0, and can be read round and round.
            by_bin.append(values - values.mean())
        scale = typical * np.sqrt(_variance(self.rows) / _variance(dealt))
        # Deals from one shuffle are a little alike, which too few shuffles would mistake for a gap.
        n_shuffles = min(max(ROWS_TO_SHUFFLE // sizes.sum(), FEWEST_SHUFFLES), count // 5)
        for deals in np.array_split(np.arange(count), n_shuffles):
            starts = rng.integers(np.maximum(sizes, 1), size=(len(deals), len(sizes)))
            sums = np.empty(
                (len(deals), *dealt.shape),
                dtype=np.complex64 if np.iscomplexobj(centred) else np.float32,
            )
            for at, values in enumerate(by_bin):
                rng.shuffle(values)
                sums[:, :, at] = np.cumsum(values).take(starts[:, [at]] + ends[:, at], mode="wrap")
            for batch in np.array_split(sums, min(sums.size // 1_000_000 + 1, len(sums))):
                yield (batch - np.roll(batch, 1, axis=1)) * scale

    def _rows_to_deal(self, n_drawn: int) -> Ints:
        """Each cell's share of the drawn rows. A small cell gets more, and rows are used again."""
        fewest = min(ROWS_TO_SHUFFLE // int(np.count_nonzero(self.rows)) + 1, PLENTY_IN_A_CELL)
        shares = -(-self.rows * n_drawn // self.rows.sum())
        return np.minimum(self.rows, np.maximum(shares, fewest))


def summing(groups: Partition, bins: Ints, n_bins: int) -> Callable[[Floats | None], Any]:
    """What sums a column by group and bin. Of None, it counts the rows."""
    cells = groups.codes * n_bins + bins
    return lambda values: np.bincount(cells, values, len(groups) * n_bins).reshape(-1, n_bins)


def _variance(rows: Ints) -> Floats:
    """Of the total of so many of a bin's rows, taken without replacement."""
    return np.maximum(rows * (1 - rows / np.maximum(rows.sum(axis=0), 1)), 1e-9)
