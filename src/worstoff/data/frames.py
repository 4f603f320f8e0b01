"""A table's columns, fetched only when asked for, and those of plain numbers many at a time.

For one row of a wide table, fetching each column alone would cost more than the prediction.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe

from worstoff.arrays import Floats
from worstoff.data.columns import (
    Column,
    as_column,
    as_narwhals,
    distinct_names,
    group_columns,
    is_frame,
    named_columns,
)
from worstoff.errors import InputError, check_choice

BLOCK_VALUES = 1_000_000
"""The most that are copied at once, on their way into a matrix."""


@dataclass(frozen=True)
class Frame:
    """`column` and `block` take positions. A block is of columns that are `plain` numbers.

    `categorical` has the positions of categories whose columns do not say that they are.
    """

    names: list[str]
    n_rows: int
    column: Callable[[int], Column]
    plain: list[bool]
    block: Callable[[list[int]], Any] = list
    categorical: Sequence[int] = ()

    def start_matrix(self, positions: Sequence[int], are_numbers: Any) -> tuple[Floats, list[int]]:
        """A matrix for these columns with the plain numbers in it, and the places left to fill."""
        is_plain = np.array(self.plain)[positions] & are_numbers
        if is_plain.all():
            return self.block(list(positions)).astype(np.float64, copy=False), []
        matrix, filled = np.empty((self.n_rows, len(positions)), order="F"), is_plain.nonzero()[0]
        width = BLOCK_VALUES // (self.n_rows + 1) + 1
        for start in range(0, len(filled), width):
            places = filled[start : start + width]
            matrix[:, places] = self.block([positions[place] for place in places])
        return matrix, np.flatnonzero(~is_plain).tolist()


def read_frame(table: Any) -> Frame:
    if is_pandas_dataframe(table):
        return _from_pandas(table)
    if is_polars_dataframe(table):
        return _from_polars(table)
    columns = named_columns(table, "X")
    dtypes = as_narwhals(table).schema.dtypes()
    categorical = [at for at, dtype in enumerate(dtypes) if dtype == nw.Categorical]
    column, plain = list(columns.values()).__getitem__, [False] * len(columns)
    return Frame(list(columns), len(table), column, plain, categorical=categorical)


def column_frame(values: Any, argument: str) -> Frame:
    """A table, a dict of columns or a single column. Those with no name get the `argument`'s."""
    if isinstance(values, str):
        raise InputError(
            f"{argument} takes a column's values, not its name: pass table[{values!r}]."
        )
    if not (columns := group_columns(values, argument, argument.removesuffix("s"))):
        raise InputError(f"{argument} has no columns. Pass at least one.")
    if is_frame(values):
        return read_frame(values)
    own = list(columns.values())
    return Frame(list(columns), len(own[0]), own.__getitem__, [False] * len(own))


def result_frame(columns: Mapping[str, Any], backend: str | None = None) -> Any:
    """A data frame of these columns, each a list, a NumPy array or a Polars series.

    `backend` is "pandas" or "polars". By default it is pandas if that is installed.
    """
    import polars as pl

    if backend is None:
        backend = "pandas" if find_spec("pandas") else "polars"
    check_choice("backend", backend, ("pandas", "polars"))
    if backend == "polars":
        return pl.DataFrame(dict(columns), strict=False)
    import pandas as pd

    def converted(column: Any) -> Any:
        if not isinstance(column, pl.Series):
            return column
        if column.dtype.is_integer() and column.has_nulls():  # Floats would merge long ids.
            return pd.array(column.to_list(), dtype=str(column.dtype))
        return column.to_pandas()

    return pd.DataFrame({name: converted(column) for name, column in columns.items()})


def has_polars_text(table: Any) -> bool:
    dtypes = table.dtypes if is_polars_dataframe(table) else []
    return any(each.to_python() is str for each in dtypes)


def array_frame(array: Any) -> Frame:
    names = [f"x{index}" for index in range(array.shape[1])]
    plain = [array.dtype.kind in "biuf"] * len(names)
    return Frame(names, array.shape[0], lambda at: array[:, at], plain, lambda some: array[:, some])


def _from_pandas(table: Any) -> Frame:
    def block(some: list[int]) -> Floats:
        is_whole = some == list(range(len(labels)))
        return (table if is_whole else table.take(some, axis=1)).to_numpy(np.float64)

    labels = table.columns.tolist()
    plain = [isinstance(each, np.dtype) and each.kind in "biuf" for each in table.dtypes.tolist()]
    names = distinct_names(list(map(str, labels)), "X")
    return Frame(names, len(table), lambda at: as_column(table.iloc[:, at], "X"), plain, block)


def _from_polars(table: Any) -> Frame:
    import polars as pl

    # Any mixture of these becomes one type of NumPy's with nothing lost.
    kinds = {pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int16, pl.Int8}
    plain = [type(each) in kinds for each in table.dtypes]
    names = table.columns
    return Frame(names, len(table), table.to_series, plain, lambda some: table[:, some].to_numpy())
