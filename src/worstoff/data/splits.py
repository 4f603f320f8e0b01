"""Random divisions of the rows that keep each cluster whole and spread each cell evenly."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from worstoff.arrays import Flags, Floats, Ints
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample


def draw_seed(random_state: Any) -> int:
    """One seed from whatever scikit-learn takes as a `random_state`."""
    return int(check_random_state(random_state).randint(2**30))


def splitting_rng(seed: int = 0) -> np.random.Generator:
    """Not `default_rng(seed)`: rows that were simulated from that would be split by a feature."""
    return np.random.default_rng([seed, 0x5711])


def hold_out(sample: Sample, share: float, rng: np.random.Generator) -> Flags:
    """Mark about `share` of the rows. Every class keeps at least one row unmarked."""
    turns = _deal(sample, rng)
    held = np.floor((turns + 1) * share) > np.floor(turns * share)
    if sample.labels is not None:
        lost = sample.labels.take(~held).counts == 0
        held &= ~np.isin(turns, turns[lost[sample.labels.codes]])
    return held


def assign_folds(sample: Sample, n_folds: int, rng: np.random.Generator) -> Ints:
    """Give each row one of `n_folds` folds."""
    return _deal(sample, rng) % n_folds


def _deal(sample: Sample, rng: np.random.Generator) -> Ints:
    """Each row's turn when the clusters are dealt like cards, one cell after another."""
    cells = Partition.whole(len(sample))
    for parts in sample.labels, sample.groups:
        cells = cells if parts is None else cells.cross(parts)
    clusters = None if sample.clusters is None else sample.clusters.without_empty()
    cell_of_unit = cells.codes if clusters is None else cells.codes[clusters.representatives()]
    shuffled: Floats = cell_of_unit + rng.random(len(cell_of_unit))
    turns = np.empty(len(shuffled), dtype=np.intp)
    turns[np.argsort(shuffled)] = np.arange(len(shuffled))
    return turns if clusters is None else turns[clusters.codes]
