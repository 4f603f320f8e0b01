"""A table's columns by the part that they play, for training and for a model that is trained."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

import worstoff as wo
from worstoff.arrays import Flags
from worstoff.data.columns import vector_names
from worstoff.data.features import Feature, Schema
from worstoff.data.labels import read_labels
from worstoff.data.sample import read_sample
from worstoff.data.splits import hold_out, splitting_rng
from worstoff.errors import InputError
from worstoff.models.refitting import fit_on_rows


@dataclass(frozen=True)
class Rows:
    """`groups` are those to audit by. A model that asks for groups gets its `own_groups`.

    `outputs` are those of a model that is known only by its columns in the table.
    """

    features: pl.DataFrame
    target: pl.Series
    groups: pl.DataFrame | None
    weights: pl.Series | None
    clusters: pl.Series | None
    environments: pl.Series | None = None
    own_groups: pl.DataFrame | None = None
    outputs: dict[str, pl.Series] | None = None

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

    def split(self, is_regression: bool, share: float, seed: int) -> list["Rows"]:
        """Those to train on, and those to audit on."""
        held = self.held_out(is_regression, share, seed)
        return [self.filter(~held), self.filter(held)]

    def held_out(self, is_regression: bool, share: float, seed: int) -> Flags:
        sample, _ = read_sample(
            len(self.target),
            sensitive_features=self.groups,
            clusters=self.clusters,
            labels=None if is_regression else read_labels(self.target),
        )
        held = hold_out(sample, share, splitting_rng(seed))
        check_any_held(held.sum())
        return held

    def fit(self, estimator: Any) -> Any:
        return fit_on_rows(estimator, self.features, self.target, slice(None), self.context)

    def audit(self, outputs: "Callable[[Rows], dict[str, Any]]", **options: Any) -> "wo.Audit":
        """`outputs` gives the other arguments that have a value for each row."""
        return wo.audit(self.target, **self.context, **outputs(self), **options)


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
