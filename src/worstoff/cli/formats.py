"""A file's bytes as a Parquet table, or as cells of text."""

import datetime
import io
import json
import re
import sys
import tempfile
import unicodedata
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from worstoff.data.columns import look
from worstoff.errors import InputError, listed, suggestion

# A table has little prose to go by. Given every encoding, a lone "ü" can be taken for Chinese.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251"]

ROW_NUMBERS = pl.selectors.starts_with("__index_level_", "__null_dask_index__")
"""In Parquet, pandas and Dask save a frame's index under these names. They are no feature."""

_DIALECT = "comment='', null_padding=true, max_line_size=16000000"


def unpacked(path: Path) -> bytes:
    """The content of a file, of standard input for "-", or of the one file in a zip."""
    from xopen import xopen

    content = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    with reading_as(path, "a whole compressed file"):
        if path.suffix.lower() != ".zip":
            with xopen(io.BytesIO(content), "rb", threads=0) as stream:
                return stream.read()
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            # macOS adds hidden files of its own.
            names = [
                each for each in archive.namelist() if "/." not in f"/{each}" and each[-1] != "/"
            ]
            if len(names) != 1:
                raise InputError(f"{path} holds {len(names)} files ({listed(names)}). Unpack one.")
            return archive.read(names[0])


def is_workbook(content: bytes) -> bool:
    return content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def parquet_table(path: Path, content: bytes) -> pl.DataFrame:
    with reading_as(path, "a readable Parquet file"):
        return pl.read_parquet(content).drop(ROW_NUMBERS)


def decoded(path: Path, content: bytes, encoding: str | None) -> str:
    import chardet

    try:
        encoding = (
            encoding
            or chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)[
                "encoding"
            ]
        )
        return unicodedata.normalize("NFC", content.decode(encoding or "utf-8"))
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{path} cannot be read as text ({error}). Set --encoding.") from error


class TextFile(NamedTuple):
    """Text where DuckDB can read it, so that its owner need not keep it in memory."""

    database: Any
    name: str
    n_breaks: int
    has_quotes: bool


def csv_cells(
    path: Path, text: TextFile, separator: str | None, no_quotes: bool
) -> tuple[pl.DataFrame, str]:
    """Every row, the header and any titles too, and the separator."""
    quote = "" if no_quotes else '"'
    options = f"header=false, all_varchar=true, quote='{quote}', escape='{quote}', {_DIALECT}"
    sniff = f"sniff_csv(?, {options}, ignore_errors=true{', delim=?' if separator else ''})"
    # Short rows are padded with nulls and empty cells stay empty, so the two can be told apart.
    options += ", auto_detect=false, nullstr=chr(1), parallel=false"
    read = f"read_csv(?, delim=?, columns=?, {options})"
    database, copy, may_quote = text.database, text.name, text.has_quotes and not no_quotes
    what = "a regular table" + (
        " (for stray quotation marks, set --no-quotes)" if may_quote else ""
    )
    with reading_as(path, what, copy):
        given = [copy, separator] if separator else [copy]
        ((mark, found),) = database.execute(
            f"SELECT Delimiter, Columns FROM {sniff}", given
        ).fetchall()
        columns = {column["name"]: "VARCHAR" for column in found}
        cells = pl.DataFrame(database.sql(f"FROM {read}", params=[copy, mark, columns]))
    if may_quote and text.n_breaks > len(cells) and cells.width > 1:
        _check_no_rows_swallowed(path, cells, mark)
    return cells, mark


def _check_no_rows_swallowed(path: Path, cells: pl.DataFrame, separator: str) -> None:
    """Between two stray quotation marks, whole rows become one cell."""
    for column in cells:
        tall = column.filter(column.str.contains("\n", literal=True))
        breaks, marks = (tall.str.count_matches(each, literal=True) for each in ("\n", separator))
        if len(tall) and (marks == breaks * (cells.width - 1)).all() and marks.sum() > 2:
            raise InputError(
                f"In {path}, a quotation mark before {tall[0][:40]!r} makes one cell of "
                f"{breaks[0] + 1:,} rows. Correct it, or set --no-quotes."
            )


