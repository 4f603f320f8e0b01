"""The part that each column of a training table plays."""

from dataclasses import replace
from typing import Any

import polars as pl

from worstoff.cli.options import Columns, RowOptions, TrainingOptions
from worstoff.data.features import Schema
from worstoff.data.labels import is_regression_task
from worstoff.errors import InputError, listed
from worstoff.io.table import Table, find_label
from worstoff.model_selection.dataset import Dataset


class Roles:
    """A regression has no `classes`. `features` are all the other columns but `texts`."""

    def __init__(
        self,
        table: Table,
        given: RowOptions,
        training: TrainingOptions,
        groups: Columns,
        environments: str | None = None,
        groups_as_features: bool = False,
        task: str = "auto",
        group_probabilities: Columns = None,
    ) -> None:
        self.given, self.split_time, self.environments = given, training.split_time, environments
        self.groups, self.texts = table.names(groups), table.names(training.text)
        self.probabilities = table.names(group_probabilities)
        self.group_columns = self.groups + self.probabilities
        if table.name(given.target) in self.group_columns:
            raise InputError(
                f"{given.target!r} cannot be both the target and a group. Try --protect classes."
            )
        classes = table.classes(given.target)
        self.is_regression = is_regression_task(task, classes)
        if given.positive is not None and (self.is_regression or len(classes) != 2):
            raise InputError(f"--positive needs a target with two labels, not {listed(classes)}.")
        unused = [given.target, given.weight, given.split_by, environments]
        unused += table.names(training.ignore) + ([] if groups_as_features else self.group_columns)
        left_out = {table.name(name) for name in unused if name is not None}
        if clash := left_out & set(self.texts):
            raise InputError(f"{listed(clash)} cannot be --text, as it has another role.")
        left_out.update(self.texts)
        self.features = [name for name in table.by_name if name not in left_out]
        if not (self.features or self.texts):
            raise InputError(f"{table.path} has no column left to use as a feature.")
        self.classes = [] if self.is_regression else classes
        self.positive = find_label(given.positive, classes)
        self.categories = table.names(training.categories)

    def training_rows(self, table: Table) -> Dataset:
        """Each feature is read as what it looks like. Texts stay exactly as they are."""
        typed = table.new_features(self.features, self.categories)
        rows = self._rows(table, pl.DataFrame([*typed, *map(table.values, self.texts)]), None)
        environments, times = table.literal(self.environments), table.times(self.split_time)
        return replace(rows, environments=environments, times=times)

    def later_rows(self, schema: Schema, table: Table) -> Dataset:
        """Those of another table, read as the training table was."""
        return self._rows(table, table.features_for(schema), self.classes)

    def _rows(self, table: Table, features: pl.DataFrame, known: Any) -> Dataset:
        name = self.given.target
        target = table.numbers(name) if self.is_regression else table.labels(name, known)
        groups, clusters = table.groups(self.groups), table.literal(self.given.split_by)
        context = groups, table.weights(self.given.weight), clusters
        rows = Dataset(features, target, *context, own_groups=groups, texts=self.texts)
        return replace(rows, group_probabilities=table.probabilities(self.probabilities))
