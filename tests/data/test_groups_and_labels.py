import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest

import worstoff as wo
from worstoff.data.columns import check_aligned
from worstoff.data.labels import read_labels
from worstoff.data.partition import read_groups
from worstoff.data.sample import read_sample


@pytest.mark.parametrize(
    "groups",
    [
        ["b", None, "a", None],
        ["b", np.nan, "a", None],
        np.array(["b", np.nan, "a", float("nan")], dtype=object),
        np.ma.masked_equal(["b", "x", "a", "x"], "x"),
        pd.Series(["b", None, "a", np.nan]),
        pd.Series(["b", pd.NA, "a", None], dtype=object),
        pd.Series(["b", None, "a", None], dtype=pd.CategoricalDtype(["unused", "b", "a"])),
        pd.Categorical(["b", None, "a", None]),
        pd.DataFrame({"g": ["b", None, "a", None]}),
        pl.Series(["b", None, "a", None]),
        pl.Series(["b", None, "a", None], dtype=pl.Categorical),
        pl.Series(["b", None, "a", None], dtype=pl.Enum(["unused", "b", "a"])),
        pl.DataFrame({"g": ["b", None, "a", None]}),
    ],
)
def test_missing_text_is_one_more_group_from_every_container(groups):
    partition = read_groups(groups)
    assert partition.keys == [("a",), ("b",), (None,)]
    assert partition.codes.tolist() == [1, 2, 0, 2]


@pytest.mark.parametrize(
    "groups",
    [
        [2, None, 1, np.nan],
        np.array([2, np.nan, 1, np.nan]),
        pd.Series([2, None, 1, None], dtype="Int64"),
        pl.Series([2, None, 1, None]),
        pl.Series([2.0, np.nan, 1.0, None]),
    ],
)
def test_missing_numbers_are_one_more_group_from_every_container(groups):
    partition = read_groups(groups)
    assert repr(partition.keys) == "[(1,), (2,), (None,)]"
    assert partition.codes.tolist() == [1, 2, 0, 2]


@pytest.mark.parametrize(
    "make", [list, np.array, pd.DataFrame, lambda rows: pl.DataFrame(rows, orient="row")]
)
def test_crossed_groups_are_tuples_that_cannot_collide(make):
    partition = read_groups(make([("p_q", "r"), ("p", "q_r"), ("p", "q_r")]))
    assert partition.keys == [("p", "q_r"), ("p_q", "r")]
    assert partition.codes.tolist() == [1, 0, 0]


def test_a_column_name_in_place_of_its_values_is_explained():
    with pytest.raises(wo.InputError, match=r"table\['sex'\]"):
        read_groups("sex")


def test_missing_labels_are_refused_with_their_row():
    with pytest.raises(wo.InputError, match="in row 2"):
        read_labels(["a", None, "b"])


@pytest.mark.parametrize(
    ("first", "second", "agree"),
    [
        ([0, 1, 2], [2, 0, 1], False),
        ([5, 7, 9], [9, 7, 5], False),
        ([5, 7, 9], [1, 2, 3], False),
        ([5, 7, 9], [5, 7, 9], True),
        ([9, 5, 7], [0, 1, 2], True),
    ],
)
def test_pandas_indexes_must_not_contradict_each_other(first, second, agree):
    arguments = {"X": pd.DataFrame({"u": 1}, index=first), "y": pd.Series(1, index=second)}
    if agree:
        assert check_aligned(**arguments) is None
    else:
        with pytest.raises(wo.InputError, match="index of y differs from that of X"):
            check_aligned(**arguments)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "negative"),
        ([0, 0], "zero in every row"),
        ([1, np.nan], "missing"),
        (["a", 1], "numbers"),
    ],
)
def test_unusable_weights_are_refused(weights, message):
    with pytest.raises(wo.InputError, match=message):
        read_sample(2, sample_weight=weights)


def test_a_group_without_weight_is_left_out_and_said_to_be():
    with pytest.warns(wo.WorstoffWarning, match="left out: 'b'"):
        sample, kept = read_sample(3, sample_weight=[1, 0, 3], sensitive_features=list("abc"))
    assert sample.groups.keys == [("a",), ("c",)]
    assert sample.mass.tolist() == [0.25, 0.75]
    assert kept.tolist() == [0, 2]


def test_rows_with_no_cluster_are_not_one_cluster():
    sample, _ = read_sample(4, clusters=["p", None, "p", None])
    assert sorted(sample.clusters.counts) == [1, 1, 2]


def _incomes(rng, n=5000):
    return rng.lognormal(10.7, 0.7, n)


def _shares(rng, width=3):
    return rng.dirichlet(np.ones(width), 5000)


def _icd_codes(rng):
    codes = np.r_[250 + rng.choice(94, 38, replace=False) / 100, rng.choice(1000, 60) + 0.9]
    return rng.choice(codes, 5000, p=rng.dirichlet(np.ones(98) / 2))


