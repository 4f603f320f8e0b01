"""Features, a target and what else is known of each row, to split, train on and audit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

import worstoff as wo
from worstoff.arrays import Flags
from worstoff.data.columns import Column, as_column, check_aligned, factorize, is_frame
from worstoff.data.containers import as_array
from worstoff.data.features import category_text
from worstoff.data.frames import array_frame, read_frame
from worstoff.data.labels import classes_of, is_regression_task, read_labels
from worstoff.data.partition import read_groups
from worstoff.data.sample import Sample, read_sample
from worstoff.data.splits import hold_out, rolling_splits, splitting_rng, take_rows
from worstoff.data.times import read_times
from worstoff.errors import InputError, check_choice, phrased
from worstoff.models.refitting import fit_on_rows

T = TypeVar("T")

EARLIEST_END = 0.6
"""Of several splits by time, the first uses this share of the rows, and the last uses all."""


@dataclass(frozen=True)
class Dataset:
    """`groups` are those to audit by. A model that asks for groups gets its `own_groups`.

    `features` are what a reader knows, with free text in the columns `texts`. If a model takes
    something else, such as the user's own container or the vectors of those texts, that is
    `inputs`. `outputs` are those of a model that is known only by its columns in a table. With
    `times`, the latest rows are those held out. With `group_probabilities`, any `groups` are the
    true ones, where they are known.
    """

    features: pl.DataFrame
    target: Column
    groups: Any
    weights: Column | None
    clusters: pl.Series | None
    environments: pl.Series | None = None
    own_groups: Any = None
    outputs: dict[str, Any] | None = None
    times: pl.Series | None = None
    inputs: Any = None
    texts: Sequence[str] = ()
    group_probabilities: Any = None

    def filter(self, kept: Flags) -> "Dataset":
        def some(part: Any) -> Any:
            is_polars = isinstance(part, pl.DataFrame | pl.Series)
            return part.filter(kept) if is_polars else take_rows(part, np.flatnonzero(kept))

        parts = {name: part for name, part in vars(self).items() if name != "texts"}
        return replace(
            self, **{name: some(each) for name, each in parts.items() if each is not None}
        )

    @property
    def X(self) -> Any:
        """What a model is given."""
        return self.features if self.inputs is None else self.inputs

    @property
    def without_texts(self) -> pl.DataFrame:
        return self.features.drop(pl.selectors.by_name(self.texts))

    @property
    def context(self) -> dict[str, Any]:
        """The arguments that `fit` and `audit` have in common."""
        context = {
            "sensitive_features": self.groups,
            "sample_weight": self.weights,
            "clusters": self.clusters,
        }
        if self.group_probabilities is not None:  # Not everything that takes groups takes these.
            context["group_probabilities"] = self.group_probabilities
        return context

    @property
    def has_groups(self) -> bool:
        return self.groups is not None or self.group_probabilities is not None

    def transformed(self, transformer: Any) -> "Dataset":
        return replace(self, inputs=transformer.transform(self.X))

    @property
    def sample(self) -> "Dataset":
        """Rows to look at. On a cluster they are only a few."""
        return self

    @property
    def n_rows(self) -> int:
        return len(self.target)

    def is_regression(self, task: str) -> bool:
        check_choice("task", task, ("auto", "classification", "regression"))
        return is_regression_task(task, classes_of(read_labels(self.target)))

    def map(self, change: "Callable[[Dataset], Dataset]") -> "Dataset":
        """A cluster runs this and `gather` piece by piece."""
        return change(self)

    def gather(self, summarise: "Callable[[Dataset], T]") -> list[T]:
        return [summarise(self)]

    def split(self, is_regression: bool, share: float, seed: int) -> list["Dataset"]:
        """Those to train on, and those to audit on."""
        return [self.filter(side) for side in self.splits(is_regression, share, [seed])[0]]

    def splits(
        self, is_regression: bool, share: float, seeds: list[int]
    ) -> list[tuple[Flags, Flags]]:
        """For each seed, the rows to train on and those to audit on."""
        sample, _ = read_sample(
            len(self.target),
            sensitive_features=self.groups,
            group_probabilities=self.group_probabilities,
            clusters=self.clusters,
            labels=None if is_regression else read_labels(self.target),
        )
        if self.times is None:
            held_out = [hold_out(sample, share, splitting_rng(seed)) for seed in seeds]
            check_any_held(min(held.sum() for held in held_out))
            return [(~held, held) for held in held_out]
        ends, shares = np.linspace(1, EARLIEST_END, len(seeds)), np.full(len(seeds), share)
        found = rolling_splits(
            sample, read_times(self.times), ends, shares, splitting_rng(seeds[0])
        )
        if not all(_is_usable(sample, *sides) for sides in found):
            raise no_split_by_time(self.times.name)
        return found

    def fit(self, estimator: Any) -> Any:
        context = self.context | {"times": self.times}
        return fit_on_rows(estimator, self.X, self.target, slice(None), context)

    def audit(self, outputs: "Callable[[Dataset], dict[str, Any]]", **options: Any) -> "wo.Audit":
        """`outputs` gives the other arguments that have a value for each row."""
        return wo.audit(self.target, **self.context, **outputs(self), **options)


def read_dataset(
    X: Any,
    y: Any,
    groups: Any = None,
    weights: Any = None,
    clusters: Any = None,
    times: Any = None,
    group_probabilities: Any = None,
) -> Dataset:
    """From a Python user's arguments, in any containers."""
    context = {"sensitive_features": groups, "sample_weight": weights, "clusters": clusters}
    check_aligned(X=X, y=y, **context, times=times, group_probabilities=group_probabilities)
    if clusters is not None:
        found = read_groups(clusters, "clusters")
        codes = [None if None in key else code for code, key in enumerate(found.keys)]
        clusters = pl.Series(name_of(clusters, "clusters"), codes, pl.Int64).gather(found.codes)
    if times is not None:
        times = pl.Series(name_of(times, "times"), read_times(times))
    features, y = _as_polars(X), as_column(y, "y")
    if not len(y):
        raise InputError("There are no rows. Pass at least one.")
    rows = Dataset(features, y, groups, weights, clusters, own_groups=groups, times=times)
    rows = replace(rows, group_probabilities=group_probabilities)
    return rows if features is X else replace(rows, inputs=X)


