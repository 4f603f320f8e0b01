"""Tables of numbers, text and dates, encoded as the one matrix that learners see."""

import datetime
import math
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse

from worstoff.arrays import Flags, Floats, Ints, as_dense, is_every_row
from worstoff.communicator import ALONE, Communicator
from worstoff.data.ceilings import check_count
from worstoff.data.columns import (
    Column,
    as_numbers,
    as_table,
    factorize,
    has_numeric_type,
    is_frame,
    look,
    require_columns,
    shared_levels,
    unboxed,
    whole_if_possible,
)
from worstoff.data.containers import on_host
from worstoff.data.frames import Frame, array_frame, read_frame
from worstoff.data.lost_values import Gaps, LostColumn, describe
from worstoff.errors import InputError, warn

if TYPE_CHECKING:
    from worstoff.data.overlap import Fingerprint

Kind = Literal["number", "date", "category"]

_NUMBER_TYPES = Real | Decimal | datetime.timedelta | datetime.time
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


@dataclass(frozen=True)
class Feature:
    """One input column. None is the missing category.

    A value matches the category with its exact text, or else one that looks the same.
    `missing` and `unseen` are shares of the training rows, rounded so that no one row shows.
    A training row counts as unseen if its category would be too rare without it.
    """

    name: str
    kind: Kind
    categories: tuple[str | None, ...] = ()
    missing: float = 0.0
    unseen: float = 0.0

    @property
    def missing_code(self) -> float:
        return self._position(None) if self.categories else np.nan

    def encode(self, column: Column) -> Floats:
        argument = f"Column {self.name!r}"
        if self.kind == "number":
            return as_numbers(column, argument)
        if self.kind == "date":
            return _seconds(column, argument)
        codes, levels = factorize(column, argument)
        return self.positions(levels)[codes]

    def positions(self, levels: list[Any]) -> Floats:
        """Each value's position among the categories, or NaN if it is none of them."""
        return np.array([self._position(level) for level in levels])

    def _position(self, level: Any) -> float:
        text = category_text(level)
        if isinstance(level, bytes) and str(level) in self._by_text:
            text = str(level)  # As a file of format 1 spells it.
        if text in self._by_text:
            return self._by_text[text]
        return self._by_look.get(look(text or ""), np.nan)

    @cached_property
    def _by_text(self) -> dict[str | None, float]:
        return {category: float(index) for index, category in enumerate(self.categories)}

    @cached_property
    def _by_look(self) -> dict[str, float]:
        return {look(text or ""): index for text, index in reversed(self._by_text.items())}


@dataclass(frozen=True)
class Schema:
    """The columns that a model was fitted on. Unless `named`, they are matched by position."""

    features: tuple[Feature, ...]
    named: bool
    row_shape: tuple[int, ...] = ()
    """If each row was an image or another array, its shape. The features are its entries."""
    n_rows: int | None = None
    """Of training. None if the features' shares are not known, as in a file of format 1."""
    fingerprint: "Fingerprint | None" = field(default=None, compare=False, repr=False)
    """Of the training rows."""

    def remember(self, fingerprint: "Fingerprint | None") -> None:
        """In place, since a model shares its schema with its baseline and its members."""
        object.__setattr__(self, "fingerprint", fingerprint)

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def categorical(self) -> list[int]:
        return [index for index, feature in enumerate(self.features) if feature.categories]

    def encode(self, X: Any, model_name: str) -> Floats:
        """Read `X` as the training table was read, and warn of columns that are lost."""
        if isinstance(X, Encoded):
            return X.matrix
        matrix = self._matrix(X, model_name)
        if lost := self._gaps.lost_columns(matrix):
            warn(describe(lost))
        return matrix

    def lost_columns(self, X: Any) -> list[LostColumn]:
        return self._gaps.lost_columns(self._matrix(X, "the model"))

    def _matrix(self, X: Any, model_name: str) -> Floats:
        if self.row_shape:
            X, shape = _flattened(X)
            if shape != self.row_shape:
                raise InputError(
                    f"Each row of X must have the shape {self.row_shape}, as when {model_name} was "
                    f"fitted, but has {shape}."
                )
        table = _as_table(X)
        positions = list(range(len(self.features)))
        if self.named and isinstance(table, Frame):
            if table.names != self.names:
                position = {name: index for index, name in enumerate(table.names)}
                require_columns(position, self.names)
                positions = [position[name] for name in self.names]
        else:
            width = len(table.names) if isinstance(table, Frame) else table.shape[1]
            if width != len(self.features):
                raise InputError(
                    f"X has {width} features, but {model_name} is expecting "
                    f"{len(self.features)} features as input."
                )
            if _is_matrix(table) and all(self._are_numbers):
                return table
        frame = table if isinstance(table, Frame) else array_frame(as_dense(table))
        matrix, others = frame.start_matrix(positions, self._are_numbers)
        for place in others:
            matrix[:, place] = self.features[place].encode(frame.column(positions[place]))
        return matrix

    @cached_property
    def _gaps(self) -> Gaps:
        return Gaps(self.features, self.n_rows)

    @cached_property
    def _are_numbers(self) -> list[bool]:
        return [feature.kind == "number" for feature in self.features]


