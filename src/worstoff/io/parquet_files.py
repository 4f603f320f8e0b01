"""Files whose columns have types: Feather, Parquet, and a folder of Parquet as one table."""

import glob
import io
import os
import re
from dataclasses import dataclass
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from worstoff.errors import InputError, listed
from worstoff.io import cells, formats
from worstoff.io.header import Contents, by_name

_WILDCARD = re.compile(r"[*?[]")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_ROW_NUMBERS = pl.selectors.starts_with("__index_level_", "__null_dask_index__")
"""pandas and Dask save a frame's index under these names. They are no feature."""

# Without this, Polars opens no file with a zone such as +05:30. `_plain` turns those into UTC.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


@dataclass(frozen=True)
class ParquetFile:
    """`named` has the columns that its folders name, as in region=north. `schema` is for all."""

    path: Path
    n_rows: int
    named: dict[str, Any]
    schema: pl.Schema

    def read(self, start: int = 0, length: int | None = None) -> pl.DataFrame:
        named = {name: pl.lit(value) for name, value in self.named.items()}
        rows = _scan(self.path).slice(start, length).with_columns(**named)
        columns = (pl.selectors.by_name(name).cast(dtype) for name, dtype in self.schema.items())
        return _collected(self.path, rows.select(columns))


def arrow_table(path: Path, content: bytes, suffix: str) -> Contents | None:
    """None if the file is neither Parquet nor Feather."""
    is_parquet = content.startswith(b"PAR1") or suffix == ".parquet"
    if is_parquet:
        try:
            return Contents(_collected(path, _parquet(path, content)), is_text=False)
        except InputError as error:
            if not isinstance(error.__cause__, pl.exceptions.DuplicateError):
                raise
    elif not (content.startswith(b"ARROW1") or suffix in (".feather", ".arrow")):
        return None
    # Polars' own readers refuse repeated names, and the missing categories that pandas writes.
    from pyarrow import ipc, parquet

    with formats.reading_as(path, f"a readable {'Parquet' if is_parquet else 'Feather'} file"):
        if is_parquet:
            table = parquet.ParquetFile(io.BytesIO(content)).read()
        else:
            reader = ipc.open_stream if content.startswith(b"\xff" * 4) else ipc.open_file
            table = reader(content).read_all()
        table.validate(full=True)
        frame, ambiguous = by_name(map(pl.Series, table.column_names, table.columns))
        return Contents(_plain(frame.lazy()).collect(), is_text=False, ambiguous=ambiguous)


def is_many(path: Path) -> bool:
    return path.is_dir() or (not path.exists() and bool(_WILDCARD.search(str(path))))


def files_of(path: Path | None) -> list[Path]:
    """In order, with part 2 before part 10. Names that begin with . or _ are writers' own notes."""
    if path is None or not is_many(path):
        return [] if path is None else [path]
    root = root_of(path)
    pattern = glob.escape(str(path)) if root == path else str(path)
    # Unlike pathlib's, this follows links to folders.
    matches = (glob.glob(each, recursive=True) for each in (pattern, f"{pattern}/**"))  # noqa: PTH207
    padded = partial(re.sub, r"\d+", lambda run: run[0].zfill(20))
    found: dict[Path, Path] = {}
    for file in map(Path, sorted(chain(*matches), key=padded)):
        is_note = any(part[0] == "_" and "=" not in part for part in file.relative_to(root).parts)
        if file.is_file() and not is_note:
            found.setdefault(file.resolve(), file)
    if not found:
        raise InputError(f"There are no files in {path}.")
    return list(found.values())


def open_files(path: Path) -> list[ParquetFile]:
    """Only each file's footer is read."""
    files = files_of(path)
    folders = (
        file.relative_to(root_of(path)).parts[:-1] if is_many(path) else () for file in files
    )
    pairs = [dict(_named_by(each) for each in parts if "=" in each) for parts in folders]
    schema = _common_schema({file: _collected(file, _scan(file).head(0)) for file in files})
    names = (name for name in dict.fromkeys(chain(*pairs)) if name not in schema)
    values = (pl.Series(name, [each.get(name) for each in pairs], pl.String) for name in names)
    named = pl.DataFrame([cells.as_names(column) for column in values])
    return [
        ParquetFile(
            file.resolve(),
            _collected(file, _scan(file).select(pl.len())).item(),
            named.row(index, named=True) if named.width else {},
            pl.Schema({**schema, **named.schema}),
        )
        for index, file in enumerate(files)
    ]


def root_of(path: Path) -> Path:
    """The folder above any wildcards."""
    fixed = takewhile(lambda part: not _WILDCARD.search(part), path.parts)
    return path if path.is_dir() else Path(*fixed)


def _named_by(folder: str) -> tuple[str, str | None]:
    """Polars would take 01 and 1 for one value."""
    name, value = map(unquote, folder.split("=", 1))
    return name, None if value == _NO_VALUE else value


def _common_schema(headers: dict[Path, pl.DataFrame]) -> pl.Schema:
    """Integers may meet fractions, and a column may be empty in one file. Nothing else may vary."""
    first, names = next((file, header.columns) for file, header in headers.items())
    kinds: dict[str, tuple[Path, Any]] = {}
    for file, header in headers.items():
        if odd := sorted(set(names) ^ set(header.columns)):
            raise InputError(f"Only one of {first} and {file} has the columns {listed(odd)}.")
        for name, dtype in header.schema.items():
            if dtype != pl.Null and _kind(kinds.setdefault(name, (file, dtype))[1]) != _kind(dtype):
                raise InputError(
                    f"Column {name!r} holds {kinds[name][1]} in {kinds[name][0]}, and {dtype} in "
                    f"{file}. Give it one type."
                )
    return pl.concat(headers.values(), how="diagonal_relaxed").schema


def _kind(dtype: pl.DataType) -> Any:
    if isinstance(dtype, pl.BaseExtension):
        return dtype
    zone = getattr(dtype, "time_zone", None)
    return "number" if dtype.is_numeric() else (dtype.to_python(), zone)


def _scan(file: Path) -> pl.LazyFrame:
    categories = pl.selectors.categorical() | pl.selectors.enum()
    return _parquet(file, file).with_columns(categories.cast(pl.String))


def _parquet(path: Path, source: Path | bytes) -> pl.LazyFrame:
    scan = partial(pl.scan_parquet, source, glob=False, hive_partitioning=False)
    with formats.reading_as(path, "a readable Parquet file"):
        schema = (rows := scan()).collect_schema()
        # Spark's INT96 times are taken for nanoseconds, which reach only from 1677 to 2262.
        times = [name for name, dtype in schema.items() if dtype == pl.Datetime("ns")]
        if times and "ARROW:schema" not in pl.read_parquet_metadata(source):
            casts = pl.ScanCastOptions(datetime_cast="nanosecond-downcast")
            schema.update(dict.fromkeys(times, pl.Datetime("us")))
            rows = scan(schema=schema, cast_options=casts)
        return _plain(rows)


def _plain(rows: pl.LazyFrame) -> pl.LazyFrame:
    zones = {name: getattr(each, "time_zone", None) for name, each in rows.collect_schema().items()}
    names = [name for name, zone in zones.items() if zone and zone[0] in "+-"]
    in_utc = pl.selectors.by_name(names).dt.convert_time_zone("UTC")
    return rows.with_columns(in_utc).drop(_ROW_NUMBERS)


def _collected(file: Path, rows: pl.LazyFrame) -> pl.DataFrame:
    with formats.reading_as(file, "a readable Parquet file"):
        return rows.collect()
