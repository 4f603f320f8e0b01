"""A table's columns by the part that they play, for training and for a model that is trained."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

import worstoff as wo
from worstoff.arrays import Flags
from worstoff.data.columns import vector_names
from worstoff.data.features import Feature, Schema
from worstoff.data.labels import read_labels
from worstoff.data.sample import Sample, read_sample
from worstoff.data.splits import hold_out, rolling_splits, splitting_rng
from worstoff.data.times import read_times
from worstoff.errors import InputError
from worstoff.models.refitting import fit_on_rows

T = TypeVar("T")

EARLIEST_END = 0.6
"""Of several splits by time, the first uses this share of the rows, and the last uses all."""


@dataclass(frozen=True)
class Rows:
    """`groups` are those to audit by. A model that asks for groups gets its `own_groups`.

    `outputs` are those of a model that is known only by its columns in the table. With `times`,
    the latest rows are those held out.
    """

    features: pl.DataFrame
    target: pl.Series
    groups: pl.DataFrame | None
    weights: pl.Series | None
    clusters: pl.Series | None
    environments: pl.Series | None = None
    own_groups: pl.DataFrame | None = None
    outputs: dict[str, pl.Series] | None = None
    times: pl.Series | None = None

    def filter(self, kept: Flags) -> "Rows":
        parts: list[Any] = [
            None if part is None else part.filter(kept) for part in vars(self).values()
        ]
        return Rows(*parts)

    @property
    def context(self) -> dict[str, Any]:
        """The arguments that `fit` and `audit` have in common."""
        return {
            "sensitive_features": self.groups,
            "sample_weight": self.weights,
            "clusters": self.clusters,
        }

    def embedded(self, embedder: Any) -> "Rows":
        return (
            self if embedder is None else replace(self, features=embedder.transform(self.features))
        )

    @property
    def sample(self) -> "Rows":
        """Rows to look at. On a cluster they are only a few."""
        return self

    @property
    def n_rows(self) -> int:
        return len(self.target)

    @property
    def times_are_missing(self) -> bool:
        return self.times is not None and bool(np.isnan(read_times(self.times)).any())

    def map(self, change: "Callable[[Rows], Rows]") -> "Rows":
        """A cluster runs this and `gather` piece by piece."""
        return change(self)

    def gather(self, summarise: "Callable[[Rows], T]") -> list[T]:
        return [summarise(self)]

    def split(self, is_regression: bool, share: float, seed: int) -> list["Rows"]:
        """Those to train on, and those to audit on."""
        return [self.filter(side) for side in self.splits(is_regression, share, [seed])[0]]

    def splits(
        self, is_regression: bool, share: float, seeds: list[int]
    ) -> list[tuple[Flags, Flags]]:
        """For each seed, the rows to train on and those to audit on."""
        sample, _ = read_sample(
            len(self.target),
            sensitive_features=self.groups,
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
        if not all(_can_judge(sample, *sides) for sides in found):
            raise no_split_by_time(self.times.name)
        return found

    def fit(self, estimator: Any) -> Any:
        context = self.context | {"times": self.times}
        return fit_on_rows(estimator, self.features, self.target, slice(None), context)

    def audit(self, outputs: "Callable[[Rows], dict[str, Any]]", **options: Any) -> "wo.Audit":
        """`outputs` gives the other arguments that have a value for each row."""
        return wo.audit(self.target, **self.context, **outputs(self), **options)


def _can_judge(sample: Sample, train: Flags, held: Flags) -> bool:
    kinds = 2 if sample.labels is None else np.count_nonzero(sample.labels.take(held).counts)
    return bool(train.any() and held.any() and kinds > 1)


def no_split_by_time(name: str) -> InputError:
    return InputError(
        f"The latest rows by {name!r} cannot be held out: there are too few times or clusters, or "
        f"the early and the late rows lack two labels in common. Try --split random, or --test."
    )


def check_any_held(count: int) -> None:
    if not count:
        raise InputError(
            "No rows can be held out for the audit. There are too few rows, too few values in "
            "--split-by, or the target has a different label in every row."
        )


def vector_columns(embedder: Any) -> list[str]:
    texts = [] if embedder is None else embedder.column_names
    return [each for name in texts for each in vector_names(name, embedder.width_)]


def before_embedding(schema: Schema, embedder: Any) -> Schema:
    """The columns that a file must have, where a model was fitted on their vectors."""
    texts = [] if embedder is None else embedder.column_names
    vectors = set(vector_columns(embedder))
    others = (each for each in schema.features if each.name not in vectors)
    return replace(schema, features=(*others, *(Feature(name, "category") for name in texts)))
