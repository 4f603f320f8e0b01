"""Single columns from any container, read the same way from each."""

import datetime
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from itertools import combinations
from typing import Any

import narwhals as nw
import numpy as np
from narwhals import dependencies
from scipy import sparse

from worstoff.arrays import Flags, Floats, Ints, renumber
from worstoff.communicator import ALONE, Communicator
from worstoff.data.ceilings import check_count
from worstoff.data.containers import (
    as_array,
    for_other_libraries,
    is_arrow,
    is_instance,
    unwrapped,
    without_views,
)
from worstoff.errors import InputError, listed

Column = Any
"""A one-dimensional NumPy array, or a pandas or Polars series."""


def is_frame(table: Any) -> bool:
    if isinstance(table, np.ndarray):
        return False
    return dependencies.is_into_dataframe(table) or is_instance(table, "pyarrow", "RecordBatch")


def as_table(X: Any, argument: str = "X") -> Any:
    """A data frame as it is, and anything else as a two-dimensional array, dense or sparse."""
    if is_frame(X):
        return X
    array = sparse.csr_array(X) if sparse.issparse(X) else as_array(X)
    if array.ndim != 2:
        raise InputError(
            f"{argument} must be a table with a row for each case, but got a {type(X).__name__} "
            f"with {array.ndim} dimensions. Reshape your data, or pass a data frame."
        )
    return array


def as_narwhals(table: Any, argument: str = "X") -> nw.DataFrame[Any]:
    if dependencies.is_pandas_dataframe(table):
        distinct_names(table.columns.tolist(), argument)
    elif is_instance(table, "pyarrow", "Table", "RecordBatch"):
        distinct_names(table.column_names, argument)
    return nw.from_native(for_other_libraries(table), eager_only=True)


def named_columns(table: Any, argument: str) -> dict[str, Column]:
    """The columns of a data frame, by name."""
    if dependencies.is_pandas_dataframe(table):
        columns = [column for _, column in table.items()]
    else:
        columns = list(as_narwhals(table, argument).iter_columns())
    distinct_names([str(each.name) for each in columns], argument)
    return {str(each.name): as_column(each, argument) for each in columns}


def group_columns(values: Any, argument: str, unnamed: str = "group") -> dict[str, Column]:
    """The columns of a table, a dict or a single column. Those without a name are "group N"."""
    if is_frame(values):
        return named_columns(values, argument)
    if isinstance(values, Mapping):
        return {str(name): as_column(column, argument) for name, column in values.items()}
    if hasattr(values, "name"):
        return {str(values.name or unnamed): as_column(values, argument)}
    array = as_array(values)
    if array.ndim == 2 and array.shape[1] != 1:
        return {f"{unnamed} {index + 1}": column for index, column in enumerate(array.T)}
    return {unnamed: as_column(array, argument)}


def distinct_names(names: list[str], argument: str) -> list[str]:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"{argument} has several columns named {listed(repeated)}. Rename them.")
    return names


def require_columns(present: Container[str], names: Sequence[str]) -> None:
    if missing := [name for name in names if name not in present]:
        raise InputError(
            f"The table lacks columns that the model was fitted on: {listed(missing)}."
        )


def column_names(table: Any) -> list[Any] | None:
    return list(as_narwhals(table).columns) if is_frame(table) else None


def select_columns(table: Any, names: list[str]) -> Any:
    """These columns of a data frame, in this order."""
    frame = as_narwhals(table)
    require_columns(frame.columns, names)
    # Unlike `select` and `drop`, indexing takes no name for a regular expression.
    return table[names] if dependencies.is_pandas_dataframe(table) else frame[:, names].to_native()


def as_column(values: Any, argument: str) -> Column:
    """One value per row. A table of one column will do."""
    if isinstance(values, nw.Series):
        values = values.to_native()
    if dependencies.is_pandas_series(values) or dependencies.is_polars_series(values):
        return without_views(values)
    if is_frame(values) and len(columns := named_columns(values, argument)) == 1:
        return next(iter(columns.values()))
    array = as_array(values)
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        got = f"shape {array.shape}" if array.ndim else f"a {type(array.item()).__name__}"
        raise InputError(
            f"{argument} must hold one value per row, but got {got}. Pass a list, an array or a "
            f"series."
        )
    return array


def factorize(column: Column, argument: str, keep_apart: bool = False) -> tuple[Ints, list[Any]]:
    """Each row's position among the sorted distinct values, and those values.

    The values are plain Python objects. Every kind of missing value is None, which sorts last.
    Times are cut to microseconds. With `keep_apart` it is an error if that joins two of them.
    """
    try:
        codes, found = _codes_in_any_order(column)
        found = [plain_value(value) for value in found]
        levels = sort_levels(set(found))
    except (TypeError, NotImplementedError) as error:
        raise InputError(
            f"{argument} holds values that are neither text, numbers nor dates ({error})."
        ) from error
    if keep_apart and len(levels) < len(found):
        times = [each for each in found if isinstance(each, datetime.datetime | datetime.timedelta)]
        if len(set(times)) < len(times):
            raise InputError(
                f"{argument} has times that differ by less than a microsecond. Round them, or pass "
                f"them as text."
            )
    return _positions(levels, found)[codes], levels


