"""Lines of a table that are no cases: units under the header, and totals or notes at the foot."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

import polars as pl

from worstoff.cli.cells import are_numbers, without_missing
from worstoff.cli.formats import has_names
from worstoff.cli.spelling import Spelling
from worstoff.data.columns import look
from worstoff.errors import InputError, listed, warn

_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt", re.IGNORECASE)
_MOST_ABOVE, _MOST_BELOW = 3, 20


def cases(
    path: Path, frame: pl.DataFrame, spelling: Spelling, expected: Sequence[str]
) -> pl.Series:
    """Which rows are cases. A line that is left out is named, unless it is empty."""
    if frame.is_empty():
        return pl.Series(dtype=pl.Boolean)
    is_case = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    rows = is_case.arg_true()
    if frame.width < 2 or len(rows) < 3 or (expected and not has_names(frame.columns, expected)):
        return is_case

    def stands_out(row: int) -> bool:
        return _stands_out(frame, row, frame[rows[len(prose) :].head(1000)].head(-1))

    def is_footnote(row: int) -> bool:
        is_note = _is_prose(frame, row) and (None in frame.row(row) or stands_out(row))
        return is_note or _is_total(frame, row, expected)

    prose = list(takewhile(lambda row: _is_prose(frame, row), rows.head(_MOST_ABOVE)))
    below = list(takewhile(is_footnote, rows[2:].tail(_MOST_BELOW).reverse()))[::-1]
    rows = rows[: len(rows) - len(below)]
    above = [*filter(stands_out, prose), *_headers(frame)]
    if spelling.every_row and spelling.header_row is None:
        for row in (row for row in above if not _is_blank(frame, row)):
            raise InputError(
                f"{_describe(path, frame, row)} holds units or names, and would shift the "
                f"results. Delete it, or if it is a case, set --header-row."
            )
    for found, what in (above, "units or names"), (below, "totals or a note"):
        if found and not spelling.every_row:
            more = f" So are the rows {listed(row + 1 for row in found[1:])}." if found[1:] else ""
            warn(f"{_describe(path, frame, found[0])} holds {what}, and is left out.{more}")
    return is_case.scatter(above + below, False)


def _values(frame: pl.DataFrame, row: int) -> pl.Series:
    return without_missing(pl.Series(frame.row(row), dtype=pl.String))


def _is_blank(frame: pl.DataFrame, row: int) -> bool:
    """All its values are missing. Dashes that no other row has may also mean "no unit"."""
    cells = frame.row(row)
    return not _values(frame, row).count() and ("-" not in cells or _recurs(frame, cells))


def _recurs(columns: Iterable[pl.Series], values: Iterable[str | None]) -> bool:
    pairs = zip(columns, values, strict=True)
    return any(value is not None and (column == value).sum() > 1 for column, value in pairs)


def _is_prose(frame: pl.DataFrame, row: int) -> bool:
    """It has no number, and no value that another row shares. So it has no label to learn from."""
    values = _values(frame, row)
    return not are_numbers(values).any() and not _recurs(frame, values)


def _stands_out(frame: pl.DataFrame, row: int, others: pl.DataFrame) -> bool:
    """A case would be the one odd value in so many columns less than once in 100 tables."""
    filled = (each for each, value in zip(others, _values(frame, row), strict=True) if value)
    regular = [(are_numbers(each) | each.is_duplicated()).all() for each in map(_present, filled)]
    return not regular or len(others) ** min(sum(regular), 7) >= 100


def _present(column: pl.Series) -> pl.Series:
    return without_missing(column).drop_nulls()


def _is_total(frame: pl.DataFrame, row: int, expected: Sequence[str]) -> bool:
    """Its first word says so. Someone named Sum shares that name or a label with other rows."""
    first = next(column for column in frame if column[row] is not None)
    if not _TOTAL.fullmatch(first[row]):
        return False
    names = set(map(look, expected))
    columns = [first, *(column for column in frame if look(column.name) in names)]
    return not _recurs(columns, [column[row] for column in columns])


def _headers(frame: pl.DataFrame) -> list[int]:
    """Files that were joined end to end repeat their header."""
    rows = (frame.to_series(-1) == frame.columns[-1]).arg_true().head(1000)
    return [row for row in rows if [each or "" for each in frame.row(row)] == frame.columns]


def _describe(path: Path, frame: pl.DataFrame, row: int) -> str:
    return f"Row {row + 1} of {path} ({listed(filter(None, frame.row(row)), most=3)})"
