import numpy as np

from worstoff.data.labels import read_labels
from worstoff.data.sample import read_sample
from worstoff.data.splits import assign_folds, hold_out


def test_every_cell_gives_its_share(rng):
    groups, labels = rng.integers(7, size=1000), rng.random(1000) < 0.1
    sample, _ = read_sample(1000, sensitive_features=groups, labels=read_labels(labels))
    cells, held = 2 * groups + labels, hold_out(sample, 0.25, rng)
    assert np.abs(np.bincount(cells, held) - 0.25 * np.bincount(cells)).max() < 1


def test_no_cluster_is_on_both_sides(rng):
    people = rng.integers(200, size=1000)
    sample, _ = read_sample(1000, clusters=people, labels=read_labels(rng.integers(2, size=1000)))
    held, folds = hold_out(sample, 0.3, rng), assign_folds(sample, 3, rng)
    assert 0.2 < held.mean() < 0.4
    assert not set(people[held]) & set(people[~held])
    assert len(set(zip(people, folds, strict=True))) == len(set(people))


def test_a_class_of_one_row_is_never_held_out(rng):
    sample, _ = read_sample(104, labels=read_labels([0] * 100 + [1, 2, 3, 4]))
    held = hold_out(sample, 0.5, rng)
    assert held[:100].sum() == 50
    assert not held[100:].any()


def test_seeds_hold_out_different_rows_even_if_every_group_is_tiny():
    sample, _ = read_sample(4000, sensitive_features=np.arange(4000))
    first, second = (hold_out(sample, 0.25, np.random.default_rng(seed)) for seed in (0, 1))
    assert 0.2 < second[first].mean() < 0.3
