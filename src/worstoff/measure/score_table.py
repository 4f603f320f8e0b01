"""Outcomes summed by group and by bin of the score, as they are and with the groups shuffled."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from worstoff.arrays import Floats, Ints
from worstoff.data.partition import Partition, renumber

_ENOUGH_FOR_QUANTILES = 200_000
ROWS_TO_SHUFFLE, FEWEST_SHUFFLES = 2_000_000, 8


def quantile_bins(scores: Floats, n_bins: int) -> Ints:
    """About equally full, and never parting equal scores. Few distinct scores get one bin each."""
    some = np.sort(scores[:: len(scores) // _ENOUGH_FOR_QUANTILES + 1])
    edges = np.unique(some)[1:]
    if len(edges) >= n_bins:
        edges = some[len(some) * np.arange(1, n_bins) // n_bins]
        # A score that fills a whole bin is kept apart from those just above it.
        edges = np.union1d(edges, np.nextafter(edges[1:][edges[1:] == edges[:-1]], np.inf))
    return renumber(np.searchsorted(edges, scores, side="right"), len(edges) + 1)[0].astype(
        np.int16
    )


def width_bins(scores: Floats, n_bins: int) -> Ints:
    """Equal parts of 0 to 1, without the empty ones."""
    return renumber(np.minimum(scores * n_bins, n_bins - 1).astype(np.intp), n_bins)[0].astype(
        np.int16
    )


class ScoreTable:
    """Arrays have the shape (groups, bins)."""

    def __init__(self, groups: Partition, bins: Ints, mass: Floats) -> None:
        self.bins, self.row_mass = bins, mass
        self.shape = len(groups), int(bins.max()) + 1
        self.cells = groups.codes * self.shape[1] + bins
        self.rows, self.mass, self.squares = (
            self._sums(None),
            self._sums(mass),
            self._sums(mass * mass),
        )
        self.bin_mass = self.mass.sum(axis=0)

    def totals(self, values: Floats) -> Floats:
        return self._sums(self.row_mass * values)

    def bin_means(self, values: Floats) -> Floats:
        return np.bincount(self.bins, self.row_mass * values) / self.bin_mass

    def shuffled_totals(
        self, centred: Floats, count: int, rng: np.random.Generator
    ) -> Iterator[Floats]:
        """Batches of `totals`, had the rows of each bin been dealt to the groups at random.

        One shuffle serves many deals. Each starts at a random place in the shuffled order, and a
        group's total is a difference of running sums, so it costs no pass over the rows.
        """
        typical = np.sqrt(self.squares / np.maximum(self.rows, 1))
        sizes, ends = self.rows.sum(axis=0, dtype=int), np.cumsum(self.rows, axis=0, dtype=int)
        by_bin = []
        for at in range(len(sizes)):
            rows = np.flatnonzero(self.bins == at)
            values = self.row_mass[rows] * centred[rows] / typical.ravel()[self.cells[rows]]
            # The running sums then return to 0, and can be read round and round.
            by_bin.append(values - values.mean())
        # Deals from one shuffle are a little alike, which too few shuffles would mistake for a gap.
        n_shuffles = min(max(ROWS_TO_SHUFFLE // len(centred), FEWEST_SHUFFLES), count // 5)
        for deals in np.array_split(np.arange(count), n_shuffles):
            starts = rng.integers(sizes, size=(len(deals), len(sizes)))
            sums = np.empty(
                (len(deals), *self.shape),
                dtype=np.complex64 if np.iscomplexobj(centred) else np.float32,
            )
            for at, values in enumerate(by_bin):
                rng.shuffle(values)
                sums[:, :, at] = np.cumsum(values).take(starts[:, [at]] + ends[:, at], mode="wrap")
            for batch in np.array_split(sums, min(sums.size // 1_000_000 + 1, len(sums))):
                yield (batch - np.roll(batch, 1, axis=1)) * typical

    def _sums(self, values: Floats | None) -> Any:
        return np.bincount(self.cells, values, self.shape[0] * self.shape[1]).reshape(self.shape)
