"""A model file, and a table read as that model needs it."""

from pathlib import Path
from typing import Any

import polars as pl
from sklearn.pipeline import Pipeline

from worstoff.cli.judging import uncalibrated
from worstoff.cli.rows import before_embedding
from worstoff.cli.table import Table
from worstoff.data.columns import look
from worstoff.data.features import Schema
from worstoff.data.lost_values import describe
from worstoff.errors import InputError, listed, warn
from worstoff.storage import load_with_notes

CHECKED_ROWS = 100_000
IMPORTANT = 0.05


class Opened:
    """`model` is what is left once any `embedder` is taken off its front."""

    def __init__(
        self, path: Path, encoder: str | None, cache: Path | None, allow_lost_columns: bool
    ) -> None:
        self.allow_lost_columns = allow_lost_columns
        self.cautions: list[str] | None = None
        self.model, self.notes = load_with_notes(path)
        self.embedder = None
        if isinstance(self.model, Pipeline):
            self.embedder, self.model = self.model
            self.embedder.set_params(
                model=encoder or self.embedder.model, cache=cache, verbose=True
            )
        elif encoder or cache:
            raise InputError("--encoder and --cache need a model that was fitted with --text.")
        if not (hasattr(self.model, "schema_") and hasattr(uncalibrated(self.model), "n_iter_")):
            raise InputError(
                f"{path} holds a lone stump or calibrator, or another library's learner. "
                f"Use it from Python."
            )
        if self.model.schema_.row_shape or (self.embedder and not self.embedder.column_names):
            raise InputError(f"{path} was not fitted on a table with columns. Use it from Python.")
        labels = pl.Series(list(getattr(self.model, "classes_", [])), strict=False)
        if labels.dtype == pl.Object:
            raise InputError(
                f"{path} has labels that no table file can hold, such as {labels[0]!r}. Use it "
                f"from Python, or fit it on labels as text."
            )

    @property
    def schema(self) -> Schema:
        """The features as a file has them."""
        return before_embedding(self.model.schema_, self.embedder)

    @property
    def columns(self) -> list[str]:
        """The names that a file's header should have."""
        return self.schema.names if self.schema.named else []

    def read(self, table: Table) -> pl.DataFrame:
        """The features before any text is embedded."""
        features = table.features_for(self.schema)
        # The first table is the whole, or a cluster's sample. Its pieces need not be typical.
        if self.cautions is None:
            self.cautions = self._check_lost_columns(features)
        return features

    def features(self, table: Table) -> pl.DataFrame:
        features = self.read(table)
        return features if self.embedder is None else self.embedder.transform(features)

    def _check_lost_columns(self, features: pl.DataFrame) -> list[str]:
        """Stop if they matter. The model itself warns of any others."""
        some = features.sample(CHECKED_ROWS, seed=0) if len(features) > CHECKED_ROWS else features
        lost = self.schema.lost_columns(some)
        names = {each.feature.name for each in lost if each.is_mostly_lost}
        if names and not self.allow_lost_columns and self._importance(names) >= IMPORTANT:
            raise InputError(f"{describe(lost)} To go on anyway, pass --allow-lost-columns.")
        return [describe(lost)] if lost else []

    def _importance(self, names: set[str]) -> float:
        """These columns' share of it. Where the model does not say, any column may be vital."""
        shares = getattr(uncalibrated(self.model), "feature_importances_", None)
        if shares is None:
            return 1.0
        return float(shares[[name in names for name in self.model.schema_.names]].sum())

    def groups(self, table: Table, shared: bool) -> pl.DataFrame | None:
        """Those that it predicts with. A calibrator must have them, and FAMS can do without."""
        known: Any = getattr(self.model, "known_groups_", None)
        if shared and known is None:
            raise InputError("--shared needs a model from --model fams.")
        if hasattr(self.model, "calibrator_"):
            return table.groups([each.name for each in self.model.calibrator_.groups_.columns])
        names = [] if known is None or shared else [each.name for each in known.columns]
        if names and not set(map(look, names)) & set(map(look, table.frame.columns)):
            warn(
                f"{table.path} has no column {listed(names)}, so every row gets the shared model. "
                f"Pass --shared if that is meant."
            )
            return None
        return table.groups(names)