def shared_levels(
    codes: Ints, own: list[Any], argument: str, comm: Communicator
) -> tuple[Ints, list[Any]]:
    """What `factorize` found, as it would be for every process's rows together."""
    if comm is ALONE:
        return codes, own
    check_count(argument, len(own), "distinct values")
    levels = sort_levels(comm.combine(set(own), _union))
    return _positions(levels, own)[codes], levels


def _union(sets: list[set[Any]]) -> set[Any]:
    return set().union(*sets)


def _positions(levels: list[Any], values: list[Any]) -> Ints:
    position = {level: index for index, level in enumerate(levels)}
    return np.fromiter(map(position.__getitem__, values), np.intp, len(values))


def _codes_in_any_order(column: Column) -> tuple[Ints, list[Any]]:
    if dependencies.is_pandas_series(column):
        if column.dtype.name == "category":  # Its own codes spare the hashing.
            values = [None, *column.cat.categories.tolist()]
            codes, used = renumber(column.cat.codes.to_numpy(np.intp) + 1, len(values))
            return codes, [values[at] for at in used.tolist()]
        codes, found = column.factorize()
        return codes, found.tolist() + [None] * bool((codes < 0).any())  # Missing is code -1.
    if dependencies.is_polars_series(column):
        return _polars_codes(column.alias(""))  # Or a name such as ^a$ is a regular expression.
    if column.dtype.kind in "OUST":
        values = column.tolist()
        found = list(dict.fromkeys(values))
        return _positions(found, values), found
    is_whole = column.dtype.kind in "iub" and len(column) > 0
    if is_whole and 0 <= column.min() <= (highest := int(column.max())) <= len(column):
        # Counting is linear, where sorting is not.
        codes, used = renumber(column.astype(np.intp, copy=False), highest + 1)
        return codes, used.astype(column.dtype).tolist()
    distinct = np.unique(column)
    # tolist would turn times in nanoseconds into integers.
    found = list(distinct) if column.dtype.kind in "mM" else distinct.tolist()
    return np.asarray(distinct.searchsorted(column)), found


def _polars_codes(column: Any) -> tuple[Ints, list[Any]]:
    import polars as pl

    if column.dtype.is_nested() or column.dtype == pl.Object:
        raise TypeError(f"its type is {column.dtype}")
    if column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        column = column.cast(pl.String)
        found = column.drop_nulls().unique()
        codes = column.cast(pl.Enum(found)).to_physical().cast(pl.Int64)
    else:
        found = column.drop_nulls().unique().sort()
        codes = column.rank("dense").cast(pl.Int64) - 1
    return codes.fill_null(len(found)).to_numpy(), found.to_list() + [None] * column.has_nulls()


def plain_value(value: Any) -> Any:
    """The same value as a built-in type, or None if it is missing."""
    if type(value) in (str, int, float, datetime.datetime):
        return value if value == value else None
    if isinstance(value, tuple):
        return tuple(map(plain_value, value))
    value = unwrapped(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]")
    if isinstance(value, np.generic):
        value = float(value) if isinstance(value, np.floating) else value.item()
    pandas = sys.modules.get("pandas")
    if value is None or (pandas and value is pandas.NA) or value != value:
        return None
    if is_instance(value, "pandas", "Timedelta"):
        return value.to_pytimedelta()
    return value.to_pydatetime(warn=False) if hasattr(value, "to_pydatetime") else value


def whole_if_possible(value: Any) -> Any:
    """1 for 1.0: one missing value turns a pandas column of integers into floats."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def look(text: str) -> str:
    """What stays the same however a value is typed: no case, outer spaces, final "." or ".0"."""
    text = unicodedata.normalize("NFKC", text).casefold().strip()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text).removesuffix(".")


def sort_levels(levels: set[Any]) -> list[Any]:
    present = levels - {None}
    try:
        ordered = sorted(present)
    except TypeError:
        ordered = sorted(present, key=lambda level: (type(level).__name__, str(level)))
    return ordered + [None] * (None in levels)


def unboxed(column: Column) -> Column:
    """Python's own numbers as floats, at once. Any other column is left as it is."""
    if getattr(column.dtype, "type", None) is not np.object_ or not len(column):
        return column
    values = np.asarray(column)
    is_number = type(values[0]) in (int, float) and values[0] == values[0]
    is_plain = is_number and set(map(type, values)) <= {int, float, type(None)}
    return values.astype(np.float64) if is_plain else column


def has_numeric_type(column: Column) -> bool:
    if dependencies.is_polars_series(column):
        return bool(column.dtype.is_numeric() or column.dtype.to_python() is bool)
    return getattr(column.dtype, "kind", "O") in "biuf"


