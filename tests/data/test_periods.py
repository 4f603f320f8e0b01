import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from worstoff.data.periods import read_periods
from worstoff.errors import InputError

MONTHS = pd.date_range("2026-04-01", periods=12, freq="MS").strftime("%b").tolist()


def in_order(values, every=None):
    return [period for (period,) in read_periods(values, every).keys]


@pytest.mark.parametrize(
    "periods",
    [
        [-1, 2, 10],
        ["-2", "-1", "9", "10"],
        [202512, 202601],
        ["2026-9", "2026-10", "2027-1"],
        ["2026.9", "2026.10", "2026.11"],
        ["2025Q4", "2026Q1"],
        ["2026-W09", "2026-W10"],
        ["week 9", "week 10"],
        ["12/2025", "01/2026"],
        ["Q4 2025", "Q1 2026"],
        ["December 2025", "Feb 2026", "April 2026"],
        ["Dec-25", "Jan-26", "Feb-26"],
        ["Nov", "Dec", "Jan"],
        ["31/01/2026", "01/02/2026"],
        ["01/31/2026", "02/01/2026"],
        ["01/12/2025", "01/01/2026", "01/02/2026"],
        ["9 March 2026", "1 April 2026"],
        [datetime.date(2025, 12, 1), datetime.date(2026, 1, 1)],
        pd.period_range("2025-11", periods=3, freq="M").tolist(),
    ],
    ids=str,
)
def test_periods_are_put_in_the_order_of_time(periods):
    found = read_periods(periods[::-1])
    assert [period for (period,) in found.keys] == periods
    assert found.codes.tolist() == list(range(len(periods)))[::-1]


@pytest.mark.parametrize(
    "periods",
    [
        ["spring", "autumn"],
        ["01/02/2026", "02/01/2026"],
        ["26-03", "25-12"],
        ["2026-01", "before"],
        ["Jan", "Jul"],
        ["Mar 1", "Feb 8", "Jan 15"],
        sorted(MONTHS),
        [11, 12, 1, 2],
        [122025, 12026],
        [202512, 20261],
        [2026.9, 2026.11],
        [2026.9, 2026.10],
        [1, "a"],
        [1, 2, 3, 4, 49, 50, 51],
        ["W51", "W52", "W01"],
        ["Q3", "Q4", "Q1"],
        [30, 31, 1],
        ["1125", "1225", "0126"],
        [311225, 10126],
        [20122025, 20012026],
        ["t-2", "t-1", "t-0"],
        ["2 months ago", "1 months ago"],
        ["0.5", "0.25"],
        ["2026-01-05 9 AM", "2026-01-05 11 AM"],
    ],
    ids=str,
)
def test_a_doubtful_order_is_an_error(periods):
    with pytest.raises(InputError, match="cannot be put in order"):
        read_periods(periods)


def test_the_rows_say_where_a_year_of_months_begins():
    assert in_order(np.repeat(MONTHS, 2)) == MONTHS


@pytest.mark.parametrize(
    "runs",
    [
        [*range(7, 13), *range(1, 7)],
        [*range(7, 13), *range(1, 7)] * 3,
        [*range(1, 13), 1, 2, 3],
        ["week 3", "week 1", "week 2"],
        ["may", "jun", "jul", "apr", "may", "jun"],
        MONTHS * 2,
    ],
    ids=str,
)
def test_rows_that_contradict_the_order_are_an_error(runs):
    with pytest.raises(InputError, match="cannot be put in order"):
        read_periods(np.repeat(runs, 50))


def test_rows_may_be_reversed_shuffled_or_sorted_by_something_else(rng):
    weeks = [1, 2, 3, 4, 5, 7, 8, 9, 10]
    rows = np.repeat(weeks, 50)
    for given in rows[::-1], rng.permutation(rows), np.tile(rows, 3):
        assert in_order(given) == weeks
    assert in_order(np.repeat(["2026-2", "2026-10", "2026-3"], 50))[-1] == "2026-10"


def test_ordered_categories_keep_their_order():
    order = ["spring", "autumn"]
    assert in_order(pd.Series(pd.Categorical(order[::-1], order, ordered=True))) == order
    assert in_order(pl.Series(order[::-1], dtype=pl.Enum(order))) == order


def test_two_spellings_are_one_period():
    assert read_periods(["2026-9", "2026-09", "2026-10"]).codes.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("every", "unit"),
    [("day", "D"), ("week", "W"), ("month", "M"), ("quarter", "Q"), ("year", "Y")],
)
def test_times_are_grouped_as_pandas_groups_them_in_their_own_zone(every, unit):
    times = pd.Series(pd.date_range("2026-11-20", periods=400, freq="7h"))
    expected = times.dt.to_period(unit).factorize(sort=True)[0]
    zoned = times.dt.tz_localize("Asia/Tokyo")
    for given in times, times.to_numpy(), zoned, pl.from_pandas(zoned), zoned.astype(str):
        assert (read_periods(given, every).codes == expected).all()


def test_bad_periods_name_their_remedy():
    with pytest.raises(InputError, match="set every="):
        read_periods(pd.date_range("2026-01-01", periods=400, freq="7h"))
    with pytest.raises(InputError, match="missing in row 2"):
        read_periods([1, None, 2])
    with pytest.raises(InputError, match="groups dates or times"):
        read_periods([1, 2], "month")
