"""Dask collections as parts: for each partition, the arguments that one machine would take."""

import operator
import uuid
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.dispatch import concat
from dask.delayed import Delayed, delayed
from scipy import sparse

from worstoff.data.columns import RowsError, check_aligned
from worstoff.data.partition import read_groups
from worstoff.data.splits import take_rows
from worstoff.errors import InputError

Part = dict[str, Any]
"""By argument, a partition's rows as pandas, Polars or NumPy holds them, or None."""

MOST_SHUFFLED_PARTS = 256


def split(**arguments: Any) -> list[Delayed]:
    """A `Part` for each partition. With `clusters`, each cluster's rows are brought into one."""
    arguments |= _chunked_alike(arguments)
    given = {name: _blocks(each, name) for name, each in arguments.items() if each is not None}
    parts = [delayed(_checked)(dict.fromkeys(arguments) | each) for each in _side_by_side(given)]
    if arguments.get("clusters") is None or len(parts) == 1:
        return parts
    count = min(len(parts), MOST_SHUFFLED_PARTS)
    pieces = [delayed(_by_cluster, nout=count)(part, count) for part in parts]
    return [delayed(joined)(list(each)) for each in zip(*pieces, strict=True)]


def joined(parts: Sequence[Any]) -> Any:
    """Parts, or one argument's values in them, end to end."""
    first = parts[0]
    if first is None or len(parts) == 1:
        return first
    if isinstance(first, Mapping):
        return {name: joined([part[name] for part in parts]) for name in first}
    # The types of an empty partition's columns are only a guess.
    filled = [part for part in parts if part.shape[0]] or [first]
    if isinstance(first, np.ndarray):
        return np.concatenate(filled)
    if sparse.issparse(first):
        return sparse.vstack(filled, "csr")
    if not isinstance(first, pd.DataFrame | pd.Series):
        import polars as pl

        return pl.concat(filled, how="vertical")
    return concat(filled, ignore_order=True).reset_index(drop=True)


def on_each(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Delayed]:
    """The function is a node of its own, so that it is sent to each worker only once."""
    shared = delayed(partial(function), name=f"function-{uuid.uuid4().hex}", traverse=False)
    return [delayed(operator.call)(shared, item) for item in items]


def count_rows(part: Any) -> int:
    if isinstance(part, Mapping):
        return count_rows(next(each for each in part.values() if each is not None))
    return part.shape[0]


@contextmanager
def counted_from(offset: int | None) -> Iterator[None]:
    """Number the rows in an error as in the whole table. None says that they were shuffled."""
    try:
        yield
    except RowsError as error:
        where = "some rows" if offset is None else f"row {offset + error.row + 1} (counting from 1)"
        raise InputError(f"{error.problem} in {where}. {error.remedy}") from None


def _chunked_alike(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arrays of one known length, in the first one's chunks of rows."""
    arrays = {name: each for name, each in arguments.items() if isinstance(each, da.Array)}
    first = next(iter(arrays.values()), None)
    return {
        name: each.rechunk({0: first.chunks[0]})
        for name, each in arrays.items()
        if first is not None and each.ndim and each.shape[0] - first.shape[0] == 0
    }


def _blocks(values: Any, argument: str) -> list[Any]:
    # Optimised one by one, two collections could have their small partitions merged differently.
    if isinstance(values, dd.DataFrame | dd.Series):
        return _with_fewer_columns(values).to_delayed(optimize_graph=False)
    if isinstance(values, da.Array) and values.ndim in (1, 2):
        whole_rows = values.rechunk({1: -1}) if values.numblocks[1:] > (1,) else values
        return whole_rows.to_delayed(optimize_graph=False).ravel().tolist()
    if isinstance(values, list) and values and isinstance(values[0], Delayed):
        return values
    if isinstance(values, Mapping) and values:
        return _side_by_side({name: _blocks(each, argument) for name, each in values.items()})
    raise InputError(
        f"{argument} must be a Dask data frame, series or array with a row for each case, but got "
        f"a {type(values).__name__}. Use dask.dataframe.from_pandas or dask.array.from_array."
    )


def _with_fewer_columns(frame: Any) -> Any:
    """Read only the columns that are used, if rows never move between partitions.

    Otherwise X and y would each get a shuffle of their own, which may order the rows differently.
    """
    kinds = ({kind.__name__ for kind in type(step).__mro__} for step in frame.expr.walk())
    return frame.simplify() if all("Blockwise" in each for each in kinds) else frame


def _side_by_side(blocks: dict[str, list[Any]]) -> list[Part]:
    if len(set(map(len, blocks.values()))) > 1:
        counts = ", ".join(f"{name} has {len(each):,}" for name, each in blocks.items())
        raise InputError(
            f"The arguments must be partitioned alike, but their numbers of partitions differ: "
            f"{counts}. Take them from one data frame."
        )
    return [dict(zip(blocks, each, strict=True)) for each in zip(*blocks.values(), strict=True)]


def _checked(part: Part) -> Part:
    try:
        check_aligned(**part)
    except InputError as error:
        raise InputError(f"The arguments are not partitioned alike. {error}") from None
    return part


def _by_cluster(part: Part, count: int) -> list[Part]:
    clusters = read_groups(part["clusters"], "clusters")
    # Python's own hash of text differs from process to process.
    homes = np.array([zlib.crc32(repr(key).encode()) for key in clusters.keys], np.int64)
    # Rows with no cluster stand alone, and are spread evenly.
    is_alone = np.array([None in key for key in clusters.keys], bool)[clusters.codes]
    homes = np.where(is_alone, np.arange(len(is_alone)), homes[clusters.codes]) % count
    by_home = (np.flatnonzero(homes == home) for home in range(count))
    return [
        {name: None if each is None else take_rows(each, rows) for name, each in part.items()}
        for rows in by_home
    ]
