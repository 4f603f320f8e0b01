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
from worstoff.errors import InputError, listed, warn
from worstoff.storage import load_with_notes


class Opened:
    """`model` is what is left once any `embedder` is taken off its front."""

    def __init__(self, path: Path, encoder: str | None, cache: Path | None) -> None:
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

    @property
    def schema(self) -> Schema:
        """The features as a file has them."""
        return before_embedding(self.model.schema_, self.embedder)

    @property
    def columns(self) -> list[str]:
        """The names that a file's header should have."""
        return self.schema.names if self.schema.named else []

    def features(self, table: Table) -> pl.DataFrame:
        features = table.features_for(self.schema)
        return features if self.embedder is None else self.embedder.transform(features)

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
