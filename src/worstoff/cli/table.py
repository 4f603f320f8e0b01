"""A table file, with each column read for the part that it plays."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from worstoff.cli import cells
from worstoff.cli.options import Spelling
from worstoff.cli.reading import read_frame
from worstoff.data.columns import finite_numbers
from worstoff.data.features import Feature, Schema
from worstoff.data.labels import classes_of, read_labels, with_classes
from worstoff.errors import InputError, listed, suggestion, warn

_NO_LABEL = ["?", "na", "n/a", "#n/a", "nan", "null"]
_NOTABLE_UNSEEN_SHARE = 0.5


class Table:
    def __init__(self, path: Path, spelling: Spelling) -> None:
        self.path, self.spelling = path, spelling
        self.frame, self.separator = read_frame(path, spelling.encoding)
        self.is_text = self.separator is not None

    def column(self, name: str) -> pl.Series:
        """As it is in the file. The name's case matters only where it tells columns apart."""
        if name in self.frame.columns:
            return self.frame.get_column(name)
        alike = [column for column in self.frame if cells.look(column.name) == cells.look(name)]
        if len(alike) != 1:
            hint = suggestion(name, self.frame.columns)
            raise InputError(f"{self.path} has no column {name!r} in its header. {hint}")
        return alike[0]

    def names(self, arguments: Sequence[str] | None) -> list[str]:
        """The columns in an option such as `--groups A,B`. A name may itself hold a comma."""
        names: list[str] = []
        for argument in arguments or []:
            is_name = argument in self.frame.columns
            names += [argument] if is_name else [name.strip() for name in argument.split(",")]
        return [self.column(name).name for name in dict.fromkeys(names)]

    def literal(self, name: str | None) -> pl.Series | None:
        """Groups and identifiers, in which NA, 01 and 1 are all different names."""
        if name is None:
            return None
        return cells.as_names(self.column(name)) if self.is_text else self.column(name)

    def groups(self, names: list[str]) -> pl.DataFrame | None:
        groups = pl.DataFrame([self.literal(name) for name in names])
        for column in groups.select(pl.col(pl.String)):
            usual = cells.with_one_spelling(column, [])
            for row in (usual != column).arg_true().head(1):
                pair = listed([usual[row], column[row]])
                warn(f"{column.name!r} has groups that look alike, and are kept apart: {pair}.")
        return groups if names else None

    def numbers(self, name: str) -> pl.Series:
        """Scores and quantities, none of which may be missing."""
        column = self._typed(self.column(name), "number")
        return pl.Series(name, finite_numbers(column, self._describe(name)))

    def weights(self, name: str | None) -> pl.Series | None:
        weights = None if name is None else self.numbers(name)
        if weights is not None and ((weights < 0).any() or not (weights > 0).any()):
            raise InputError(f"The weights in {name!r} must not be negative, nor all zero.")
        return weights

    def labels(self, name: str, classes: Sequence[Any] | None = None) -> pl.Series:
        """A target or a prediction. If `classes` are given, it must hold only those."""
        column = self.column(name)
        known = [] if classes is None else [label for label in classes if isinstance(label, str)]
        if known:
            column = column.cast(pl.String)
        if self.is_text:
            column = self._labels_from_text(column, known)
        labels = read_labels(column, self._describe(name))
        if classes is not None:
            with_classes(labels, list(classes), self._describe(name))
        return column

    def new_features(self, names: list[str], categories: list[str]) -> pl.DataFrame:
        """The columns to train on, each read as what it looks like."""
        columns = []
        for column in map(self.column, names):
            if column.name in categories:
                column = column.cast(pl.String)
            elif self.is_text:
                remedy = f", pass --categories or --ignore with {column.name!r}"
                column = self._typed(column, cells.kind_of(column), remedy)
            is_free_text = (
                self.is_text and column.dtype == pl.String and column.name not in categories
            )
            columns.append(cells.with_one_spelling(column, []) if is_free_text else column)
        return pl.DataFrame(columns)

    def features_for(self, schema: Schema) -> pl.DataFrame:
        """The columns that a model was trained on, each read as it was then."""
        if not schema.named and self.frame.width != len(schema.features):
            raise InputError(
                f"The model was fitted on {len(schema.features)} unnamed columns, and {self.path} "
                f"has {self.frame.width}. Fit it on a data frame to match columns by name."
            )
        names = schema.names if schema.named else self.frame.columns
        columns = [self.column(name).alias(name) for name in names]
        return pl.DataFrame(list(map(self._as_feature, columns, schema.features)))

    def _as_feature(self, column: pl.Series, feature: Feature) -> pl.Series:
        if feature.kind != "category":
            return self._typed(column, feature.kind)
        known = [category for category in feature.categories if category is not None]
        if self.is_text:
            column = cells.with_one_spelling(column, known)
        unseen = pl.Series(feature.encode(column)).is_nan() & column.is_not_null()
        if known and unseen.sum() > _NOTABLE_UNSEEN_SHARE * len(column):
            examples = listed(column.filter(unseen).unique(maintain_order=True), most=3)
            warn(f"Most rows of {column.name!r} hold values that are new to the model: {examples}.")
        return column

    def _labels_from_text(self, column: pl.Series, known: list[str]) -> pl.Series:
        column = cells.with_one_spelling(column, known)
        if known:
            return column
        lower = column.str.to_lowercase()
        if lower.drop_nulls().is_in(["true", "false"]).all():
            return lower == "true"
        if cells.kind_of(column) != "number":
            return column.set(lower.is_in(_NO_LABEL).fill_null(False), None)
        numbers = self._typed(column, "number")
        whole = numbers.cast(pl.Int64, strict=False)
        return whole if whole.cast(pl.Float64).equals(numbers) else numbers

    def _typed(self, column: pl.Series, kind: str, remedy: str = "") -> pl.Series:
        if kind == "category" or column.dtype != pl.String:
            return column
        if kind == "date":
            return cells.as_dates(column, self.spelling.date_format, remedy)
        return cells.as_numbers(column, self._decimal, remedy)

    @cached_property
    def _decimal(self) -> str | None:
        """None if neither the user nor the file settles it."""
        evident = self.spelling.decimal or (self.is_text and cells.decimal_mark(self.frame))
        return evident or ("." if self.separator in (None, ",") else None)

    def _describe(self, name: str) -> str:
        return f"Column {name!r} of {self.path}"


def find_label(text: str | None, column: pl.Series, classes: Sequence[Any] | None = None) -> Any:
    """The label that a command-line argument names."""
    if text is None:
        return None
    classes = classes_of(read_labels(column)) if classes is None else classes
    spellings = {str(label).casefold().removesuffix(".0"): label for label in classes}
    spellings |= {str(label): label for label in classes}
    for spelling in text, text.casefold().removesuffix(".0"):
        if spelling in spellings:
            return spellings[spelling]
    raise InputError(
        f"--positive {text!r} is not a label of {column.name!r}. {suggestion(text, classes)}"
    )
