"""A file's bytes as cells of text."""

import csv
import datetime
import io
import json
import re
import tempfile
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from worstoff.data.columns import look
from worstoff.errors import InputError, listed, option, phrased, shortened, suggestion, warn
from worstoff.io.checksums import read_bytes

_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
# A table has little prose to go by. Given every encoding, a lone "ü" can be taken for Chinese.
_GUESSED = ["cp1252", "cp1251"]
_NOT_ASCII = re.compile(r"\w{0,20}[^\0-\x7f]\w{0,20}")

_END = "\x04"
"""A last line of our own. DuckDB drops all that follows a quotation mark that is never closed."""

_LONGEST_ROW = 16_000_000


def unpacked(path: Path) -> tuple[bytes, str]:
    """The content and suffix of a file, of standard input for "-", or of the one file in a zip."""
    from xopen import xopen

    content = read_bytes(path)
    with reading_as(path, "a whole compressed file"):
        if path.suffix.lower() != ".zip":
            name = re.sub(r"\.(gz|bz2|xz|zst)$", "", path.name.lower())
            with xopen(io.BytesIO(content), "rb", threads=0) as stream:
                return stream.read(), Path(name).suffix
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            # Not folders, nor the hidden files that macOS adds.
            names = [each for each in archive.namelist() if not re.search(r"(^|/)\.|/$", each)]
            if len(names) != 1:
                raise InputError(f"{path} holds {len(names)} files ({listed(names)}). Unpack one.")
            return archive.read(names[0]), Path(names[0]).suffix.lower()


def decoded(
    path: Path, content: bytes, said: str | None, usual: str | None
) -> tuple[str, str | None]:
    """The text, and its encoding unless that is Unicode, which shows itself in any later file."""
    import chardet

    choices = _UNICODE if usual else _UNICODE + _GUESSED
    options: Any = {"include_encodings": choices, "no_match_encoding": None, "compat_names": False}
    found = said or chardet.detect(content, max_bytes=len(content) + 1, **options)["encoding"]
    encoding, remedy = found or usual or "utf-8", f"set {option('encoding')}"
    try:
        text = unicodedata.normalize("NFC", content.decode(encoding))
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{path} cannot be read as text ({error}), so {remedy}.") from error
    is_unicode = encoding.lower().startswith("utf") or (not said and text.isascii())
    if not (is_unicode or said or usual):
        example = "".join(f", as in {each!r}" for each in _NOT_ASCII.findall(text, 0, 10**5)[:1])
        warn(f"{path} is guessed to be in {encoding}{example}. If that is wrong, {remedy}.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")  # DuckDB wants one kind of line end.
    # Of files that were joined end to end, each may start with a byte order mark.
    text = text.removeprefix("\ufeff").replace("\n\ufeff", "\n")
    return text + "\n" * (not text.endswith("\n")), None if is_unicode else encoding


def has_names(row: Iterable[Any], names: Sequence[str]) -> bool:
    cells = {look(str(cell)) for cell in row}
    return bool(names) and all(look(name) in cells for name in names)


def csv_layout(
    text: str, separators: Iterable[str], no_quotes: bool, expected: Sequence[str]
) -> tuple[str, int]:
    """The separator, and the most cells in any of the first rows.

    It is the one that sets the `expected` names apart, and gives most rows their header's width.
    DuckDB's sniffer wants the most columns, so it takes decimal commas for separators.
    """
    csv.field_size_limit(_LONGEST_ROW)
    lines = list(islice(io.StringIO(text[:2_000_000]), 1000))
    quoting: Any = csv.QUOTE_NONE if no_quotes else csv.QUOTE_MINIMAL

    def layout(separator: str) -> tuple[tuple[int, int], str, int]:
        rows = list(csv.reader(lines, delimiter=separator, quoting=quoting))
        widths = Counter(map(len, rows))
        header = max((len(row) for row in rows[:50] if has_names(row, expected)), default=0)
        usual = max((count for width, count in widths.items() if width > 1), default=0)
        score = min(header, 2), widths[header] if header else usual
        return score, separator, max([1, *widths])

    return max(map(layout, separators), key=lambda each: each[0])[1:]


def single_spaced(text: str) -> str:
    """Cells that were lined up with spaces. If the rows are even already, a gap is a cell."""
    lines = text.splitlines()[:1000]
    if len({len(row) for row in csv.reader(lines, delimiter=" ") if row}) == 1:
        return text
    return re.sub(r'("[^"]*") *( )|("[^"]*")|^ +| +$| +( )', r"\1\2\3\4", text, flags=re.MULTILINE)


@contextmanager
def on_disk(text: str) -> Iterator[Path]:
    """A temporary copy for `csv_cells`, so that the text need not stay in memory beside them."""
    with tempfile.TemporaryDirectory() as folder:
        with (copy := Path(folder, "table.csv")).open("w", encoding="utf-8", newline="") as file:
            file.writelines([text, _END])
        del text
        yield copy


