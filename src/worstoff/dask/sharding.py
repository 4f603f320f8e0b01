"""The partitions of an audit's arguments, read as shards of one table.

A partition may lack a class or a group. So a summary first lists those of all partitions, and the
code for one machine reads that list as if it were the table.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from dask.sizeof import sizeof

from worstoff.arrays import Floats, Ints
from worstoff.audits.arguments import CONTEXT
from worstoff.audits.shards import SAMPLED_ROWS, Shard, draws_at, merged, positions_of
from worstoff.dask.parts import Part, count_rows, counted_from
from worstoff.data.ceilings import MOST_CLASSES, check_count
from worstoff.data.columns import finite_numbers, sort_levels
from worstoff.data.decisions import NamedLabels, read_some_outcomes, with_rows
from worstoff.data.features import Encoded, Schema
from worstoff.data.frames import column_frame
from worstoff.data.group_probabilities import read_group_probabilities
from worstoff.data.labels import classes_of, read_labels, with_classes
from worstoff.data.outcomes import FIRST_ROWS, Cutoff, Outcomes, Truth, read_models
from worstoff.data.partition import Partition, read_groups
from worstoff.data.quantities import check_groups, groups_as_given
from worstoff.data.sample import Sample, read_sample
from worstoff.data.splits import take_rows
from worstoff.errors import silenced

ENOUGH_LABELS = MOST_CLASSES + 1
OUTLINED = "y_score", "y_pred", "baseline_score", "baseline_pred", "group_probabilities"


class NumberedPart(NamedTuple):
    """A partition, and where its rows are in the whole table. `start` is None after a shuffle."""

    part: Part
    start: int | None

    @property
    def positions(self) -> Ints:
        if self.start is None:
            return self.part["positions"]
        return positions_of(count_rows(self.part), self.start)

    @property
    def weights(self) -> Floats:
        if (given := self.part["sample_weight"]) is None:
            return np.ones(count_rows(self.part))
        return finite_numbers(given, "sample_weight")

    def draw(self, argument: str, share: float) -> Any:
        is_drawn = draws_at(self.positions, SAMPLED_ROWS) < share
        return take_rows(self.part[argument], np.flatnonzero(is_drawn))


@dataclass(frozen=True)
class PartSummary:
    """The labels and groups that some partitions hold."""

    n_rows: int
    n_kept: int  # The rows with a positive weight.
    labels: dict[str, set[Any]]  # The values of y_true and y_pred, as far as they could be classes.
    weights: dict[tuple[Any, ...], float]  # Each group's total, by its key.
    counts: dict[tuple[Any, ...], int]
    least_weight: float
    label_names: tuple[str, ...]
    group_names: tuple[str, ...]
    no_rows: Part  # The outputs and the probabilities, without their rows.

    @classmethod
    def of(cls, named: NamedLabels, rows: NumberedPart) -> "PartSummary":
        part = rows.part
        with counted_from(rows.start):
            weights, given = rows.weights, part["sensitive_features"]
            is_grouped = given is not None and part["group_probabilities"] is None
            groups = read_groups(given) if is_grouped else Partition.whole(len(weights))
            labels = {
                name: _some_labels(part[name], name, named.is_impact)
                for name in ("y_true", "y_pred")
                if part[name] is not None and named.task != "regression"
            }
        return cls(
            len(weights),
            int(np.count_nonzero(weights)),
            {name: set(classes_of(each)[:ENOUGH_LABELS]) for name, each in labels.items()},
            dict(zip(groups.keys, groups.sums(weights).tolist(), strict=True)),
            dict(zip(groups.keys, groups.counts.tolist(), strict=True)),
            float(weights.min()),
            labels["y_true"].names if "y_true" in labels else ("label",),
            groups.names,
            {
                name: None if part[name] is None else take_rows(part[name], np.arange(0))
                for name in OUTLINED
            },
        )

    def __add__(self, other: "PartSummary") -> "PartSummary":
        weights = merged(self.weights, other.weights)
        check_count("sensitive_features", len(weights), "groups")
        return replace(
            self,
            n_rows=self.n_rows + other.n_rows,
            n_kept=self.n_kept + other.n_kept,
            labels={
                name: own if len(own) >= ENOUGH_LABELS else own | other.labels[name]
                for name, own in self.labels.items()
            },
            weights=weights,
            counts=merged(self.counts, other.counts),
            least_weight=min(self.least_weight, other.least_weight),
        )

    def read_truth(self, named: NamedLabels) -> Truth:
        """The task and the classes. The result has a row for each label, and no real rows."""
        y_true, y_pred = (_column(self.labels.get(name, ())) for name in ("y_true", "y_pred"))
        if named.is_impact:
            truth = named.settle(*(sort_levels(set(each)) for each in (y_true, y_pred)))
        else:
            truth, _ = named.read(y_true, self.no_rows["y_score"], y_pred if len(y_pred) else None)
        return replace(truth, labels=truth.labels and replace(truth.labels, names=self.label_names))

    def read_groups(self) -> Partition | None:
        """The groups that have any weight, with one row each, ordered as on one machine."""
        check_groups(list(self.counts), self.group_names, np.array(list(self.counts.values())))
        values = map(_column, zip(*self.weights, strict=True))
        columns = dict(zip(self.group_names, values, strict=True)) or None
        totals = np.array(list(self.weights.values()))
        weights = np.minimum(totals, self.least_weight) if self.least_weight < 0 else totals
        with groups_as_given():
            sample, _ = read_sample(len(weights), sample_weight=weights, sensitive_features=columns)
        return sample.groups


def _some_labels(values: Any, argument: str, may_be_missing: bool) -> Partition:
    """Listing all the values of a quantity would be slow."""
    read = (
        read_some_outcomes
        if may_be_missing and argument == "y_true"
        else partial(read_labels, argument=argument)
    )
    first = read(take_rows(values, np.arange(min(len(values), FIRST_ROWS))))
    return first if len(first) >= ENOUGH_LABELS else read(values)


def _column(values: Any) -> Any:
    return np.fromiter(values, dtype=object)


@dataclass(frozen=True)
class ShardReader:
    """Reads any partition with the classes, groups, features and total weight of all of them."""

    truth: Truth
    groups: Partition | None
    schemas: dict[str, Schema]  # Of "X" and "controls", where they were given.
    total_weight: float
    cutoff: Cutoff

    def read(self, rows: NumberedPart) -> Shard:
        """It is empty if every weight is zero."""
        part, weights = rows.part, rows.weights
        kept: Ints | slice = slice(None) if weights.all() else np.flatnonzero(weights)
        with counted_from(rows.start), silenced(), groups_as_given():
            truth = self._truth(part["y_true"], len(weights))
            models = read_models(truth, part, self.cutoff, kept)
            context = {name: part[name] for name in CONTEXT if name != "sample_weight"}
            own, _ = read_sample(len(weights), **context)
            tables = {"X": part["X"]}
            if "controls" in self.schemas:
                tables["controls"] = column_frame(part["controls"], "controls")
            matrices = {
                name: each.encode(tables[name], "the audit")[kept]
                for name, each in self.schemas.items()
            }
        units = own.clusters
        sample = Sample(
            weights[kept] / self.total_weight,
            own.groups and self._recoded(own.groups.take(kept)),
            truth.labels and truth.labels.take(kept),
            units and Partition.unnamed(units.codes[kept], len(units)),
            self._table(matrices.get("X")),
            group_probabilities=own.group_probabilities and own.group_probabilities.take(kept),
        )
        return Shard(sample, models, rows.positions[kept], self._controls(matrices.get("controls")))

    def outline(self, no_rows: Part) -> Shard:
        """A shard with no rows."""
        none, given = np.arange(0), no_rows["group_probabilities"]
        groups, labels = (each and each.take(none) for each in (self.groups, self.truth.labels))
        outputs = (
            (no_rows[f"{name}_score"], no_rows[f"{name}_pred"]) for name in ("y", "baseline")
        )
        models = [
            Outcomes(
                none,
                none,
                self.truth.positive,
                None if score is None else np.zeros(0),
                decided_by="threshold" if pred is None else "predictions",
            )
            for score, pred in outputs
            if score is not None or pred is not None
        ]
        shares = None if given is None else read_group_probabilities(given, None)
        sample = Sample(
            np.zeros(0), groups, labels, table=self._table(None), group_probabilities=shares
        )
        return Shard(sample, models, none, self._controls(np.zeros(0)))

    def _truth(self, y_true: Any, n_rows: int) -> Truth:
        if self.truth.favorable is not None:
            return with_rows(
                self.truth, None if y_true is None else read_some_outcomes(y_true), n_rows
            )
        if (known := self.truth.labels) is None:
            return Truth(finite_numbers(y_true, "y_true"))
        labels = with_classes(read_labels(y_true, "y_true"), classes_of(known), "y_true")
        return Truth(labels.codes, labels, self.truth.positive)

    def _recoded(self, own: Partition) -> Partition:
        assert self.groups is not None
        position = {key: at for at, key in enumerate(self.groups.keys)}
        # A group with no weight has no position, and no rows left.
        codes = np.array([position.get(key, -1) for key in own.keys], dtype=np.intp)
        return replace(self.groups, codes=codes[own.codes])

    def _table(self, matrix: Any) -> Callable[[], Encoded] | None:
        return partial(Encoded, self.schemas["X"], matrix) if "X" in self.schemas else None

    def _controls(self, matrix: Any) -> Encoded | None:
        return Encoded(self.schemas["controls"], matrix) if "controls" in self.schemas else None


@sizeof.register(Shard)
def _size_of_shard(shard: Shard) -> int:
    """Dask spills to disk by these sizes."""
    sample = shard.sample
    arrays = [shard.positions, sample.mass, sample.features]
    arrays += [each.matrix for each in (shard.controls, sample.group_probabilities) if each]
    arrays += [each.codes for each in (sample.groups, sample.labels, sample.clusters) if each]
    for model in shard.models:
        arrays += [model.actual, model.predicted, model.scores]
    return sum(each.nbytes for each in arrays if each is not None)
