"""What happened and what a model said would, from the arguments of an audit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from worstoff.arrays import Floats, Ints
from worstoff.data.ceilings import check_count
from worstoff.data.columns import (
    as_column,
    as_numbers,
    finite_numbers,
    has_numeric_type,
    is_frame,
    named_columns,
    plain_value,
    sort_levels,
)
from worstoff.data.containers import as_array, for_other_libraries
from worstoff.data.labels import are_numbers, classes_of, is_quantity, read_labels, with_classes
from worstoff.data.partition import Partition
from worstoff.errors import InputError, check_choice, listed, suggestion

TASKS = ("auto", "classification", "regression")
FIRST_ROWS = 2_000
USUAL_THRESHOLD = 0.5

Decider = Literal["predictions", "threshold", "highest score"]
Coverage = Literal["all", "some", "selected"]
"""Which rows have an outcome. "selected" are those that the decisions picked, as approvals do."""
NO_OUTCOME = -1


@dataclass(frozen=True)
class Truth:
    """`values` are codes into `labels`, or for regression the targets themselves.

    The rest is for an impact audit, in which a code may be `NO_OUTCOME`. `decided_as` gives each
    decision's class, where the decisions have words of their own.
    """

    values: NDArray[Any]
    labels: Partition | None = None
    positive: int | None = None
    favorable: int | None = None
    decided_as: dict[Any, int] | None = None


@dataclass(frozen=True)
class Cutoff:
    """A score of at least `threshold` decides for the class at `label`. None is the default."""

    threshold: float | None = None
    label: int | None = None


@dataclass(frozen=True)
class Outcomes:
    """One model's outputs. `scores` has a column for each class, or the positive one's alone."""

    actual: NDArray[Any]
    predicted: NDArray[Any]
    positive: int | None = None
    scores: Floats | None = None
    are_probabilities: bool = False
    decided_by: Decider = "predictions"
    coverage: Coverage = "all"

    def take(self, rows: Ints | slice) -> "Outcomes":
        scores = None if self.scores is None else self.scores[rows]
        actual, predicted = self.actual[rows], self.predicted[rows]
        return replace(self, actual=actual, predicted=predicted, scores=scores)

    def with_other_labels(self) -> "Outcomes":
        """Had each row the other label, or beyond two one that the model did not expect."""
        if self.positive is not None:
            return replace(self, actual=1 - self.actual)
        if self.scores is None:
            return replace(self, actual=(self.predicted == 0).astype(self.actual.dtype))
        return replace(self, actual=self.scores.argmin(axis=1))

    def same_scores(self, other: "Outcomes") -> bool:
        if self.scores is None and other.scores is None:
            return np.array_equal(self.predicted, other.predicted)
        return np.array_equal(np.asarray(self.scores), np.asarray(other.scores))

    def same_outputs(self, other: "Outcomes") -> bool:
        return self.same_scores(other) and np.array_equal(self.predicted, other.predicted)


def read_truth(
    y_true: Any, y_score: Any, y_pred: Any, task: str, classes: Any, pos_label: Any
) -> Truth:
    """The outputs only help to tell the task, and to find classes that `y_true` lacks."""
    check_choice("task", task, TASKS)
    undecided = task == "auto" and classes is None and pos_label is None
    firsts = map(_first_numbers, (y_true, y_pred), ("y_true", "y_pred"))
    if task == "regression" or (undecided and _is_regression(y_score, *firsts)):
        return Truth(finite_numbers(y_true, "y_true"))
    labels = read_labels(y_true, "y_true")
    seen = classes_of(labels)
    if not seen:
        raise InputError("There are no rows. Pass at least one.")
    predicted = [] if y_pred is None else classes_of(read_labels(y_pred, "y_pred"))
    if undecided and _is_regression(y_score, seen, predicted):
        return Truth(finite_numbers(y_true, "y_true"))

    if classes is None:
        classes = all_classes(seen, predicted, plain_value(pos_label))
    classes = [plain_value(label) for label in classes]
    check_count("y_true", len(classes), "classes")
    return with_positive(with_classes(labels, classes, "y_true"), pos_label)


def with_positive(labels: Partition, pos_label: Any) -> Truth:
    """By default the later of two classes is the positive one."""
    classes = classes_of(labels)
    if pos_label is None and len(classes) == 2:
        pos_label = sort_levels(set(classes))[1]
    return Truth(labels.codes, labels, one_of_two(classes, pos_label, "positive label"))


def read_models(
    truth: Truth, outputs: Mapping[str, Any], cutoff: Cutoff, kept: Ints | slice
) -> list[Outcomes]:
    """The model's outcomes, and the baseline's if it has any. `outputs` are by argument."""
    models = []
    for name in "y", "baseline":
        score, pred = outputs[f"{name}_score"], outputs[f"{name}_pred"]
        if name == "y" or score is not None or pred is not None:
            models.append(read_outcomes(truth, score, pred, cutoff, name, kept))
    return models


def read_outcomes(
    truth: Truth, y_score: Any, y_pred: Any, cutoff: Cutoff, prefix: str, kept: Ints | slice
) -> Outcomes:
    """The outputs for the `kept` rows. `prefix` is how the arguments' names begin."""
    score_name, pred_name = f"{prefix}_score", f"{prefix}_pred"
    if y_score is None and y_pred is None:
        raise InputError(f"There is nothing to audit. Pass {score_name}, {pred_name} or both.")
    if truth.labels is None:
        values, name = (y_score, score_name) if y_pred is None else (y_pred, pred_name)
        return Outcomes(truth.values[kept], finite_numbers(values, name)[kept])

    classes = classes_of(truth.labels)
    scores, are_probabilities = None, False
    decided_by: Decider = "predictions"
    if y_score is not None:
        scores = _read_scores(y_score, classes, score_name)[kept]
        are_probabilities = _are_probabilities(scores)
        if truth.positive is None:
            predicted, decided_by = scores.argmax(axis=1), "highest score"
        else:
            scores, predicted, decided_by = _cut(scores, are_probabilities, truth.positive, cutoff)
    if y_pred is not None:
        predicted = _read_decisions(y_pred, classes, truth.decided_as, pred_name)[kept]
        decided_by = "predictions"
    narrow = np.min_scalar_type(-len(classes))
    actual, predicted = truth.values[kept].astype(narrow), predicted.astype(narrow)
    return Outcomes(actual, predicted, truth.positive, scores, are_probabilities, decided_by)


