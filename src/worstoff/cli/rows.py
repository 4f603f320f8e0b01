"""A table's columns by the part that they play, for training and for a model that is trained."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from worstoff.arrays import Flags
from worstoff.cli.table import Table
from worstoff.data.columns import vector_names
from worstoff.data.features import Feature, Schema
from worstoff.data.labels import read_labels
from worstoff.data.sample import read_sample
from worstoff.data.splits import hold_out, splitting_rng
from worstoff.errors import InputError, listed


@dataclass(frozen=True)
class Rows:
    """`groups` are those to audit by. A model that asks for groups gets its `own_groups`."""

    features: pl.DataFrame
    target: pl.Series
    groups: pl.DataFrame | None
    weights: pl.Series | None
    clusters: pl.Series | None
    environments: pl.Series | None = None
    own_groups: pl.DataFrame | None = None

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

    def held_out(self, is_regression: bool, share: float, seed: int) -> Flags:
        sample, _ = read_sample(
            len(self.target),
            sensitive_features=self.groups,
            clusters=self.clusters,
            labels=None if is_regression else read_labels(self.target),
        )
        held = hold_out(sample, share, splitting_rng(seed))
        if not held.any():
            raise InputError(
                "No rows can be held out for the audit. There are too few rows, too few values in "
                "--split-by, or the target has a different label in every row."
            )
        return held


def group_names(table: Table, groups: list[str] | None, target: str) -> list[str]:
    names = table.names(groups)
    if table.column(target).name in names:
        raise InputError(
            f"{target!r} cannot be both the target and a group. Try --protect classes."
        )
    return names


def new_features(
    table: Table, unused: list[str | None], categories: list[str] | None, texts: list[str]
) -> pl.DataFrame:
    """Every other column. Texts stay exactly as they are."""
    left_out = {table.column(name).name for name in unused if name is not None}
    if clash := left_out & set(texts):
        raise InputError(f"{listed(clash)} cannot be --text, since it plays another part.")
    names = [name for name in table.by_name if name not in left_out and name not in texts]
    if not (names or texts):
        raise InputError(f"{table.path} has no column left to use as a feature.")
    typed = table.new_features(names, table.names(categories))
    return pl.DataFrame([*typed, *map(table.column, texts)])


def before_embedding(schema: Schema, embedder: Any) -> Schema:
    """The columns that a file must have, where a model was fitted on their vectors."""
    texts = [] if embedder is None else embedder.column_names
    vectors = {each for name in texts for each in vector_names(name, embedder.width_)}
    others = (each for each in schema.features if each.name not in vectors)
    return replace(schema, features=(*others, *(Feature(name, "category") for name in texts)))