QUANTITIES = {
    "fractions": lambda rng: rng.random(5000),
    "a few fractions": lambda rng: rng.normal(size=40),
    "fractions as text": lambda rng: [f"{each:.3f}" for each in rng.random(5000)],
    "decimal commas": lambda rng: [f"{each:.3f}".replace(".", ",") for each in rng.random(5000)],
    "percentages": lambda rng: [f"{each:.1%}" for each in rng.random(5000)] + ["NA"],
    "mostly zero": lambda rng: _incomes(rng) * (rng.random(5000) < 0.05),
    "mostly missing": lambda rng: np.where(rng.random(5000) < 0.1, rng.random(5000), np.nan),
    "rounded measurements": lambda rng: rng.lognormal(3.3, 0.2, 5000).round(1),
    "whole incomes": lambda rng: _incomes(rng).astype(int),
    "many whole incomes": lambda rng: _incomes(rng, 300_000).astype(int),
    "incomes, many of none": lambda rng: (
        _incomes(rng, 50_000).astype(int) * (np.arange(50_000) % 2)
    ),
    "even incomes": lambda rng: rng.uniform(2e4, 2e5, 5000).round(-2),
    "rounded incomes": lambda rng: _incomes(rng).round(-3),
    "incomes as text": lambda rng: [f"${each:,.0f}" for each in _incomes(rng).round(-2)],
    "a rounded probability": lambda rng: rng.random(50_000).round(2),
    "probabilities": _shares,
    "rounded probabilities": lambda rng: _shares(rng).round(1),
    "two rounded probabilities": lambda rng: _shares(rng, 2).round(1).astype(str),
    "some rounded probabilities": lambda rng: _shares(rng, 5)[:, :3].round(1),
    "whole percentages": lambda rng: (100 * _shares(rng)).round(),
    "beside a true group": lambda rng: {"sex": rng.integers(2, size=5000), "p": rng.random(5000)},
    "evenly spread amounts": lambda rng: rng.integers(20_000, 200_000, 5000),
}
IDENTIFIERS = {
    "row numbers": lambda rng: np.arange(500),
    "identifiers": lambda rng: [f"id{each}" for each in rng.integers(2000, size=500)],
    "times": lambda rng: rng.integers(10**9, size=500).astype("datetime64[s]"),
}
TRUE_GROUPS = {
    "numbers": lambda rng: np.arange(100_000) // 10,
    "names": lambda rng: [f"user {each // 10}" for each in range(100_000)],
    "pairs of hashed numbers": lambda rng: np.repeat(rng.integers(10**12, size=3000), 2),
    "uneven": lambda rng: rng.integers(2000, size=5000),
    "in order of popularity": lambda rng: np.exp(9 * rng.random(20_000)).astype(int),
    "ages": lambda rng: rng.gamma(9, 4.5, 1000).round(),
    "doses": lambda rng: rng.choice([0.5, 1.5], 30),
    "crossed doses": lambda rng: rng.choice([0.25, 0.5, 1], (500, 2)),
    "deciles": lambda rng: rng.random(500).round(1),
    "indicators": lambda rng: np.eye(30)[rng.integers(30, size=500)],
    "ICD codes": _icd_codes,
    "ICD codes as text": lambda rng: _icd_codes(rng).astype(str),
    "columns that may overlap": lambda rng: rng.integers(8, size=(500, 6)),
    "a toy": lambda rng: rng.random(8),
}


def _read(groups):
    return read_sample(len(read_groups(groups).codes), sensitive_features=groups)[0]


@pytest.mark.parametrize("kind", QUANTITIES)
def test_a_quantity_is_no_group(kind, rng):
    with pytest.raises(wo.InputError, match=r"group columns? '.* Bin "):
        _read(QUANTITIES[kind](rng))


@pytest.mark.parametrize("kind", IDENTIFIERS)
def test_no_limit_is_judged_among_groups_of_one_row(kind, rng):
    y, groups = rng.integers(2, size=500), IDENTIFIERS[kind](rng)
    assert wo.audit(y, y_pred=y, sensitive_features=groups, limits="overall_error<=0.1").passed
    with pytest.raises(wo.InputError, match="A limit cannot be judged among"):
        wo.audit(y, y_pred=y, sensitive_features=groups, limits="demographic_parity_ratio>=0.8")


@pytest.mark.parametrize("kind", TRUE_GROUPS)
def test_small_groups_and_fractional_codes_are_groups(kind, rng):
    groups = TRUE_GROUPS[kind](rng)
    assert _read(groups).groups.keys == read_groups(groups).keys


@pytest.mark.parametrize(
    "use",
    [
        lambda x, y, **groups: wo.audit(y, x, **groups),
        lambda x, y, **groups: wo.sufficiency_gap(y, x, **groups),
        lambda x, y, **groups: wo.GroupCalibrator().fit(x, y, **groups),
        lambda x, y, **groups: wo.RobustLinearClassifier().fit(x[:, None], y, **groups),
        lambda x, y, **groups: wo.GameRegressor().fit(x[:, None], x, **groups),
    ],
)
def test_audits_and_fits_refuse_a_quantity(use, rng):
    x = rng.random(300)
    with pytest.raises(wo.InputError, match="is a quantity"):
        use(x, rng.random(300) < x, sensitive_features=x)


def test_partitions_are_judged_together(rng):
    """Each has one row of every group."""
    x, groups = (da.from_array(each, 100) for each in (rng.random(400), np.arange(400) % 100))
    assert len(wo.dask.audit(x > 0.3, x, sensitive_features=groups).by_group) == 100
    with pytest.raises(wo.InputError, match="400 different values in 400 rows"):
        wo.dask.audit(x > 0.3, x, sensitive_features=x)


def test_clusters_may_be_nearly_all_different(rng):
    assert len(read_sample(500, clusters=rng.random(500))[0].clusters) == 500


@pytest.mark.parametrize("container", [np.array, pd.Series, pl.Series])
def test_groups_a_nanosecond_apart_are_not_merged(container):
    losses, start = np.arange(40) % 2, np.datetime64("2024-01-01", "ns")
    with pytest.raises(wo.InputError, match="less than a microsecond"):
        wo.worst_case(losses, wo.Groups(), sensitive_features=container(start + losses))
    apart = container(start + 1001 * losses)
    assert wo.worst_case(losses, wo.Groups(), sensitive_features=apart).risk == pytest.approx(1)
