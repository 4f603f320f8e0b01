"""The labels of an impact audit, which has decisions for every row and outcomes for any or none."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from worstoff.data.columns import (
    RowsError,
    as_column,
    count_rows,
    factorize,
    plain_value,
    sort_levels,
)
from worstoff.data.labels import classes_of, is_quantity, read_labels, with_classes
from worstoff.data.outcomes import (
    NO_OUTCOME,
    Truth,
    all_classes,
    one_of_two,
    read_truth,
    with_positive,
)
from worstoff.data.partition import Partition
from worstoff.errors import InputError, listed, option, phrased, suggestion


@dataclass(frozen=True)
class NamedLabels:
    """The arguments of `audit` that settle what the classes are, and what each one means."""

    task: str
    classes: Any
    positive: Any
    favorable: Any
    favorable_outcome: Any
    scored: Any
    has_preset: bool
    has_threshold: bool

    @property
    def is_impact(self) -> bool:
        return self.favorable is not None or self.has_preset

    @property
    def is_by_median(self) -> bool:
        return self.has_preset and not self.has_threshold

    def read(self, y_true: Any, y_score: Any, y_pred: Any) -> tuple[Truth, Any]:
        """With the decisions, which need not be read again."""
        if not self.is_impact:
            with hinting_at_impact():
                return read_truth(
                    y_true, y_score, y_pred, self.task, self.classes, self.positive
                ), y_pred
        outcomes = None if y_true is None else read_some_outcomes(y_true)
        decisions = None if y_pred is None else read_labels(y_pred, "y_pred")
        distinct = [[] if each is None else classes_of(each) for each in (outcomes, decisions)]
        n_rows = len(decisions.codes) if decisions is not None else count_rows(y_score, "y_score")
        return with_rows(self.settle(*distinct), outcomes, n_rows), decisions

    def settle(self, seen: list[Any], decisions: list[Any]) -> Truth:
        """From the distinct outcomes, None among them, and decisions. It has no rows."""
        seen = [each for each in seen if each is not None]
        good, outcome = plain_value(self.favorable), plain_value(self.favorable_outcome)
        if good is None and (decisions or not self.is_by_median):
            raise unnamed_favorable(decisions)
        if self.task == "regression" or is_quantity(seen):
            raise InputError("A favourable label needs two classes, but this is a regression.")
        if is_quantity(decisions):
            raise InputError(
                f"An impact audit needs decisions, but {phrased('y_pred', '--prediction')} is a "
                f"quantity. Pass it as {phrased('y_score', '--score')}, with a threshold."
            )
        has_own_words = bool(decisions) and (
            outcome is not None or not (seen or self.classes is not None)
        )
        if has_own_words and good not in decisions and len(decisions) > 1:
            raise InputError(
                f"The favourable label {good!r} is not a decision. {suggestion(good, decisions)}"
            )
        if self.classes is not None:
            classes = [plain_value(each) for each in self.classes]
        elif seen:
            classes = self._of_outcomes(seen, [] if has_own_words else decisions, outcome)
        else:
            classes = self._without_outcomes(decisions, good if outcome is None else outcome)
        labels = Partition(np.arange(0), [(each,) for each in classes], ("label",))
        truth = with_positive(labels, self.positive)
        favorable = one_of_two(classes, good if outcome is None else outcome, "favourable label")
        if favorable is None:  # Under a rule on the median, whichever label high scores point to.
            scored = one_of_two(classes, self.scored, "score label")
            favorable = (truth.positive or 0) if scored is None else scored
        decided_as = {
            each: favorable if each == good else 1 - favorable for each in [*decisions, good]
        }
        return Truth(
            truth.values, labels, truth.positive, favorable, decided_as if has_own_words else None
        )

    def _of_outcomes(self, seen: list[Any], decisions: list[Any], outcome: Any) -> list[Any]:
        good = plain_value(self.favorable)
        if len(seen) == 2 and good in decisions and good not in seen:
            raise InputError(
                f"The decisions are {listed(decisions)}, but the outcomes are {listed(seen)}. Name "
                f"the outcome that {good!r} predicts in {option('favorable_outcome')}."
            )
        if len(seen) == 1 and outcome is not None:
            return _pair({*seen, outcome})
        return all_classes(seen, decisions, plain_value(self.positive))

    def _without_outcomes(self, decisions: list[Any], good: Any) -> list[Any]:
        named = {plain_value(each) for each in (self.positive, self.scored)} - {None}
        if not (decisions or named or self.is_by_median or good in (0, 1)):
            raise InputError(
                f"Is a high score {good!r}, or the opposite? With no outcomes and no decisions, "
                f"name the label that high scores point to in {option('score_label')}."
            )
        if good is None:
            return _pair(named or {True})
        if self.favorable_outcome is None and len(decisions) <= 2:
            named = {*decisions} if {*decisions} - {good} else named
        return _pair({good} | named)


def _pair(labels: set[Any]) -> list[Any]:
    """With the opposite of a label that is alone."""
    if len(labels) == 1:
        (only,) = labels
        labels = {only, type(only)(not only) if only in (0, 1) else f"not {only}"}
    return sort_levels(labels)


def unnamed_favorable(decisions: list[Any]) -> InputError:
    choices = f", one of {listed(decisions)}" * bool(decisions)
    return InputError(
        f"An impact audit needs to know which decision is good for the person. Name it in "
        f"{phrased('favorable_label', '--favorable')}{choices}."
    )


@contextmanager
def hinting_at_impact() -> Iterator[None]:
    """Around the reading of outcomes that must all be there."""
    try:
        yield
    except RowsError as error:
        if "y_pred" not in error.problem and "infinite" not in error.problem:
            flag = phrased("favorable_label", "--favorable")
            error.args = (f"{error} Or, if some outcomes are not known, name {flag}.",)
        raise


def read_some_outcomes(y_true: Any) -> Partition:
    """As `read_labels`, but a missing outcome is the last label, None."""
    column = as_column(y_true, "y_true")
    codes, levels = factorize(column, "y_true")
    name = str(getattr(column, "name", None) or "label")
    return Partition(codes, [(each,) for each in levels], (name,))


def with_rows(truth: Truth, outcomes: Partition | None, n_rows: int) -> Truth:
    """In its `labels`, a row with no outcome has the first label, which means nothing."""
    assert truth.labels is not None
    codes, names = np.full(n_rows, NO_OUTCOME, np.int8), truth.labels.names
    if outcomes is not None:
        keys, names = [key for key in outcomes.keys if key != (None,)], outcomes.names
        each_once = Partition(np.arange(len(keys)), keys, names)
        positions = with_classes(each_once, classes_of(truth.labels), "y_true").codes
        codes = np.append(positions, NO_OUTCOME)[outcomes.codes]
    labels = Partition(np.maximum(codes, 0), truth.labels.keys, names)
    return Truth(codes, labels, truth.positive, truth.favorable, truth.decided_as)
