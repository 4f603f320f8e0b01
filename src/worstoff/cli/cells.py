"""A text file's columns as numbers, dates or categories. Doubt is an error that names a flag."""

import re
from collections.abc import Sequence
from itertools import islice

import polars as pl

from worstoff.data.columns import look
from worstoff.errors import InputError

MISSING = ["?", "-", "--", ".", "na", "n/a", "#n/a", "nan", "null", "none", "missing", "unknown"]
MISSING += ["#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"]
"""Among numbers or dates these stand for a missing value. Elsewhere they are ordinary text."""

_DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y"]
_DAYS += ["%m-%d-%Y", "%d %B %Y", "%d-%b-%Y", "%B %d, %Y"]
_TIMES = ["", " %H:%M", " %H:%M:%S%.f", "T%H:%M:%S%.f", "T%H:%M:%S%.f%#z", " %H:%M:%S%.f%#z"]
_TIMES += ["T%H:%M", " %I:%M %p", " %I:%M:%S %p"]
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_LOOKS_LIKE_DATE = (
    rf"^(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|{_MONTH})[-/. ](\d\d){{1,2}}"
    rf"|{_MONTH} \d\d?, \d{{4}})($|[ T]\d)"
)
_LOOKS_LIKE_NUMBER = (
    r"^[-+\u2212(]?\p{Sc}? *[-+(]?(\d+|\d{1,3}([.,\s'\u2019]\d{3})+)?([.,]\d*)?([eE][-+]?\d+)?"
    r" ?[%\p{Sc}]?[-)]?$"
)
_TIME_OF_DAY = r"^(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?$"


def kind_of(cells: pl.Series) -> str:
    """What most of the cells look like. Codes with leading zeros are categories."""
    if _plain(cells) is not None and not cells.str.contains(r"^0\d").any():
        return "number"
    present = without_missing(cells).drop_nulls()
    distinct = present.unique()
    if distinct.is_empty():
        return "category"
    if distinct.str.to_lowercase().is_in(["true", "false"]).all():
        return "number"
    if distinct.str.contains(_TIME_OF_DAY).all():
        return "number"
    if _mostly(present, _LOOKS_LIKE_DATE):
        return "date"
    padded = present.str.contains(r"^0\d+$").sum()
    if padded > 0.01 * len(present) or (padded and distinct.str.len_chars().n_unique() == 1):
        return "category"
    has_digit = present.set(~present.str.contains(r"\d|^\p{Sc}\s*-$"), "?")
    return "number" if _mostly(has_digit, _LOOKS_LIKE_NUMBER) else "category"


def stray_words(cells: pl.Series) -> list[str]:
    """What keeps a column of many different numbers from being read as one."""
    distinct = without_missing(cells).drop_nulls().unique(maintain_order=True)
    is_number = distinct.str.contains(_LOOKS_LIKE_NUMBER)
    is_amount = (
        is_number.sum() > max(20, 0.8 * len(distinct)) and not distinct.str.contains(r"^0\d").any()
    )
    return distinct.filter(~is_number).to_list() if is_amount else []


def with_zeros(cells: pl.Series, categories: Sequence[str | None]) -> pl.Series:
    """Codes that a spreadsheet has stripped get their leading zeros back."""
    known = set(categories)
    padded = {
        each.lstrip("0") or "0": each for each in categories if each and re.fullmatch(r"0\d+", each)
    }
    lost = {bare: each for bare, each in padded.items() if bare not in known}
    if not lost or not (cells.dtype == pl.String or cells.dtype.is_numeric()):
        return cells
    return cells.cast(pl.String).str.strip_suffix(".0").replace(lost)


def decimal_marks(frame: pl.DataFrame) -> list[str]:
    """A mark for each column that cannot be read as numbers without it."""
    needed = []
    with_marks = (cells.filter(cells.str.contains("[.,]")) for cells in frame.head(10_000))
    for marked in islice(filter(len, with_marks), 200):
        present = without_missing(marked).drop_nulls()
        fits = [mark for mark in ".," if not _parsed(present, mark).has_nulls()]
        needed += fits if len(fits) == 1 else []
    return needed


def as_numbers(cells: pl.Series, decimal: str | None, remedy: str) -> pl.Series:
    """A time of day counts in seconds."""
    if decimal == "." and (plain := _plain(cells)) is not None:
        return plain
    present = without_missing(cells)
    if present.count() and present.str.contains(_TIME_OF_DAY).all():
        hours, minutes, seconds = (
            present.str.extract(_TIME_OF_DAY, part).cast(pl.Float64) for part in (1, 2, 3)
        )
        return 3600 * hours + 60 * minutes + seconds.fill_null(0)
    readings = [_parsed(present, mark) for mark in decimal or ".,"]
    return _only_reading(present, readings, "a number", "--decimal", remedy)


