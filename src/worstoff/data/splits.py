"""Divisions of the rows that keep each cluster whole: stratified at random, or by time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing, check_random_state

from worstoff.arrays import Flags, Floats, Ints, is_every_row
from worstoff.data.containers import for_other_libraries, without_views
from worstoff.data.features import Encoded
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample

FEWEST_LATEST_ROWS = 20


def draw_seed(random_state: Any) -> int:
    """One seed from whatever scikit-learn takes as a `random_state`."""
    return int(check_random_state(random_state).randint(2**30))


def splitting_rng(seed: int = 0, *piece: int) -> np.random.Generator:
    """Not `default_rng(seed)`: rows that were simulated from that would be split by a feature."""
    return np.random.default_rng([seed, *piece, 0x5711])


def take_rows(values: Any, rows: Ints | slice) -> Any:
    values = without_views(for_other_libraries(values))
    if is_every_row(rows):
        return values
    if isinstance(values, Encoded):
        return values.take(rows)
    if isinstance(values, Mapping):
        return {name: take_rows(column, rows) for name, column in values.items()}
    return _safe_indexing(values if hasattr(values, "__getitem__") else np.asarray(values), rows)


def hold_out(sample: Sample, share: float, rng: np.random.Generator) -> Flags:
    """Mark about `share` of the rows. Every class keeps at least one row unmarked."""
    turns = _stratified_order(sample, rng)
    held = np.floor((turns + 1) * share) > np.floor(turns * share)
    if sample.labels is not None:
        lost = sample.labels.take(~held).counts == 0
        held &= ~np.isin(turns, turns[lost[sample.labels.codes]])
    return held


def hold_out_latest(
    sample: Sample, times: Floats, share: float, rng: np.random.Generator
) -> tuple[Flags, Flags]:
    """The rows to train on, and about the latest `share`. A row with no time counts as early.

    A cluster with rows on both sides goes to one at random, and its other rows to neither. A class
    with no early row is trained on, and not held out.
    """
    held = times >= first_held_time(times, share)
    train = ~held
    if sample.clusters is not None:
        codes = sample.clusters.codes
        has_early, has_late = (sample.clusters.take(side).counts > 0 for side in (train, held))
        torn = rng.permutation(np.flatnonzero(has_early & has_late))
        has_early[torn[: round(share * len(torn))]] = False
        train, held = train & has_early[codes], held & ~has_early[codes]
    if sample.labels is not None:
        lost = (sample.labels.take(train).counts == 0)[sample.labels.codes]
        train, held = train | lost, held & ~lost
    return train, held


def first_held_time(times: Floats, share: float) -> float:
    """The time from which nearest to `share` of the rows are left. Ties stay on one side."""
    distinct, counts = np.unique(times[np.isfinite(times)], return_counts=True)
    later = counts.sum() - np.cumsum(counts)[:-1]
    errors = np.abs(later - share * len(times))
    return float(distinct[1:][errors.argmin()]) if len(later) else np.inf


def validation_split(
    sample: Sample, times: Floats | None, share: float, rng: np.random.Generator
) -> tuple[Flags, Flags]:
    """The rows to train on, and those to stop on: the latest, if the `times` set any apart."""
    if times is not None:
        train, held = hold_out_latest(sample, times, share, rng)
        if FEWEST_LATEST_ROWS <= held.sum() <= 3 * train.sum():
            return train, held
    held = hold_out(sample, share, rng)
    return ~held, held


def rolling_splits(
    sample: Sample, times: Floats, ends: Floats, shares: Floats, rng: np.random.Generator
) -> list[tuple[Flags, Flags]]:
    """For each of `ends`, `hold_out_latest` among that share of the rows, taken from the start."""
    splits, ordered, n_known = [], np.sort(times), np.isfinite(times).sum()
    for end, share in zip(ends, shares, strict=True):
        rows = ~(times > ordered[max(round(end * n_known) - 1, 0)])
        sides = np.zeros((2, len(times)), bool)
        sides[:, rows] = hold_out_latest(sample.take(rows), times[rows], share, rng)
        splits.append((sides[0], sides[1]))
    return splits


def assign_folds(sample: Sample, n_folds: int, rng: np.random.Generator) -> Ints:
    """Give each row one of `n_folds` folds."""
    return _stratified_order(sample, rng) % n_folds


def _stratified_order(sample: Sample, rng: np.random.Generator) -> Ints:
    """Each row's turn, when the clusters are sorted by class and group and shuffled within."""
    cells = np.zeros(len(sample), np.intp)
    for parts in sample.labels, sample.likeliest_groups:
        if parts is not None:
            # In a fixed order, small cells would have the same turns under every seed.
            cells = cells * len(parts) + rng.permutation(len(parts))[parts.codes]
    clusters = None if sample.clusters is None else sample.clusters.without_empty()
    cell_of_unit = cells if clusters is None else cells[clusters.representatives()]
    shuffled: Floats = cell_of_unit + rng.random(len(cell_of_unit))
    turns = np.empty(len(shuffled), dtype=np.intp)
    turns[np.argsort(shuffled)] = np.arange(len(shuffled))
    return turns if clusters is None else turns[clusters.codes]


def resample(mass: Floats, n_draws: int, rng: np.random.Generator) -> Ints:
    """Each row as often as its mass says, to within one. Equal masses draw each row once."""
    order = rng.permutation(len(mass))
    marks = (np.arange(n_draws) + rng.uniform(0.01, 0.99)) / n_draws
    return order[np.searchsorted(np.cumsum(mass[order])[:-1], marks)]


def balanced_draws(cells: Partition, mass: Floats, n_draws: int, rng: np.random.Generator) -> Ints:
    """Rows in an order in which the cells take turns. Within a cell they are drawn by mass."""
    cells = cells.without_empty()
    n_turns = -(-n_draws // len(cells))
    shuffled = rng.permutation(len(mass))
    order = shuffled[np.argsort(cells.codes[shuffled], kind="stable")]
    # Cell c covers the stretch from c to c + 1, and gets evenly spaced marks.
    ends = np.cumsum((mass / cells.sums(mass)[cells.codes])[order])[:-1]
    spaced = np.arange(n_turns)[:, None] + rng.uniform(0.01, 0.99, len(cells))
    turns = order[np.searchsorted(ends, np.arange(len(cells)) + spaced / n_turns)]
    return rng.permuted(rng.permuted(turns, axis=0), axis=1).ravel()[:n_draws]