class Encoded(NamedTuple):
    """A table that has been read. The matrix is sparse if the table was."""

    schema: Schema
    matrix: Any

    def take(self, rows: Ints | Flags | slice) -> "Encoded":
        return self if is_every_row(rows) else Encoded(self.schema, self.matrix[rows])


def read_features(X: Any, min_category_rows: int = 1, comm: Communicator = ALONE) -> Encoded:
    """Learn how to read `X`, and encode it.

    A category with fewer than `min_category_rows` rows is treated as one never seen. Nothing can
    be learnt from it, and a model that remembered it would carry people's names and identifiers.
    """
    if isinstance(X, Encoded):
        return X
    table = _as_table(X)
    named = isinstance(table, Frame)
    width = len(table.names) if named else table.shape[1]
    check_count("X", width, "columns")
    if not width:
        raise InputError(
            f"X has 0 feature(s) (shape={np.shape(X)}) while a minimum of 1 is required."
        )
    frame = table if named else array_frame(table)
    features, matrix = [Feature(name, "number") for name in frame.names], table
    if named or comm.max(not _is_matrix(table)):
        # A column's type may differ between processes, as where only one has a missing value.
        matrix, others = frame.start_matrix(range(width), ~comm.max(~np.array(frame.plain)))
        for at in others:
            features[at], matrix[:, at] = _read_column(frame, at, min_category_rows, comm)

    n_rows = int(comm.sum(matrix.shape[0]))
    if sparse.issparse(matrix):
        counts = np.bincount(matrix.indices[np.isnan(matrix.data)], minlength=len(features))
    else:
        counts = Gaps(features, n_rows).count(matrix)[0]
    decimals = max(len(str(n_rows)) - 2, 2)  # From 10,000 rows on, a step is 10 to 100 of them.
    shares = (comm.sum(counts) / max(n_rows, 1)).round(decimals)
    for at in np.flatnonzero(shares):
        features[at] = replace(features[at], missing=float(shares[at]))
    return Encoded(Schema(tuple(features), named, n_rows=n_rows), matrix)


def read_arrays(X: Any, min_category_rows: int = 1) -> Encoded:
    """As `read_features`, but each row may also be an array of numbers, such as an image."""
    if len(getattr(X, "shape", ())) <= 2:
        return read_features(X, min_category_rows)
    matrix, shape = _flattened(X)
    return Encoded(replace(read_features(matrix).schema, row_shape=shape), matrix)


def _flattened(X: Any) -> tuple[Floats, tuple[int, ...]]:
    array = np.asarray(on_host(X))
    if array.dtype.kind not in "biuf":
        raise InputError(f"X must be an array of real numbers, but holds {array.dtype}.")
    if not np.isfinite(array).all():
        raise InputError("X holds NaN or inf. Only a table may have missing values.")
    shape = array.shape[1:]
    return array.reshape(*array.shape[:1], math.prod(shape)).astype(np.float32, copy=False), shape


