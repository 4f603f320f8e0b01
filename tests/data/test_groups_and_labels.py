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
