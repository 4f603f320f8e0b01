import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import worstoff as wo
from worstoff.data.features import Feature, read_features

COLUMNS = {
    "count": [3, None, 1],
    "flag": [True, False, None],
    "text": ["b", None, "a"],
    "day": [datetime.date(1970, 1, 2), None, datetime.date(1970, 1, 1)],
    "moment": [datetime.datetime(1970, 1, 1, 0, 1), None, datetime.datetime(1970, 1, 1)],
    "wait": [datetime.timedelta(minutes=2), None, datetime.timedelta(0)],
    "money": [decimal.Decimal("1.5"), None, decimal.Decimal("2.0")],
}
ENCODED = [
    [3, 1, 1, 86400, 60, 120, 1.5],
    [np.nan, 0, 2, np.nan, np.nan, np.nan, np.nan],
    [1, np.nan, 0, 0, 0, 0, 2],
]
TABLES = {
    "pandas": pd.DataFrame(COLUMNS),
    "nullable pandas": pd.DataFrame(COLUMNS).convert_dtypes(),
    "arrow pandas": pl.DataFrame(COLUMNS).to_pandas(use_pyarrow_extension_array=True),
    "polars": pl.DataFrame(COLUMNS),
    "arrow": pl.DataFrame(COLUMNS).to_arrow(),
    "lists": [list(row) for row in zip(*COLUMNS.values(), strict=True)],
}


@pytest.mark.parametrize("fitted_on", TABLES)
def test_every_container_is_encoded_alike(fitted_on):
    schema, matrix = read_features(TABLES[fitted_on])
    np.testing.assert_array_equal(matrix, ENCODED)
    assert schema.categorical == [2]
    for table in TABLES.values():
        np.testing.assert_array_equal(schema.encode(table, "model"), ENCODED)


def test_columns_are_matched_by_name():
    schema, _ = read_features(pd.DataFrame({"u": [1, 2], "v": ["a", "b"]}))
    later = pl.DataFrame({"extra": [0, 0], "v": ["b", "new"], "u": [7, 8]})
    np.testing.assert_array_equal(schema.encode(later, "model"), [[7, 1], [8, np.nan]])
    with pytest.raises(wo.InputError, match=r"lacks columns.*'u'"):
        schema.encode(later.drop("u"), "model")


def test_categories_match_as_numbers_or_as_text():
    schema, _ = read_features(pd.DataFrame({"code": pd.Categorical([1, 2])}))
    for values in ["2", "1"], [2.0, 1.0]:
        assert schema.encode(pd.DataFrame({"code": values}), "model").tolist() == [[1], [0]]


def test_one_instant_is_the_same_in_any_time_zone():
    utc = pd.to_datetime(["2024-06-01 12:00"], utc=True)
    schema, matrix = read_features(pd.DataFrame({"at": utc}))
    tokyo = pd.DataFrame({"at": utc.tz_convert("Asia/Tokyo")})
    for table in tokyo, pl.from_pandas(tokyo), pd.DataFrame({"at": ["2024-06-01T14:00+02:00"]}):
        assert schema.encode(table, "model") == matrix


def test_text_where_numbers_were_fitted_is_an_error():
    schema, _ = read_features(pd.DataFrame({"age": [1, 2]}))
    with pytest.raises(wo.InputError, match="'age' must hold numbers, but has 'old'"):
        schema.encode(pd.DataFrame({"age": ["3", "old"]}), "model")


def test_rare_categories_are_not_remembered():
    names = ["common"] * 5 + ["Ada", "Grace"]
    schema, _ = read_features(pl.DataFrame({"name": names}), min_category_rows=5)
    assert schema.features[0].categories == ("common",)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "several columns named 'a'"),
        (pl.DataFrame({"a": [[1], [2]]}), "neither text, numbers nor dates"),
        (pd.DataFrame({"a": [[1], [2]]}), "neither text, numbers nor dates"),
        ([1, 2, 3], "must be a table"),
    ],
)
def test_unusable_tables_are_refused(table, message):
    with pytest.raises(wo.InputError, match=message):
        read_features(table)


def test_bytes_match_their_text_and_the_spelling_of_an_older_file():
    schema, _ = read_features(np.array([["é".encode()], [b"a"]]))
    assert schema.encode([["a"], ["é"]], "model").T.tolist() == [[0, 1]]
    older = Feature("code", "category", ("b'a'", "b'b'"))
    assert older.encode(np.array([b"b", b"a"])).tolist() == [1, 0]


def test_an_exact_match_comes_before_a_loose_one():
    schema, _ = read_features(pd.DataFrame({"code": ["A", "a", "b"]}))
    assert schema.encode(pd.DataFrame({"code": ["a", "A", " B"]}), "model").T.tolist() == [
        [1, 0, 2]
    ]


@pytest.mark.parametrize("container", ["pandas", "polars", "objects"])
@pytest.mark.parametrize("with_text", [False, True])
def test_numbers_of_any_type_are_read_alike_one_by_one_or_in_bulk(container, with_text):
    columns = {
        "small": pl.Series([1, None, -3], dtype=pl.Int8),
        "single": pl.Series([0.5, 2**24, None], dtype=pl.Float32),
        "odd": pl.Series([2**24 + 1, 0, 1], dtype=pl.Int32),
    }
    expected = [[1, 0.5, 2**24 + 1], [np.nan, 2**24, 0], [-3, np.nan, 1]]
    table = pl.DataFrame(columns | ({"text": ["a", "b", "a"]} if with_text else {}))
    X = {"pandas": table.to_pandas(), "polars": table, "objects": np.array(table.rows(), object)}[
        container
    ]
    schema, matrix = read_features(X)
    np.testing.assert_array_equal(matrix[:, :3], expected)
    reordered = X if container == "objects" else X[table.columns[::-1]]
    np.testing.assert_array_equal(schema.encode(reordered, "the model"), matrix)
