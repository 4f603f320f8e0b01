"""A table file, with each column read for its role: a feature, a target, a group."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from worstoff.data.columns import finite_numbers, look, rows_error
from worstoff.data.features import Kind, Schema
from worstoff.data.labels import MOST_NUMERIC_CLASSES, classes_of, read_labels, with_classes
from worstoff.errors import InputError, listed, option, suggestion, warn
from worstoff.io import cells
from worstoff.io.cells import TEXT_TYPES, quoted
from worstoff.io.dialect import Dialect, setting
from worstoff.io.header import Contents
from worstoff.io.reading import read_file, shown
from worstoff.io.writing import write_table

T = TypeVar("T")

_NO_LABEL = ["?", "na", "n/a", "#n/a", "nan", "null"]


class Table:
    """A row with the `expected` names is surely the header. `notes` are a training file's."""

    def __init__(
        self,
        path: Path,
        dialect: Dialect,
        expected: Sequence[str] = (),
        notes: dict[str, Any] | None = None,
        contents: Contents | None = None,
    ) -> None:
        self.path, self.dialect, self.usual = shown(path), dialect, Dialect.from_notes(notes or {})
        self.contents = contents or read_file(path, dialect, self.usual, expected)
        self.frame, self.is_text = self.contents.frame, self.contents.is_text
        self.by_name = self.frame.to_dict()
        self.looks = {name: look(name) for name in self.by_name}
        self.date_formats: list[str] = []
        self.missing = list(dict.fromkeys((self.usual.missing or []) + (dialect.missing or [])))

    @property
    def notes(self) -> dict[str, Any]:
        """What settles a doubt in a later file, which may have only a few rows to go by."""
        formats = set(self.date_formats)
        return {
            "encoding": self.contents.encoding,
            "missing": self.missing,
            "decimal": self.decimal if self.is_text else None,
            "separator": self.contents.separator,
            "date_format": formats.pop() if len(formats) == 1 else None,
            "columns": self.dialect.columns,
        }

    def name(self, given: str) -> str:
        """As it is in the header. A name's case matters only where it tells columns apart."""
        if given in self.by_name:
            return given
        wanted = look(given)
        alike = [name for name, each in self.looks.items() if each == wanted]
        if len(alike) != 1:
            hint = suggestion(given, self.by_name)
            if self.is_text and (len(self.by_name) == 1 or not hint.startswith("Did")):
                hint += (
                    f" If those are not its columns, set {option('header_row')}, "
                    f"{option('columns')} or the separator, as in {setting('separator', 'space')}."
                )
            raise InputError(f"{self.path} has no column {given!r} in its header. {hint}")
        return alike[0]

    def column(self, name: str) -> pl.Series:
        """As it is in the file."""
        column = self.by_name[name := self.name(name)]
        if name in self.contents.ambiguous:
            raise InputError(
                f"{self.path} has several columns named {name!r}, which differ. Rename them or "
                f"leave them out with {option('ignore')}. If it has no header, set "
                f"{option('columns')}."
            )
        if isinstance(column.dtype, pl.BaseExtension):
            raise InputError(
                f"{self._describe(name)} has the type {column.dtype.ext_name()}. Save it as dates, "
                f"numbers or text, or leave it out with {option('ignore')}."
            )
        return column

    def values(self, name: str) -> pl.Series:
        """With nulls for the words that the user says stand for no value."""
        column = self.column(name)
        if not self.missing or column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
            return column
        text = quoted(column).cast(pl.String).str.strip_chars().str.to_lowercase()
        words = [word.lower() for word in self.missing]
        is_code = cells.has_codes(text, words, self.decimal if self.is_text else ".")
        is_missing = text.is_in(words) | is_code.fill_null(False)
        return pl.select(pl.when(~is_missing).then(column)).to_series()

    def names(self, arguments: Sequence[str] | None) -> list[str]:
        """The columns in an option such as `--groups A,B`. A name may itself hold a comma."""
        names: list[str] = []
        for argument in arguments or []:
            is_name = argument in self.by_name
            names += [argument] if is_name else [name.strip() for name in argument.split(",")]
        return [self.name(name) for name in dict.fromkeys(names)]

    def literal(self, name: str | None) -> pl.Series | None:
        """Groups and identifiers, in which NA, 01 and 1 are all different names."""
        if name is None:
            return None
        return cells.as_names(self.column(name)) if self.is_text else self.column(name)

    def groups(self, names: list[str]) -> pl.DataFrame | None:
        groups = pl.DataFrame({name: self.literal(name) for name in names})
        for column in groups.select(pl.col(pl.String)):
            usual = cells.with_one_spelling(quoted(column))
            for row in (usual != column).arg_true().head(1):
                pair = listed([usual[row], column[row]])
                warn(f"{column.name!r} has groups that look alike, and are kept apart: {pair}.")
        return groups if names else None

    def numbers(self, name: str) -> pl.Series:
        """Scores and quantities, none of which may be missing."""
        column = self._typed(quoted(self.values(name)), "number")
        return pl.Series(name, finite_numbers(column, self._describe(name)))

    def probabilities(self, names: list[str]) -> pl.DataFrame | None:
        """A column of numbers for each group. A row may be empty."""
        columns = {name: self._typed(quoted(self.values(name)), "number") for name in names}
        return pl.DataFrame(columns) if names else None

    def times(self, name: str | None) -> pl.Series | None:
        """Dates or numbers, of which some may be missing."""
        if name is None:
            return None
        column = quoted(self.values(name))
        if column.dtype in TEXT_TYPES:
            column = column.cast(pl.String).str.replace(r"^(\d{4}-\d\d)$", "${1}-01")
            column = self._typed(column, cells.kind_of(column))
        if not (column.dtype.is_numeric() or column.dtype in (pl.Date, pl.Datetime)):
            raise InputError(f"A split by time needs dates or numbers, and {name!r} holds neither.")
        return column.alias(self.name(name))

    def weights(self, name: str | None) -> pl.Series | None:
        weights = None if name is None else self.numbers(name)
        if weights is not None and ((weights < 0).any() or not (weights > 0).any()):
            raise InputError(f"The weights in {name!r} must not be negative, nor all zero.")
        return weights

    def labels(self, name: str, classes: Sequence[Any] | None = None) -> pl.Series:
        """A target or a prediction. If `classes` are given, it must hold only those."""
        return self._labels(self.values(name), classes)

    def outcomes(self, name: str | None, classes: Sequence[Any] | None = None) -> pl.Series:
        """As `labels`, but null where the outcome is not known: in every row, with no `name`."""
        if name is None:
            return pl.Series("outcome", dtype=pl.String).extend_constant(None, len(self.frame))
        column = self.values(name)
        is_known = column.is_not_nan() if column.dtype.is_float() else column.is_not_null()
        if column.dtype in TEXT_TYPES:
            text = quoted(column).cast(pl.String).str.strip_chars()
            is_known = ~text.str.to_lowercase().is_in(["", *_NO_LABEL])
        if not (is_known := is_known.fill_null(False)).any():
            return self.outcomes(None).alias(column.name)
        places = pl.select(pl.when(is_known).then(is_known.cum_sum() - 1)).to_series()
        return self._labels(column.filter(is_known), classes).gather(places)

    def _labels(self, column: pl.Series, classes: Sequence[Any] | None) -> pl.Series:
        argument = self._describe(column.name)
        if classes is not None:
            labels = read_labels(column, argument)
            keys = [(matching(label, classes, default=label),) for label in classes_of(labels)]
            codes = with_classes(replace(labels, keys=keys), classes, argument).codes
            return pl.Series(classes).gather(codes).alias(column.name)
        if column.dtype in TEXT_TYPES:
            column = self._labels_from(quoted(column).cast(pl.String), argument).alias(column.name)
        read_labels(column, argument)
        return column

    def classes(self, name: str, may_be_missing: bool = False) -> list[Any]:
        """The distinct labels, or for a quantity at least enough to tell that it is one."""
        labels = self.outcomes(name).drop_nulls() if may_be_missing else self.labels(name)
        return classes_of(read_labels(labels))

    def new_features(
        self, names: list[str], categories: list[str], flags: str | None = None
    ) -> pl.DataFrame:
        """The columns to train on, each read as what it looks like. `flags` is a remedy."""
        flags = flags or f"pass {option('categories')} or {option('ignore')} with"
        columns = []
        for name in map(self.name, names):
            column, remedy = quoted(self.values(name)), f", {flags} {name!r}"
            if self.is_text and name not in categories:
                column = self._typed(column, cells.kind_of(column), remedy)
                if column.dtype == pl.String and (words := cells.stray_words(column)):
                    warn(
                        f"Column {name!r} is read as categories, because among its numbers it has "
                        f"{listed(words, most=3)}. Correct that, {cells.missing_hint(words[0])}"
                        f"{remedy}."
                    )
            if name in categories or column.dtype in TEXT_TYPES:
                text = column.cast(pl.String).str.strip_chars().replace("", None)
                column = self.with_one_spelling(text)
            columns.append(column.alias(name))
        return pl.DataFrame(columns)

    def typed_columns(
        self, targets: list[str], groups: list[str], categories: list[str], ignore: list[str]
    ) -> dict[str, pl.Series]:
        """Each column as training reads it, but with integers and Booleans in place of floats."""
        found = {name: self.labels(name) for name in targets}
        if (literal := self.groups(groups)) is not None:
            found |= literal.to_dict()
        others = [name for name in self.by_name if name not in [*found, *ignore]]
        for name, column in self.new_features(others, categories).to_dict().items():
            if self.is_text and column.dtype.is_float():
                text = cells.without_missing(quoted(self.values(name)))
                column = cells.narrowed(column, text)
            found[name] = column
        return {name: found[name] for name in self.by_name if name not in ignore}

    def features_for(self, schema: Schema) -> pl.DataFrame:
        """The columns that a model was trained on, each read as it was then."""
        if not schema.named and self.frame.width != len(schema.features):
            raise InputError(
                f"The model was fitted on {len(schema.features)} unnamed columns, and {self.path} "
                f"has {self.frame.width}. Fit it on a data frame to match columns by name."
            )
        names = schema.names if schema.named else self.frame.columns
        columns = (
            cells.with_zeros(self._typed(quoted(self.values(name)), each.kind), each.categories)
            for name, each in zip(names, schema.features, strict=True)
        )
        return pl.DataFrame(dict(zip(names, columns, strict=True)))

    def rows(self, read: "Callable[[Table], T]") -> T:
        """Commands reach the rows through this and `write`, which a cluster runs piece by piece."""
        return read(self)

    def write(self, make: "Callable[[Table], pl.DataFrame]", path: Path | None) -> None:
        write_table(make(self), path)

    def close(self) -> None:
        """Free the cells. As text they take several times the memory of what was read from them."""
        del self.frame, self.by_name, self.contents

    def with_one_spelling(self, column: pl.Series) -> pl.Series:
        return cells.with_one_spelling(column)

    def _labels_from(self, text: pl.Series, argument: str) -> pl.Series:
        text = self.with_one_spelling(text)
        if self.is_text and cells.are_booleans(text):
            return text.str.to_lowercase() == "true"
        missing = text.str.to_lowercase().is_in(_NO_LABEL).arg_true()
        # NA is also a region or a country, where the other labels are codes of two capitals.
        if len(missing) and not text.str.contains("^[A-Z]{2}$").all():
            raise rows_error(f"{argument} is missing ({text[missing[0]]!r})", missing.to_numpy())
        if not self.is_text or cells.kind_of(text) != "number":
            return text
        if text.n_unique() <= MOST_NUMERIC_CLASSES and not cells.fitting_marks(text):
            return text
        return cells.as_integers(self._typed(text, "number"))

    def _typed(self, column: pl.Series, kind: Kind, remedy: str = "") -> pl.Series:
        if kind == "category" or column.dtype != pl.String:
            return column
        if kind == "date":
            said, usual = self.dialect.date_format, self.usual.date_format
            dates, form = cells.as_dates(column, said, usual, remedy)
            self.date_formats += [form] if not form.startswith("%Y") else []
            return dates
        return cells.as_numbers(column, self.decimal, remedy)

    @cached_property
    def decimal(self) -> str | None:
        """None if neither the user nor the file settles it."""
        if said := self.dialect.decimal or self.contents.decimal:
            return said
        separator = self.contents.separator
        marks = cells.decimal_marks(self.frame) if self.is_text else []
        custom = {",": ".", None: ".", ";": ","}.get(separator)
        if len(set(marks)) == 1:
            # Against the separator's custom, one column is too little: it may hold codes.
            is_sure = len(marks) > 1 or custom in (None, marks[0]) or self.usual.decimal == marks[0]
            return marks[0] if is_sure else None
        if self.usual.decimal and self.usual.separator == separator:
            return self.usual.decimal
        return "." if custom == "." and self.usual.decimal != "," else None

    def _describe(self, name: str) -> str:
        return f"Column {name!r} of {self.path}"


def find_label(text: str | None, classes: Sequence[Any], flag: str = "--positive") -> Any:
    """The label that a command's `flag` names. A table with only one class may lack it."""
    if text is None:
        return None
    label = matching(text, classes, default=None)
    if label is None and not (len(classes) == 1 and isinstance(classes[0], str)):
        raise InputError(f"{flag} {text!r} is not a label. {suggestion(text, classes)}")
    return text if label is None else label


def matching(value: Any, classes: Sequence[Any], default: Any) -> Any:
    """The class that a value equals, or else is written like."""
    equal = (label for label in classes if label == value)
    spellings = {look(str(value)), {"true": "1", "false": "0"}.get(look(str(value)))}
    alike = (label for label in classes if look(str(label)) in spellings)
    return next(chain(equal, alike), default)
