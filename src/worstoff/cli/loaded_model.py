"""A model file, and a table read as that model needs it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from sklearn.pipeline import Pipeline

from worstoff.cli.options import LoadingOptions
from worstoff.data.columns import look, vector_names
from worstoff.data.features import Feature, Schema
from worstoff.data.lost_values import LostColumn, describe
from worstoff.errors import InputError, listed
from worstoff.io.table import Table
from worstoff.models.group_aware import GroupAwareClassifier
from worstoff.postprocessing.base import unwrapped
from worstoff.storage import load_with_notes

CHECKED_ROWS = 100_000
IMPORTANT = 0.05


class LoadedModel:
    """`model` is what is left once any `embedder` is taken off its front."""

    def __init__(self, path: Path, options: LoadingOptions) -> None:
        self.options, encoder, cache = options, options.encoder, options.cache
        self.cautions: list[str] = []
        # The first table is the whole, or a cluster's sample. Its pieces need not be typical.
        self._has_checked_features = self._has_checked_groups = False
        self.model, self.notes = load_with_notes(path)
        self.embedder: Any = None
        if isinstance(self.model, Pipeline):
            self.embedder, self.model = self.model
            self.embedder.set_params(
                model=encoder or self.embedder.model, cache=cache, verbose=True
            )
        elif encoder or cache:
            raise InputError("--encoder and --cache need a model that was fitted with --text.")
        lacks_scores = hasattr(self.model, "classes_") and not hasattr(self.model, "predict_proba")
        if lacks_scores or not hasattr(self.model, "schema_"):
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
        # Commands read groups as literal text, and so pass them apart from the features.
        in_table = getattr(self.model, "group_columns_", None)
        self.group_positions = in_table.positions if in_table and not in_table.names else ()
        if in_table:
            self.model.group_columns_ = None

    @classmethod
    def if_named(
        cls, path: Path | None, options: LoadingOptions, task: str
    ) -> "LoadedModel | None":
        """For a command that may take a model's outputs from columns instead."""
        if path is None:
            if options.shared or options.encoder or options.cache:
                raise InputError("--shared, --encoder and --cache need --model.")
            return None
        loaded = cls(path, options)
        if task not in ("auto", "classification" if loaded.classes else "regression"):
            raise InputError(f"--task {task} is not what the model was trained for.")
        return loaded

    @property
    def classes(self) -> list[Any]:
        """Empty for a regression."""
        return self.model.classes_.tolist() if hasattr(self.model, "classes_") else []

    def use_baseline(self) -> None:
        self.model = getattr(unwrapped(self.model), "baseline_", None)
        if self.model is None:
            raise InputError(
                "--baseline needs a plain model in the file. There is one from --model boosting, "
                "linear or game, unless the file is of format 1 or no rows were held out."
            )

    @property
    def schema(self) -> Schema:
        """The features as a file has them. If they have no names, any groups are among them."""
        schema, texts = self.model.schema_, self.embedder.column_names if self.embedder else []
        vectors = {each for name in texts for each in vector_names(name, self.embedder.width_)}
        features = [each for each in schema.features if each.name not in vectors]
        features += [Feature(name, "category") for name in texts]
        for at in sorted(self.group_positions):
            features.insert(at, Feature(f"x{at}", "category"))
        return replace(schema, features=tuple(features))

    @property
    def columns(self) -> list[str]:
        """The names that a file's header should have."""
        return self.schema.names if self.schema.named else []

    def read(self, table: Table) -> pl.DataFrame:
        """The features before any text is embedded."""
        features = table.features_for(self.schema)
        if not self._has_checked_features:
            self._has_checked_features = True
            lost = self.schema.lost_columns(_some_rows(features))
            names = {each.feature.name for each in lost if each.is_mostly_lost}
            self._report(lost, bool(names) and self._importance(names) >= IMPORTANT)
        return features.drop(pl.selectors.by_index(self.group_positions))

    def features(self, table: Table) -> pl.DataFrame:
        features = self.read(table)
        return features if self.embedder is None else self.embedder.transform(features)

    def _report(self, lost: list[LostColumn], matters: bool, remedy: str = "") -> None:
        """Stop if the loss matters. The model itself warns of any other."""
        if matters and not self.options.allow_lost_columns:
            raise InputError(
                f"{describe(lost)} To go on anyway, pass --allow-lost-columns{remedy}."
            )
        if lost:
            self.cautions.append(describe(lost))

    def _importance(self, names: set[str]) -> float:
        """These columns' share of it. Where the model does not say, any column may be vital."""
        shares = getattr(unwrapped(self.model), "feature_importances_", None)
        if shares is None:
            return 1.0
        return float(shares[[name in names for name in self.model.schema_.names]].sum())

    def groups(self, table: Table) -> pl.DataFrame | None:
        """Those that it predicts with, unless the shared model is asked for."""
        model = self.model
        if not isinstance(model, GroupAwareClassifier):
            if self.options.shared:
                raise InputError("--shared needs a model from --model fams or --calibrate.")
            return None
        if self.options.shared:
            model.without_groups = "shared"
            return None
        groups = self._read_groups(table, [each.name for each in model.known_groups_.columns])
        if groups is not None and not self._has_checked_groups:
            self._has_checked_groups = True
            lost = model.known_groups_.lost_columns(_some_rows(groups))
            matters = any(each.is_mostly_lost for each in lost)
            self._report(lost, matters, ", or --shared to give every row the shared model")
        return groups

    def _read_groups(self, table: Table, names: list[str]) -> pl.DataFrame | None:
        if self.group_positions:
            header = table.features_for(self.schema).columns
            places = zip(names, self.group_positions, strict=True)
            return pl.DataFrame({name: table.literal(header[at]) for name, at in places})
        present = set(map(look, table.frame.columns))
        if lacking := [name for name in names if look(name) not in present]:
            raise InputError(
                f"{table.path} has no column {listed(lacking)}, and the model needs each row's "
                f"group. Add it, or pass --shared to give every row the shared model."
            )
        return table.groups(names)


def _some_rows(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.sample(CHECKED_ROWS, seed=0) if len(frame) > CHECKED_ROWS else frame
