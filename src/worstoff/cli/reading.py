"""Table files as data frames. Except in Parquet, every cell arrives as text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from worstoff.cli import formats
from worstoff.cli.header import trimmed, under_header
from worstoff.cli.parquet_files import is_many, open_files
from worstoff.cli.spelling import Spelling
from worstoff.errors import InputError

MOST_COLUMNS = 20_000


@dataclass(frozen=True)
class Contents:
    """`decimal` is the mark if the format settles it. `empty_rows` were dropped."""

    frame: pl.DataFrame
    is_text: bool = True
    separator: str | None = None
    decimal: str | None = None
    empty_rows: int = 0


def read_table(
    path: Path, spelling: Spelling, usual: Spelling, expected: Sequence[str]
) -> Contents:
    """`usual` is how the training file was written. A row with the `expected` names is a header."""
    if is_many(path):
        found = Contents(pl.concat(file.read() for file in open_files(path)), is_text=False)
    else:
        found = _read_file(path, spelling, usual, expected)
    _check_width(shown(path), found.frame.width)
    if found.frame.is_empty():
        raise InputError(f"{shown(path)} has no rows.")
    return found


def _read_file(
    path: Path, spelling: Spelling, usual: Spelling, expected: Sequence[str]
) -> Contents:
    content, path = formats.unpacked(path), shown(path)
    decimal = spelling.decimal or usual.decimal or "."
    if content.startswith(b"PAR1") or ".parquet" in map(str.lower, path.suffixes[-1:]):
        found = Contents(formats.parquet_table(path, content), is_text=False)
    elif formats.is_workbook(content):
        cells = formats.workbook_cells(path, content, spelling.sheet, decimal, expected)
        frame, empty_rows = under_header(path, cells, spelling, usual, expected)
        found = Contents(frame, decimal=decimal, empty_rows=empty_rows)
    else:
        text = formats.decoded(path, content, spelling.encoding).removeprefix("\ufeff")
        del content
        if re.match(r'\s*(\[\s*)?\{\s*["}]', text):
            found = Contents(trimmed(formats.json_table(path, text, decimal)), decimal=decimal)
        else:
            # Counted first, so that a row that is far too wide never reaches the sniffer.
            first_line = re.split("[\r\n]", text[: 10**7], maxsplit=1)[0]
            _check_width(path, max(map(first_line.count, spelling.separator or ",;\t|")))
            with formats.as_file(text) as copy:
                del text
                cells, separator = formats.csv_cells(
                    path, copy, spelling.separator, spelling.no_quotes
                )
            frame, empty_rows = under_header(path, cells, spelling, usual, expected)
            found = Contents(frame, separator=separator, empty_rows=empty_rows)
    return found


def shown(path: Path) -> Path:
    return Path("standard input") if str(path) == "-" else path


def _check_width(path: Path, width: int) -> None:
    if width > MOST_COLUMNS:
        raise InputError(
            f"{path} has over {MOST_COLUMNS:,} columns, which is the limit for a file. Check that "
            f"each case is a row, or pass an array from Python."
        )
