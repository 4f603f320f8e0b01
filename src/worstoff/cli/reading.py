"""Table files as data frames. A text file's cells all arrive as text."""

import tempfile
from pathlib import Path

import polars as pl

from worstoff.errors import InputError, listed

_UNSUPPORTED = {".xlsx", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".gz", ".zip", ".zst"}


def read_frame(path: Path, encoding: str | None) -> tuple[pl.DataFrame, bool]:
    """The table, and whether it came from text."""
    content = path.read_bytes()
    if path.suffix.lower() in _UNSUPPORTED:
        raise InputError(f"{path} is in a format that cannot be read. Save it as CSV or Parquet.")
    is_text = path.suffix.lower() != ".parquet" and not content.startswith(b"PAR1")
    frame = _read_text(path, content, encoding) if is_text else _read_parquet(path, content)
    if frame.is_empty():
        raise InputError(f"{path} has no rows.")
    return frame, is_text


def _read_parquet(path: Path, content: bytes) -> pl.DataFrame:
    try:
        frame = pl.read_parquet(content)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{path} is not a readable Parquet file: {_gist(error)}") from error
    # pandas saves a filtered frame's row numbers under this name. They are no feature.
    return frame.select(name for name in frame if not name.name.startswith("__index_level_"))


def _read_text(path: Path, content: bytes, encoding: str | None) -> pl.DataFrame:
    import chardet
    import duckdb

    try:
        encoding = encoding or chardet.detect(content, max_bytes=len(content) + 1)["encoding"]
        text = content.decode(encoding or "utf-8")
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{path} cannot be read as text ({error}). Set --encoding.") from error
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        copy = Path(folder, "table.csv")
        copy.write_text(text.replace("\r\n", "\n").rstrip("\n") + "\n", "utf-8", newline="")
        try:
            cells = pl.DataFrame(
                database.read_csv(
                    str(copy), header=False, all_varchar=True, comment="", sample_size=-1
                )
            )
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            raise InputError(f"{path} is not a regular table: {_gist(error)}") from error
    return _under_header(path, cells)


def _under_header(path: Path, cells: pl.DataFrame) -> pl.DataFrame:
    """Drop empty rows and columns, and titles: the header is the first well-filled row."""
    cells = cells.select(pl.all().str.strip_chars().replace("", None))
    cells = cells.filter(pl.any_horizontal(pl.all().is_not_null()))
    cells = cells.select(column for column in cells if column.null_count() < len(cells))
    if cells.is_empty():
        return cells
    filled = cells.head(50).select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
    header = (filled >= min(cells.width // 2 + 1, max(filled))).arg_max() or 0
    names = cells.row(header)
    if repeated := {name for name in names if name and names.count(name) > 1}:
        raise InputError(f"{path} has several columns named {listed(repeated)}. Rename them.")
    if None in names[1:]:
        position = names.index(None, 1) + 1
        raise InputError(f"Column {position} of {path} has no name in the header. Give it one.")
    # A first column with no name holds the row numbers that pandas and R write.
    body = cells.slice(header + 1)
    return body.select(column.alias(name) for column, name in zip(body, names, strict=True) if name)


def _gist(error: BaseException) -> str:
    return " ".join(str(error).split("\n")[:3])[:300]
