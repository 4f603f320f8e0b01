"""Lines of a table that are no cases: units under the header, and totals or notes at the foot."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import filterfalse, takewhile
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

    prose = list(takewhile(partial(_is_prose, frame), rows.head(_MOST_ABOVE)))
    others = rows[len(prose) : -1].head(1000)

    def stands_out(row: int) -> bool:
        # A mistake costs training one row with a label of its own, but would stop `predict`.
        return _odds_against(frame, row, others) >= (100 if spelling.every_row else 10)

    def is_footnote(row: int) -> bool:
        is_note = _is_prose(frame, row) and (None in frame.row(row) or stands_out(row))
        return is_note or _is_total(frame, row, expected)

    above = [*filter(stands_out, prose), *_repeated_headers(frame)]
    below = sorted(takewhile(is_footnote, rows[2:].tail(_MOST_BELOW).reverse()))
    if not spelling.every_row:
        for found, what in (above, "units or names"), (below, "totals or a note"):
            if found:
                more = f" So are rows {listed(row + 1 for row in found[1:])}." * (len(found) > 1)
                warn(f"{_describe(path, frame, found[0])} holds {what}, and is left out.{more}")
    elif spelling.header_row is None:
        for row in filterfalse(partial(_is_blank, frame), above):
            raise InputError(
                f"{_describe(path, frame, row)} holds units or names, and would shift the "
                f"results. Delete it, or if it is a case, set --header-row."
            )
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


def _odds_against(frame: pl.DataFrame, row: int, others: pl.Series) -> float:
    """Once in how many tables a case would hold the one odd value of so many columns."""
    filled = [column for column, value in zip(frame, _values(frame, row), strict=True) if value]
    samples = (without_missing(column[others]).drop_nulls() for column in filled)
    regular = sum((are_numbers(each) | each.is_duplicated()).all() for each in samples)
    return len(others) ** regular if filled else math.inf


def _is_total(frame: pl.DataFrame, row: int, expected: Sequence[str]) -> bool:
    """Its first word says so. Someone named Sum shares that name or a label with other rows."""
    first = next(column for column in frame if column[row] is not None)
    if not _TOTAL.fullmatch(first[row]):
        return False
    names = set(map(look, expected))
    columns = [first, *(column for column in frame if look(column.name) in names)]
    return not _recurs(columns, [column[row] for column in columns])


def _repeated_headers(frame: pl.DataFrame) -> list[int]:
    """Files that were joined end to end repeat their header."""
    rows = (frame.to_series(-1) == frame.columns[-1]).arg_true().head(1000)
    return [row for row in rows if [each or "" for each in frame.row(row)] == frame.columns]


def _describe(path: Path, frame: pl.DataFrame, row: int) -> str:
    return f"Row {row + 1} of {path} ({listed(filter(None, frame.row(row)), most=3)})"
