"""Table files as data frames. A text file's cells all arrive as text."""

import tempfile
import unicodedata
from pathlib import Path

import polars as pl

from worstoff.errors import InputError, listed

_UNSUPPORTED = {".xlsx", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".gz", ".zip", ".zst"}

_DIALECT = "header=false, all_varchar=true, comment='', quote='\"', escape='\"', null_padding=true"
_SNIFF = f"SELECT Delimiter, Columns FROM sniff_csv(?, {_DIALECT}, ignore_errors=true)"
# Short rows are padded with nulls and empty cells stay empty, so that the two can be told apart.
_READ = (
    f"FROM read_csv(?, delim=?, columns=?, auto_detect=false, {_DIALECT}, "
    f"nullstr=chr(1), parallel=false)"
)


# A table has little prose to go by. Given every encoding, a lone "ü" can be taken for Chinese.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251"]


def read_frame(path: Path, encoding: str | None) -> tuple[pl.DataFrame, str | None, int]:
    """The table; and from text, the separator and how many rows of empty cells were dropped."""
    content = path.read_bytes()
    if path.suffix.lower() in _UNSUPPORTED:
        raise InputError(f"{path} is in a format that cannot be read. Save it as CSV or Parquet.")
    if path.suffix.lower() == ".parquet" or content.startswith(b"PAR1"):
        frame, separator, empty_rows = _read_parquet(path, content), None, 0
    else:
        cells, separator = _split(path, _decoded(path, content, encoding))
        frame, empty_rows = _under_header(path, cells)
    if frame.is_empty():
        raise InputError(f"{path} has no rows.")
    return frame, separator, empty_rows


def _read_parquet(path: Path, content: bytes) -> pl.DataFrame:
    try:
        frame = pl.read_parquet(content)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{path} is not a readable Parquet file: {_gist(error)}") from error
    # pandas saves a filtered frame's row numbers under this name. They are no feature.
    return frame.select(column for column in frame if not column.name.startswith("__index_level_"))


def _decoded(path: Path, content: bytes, encoding: str | None) -> str:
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


def _split(path: Path, text: str) -> tuple[pl.DataFrame, str]:
    import duckdb

    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        copy = Path(folder, "table.csv")
        # DuckDB wants one kind of line end.
        copy.write_text(text.replace("\r\n", "\n").replace("\r", "\n") + "\n", "utf-8", newline="")
        try:
            ((separator, found),) = database.execute(_SNIFF, [str(copy)]).fetchall()
            columns = {column["name"]: "VARCHAR" for column in found}
            cells = database.sql(_READ, params=[str(copy), separator, columns])
            return pl.DataFrame(cells), separator
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            cause = _gist(error).replace(str(copy), str(path))
            raise InputError(f"{path} is not a regular table: {cause}") from error


def _under_header(path: Path, cells: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Drop empty rows and columns, and titles: the header is the first well-filled row."""
    lengths = cells.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
    cells = cells.select(pl.all().str.strip_chars().replace("", None))
    filled = cells.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
    used = filled > 0
    cells, lengths, filled = cells.filter(used), lengths.filter(used), filled.filter(used)
    if cells.is_empty():
        return cells, 0
    header = (filled > max(filled.head(50)) // 2).arg_max() or 0
    names, body, lengths = cells.row(header), cells[header + 1 :], lengths[header + 1 :]

    width = max(position + 1 for position, name in enumerate(names) if name)
    if (lengths < width).any():
        row = (lengths < width).arg_true()[0]
        raise InputError(
            f"Row {row + 1} of {path} has {lengths[row]} cells, but the header has {width}."
        )
    # A first column with no name holds the row numbers that pandas and R write.
    for position, column in enumerate(body):
        if position and not names[position] and column.count():
            raise InputError(
                f"Row {column.is_not_null().arg_true()[0] + 1} of {path} has a value in column "
                f"{position + 1}, which the header does not name."
            )
    if repeated := {name for name in names if name and names.count(name) > 1}:
        raise InputError(
            f"{path} has several columns named {listed(repeated)}. Rename them, or add a header."
        )
    frame = pl.DataFrame({name: column for column, name in zip(body, names, strict=True) if name})
    positions = used.arg_true()[header:]
    return frame, positions[-1] - positions[0] - len(frame)


def _gist(error: BaseException) -> str:
    return " ".join(str(error).split("\n")[:3])[:300]