def as_numbers(column: Column, argument: str) -> Floats:
    """The column as float64, with NaN where a value is missing."""
    column = unboxed(column)
    if not has_numeric_type(column):
        codes, levels = factorize(column, argument)
        return np.array([_number(level, argument) for level in levels], dtype=np.float64)[codes]
    if dependencies.is_polars_series(column):
        return column.cast(float).to_numpy()
    if dependencies.is_pandas_series(column):
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    return column.astype(np.float64, copy=False)


def is_present(column: Column, argument: str) -> Flags:
    """Which rows have a value."""
    if has_numeric_type(column):
        return ~np.isnan(as_numbers(column, argument))
    codes, levels = factorize(column, argument)
    return np.array([each is not None for each in levels], bool)[codes]


def _number(value: Any, argument: str) -> float:
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, datetime.time):
        return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
    try:
        return np.nan if value is None else float(value)
    except (TypeError, ValueError):
        raise InputError(f"{argument} must hold numbers, but has {value!r}.") from None


def finite_numbers(values: Any, argument: str) -> Floats:
    """One finite number per row."""
    numbers = as_numbers(as_column(values, argument), argument)
    if len(unusable := np.flatnonzero(~np.isfinite(numbers))):
        raise rows_error(f"{argument} is missing (NaN) or infinite", unusable)
    return numbers


class RowsError(InputError):
    """Some rows cannot be used. `row` is the first of them."""

    problem: str
    row: int
    remedy: str


def rows_error(problem: str, rows: Ints, remedy: str = "Drop or fill in such rows.") -> RowsError:
    others = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
    error = RowsError(f"{problem} in row {rows[0] + 1} (counting from 1){others}. {remedy}")
    error.problem, error.row, error.remedy = problem, int(rows[0]), remedy
    return error


def check_aligned(**arguments: Any) -> None:
    """Require that the arguments describe the same rows in the same order. None is skipped."""
    given: dict[str, Any] = {}
    for name, value in arguments.items():
        value = getattr(value, "matrix", value) if isinstance(value, tuple) else value  # Encoded.
        is_dict = isinstance(value, Mapping) and not hasattr(value, "shape")
        given |= {f"{name}[{key!r}]": value[key] for key in value} if is_dict else {name: value}
    sized = {name: len(value) for name, value in given.items() if _has_rows(value)}
    if len(set(sized.values())) > 1:
        counts = ", ".join(f"{name} has {rows:,}" for name, rows in sized.items())
        raise InputError(f"The arguments have inconsistent numbers of rows: {counts}.")
    indexed = [(name, value.index) for name, value in given.items() if _has_index(value)]
    for (other_name, other_index), (name, index) in combinations(indexed, 2):
        if _indexes_disagree(index, other_index):
            raise InputError(
                f"The pandas index of {name} differs from that of {other_name}, so their rows may "
                f"not match. Reorder one with .loc, or pass .to_numpy() to match rows by position."
            )


def count_rows(values: Any, argument: str) -> int:
    """Of a column or a table."""
    return len(values) if _has_rows(values) else len(as_column(values, argument))


def _has_rows(value: Any) -> bool:
    if isinstance(value, Sequence):
        return not isinstance(value, str)
    is_array = len(getattr(value, "shape", ())) > 0 and hasattr(value, "__array__")
    return is_array or is_arrow(value)


def _has_index(value: Any) -> bool:
    return dependencies.is_pandas_series(value) or dependencies.is_pandas_dataframe(value)


def _indexes_disagree(first: Any, second: Any) -> bool:
    if first.equals(second):
        return False
    # A fresh 0, 1, 2, ... index says nothing about the rows, unless the other one shuffles it.
    for fresh, other in (first, second), (second, first):
        if fresh.equals(sys.modules["pandas"].RangeIndex(len(fresh))):
            return bool(other.nlevels == 1 and fresh.isin(other).all())
    return True


def with_vectors(table: Any, vectors: Mapping[str, Floats]) -> Any:
    """A data frame with each named column replaced by NAME[0], NAME[1], ..., at the end."""
    frame = as_narwhals(table)
    others = [name for name in frame.columns if name not in vectors]
    parts = [nw.from_native(select_columns(table, others), eager_only=True)] if others else []
    for name, matrix in vectors.items():
        names = vector_names(name, matrix.shape[1])
        part = nw.from_numpy(matrix, names, backend=frame.implementation).to_native()
        if _has_index(part):
            part.index = table.index
        parts.append(nw.from_native(part, eager_only=True))
    return nw.concat(parts, how="horizontal").to_native()


def vector_names(name: str, width: int) -> list[str]:
    return [f"{name}[{index}]" for index in range(width)]


def is_vector(name: str) -> bool:
    """Whether it is one of some `vector_names`."""
    return name.endswith("]") and name[:-1].rpartition("[")[2].isdigit()