def csv_cells(path: Path, copy: Path, separator: str, width: int, no_quotes: bool) -> pl.DataFrame:
    """Every row, titles too. A blank line is a row only if there is one column.

    Only DuckDB does all that real files need. Polars cannot tell a short row from empty cells, and
    fails on an inch mark. PyArrow cannot pad a short row, and lets stray quotation marks pass. So
    does the csv module unless it also refuses a space after a quoted cell, and it is half as fast.
    """
    import duckdb

    text = copy.read_bytes()
    quote, n_lines = '"' if b'"' in text and not no_quotes else "", text.count(b"\n")
    remedy = f"set {phrased('no_quotes=True', '--no-quotes')}"
    spare = 0  # Any row may end in more separators than the first rows do.
    while width > 1 and (separator * (spare + 1) + "\n").encode() in text:
        spare = 2 * spare + 1
    del text
    columns = {f"column{index}": "VARCHAR" for index in range(width + spare)}
    # Short rows are padded with nulls and empty cells stay empty, so the two can be told apart.
    # But DuckDB keeps the blank lines of a lone column only as nulls.
    query = f"""FROM read_csv(?, delim=?, columns=?, nullstr={"chr(1)" if width > 1 else "''"},
        header=false, quote='{quote}', escape='{quote}', comment='', null_padding=true,
        max_line_size={_LONGEST_ROW}, auto_detect=false, parallel=false)"""
    what = "a regular table" + f" (for stray quotation marks, {remedy})" * len(quote)
    with duckdb.connect() as database:
        # Text then reaches Polars in its own layout, with no second copy.
        database.execute("SET produce_arrow_string_view = true; SET arrow_output_version = '1.4'")
        with reading_as(path, what, str(copy)):
            cells = pl.DataFrame(database.sql(query, params=[str(copy), separator, columns]))
    if cells.is_empty() or cells[-1, 0] != _END:
        raise InputError(
            f"{path} has a quotation mark that is never closed, after its first {len(cells):,} "
            f"lines. Correct it, or {remedy}."
        )
    has_more = any(column.str.len_bytes().sum() for column in cells[:, width:])
    cells = cells[:-1] if has_more else cells[:-1, :width]
    if quote and width > 1 and n_lines > len(cells):
        _check_no_rows_swallowed(path, cells, separator, remedy)
    return cells if width > 1 else cells.fill_null("")


def _check_no_rows_swallowed(path: Path, cells: pl.DataFrame, separator: str, remedy: str) -> None:
    """Between two stray quotation marks, whole rows become one cell."""
    for column in cells:
        tall = column.filter(column.str.contains("\n", literal=True))
        breaks, marks = (tall.str.count_matches(each, literal=True) for each in ("\n", separator))
        is_prose = marks.sum() <= 2 and tall.str.contains(f"{separator} ", literal=True).any()
        if len(tall) and (marks == breaks * (cells.width - 1)).all() and not is_prose:
            raise InputError(
                f"In {path}, a quotation mark before {tall[0][:40]!r} makes one cell of "
                f"{breaks[0] + 1:,} rows. Correct it, or {remedy}."
            )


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
            names = listed(each.name for each in filled)
            raise InputError(f"{path} has the sheets {names}. Choose one with {option('sheet')}.")
        rows = filled[0].to_python(skip_empty_area=False) if filled else []
        # A cell that is merged down several rows holds for each of them.
        for (top, left), (bottom, _) in (filled and filled[0].merged_cell_ranges) or ():
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]
    columns = ([_as_text(cell, decimal) for cell in column] for column in zip(*rows, strict=True))
    return pl.DataFrame({str(index): column for index, column in enumerate(columns)})


def _mentions(page: Any, names: Sequence[str]) -> bool:
    """Whether a row near the top has these names and more."""
    rows = ([cell for cell in row if cell != ""] for row in page.to_python(nrows=50))
    return any(has_names(row, names) and len(row) > 1 for row in rows)


def json_table(path: Path, text: str, decimal: str) -> pl.DataFrame:
    """From an object on each line, or one array of objects. A missing key is a missing value."""
    records: list[Any] = []
    is_array = text.lstrip().startswith("[")
    for number, line in enumerate([text] if is_array else text.split("\n"), 1):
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
def reading_as(path: Path, what: str, copy: str | None = None) -> Iterator[None]:
    """Each library has errors of its own for a damaged file, and some panic."""
    try:
        yield
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # Each Rust library has a class of its own for a panic.
        cause = str(error).replace(copy or str(path), str(path))
        cause = " ".join(shortened(line, 150) for line in cause.split("\n")[:3])
        raise InputError(f"{path} is not {what}: {cause}") from error