def _as_table(X: Any) -> Any:
    """A `Frame` for a data frame, and otherwise a two-dimensional array."""
    if isinstance(X, Frame):
        return X
    if is_frame(X):
        return read_frame(X)
    array = as_table(X)
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported: X must hold real numbers.")
    return array.astype(np.float64, copy=False) if sparse.issparse(array) else array


def _is_matrix(table: Any) -> bool:
    return not isinstance(table, Frame) and table.dtype in (np.float32, np.float64)


def _read_column(
    frame: Frame, at: int, min_category_rows: int, comm: Communicator
) -> tuple[Feature, Floats]:
    name, column = frame.names[at], unboxed(frame.column(at))
    kind = "category" if at in frame.categorical else _declared_kind(column)
    argument = f"Column {name!r}"
    found = factorize(column, argument) if kind in (None, "category") else None
    if found is not None and (values := [level for level in found[1] if level is not None]):
        kind = kind or _kind_of_values(values)
    kinds = set(comm.gather(kind)) - {None}
    kind = (kinds.pop() if len(kinds) == 1 else None) or "category"
    if kind != "category":
        feature = Feature(name, kind)
        return feature, feature.encode(column)
    codes, levels = shared_levels(*found or factorize(column, argument), argument, comm)
    counts = comm.sum(np.bincount(codes, minlength=len(levels)))
    common = counts >= min_category_rows
    if not common.any() or counts @ common < 0.05 * counts.sum():
        warn(
            f"Column {name!r} is of next to no use: it is read as categories, and its values "
            f"hardly repeat. Leave it out if it is an identifier or free text, or make it numbers."
        )
    categories = dict.fromkeys(category_text(levels[index]) for index in np.flatnonzero(common))
    unseen = counts[counts <= max(min_category_rows, 1)].sum() / max(counts.sum(), 1)
    feature = Feature(name, kind, tuple(categories), unseen=round(float(unseen), 2))
    return feature, feature.positions(levels)[codes]


def _declared_kind(column: Column) -> Kind | None:
    """The kind that the column's type settles, if any."""
    if has_numeric_type(column):
        return "number"
    if isinstance(column, np.ndarray):
        return "date" if column.dtype.kind == "M" else None
    dtype = nw.from_native(column, series_only=True).dtype
    if dtype in (nw.Categorical, nw.Enum):
        return "category"
    return "date" if dtype in (nw.Date, nw.Datetime) else None


def _kind_of_values(values: list[Any]) -> Kind:
    if all(isinstance(value, _NUMBER_TYPES) for value in values):
        return "number"
    return "date" if all(isinstance(value, datetime.date) for value in values) else "category"


def category_text(level: Any) -> str | None:
    if isinstance(level, bytes):
        return level.decode(errors="backslashreplace")
    return None if level is None else str(whole_if_possible(level))


def _seconds(column: Column, argument: str) -> Floats:
    """Seconds since 1970. A time with no zone counts as UTC."""
    if _declared_kind(column) != "date":
        codes, levels = factorize(column, argument)
        return np.array([_instant(level, argument) for level in levels])[codes]
    if not isinstance(column, np.ndarray):
        series = nw.from_native(column, series_only=True).alias("")  # As in `factorize`.
        if getattr(series.dtype, "time_zone", None):
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        column = series.cast(nw.Datetime("us")).to_numpy()
    return (column.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def _instant(value: Any, argument: str) -> float:
    if value is None:
        return np.nan
    try:
        if not isinstance(value, str | datetime.date):
            raise ValueError(value)
        moment = datetime.datetime.fromisoformat(str(value))
    except ValueError:
        raise InputError(
            f"{argument} held dates when the model was fitted, but now has {value!r}. "
            f"Pass dates, or text such as 2024-12-31."
        ) from None
    return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH).total_seconds()
