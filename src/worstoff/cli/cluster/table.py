"""Parquet files that stay on a cluster, read by the same rules as one table in memory."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import polars as pl
from dask.base import compute
from dask.delayed import Delayed, delayed

from worstoff.cli.cluster.dataset import ClusterDataset
from worstoff.dask.parts import counted_from, on_each
from worstoff.dask.sharding import ENOUGH_LABELS
from worstoff.data.columns import look
from worstoff.data.labels import classes_of, read_labels
from worstoff.data.splits import splitting_rng
from worstoff.errors import InputError, collected_warnings, naming_flags
from worstoff.io import cells
from worstoff.io.dialect import Dialect
from worstoff.io.header import Contents
from worstoff.io.parquet_files import ParquetFile, open_files
from worstoff.io.table import Table

T = TypeVar("T")
Place = tuple[ParquetFile, int, int]

PIECE_VALUES = 10_000_000
SAMPLE_ROWS, SAMPLE_VALUES = 100_000, 5_000_000


class ClusterTable(Table):
    """`frame` is a sample of the rows. Whatever is asked of it settles how the pieces are read."""

    def __init__(
        self,
        path: Path,
        dialect: Dialect,
        expected: Sequence[str] = (),
        notes: dict[str, Any] | None = None,
    ) -> None:
        files = open_files(path)
        n_rows, width = sum(file.n_rows for file in files), len(files[0].schema)
        if not n_rows:
            raise InputError(f"{path} has no rows.")
        self.n_rows = n_rows
        self.spellings: dict[str, dict[str, str]] = {}
        length = PIECE_VALUES // width + 1
        self.places = [
            (file, start, length) for file in files for start in range(0, file.n_rows, length)
        ]
        share = min(SAMPLE_ROWS, SAMPLE_VALUES / width) / n_rows
        draws = (delayed(_draw)(*each, share, seed) for seed, each in enumerate(self.places))
        sample = Contents(pl.concat(compute(*draws)), is_text=False)
        super().__init__(path, dialect, expected, notes, sample)

    def classes(self, name: str, may_be_missing: bool = False) -> list[Any]:
        def distinct(table: Table) -> pl.Series:
            labels = table.outcomes(name).drop_nulls() if may_be_missing else table.labels(name)
            return cells.quoted(labels).unique()[:ENOUGH_LABELS]

        _, pieces = self._everywhere(distinct)
        found = [each for each in compute(*pieces) if len(each)]
        return classes_of(read_labels(pl.concat(found))) if found else []

    def rows(self, read: Callable[[Table], Any]) -> Any:
        return ClusterDataset(*self._everywhere(read), self.n_rows)

    def write(self, make: Callable[[Table], pl.DataFrame], path: Path | None) -> None:
        """A folder with a file for each piece, in order. It appears only once it is whole."""
        assert path is not None
        _, pieces = self._everywhere(make)
        with tempfile.TemporaryDirectory(prefix=".worstoff-", dir=path.parent) as temporary:
            (folder := Path(temporary, "whole").resolve()).mkdir()
            names = (folder / f"part-{index:06}.parquet" for index in range(len(pieces)))
            compute(*map(delayed(pl.DataFrame.write_parquet), pieces, names))
            folder.rename(path)

    def with_one_spelling(self, column: pl.Series) -> pl.Series:
        column = super().with_one_spelling(column)
        self.spellings[column.name] = {look(each): each for each in column.drop_nulls().unique()}
        return column

    def _everywhere(self, read: Callable[[Table], T]) -> tuple[T, list[Delayed]]:
        """What `read` makes of the sample, and of each piece. The sample gives any warnings."""
        with counted_from(None):
            of_sample = read(self)
        read_piece = partial(_read_piece, read, Dialect(missing=self.missing), self.spellings)
        return of_sample, on_each(read_piece, self.places)


class _Piece(Table):
    """Some of the rows, on a worker. They take the `spellings` that are usual in the sample."""

    spellings: dict[str, dict[str, str]]

    def with_one_spelling(self, column: pl.Series) -> pl.Series:
        return cells.with_one_spelling(column, self.spellings.get(column.name))

    def weights(self, name: str | None) -> pl.Series | None:
        """In one piece they may all be zero."""
        return None if name is None else self.numbers(name)


def _draw(file: ParquetFile, start: int, length: int, share: float, seed: int) -> pl.DataFrame:
    rows = file.read(start, length)
    return rows.filter(splitting_rng(seed).random(len(rows)) < share)


def _read_piece(read: Callable[[Table], T], dialect: Dialect, spellings: Any, place: Place) -> T:
    file, start, length = place
    piece = _Piece(file.path, dialect, contents=Contents(file.read(start, length), False))
    piece.spellings = spellings
    with naming_flags(), collected_warnings(), counted_from(start):
        return read(piece)