def _read_decisions(
    values: Any, classes: list[Any], decided_as: dict[Any, int] | None, argument: str
) -> Ints:
    decisions = values if isinstance(values, Partition) else read_labels(values, argument)
    if decided_as is None or set(classes_of(decisions)) <= set(classes) - set(decided_as):
        return with_classes(decisions, classes, argument).codes
    each_once = replace(decisions, codes=np.arange(len(decisions)))
    positions = with_classes(each_once, list(decided_as), argument).codes
    return np.array(list(decided_as.values()), np.int8)[positions][decisions.codes]


def _cut(
    scores: Floats, are_probabilities: bool, positive: int, cutoff: Cutoff
) -> tuple[Floats, Ints, Decider]:
    """For two classes: a score that rises with the positive one, and the decisions."""
    label = positive if cutoff.label is None else cutoff.label
    threshold = USUAL_THRESHOLD if cutoff.threshold is None else cutoff.threshold
    decided_by: Decider = "threshold"
    if scores.ndim == 2 and are_probabilities:
        scores = scores[:, label]
    elif scores.ndim == 2:
        # Logits mean nothing but for their difference.
        scores = scores[:, label] - scores[:, 1 - label]
        if cutoff.threshold is None:
            threshold, decided_by = 0.0, "highest score"
    predicted = (scores >= threshold if label else scores < threshold).view(np.int8)
    return scores if label == positive else 1 - scores, predicted, decided_by