def _as_polars(X: Any) -> pl.DataFrame:
    """It has no columns if X is no dense table, but images, documents or a sparse matrix."""
    if isinstance(X, pl.DataFrame):
        coded = X.select(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
        return X.with_columns(coded) if coded.width else X
    if not is_frame(X) and (X := as_array(X)).ndim != 2:
        return pl.DataFrame()
    frame, columns = read_frame(X) if is_frame(X) else array_frame(X), {}
    for at, name in enumerate(frame.names):
        column = frame.column(at)
        if frame.plain[at]:
            columns[name] = pl.Series(np.asarray(column), nan_to_null=True)
            continue
        codes, levels = factorize(column, f"Column {name!r}")
        values = pl.Series(levels, strict=False)
        if at in frame.categorical or str(column.dtype) == "category" or values.dtype == pl.Object:
            values = pl.Series(map(category_text, levels), dtype=pl.String)
        columns[name] = values.gather(codes)
    return pl.DataFrame(columns)


def name_of(column: Any, default: str) -> str:
    return str(getattr(column, "name", None) or default)


def _is_usable(sample: Sample, train: Flags, held: Flags) -> bool:
    kinds = 2 if sample.labels is None else np.count_nonzero(sample.labels.take(held).counts)
    return bool(train.any() and held.any() and kinds > 1)


def no_split_by_time(name: str) -> InputError:
    return InputError(
        f"The latest rows by {name!r} cannot be held out: there are too few times or clusters, or "
        "the early and the late rows lack two labels in common. Try "
        + phrased("split='random'.", "--split random, or --test.")
    )


def check_any_held(count: int) -> None:
    if not count:
        raise InputError(
            f"No rows can be held out for the audit. There are too few rows, too few values in "
            f"{phrased('clusters', '--split-by')}, or every row has a different label."
        )
