"""The table within a grid of cells: below any titles, and under its header."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

import polars as pl

from worstoff.cli import formats
from worstoff.cli.cells import without_missing
from worstoff.cli.spelling import Spelling
from worstoff.data.columns import look
from worstoff.errors import InputError, listed, warn


def trimmed(cells: pl.DataFrame) -> pl.DataFrame:
    """Without spaces around cells, and with empty ones as nulls."""

    def trim(column: pl.Series) -> pl.Series:
        stripped = column.str.strip_chars().replace("", None)
        return column if stripped.equals(column) else stripped  # Or both would stay in memory.

    return pl.DataFrame(map(trim, cells))


def under_header(
    path: Path, cells: pl.DataFrame, spelling: Spelling, usual: Spelling, expected: Sequence[str]
) -> tuple[pl.DataFrame, int]:
    """Drop empty rows and columns, and any titles. Also counts the empty rows within the table."""
    if cells.is_empty():
        return cells, 0
    lengths = cells.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
    cells = trimmed(cells)
    filled = cells.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
    used = filled > 0
    cells, lengths, filled = cells.filter(used), lengths.filter(used), filled.filter(used)
    if cells.is_empty():
        return cells, 0
    names, start = _header(path, cells, filled, lengths, spelling, usual, expected)
    # A row of dashes under the header is a rule, or says that there are no units.
    under = "".join(filter(None, cells.row(start))) if 0 < start < len(cells) else ""
    start += cells.width > 1 and set(under) == {"-"}
    body, lengths = cells[start:], lengths[start:]

    if len(body) > 2 and _is_total(body):
        warn(f"The last row of {path} holds totals, and is left out.")
        body, lengths, used = body[:-1], lengths[:-1], used[: used.arg_true()[-1]]

    width = max(position + 1 for position, name in enumerate(names) if name)
    if (lengths < width).any():
        row = (lengths < width).arg_true()[0]
        raise InputError(
            f"Row {row + 1} of {path} has {lengths[row]} cells, but the header has {width}."
        )
    # A first column with no name holds the row numbers that pandas and R write.
    first = next((position for position, column in enumerate(cells) if column.count()), 0)
    for position, (name, column) in enumerate(zip_longest(names, body)):
        if position > first and not name and column.count():
            raise InputError(
                f"Row {column.is_not_null().arg_true()[0] + 1} of {path} has a value in column "
                f"{position + 1}, which the header does not name."
            )
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(
            f"{path} has several columns named {listed(repeated)}. Rename them, or if it has no "
            f"header, set --columns."
        )
    frame = pl.DataFrame({name: column for column, name in zip(body, names, strict=False) if name})
    positions = used.arg_true()[max(start - 1, 0) :]
    return frame, positions[-1] - positions[0] + (start == 0) - len(frame)


def _is_total(body: pl.DataFrame) -> bool:
    """Its first word says so, and no other row has that word there."""
    label = next(column for column in body if column[-1] is not None)
    says_so = re.fullmatch(r"(grand )?totals?:?|sum|summe|gesamt", label[-1].lower())
    return bool(says_so) and body.width > 1 and (label == label[-1]).sum() == 1


def _header(
    path: Path,
    cells: pl.DataFrame,
    filled: pl.Series,
    lengths: pl.Series,
    spelling: Spelling,
    usual: Spelling,
    expected: Sequence[str],
) -> tuple[Sequence[str | None], int]:
    """The columns' names, and the row at which the data start."""
    if spelling.header_row is not None:
        if spelling.header_row > len(cells):
            raise InputError(f"--header-row is {spelling.header_row}, but {path} has fewer rows.")
        return spelling.columns or cells.row(spelling.header_row - 1), spelling.header_row

    def has(row: int, names: Sequence[str]) -> bool:
        return bool(names) and set(map(look, names)) <= {
            look(each or "") for each in cells.row(row)
        }

    # Titles are the sparse rows above the first well-filled one.
    top = (filled > max(filled.head(50)) // 2).arg_max() or 0
    if spelling.columns is None:
        for row in range(top, min(top + 5, len(cells))):
            if has(row, expected) and (row == top or filled[row] > filled[top:row].max()):
                return cells.row(row), row + 1
        is_numbered = cells.width > 2 and cells.row(top)[:3] == ("0", "1", "2")  # By pandas.
        sample = pl.DataFrame(map(without_missing, cells[top : top + 200]))
        if is_numbered or formats.starts_with_header(sample):
            return cells.row(top), top + 1
    elif has(top, spelling.columns):
        return cells.row(top), top + 1

    names = spelling.columns or usual.columns
    if names is None or (spelling.columns is None and len(names) != cells.width):
        raise InputError(
            f"{path} seems to have no header: it starts {listed(cells.row(top), most=3)}. Name its "
            f"{cells.width} columns with --columns, or if that row is the header, set --header-row "
            f"{top + 1}. If it has another number of columns, set --separator."
        )
    # Without a header to go by, only a row of one cell is surely a title.
    return names, (lengths > 1).arg_max() or 0