def read_probabilities(y_score: Any, classes: list[Any]) -> Floats:
    """The second class's alone, or a column for each."""
    scores = _read_scores(y_score, classes, "y_score")
    if not _are_probabilities(scores):
        raise InputError("y_score must hold probabilities from 0 to 1, which sum to 1 in each row.")
    return scores


def _are_probabilities(scores: Floats) -> bool:
    # The slack allows for probabilities that were rounded when saved.
    add_up = scores.ndim == 1 or np.allclose(scores.sum(axis=1), 1, rtol=0, atol=0.02)
    return bool(add_up and scores.min(initial=0) >= 0 and scores.max(initial=0) <= 1)


def _first_numbers(values: Any, argument: str) -> list[Any]:
    """The first rows' distinct numbers mostly show a quantity, and spare listing all of them."""
    if values is None or not has_numeric_type(column := as_column(values, argument)):
        return []
    head = column[:FIRST_ROWS] if isinstance(column, np.ndarray) else column.head(FIRST_ROWS)
    numbers = as_numbers(head, argument)
    return np.unique(numbers[np.isfinite(numbers)]).tolist()


def _is_regression(y_score: Any, seen: list[Any], predicted: list[Any]) -> bool:
    if y_score is not None and (is_frame(y_score) or as_array(y_score).ndim == 2):
        return np.shape(for_other_libraries(y_score))[1] == 1 and is_quantity(seen)
    return is_quantity(seen) or (len(seen) > 2 and are_numbers(seen) and is_quantity(predicted))


def all_classes(seen: list[Any], predicted: list[Any], pos_label: Any) -> list[Any]:
    """Rows may lack a class, but mostly new labels are more likely spelt another way."""
    new = set(predicted) - set(seen)
    if new and len(seen) > 1 and (len(seen) == 2 or 2 * len(new) >= len(predicted)):
        raise InputError(
            f"y_pred has {listed(sort_levels(new))}, but y_true has only {listed(seen)}. Use the "
            f"same labels in both, pass scores as y_score, or list every class in labels."
        )
    classes = set(seen) | new
    if len(classes) == 1 and pos_label is not None:
        classes.add(pos_label)
    if len(classes) == 1 and seen[0] in (0, 1):
        classes.add(type(seen[0])(not seen[0]))
    if len(classes) == 1:
        raise InputError(f"Every row has the label {seen[0]!r}, and the other class is not known.")
    return sort_levels(classes)


def one_of_two(classes: list[Any], label: Any, role: str) -> int | None:
    """The position of the label that plays this role, if one is named."""
    if (label := plain_value(label)) is None:
        return None
    if len(classes) != 2:
        found = f"there are {listed(classes)}" if classes else "this is a regression"
        raise InputError(f"A {role} needs two classes, but {found}.")
    if label not in classes:
        raise InputError(f"The {role} {label!r} is not a class. {suggestion(label, classes)}")
    return classes.index(label)


def _read_scores(y_score: Any, classes: list[Any], argument: str) -> Floats:
    if is_frame(y_score):
        named = named_columns(y_score, argument)
        columns = list(named.values())
        # Columns 0, 1, ... are what pandas calls any unnamed ones, so they say nothing.
        unnamed = list(named) == [str(index) for index in range(len(named))]
        for prefix in "", "probability_":
            names = [f"{prefix}{label}" for label in classes]
            if set(names) == set(named) and not unnamed:
                columns = [named[name] for name in names]
    else:
        array = as_array(y_score)
        columns = list(array.T) if array.ndim == 2 else [array]
    if len(columns) == 1 and len(classes) == 2:
        return finite_numbers(columns[0], argument)
    if len(columns) != len(classes):
        raise InputError(
            f"{argument} needs a column for each of the {len(classes)} classes "
            f"({listed(classes)}), but has {len(columns)}. If y_true lacks a class, list them "
            f"all in labels. If it is a quantity, choose the regression task."
        )
    return np.column_stack([finite_numbers(column, argument) for column in columns])
