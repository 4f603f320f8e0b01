"""The periods of a log, in the order in which they happened."""

import datetime
import re
from collections.abc import Callable
from typing import Any

import narwhals as nw
import numpy as np
from narwhals import dependencies

from worstoff.data.columns import Column, as_column, factorize, rows_error, whole_if_possible
from worstoff.data.containers import is_instance
from worstoff.data.partition import Partition
from worstoff.data.period_order import places_in_time
from worstoff.errors import InputError, check_choice, listed, option

MOST_PERIODS, FEW_PERIODS, FEWEST_ROWS = 2_000, 24, 4
UNITS: dict[str, Callable[[datetime.date], str]] = {
    "day": str,
    "week": lambda day: "{}-W{:02}".format(*day.isocalendar()),
    "month": lambda day: f"{day:%Y-%m}",
    "quarter": lambda day: f"{day.year}-Q{(day.month + 2) // 3}",
    "year": lambda day: str(day.year),
}


def read_periods(values: Any, every: str | None = None) -> Partition:
    """With `every`, the values are dates or times, to be grouped by that unit."""
    if isinstance(values, str):
        raise InputError(f"periods takes a column's values, not its name: pass table[{values!r}].")
    column = as_column(values, "periods")
    name = str(getattr(column, "name", None) or "period")
    if every is not None:
        check_choice("every", every, UNITS)
        column = _days(column)
    codes, levels = factorize(column, "periods")
    if None in levels:
        raise rows_error("The period is missing", np.flatnonzero(codes == len(levels) - 1))
    if every is not None:
        labels = places = [UNITS[every](_day(each)) for each in levels]
    elif len(levels) > min(MOST_PERIODS, max(FEW_PERIODS, len(codes) / FEWEST_ROWS)):
        raise InputError(
            f"{name!r} has {len(levels):,} different values in {len(codes):,} rows, which is too "
            f"many for periods. If they are dates or times, set {option('every')} to one of "
            f"{listed(UNITS)}."
        )
    else:
        labels = [whole_if_possible(each) for each in levels]
        places = _declared_places(column, levels) or places_in_time(labels, codes)
    # Spellings of one period, such as 2026-9 and 2026-09, have one place.
    label_at = dict(zip(places, labels, strict=True))
    position = {place: at for at, place in enumerate(sorted(label_at))}
    codes = np.array([position[each] for each in places], dtype=np.intp)[codes]
    return Partition(codes, [(label_at[each],) for each in position], (name,))


def _days(column: Column) -> Column:
    """Times are cut to days at once, by their own zone's calendar. Other values are kept."""
    if is_instance(column.dtype, "pandas", "PeriodDtype"):
        column = column.dt.start_time
    if not isinstance(column, np.ndarray):
        series = nw.from_native(column, series_only=True).alias("")
        if series.dtype != nw.Datetime:
            return column
        column = series.dt.replace_time_zone(None).to_numpy()
    return column.astype("datetime64[D]") if column.dtype.kind == "M" else column


def _day(value: Any) -> datetime.date:
    text = str(whole_if_possible(value)).strip()
    try:
        return datetime.datetime.fromisoformat(re.sub(r"^(\d{4}-\d\d)$", r"\1-01", text)).date()
    except ValueError:
        raise InputError(
            f"{option('every')} groups dates or times, such as 2026-03-31, but a period is "
            f"{value!r}. Convert the periods to dates, or leave it out."
        ) from None


def _declared_places(column: Column, levels: list[Any]) -> list[Any] | None:
    if dependencies.is_pandas_series(column) and getattr(column.dtype, "ordered", False):
        return column.cat.categories.get_indexer(levels).tolist()
    if is_instance(column.dtype, "polars", "Enum"):
        return list(map(column.dtype.categories.to_list().index, levels))
    return None
