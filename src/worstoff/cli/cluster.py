"""Parquet files that stay on a cluster, read by the same rules as one table in memory."""

import os
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from operator import call
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl
from dask.base import compute
from dask.delayed import Delayed, delayed
from dask.sizeof import sizeof
from distributed import Client, KilledWorker
from sklearn.utils.validation import has_fit_parameter

import worstoff as wo
from worstoff.cli.parquet_files import ParquetFile, open_files
from worstoff.cli.reading import Contents
from worstoff.cli.rows import Rows, check_any_held
from worstoff.cli.spelling import Spelling
from worstoff.cli.table import Table
from worstoff.dask.local import local_cluster
from worstoff.dask.parts import counted_from
from worstoff.dask.sharding import ENOUGH_LABELS
from worstoff.dask.team import wait_for_a_worker
from worstoff.data.columns import look
from worstoff.data.labels import classes_of, read_labels
from worstoff.data.splits import splitting_rng
from worstoff.errors import ClusterError, InputError, collected_warnings, listed

T = TypeVar("T")

PIECE_VALUES = 10_000_000
SAMPLE_ROWS, SAMPLE_VALUES = 100_000, 5_000_000

sizeof.register((pl.DataFrame, pl.Series), lambda rows: rows.estimated_size())
sizeof.register(Rows, lambda rows: sizeof(vars(rows)))


@contextmanager
def connected(scheduler: str | None, workers: int | None) -> Iterator[None]:
    with ExitStack() as stack:
        local = stack.enter_context(local_cluster(workers)) if workers else None
        try:
            client = stack.enter_context(Client(local or scheduler))
        except (OSError, ValueError) as error:
            raise ClusterError(f"No Dask scheduler answers at {scheduler}: {error}") from error
        if local:
            client.run(_detach)
        wait_for_a_worker(client)
        try:
            yield
        except KilledWorker as error:
            raise ClusterError("Workers keep dying. They may have too little memory.") from error


def _detach() -> None:
    """Keep a worker from the command's terminal: LightGBM prints, and Ctrl-C must reach only us."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)


class ClusterTable(Table):
    """`frame` is a sample of the rows. Whatever is asked of it settles how the pieces are read."""

    def __init__(
        self,
        path: Path,
        spelling: Spelling,
        expected: Sequence[str] = (),
        notes: dict[str, Any] | None = None,
    ) -> None:
        files = open_files(path)
        n_rows, width = sum(file.n_rows for file in files), len(files[0].schema)
        if not n_rows:
            raise InputError(f"{path} has no rows.")
        self.spellings: dict[str, dict[str, str]] = {}
        length = PIECE_VALUES // width + 1
        self.places = [
            (file, start, length) for file in files for start in range(0, file.n_rows, length)
        ]
        share = min(SAMPLE_ROWS, SAMPLE_VALUES / width) / n_rows
        draws = (delayed(_draw)(*each, share, seed) for seed, each in enumerate(self.places))
        sample = Contents(pl.concat(compute(*draws)), is_text=False)
        super().__init__(path, spelling, expected, notes, sample)

    def classes(self, name: str) -> list[Any]:
        _, pieces = self._everywhere(lambda table: table.labels(name).unique()[:ENOUGH_LABELS])
        return classes_of(read_labels(pl.concat(compute(*pieces))))

    def rows(self, read: Callable[[Table], Rows]) -> Any:
        return ClusterRows(*self._everywhere(read))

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
        sent_once = delayed(partial(_read_piece, read, self.spellings), traverse=False)
        return of_sample, [delayed(call)(sent_once, *place) for place in self.places]


class _Piece(Table):
    spellings: dict[str, dict[str, str]]

    def with_one_spelling(self, column: pl.Series) -> pl.Series:
        column, usual = super().with_one_spelling(column), self.spellings.get(column.name, {})
        changes = {
            each: wanted
            for each in column.drop_nulls().unique()
            if (wanted := usual.get(look(each), each)) != each
        }
        return column.replace(changes) if changes else column

    def weights(self, name: str | None) -> pl.Series | None:
        """In one piece they may all be zero."""
        return None if name is None else self.numbers(name)


def _draw(file: ParquetFile, start: int, length: int, share: float, seed: int) -> pl.DataFrame:
    rows = file.read(start, length)
    return rows.filter(splitting_rng(seed).random(len(rows)) < share)


def _read_piece(
    read: Callable[[Table], T], spellings: Any, file: ParquetFile, start: int, length: int
) -> T:
    piece = _Piece(file.path, Spelling(), contents=Contents(file.read(start, length), False))
    piece.spellings = spellings
    with collected_warnings(), counted_from(start):
        return read(piece)


@dataclass(frozen=True)
class ClusterRows:
    """It stands in for `Rows`. Each of the `pieces` gives some, and `sample` has a few of them."""

    sample: Rows
    pieces: list[Delayed]

    def split(self, is_regression: bool, share: float, seed: int) -> list["ClusterRows"]:
        def side(rows: Rows, index: int, is_held: bool) -> Rows:
            draws = np.random.default_rng([seed, index, 0x5711]).random(len(rows.target))
            if rows.clusters is not None:
                # A cluster may be in several pieces, so its name decides where it goes.
                by_name = rows.clusters.hash(seed).to_numpy() / 2**64
                draws = np.where(rows.clusters.is_null().to_numpy(), draws, by_name)
            return rows.filter((draws < share) == is_held)

        def some_labels(rows: Rows) -> set[Any]:
            return set(rows.target.head(1) if is_regression else rows.target.unique())

        sides = [
            ClusterRows(
                side(self.sample, 0, is_held),
                [delayed(side)(each, index, is_held) for index, each in enumerate(self.pieces)],
            )
            for is_held in (False, True)
        ]
        found = compute(*([delayed(some_labels)(piece) for piece in each.pieces] for each in sides))
        trained, tested = (set[Any]().union(*each) for each in found)
        check_any_held(len(tested))
        if not is_regression and (lost := tested - trained):
            raise InputError(
                f"The label {listed(lost)} is so rare that all its rows fell among those to audit "
                f"on. Leave them out, or choose another --seed."
            )
        return sides

    def fit(self, estimator: Any) -> Any:
        def arguments(rows: Rows) -> dict[str, Any]:
            return {"X": rows.features, "y": rows.target, **rows.context}

        given = self._by_piece(arguments)
        taken = {name: each for name, each in given.items() if has_fit_parameter(estimator, name)}
        return wo.dask.fit(estimator, **taken)

    def audit(self, outputs: Callable[[Rows], dict[str, Any]], **options: Any) -> "wo.Audit":
        def arguments(rows: Rows) -> dict[str, Any]:
            return {"y_true": rows.target, **rows.context, **outputs(rows)}

        return wo.dask.audit(**self._by_piece(arguments), **options)

    def _by_piece(self, arguments: Callable[[Rows], dict[str, Any]]) -> dict[str, Any]:
        sent_once = delayed(partial(_quietly, arguments), traverse=False)
        found = [delayed(call)(sent_once, piece) for piece in self.pieces]
        given = (name for name, each in arguments(self.sample).items() if each is not None)
        return {name: [each[name] for each in found] for name in given}


def _quietly(function: Callable[[Rows], T], rows: Rows) -> T:
    with collected_warnings():
        return function(rows)