def as_dates(
    cells: pl.Series, date_format: str | None, usual: str | None, remedy: str
) -> tuple[pl.Series, str]:
    """Also gives the format. The training file's `usual` one wins if it fits every cell."""
    present = without_missing(cells)
    forms = [form for form in _DAYS if _moments(present.drop_nulls().head(1), form).count()]
    # Nothing else looks like the ISO format, in which a workbook's dates arrive too.
    is_iso = forms == _DAYS[:1] and not (date_format or "").startswith("%Y")
    if date_format and not is_iso:
        forms = [date_format]
    elif usual and _moments(present, usual).count() == present.count():
        forms = [usual]
    readings = {form: _moments(present, form) for form in forms or _DAYS[:1]}
    dates = _only_reading(present, list(readings.values()), "a date", "--date-format", remedy)
    return dates, next(form for form, each in readings.items() if each is dates)


def _moments(cells: pl.Series, form: str) -> pl.Series:
    """Each cell may have a time of day or not, since spreadsheets leave midnight out."""
    found = pl.Series(cells.name, [None] * len(cells), pl.Datetime("us"))
    for time in _TIMES[: 1 if re.search("%[HIRTXs+]", form) else None]:
        try:
            moments = cells.str.to_datetime(form + time, strict=False, time_unit="us")
        except pl.exceptions.PolarsError as error:
            raise InputError(f"--date-format {form!r} is not a usable format.") from error
        # %Y would also take the 24 of 31/12/24.
        found = found.fill_null(
            moments.dt.replace_time_zone(None).set(moments.dt.year() < 1000, None)
        )
        if found.count() == cells.count():
            break
    return found


def as_names(cells: pl.Series) -> pl.Series:
    """Literal text, except that whole numbers become integers if no spelling is lost."""
    integers = cells.cast(pl.Int64, strict=False)
    return integers if integers.cast(pl.String).equals(cells) else cells


def with_one_spelling(cells: pl.Series) -> pl.Series:
    """Values that look alike take the commonest spelling."""
    counts = cells.drop_nulls().alias("value").value_counts()
    commonest: dict[str, str] = {}
    changes = {
        value: usual
        for value in counts.sort("count", "value", descending=True)["value"]
        if (usual := commonest.setdefault(look(value), value)) != value
    }
    return cells.replace(changes) if changes else cells


def all_numbers(cells: pl.Series) -> bool:
    return any(_parsed(cells, mark).count() == cells.count() for mark in ".,")


def _mostly(cells: pl.Series, pattern: str) -> bool:
    """Then the exceptions are likelier to be mistakes than categories."""
    return cells.str.contains(pattern).sum() > 0.9 * len(cells)


def without_missing(cells: pl.Series) -> pl.Series:
    return cells.set(cells.str.to_lowercase().is_in(MISSING).fill_null(False), None)


def _plain(cells: pl.Series) -> pl.Series | None:
    """The numbers, if every cell is written as a program would. Most columns need no more."""
    numbers = cells.cast(pl.Float64, strict=False)
    return numbers if 0 < numbers.is_finite().sum() == cells.count() else None


def _parsed(cells: pl.Series, decimal: str) -> pl.Series:
    """Null where a cell is not a number with this decimal mark."""
    if decimal == "." and (plain := _plain(cells)) is not None:
        return plain
    thousands = rf"[{',' if decimal == '.' else '.'}\s'\u2019]"
    cells = cells.str.to_lowercase().replace({"true": "1", "false": "0"}).str.replace("\u2212", "-")
    # Accountants write a loss in brackets or with a minus after it, and zero as a dash.
    cells = cells.str.replace(r"^(\p{Sc})\s*-$", "${1}0")
    cells = cells.str.replace(r"^(\p{Sc}?)\s*\((.*)\)$|^([^-]+)-$", "-${1}${2}${3}")
    # A currency or percent sign may go only if the whole column is in that one unit.
    units = cells.drop_nulls().str.extract(r"([%\p{Sc}])").unique().to_list()
    if len(units) <= 1:
        cells = cells.str.replace(r"\s*[%\p{Sc}]\s*", "")
    grouped = cells.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({thousands}\d{{3}})+([{decimal}]\d*)?$")
    cells = cells.str.replace_all(thousands, "").zip_with(grouped.fill_null(False), cells)
    if decimal == ",":
        cells = cells.str.replace_many([",", "."], [".", ","])
    # As a spreadsheet holds it, 15% is 0.15. An exponent gives the very same float.
    return (cells + "e-2" if units == ["%"] else cells).cast(pl.Float64, strict=False)


def _only_reading(
    cells: pl.Series, readings: list[pl.Series], what: str, flag: str, remedy: str
) -> pl.Series:
    """The one way of reading the column that fits every cell."""
    best, *others = sorted(readings, key=pl.Series.null_count)
    unread = (best.is_null() & cells.is_not_null()).arg_true()
    if len(unread):
        raise InputError(
            f"Column {cells.name!r} has {cells[unread[0]]!r} in row {unread[0] + 1}, which cannot "
            f"be read as {what}. Correct it{remedy}, or set {flag}."
        )
    for other in others:
        if other.null_count() == best.null_count() and not other.equals(best):
            row = (other != best).arg_true()[0]
            raise InputError(
                f"Column {cells.name!r} has {cells[row]!r} in row {row + 1}, which could be "
                f"{best[row]} or {other[row]}. Set {flag}."
            )
    return best
