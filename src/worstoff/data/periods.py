"""The periods of a log, in the order in which they happened. A doubtful order is an error."""

import datetime
import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import narwhals as nw
import numpy as np
from narwhals import dependencies

from worstoff.arrays import Ints
from worstoff.data.columns import Column, as_column, factorize, rows_error, whole_if_possible
from worstoff.data.containers import is_instance
from worstoff.data.labels import are_numbers
from worstoff.data.partition import Partition
from worstoff.errors import InputError, check_choice, listed, option

MOST_PERIODS, FEW_PERIODS, FEWEST_ROWS = 2_000, 24, 4
UNITS: dict[str, Callable[[datetime.date], str]] = {
    "day": str,
    "week": lambda day: "{}-W{:02}".format(*day.isocalendar()),
    "month": lambda day: f"{day:%Y-%m}",
    "quarter": lambda day: f"{day.year}-Q{(day.month + 2) // 3}",
    "year": lambda day: str(day.year),
}
_MONTHS = (
    "january february march april may june july august september october november december".split()  # noqa: SIM905
)
_YEAR = r"(19|20)\d\d"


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
        places = _declared_places(column, levels) or _places(labels, codes)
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


def _places(labels: list[Any], codes: Ints) -> list[Any]:
    """For each label, something that sorts as the times do."""
    if len(labels) == 1:
        return labels
    if are_numbers(labels):
        _check_numbers(labels)
        return labels
    if all(isinstance(each, str) for each in labels):
        return _places_of_text(labels, codes)
    try:
        sorted(labels)
    except TypeError:
        raise _unordered(labels, "They are of different types") from None
    return labels


def _check_numbers(numbers: list[Any]) -> None:
    """Some ways of writing a date as a number do not sort."""
    texts, present = [*map(str, numbers)], set(numbers)
    lack_a_year = not all(re.match(_YEAR, each) and len(each) % 2 == 0 for each in texts)
    if lack_a_year and all(re.fullmatch(rf"\d{{1,4}}{_YEAR}", each) for each in texts):
        raise _unordered(numbers, "They seem to end with the year")
    # After 2026.9, October would be 2026.1.
    is_uneven = len(set(map(len, texts))) > 1 or any(each.endswith(".9") for each in texts)
    if is_uneven and all(re.fullmatch(rf"{_YEAR}(\d\d?|\.[1-9]|\.1[12])", t) for t in texts):
        raise _unordered(numbers, "They seem to be years and months, with no zero before a month")
    if {1, 12} < present < set(range(1, 13)) and len(_runs(present)) == 1:
        raise _unordered(numbers, "They may be months on both sides of a new year")


def _places_of_text(labels: list[str], codes: Ints) -> list[Any]:
    try:
        moments = [datetime.datetime.fromisoformat(each.strip()) for each in labels]
        return [each.replace(tzinfo=each.tzinfo or datetime.UTC) for each in moments]
    except ValueError:
        pass
    forms, found = zip(*map(_parsed, labels), strict=True)
    if len(set(forms)) > 1 or not found[0]:
        raise _unordered(labels, "They are not dates or numbers in one form")
    roles = [each for each in forms[0] if each in ("<year>", "<month>", "<number>")]
    if roles == ["<month>"]:
        return _places_of_months(labels, [month for (month,) in found], codes)
    if len(roles) == 1:
        _check_numbers([number for (number,) in found])
    if len(roles) == 1 or (roles[0] == "<year>" and "<month>" not in roles[2:]):
        return list(found)

    def by(*order: int) -> list[tuple[int, ...]]:
        return [tuple(each[at] for at in order) for each in found]

    if sorted(roles) == ["<month>", "<number>"]:  # As in Mar-26, if that gives months in a row.
        places = by(roles.index("<number>"), roles.index("<month>"))
        months = sorted({12 * year + month for year, month in places})
        if months[-1] - months[0] < len(months):
            return places
    elif roles.count("<year>") == 1 and len(roles) <= 3:
        year = roles.index("<year>")
        others = [at for at in range(len(roles)) if at != year]
        if len(others) == 1 or "<month>" in roles:
            return by(year, *sorted(others, key=lambda at: roles[at] != "<month>"))
        readings = [by(year, *each) for each in (others, others[::-1])]
        readings = [each for each in readings if all(month <= 12 for _, month, _ in each)]
        if len({tuple(np.lexsort(np.transpose(each)[::-1])) for each in readings}) == 1:
            return readings[0]
    raise _unordered(labels, "It is not clear which part is the year, the month or the day")


def _parsed(label: str) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """Its words, with a role in place of each number or month, and those numbers."""
    form, numbers = [], []
    for word in re.findall(r"^-(?=\d+$)|\d+|[^\W\d_]+", label.strip().casefold()):
        months = [at + 1 for at, name in enumerate(_MONTHS) if name.startswith(word)]
        if word.isdecimal():
            form.append("<year>" if re.fullmatch(_YEAR, word) else "<number>")
            numbers.append(-int(word) if form[0] == "-" else int(word))
        elif months and len(word) >= 3:
            form.append("<month>")
            numbers += months
        else:
            form.append(word)
    return tuple(each for each in form if each != "-"), tuple(numbers)


def _places_of_months(labels: list[str], months: list[int], codes: Ints) -> list[int]:
    """With no year, they must be one run. Only the rows' order can say where a full year begins."""
    firsts = _runs(set(months))
    if not firsts:
        of_rows = np.array(months)[codes]
        _, at = np.unique(of_rows, return_index=True)
        met = of_rows[np.sort(at)].tolist()
        firsts = met[:1] * all(new == old % 12 + 1 for old, new in pairwise(met))
    if len(firsts) != 1:
        raise _unordered(labels, "They are months with no year, and any of them could be the first")
    return [(month - firsts[0]) % 12 for month in months]


def _runs(months: set[int]) -> list[int]:
    """The months that follow none of the others."""
    return [month for month in months if (month - 2) % 12 + 1 not in months]


def _unordered(labels: list[Any], reason: str) -> InputError:
    return InputError(
        f"The periods {listed(labels, 4)} cannot be put in order. {reason}. Give them as dates, "
        f"as numbers that rise, or with the year first, as in 2026-03."
    )