def starts_with_header(cells: pl.DataFrame) -> bool:
    """Not if the first row has a number or a date wherever the others do."""
    options = f"""delim=',', quote='"', skip=0, {_DIALECT}"""
    options += ", auto_type_candidates=['DOUBLE', 'DATE', 'VARCHAR']"
    with as_file(cells.write_csv(include_header=False)) as text:
        query = f"SELECT HasHeader FROM sniff_csv(?, {options})"
        return bool(text.database.execute(query, [text.name]).fetchall()[0][0])


def workbook_cells(
    path: Path, content: bytes, sheet: str | None, decimal: str, expected: Sequence[str]
) -> pl.DataFrame:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with reading_as(path, "a readable workbook"):
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(
                f"{path} has no sheet {sheet!r}. {suggestion(sheet, book.sheet_names)}"
            )
        shown = [
            each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible
        ]
        pages = (
            book.get_sheet_by_name(name, load_merged_cells=True)
            for name in ([sheet] if sheet else shown)
        )
        filled = [page for page in pages if page.height]
        filled = [page for page in filled if _mentions(page, expected)] or filled
        if len(filled) > 1:
            raise InputError(
                f"{path} has the sheets {listed(each.name for each in filled)}. Set --sheet."
            )
        rows = filled[0].to_python(skip_empty_area=False) if filled else []
        # A cell that is merged down several rows holds for each of them.
        for (top, left), (bottom, _) in (filled and filled[0].merged_cell_ranges) or ():
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]
    columns = ([_as_text(cell, decimal) for cell in column] for column in zip(*rows, strict=True))
    return pl.DataFrame({str(index): column for index, column in enumerate(columns)})


def _mentions(page: Any, names: Sequence[str]) -> bool:
    """Whether a row near the top has these names and more."""
    rows = ({look(str(cell)) for cell in row if cell != ""} for row in page.to_python(nrows=50))
    return any(set(map(look, names)) <= row and len(row) > 1 for row in rows)


def json_table(path: Path, text: str, decimal: str) -> pl.DataFrame:
    """From an object on each line, or one array of objects. A missing key is a missing value."""
    records: list[Any] = []
    is_array = text.lstrip().startswith("[")
    for number, line in enumerate([text] if is_array else re.split("\r\n?|\n", text), 1):
        try:
            records += json.loads(line) if is_array else [json.loads(line)] if line.strip() else []
        except (ValueError, RecursionError) as error:
            where = "" if is_array else f"Line {number} of "
            raise InputError(f"{where}{path} is not JSON: {error}.") from error
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{path} must hold an object for each row.")
    names = dict.fromkeys(name for record in records for name in record)
    with reading_as(path, "readable JSON"):
        return pl.DataFrame(
            {name: [_as_text(record.get(name), decimal) for record in records] for name in names}
        )


def _as_text(value: Any, decimal: str) -> str:
    """Numbers and dates are then read by the same rules, whether or not they were typed."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal) if value == value else ""
    return "" if value is None else str(value)


@contextmanager
def as_file(text: str) -> Iterator[TextFile]:
    import duckdb

    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        copy = Path(folder, "table.csv")
        # DuckDB wants one kind of line end.
        lines = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
        with copy.open("w", encoding="utf-8", newline="") as file:
            print(lines, file=file)
        found = TextFile(database, str(copy), text.count("\n"), '"' in text)
        del text, lines
        # Text then reaches Polars in its own layout, with no second copy.
        database.execute("SET produce_arrow_string_view = true; SET arrow_output_version = '1.4'")
        yield found


@contextmanager
def reading_as(path: Path, what: str, copy: str | None = None) -> Iterator[None]:
    """Each library has errors of its own for a damaged file, and some panic."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        cause = " ".join(str(error).split("\n")[:3])[:300].replace(copy or str(path), str(path))
        raise InputError(f"{path} is not {what}: {cause}") from error
