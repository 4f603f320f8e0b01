"""The labels of an impact audit, which has decisions for every row and outcomes for any or none."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from worstoff.data.columns import (
    RowsError,
    as_column,
    count_rows,
    factorize,
    look,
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
    cuts_a_score: bool  # Whether any model has a score and no decisions.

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
                truth = read_truth(y_true, y_score, y_pred, self.task, self.classes, self.positive)
            return truth, y_pred
        outcomes = None if y_true is None else read_some_outcomes(y_true)
        decisions = None if y_pred is None else read_labels(y_pred, "y_pred")
        distinct = [[] if each is None else classes_of(each) for each in (outcomes, decisions)]
        n_rows = len(decisions.codes) if decisions is not None else count_rows(y_score, "y_score")
        return with_rows(self.settle(*distinct), outcomes, n_rows), decisions

    def settle(self, seen: list[Any], decisions: list[Any]) -> Truth:
        """From the distinct outcomes, None among them, and decisions. It has no rows."""
        seen = [each for each in seen if each is not None]
        if self.task == "regression" or is_quantity(seen):
            raise InputError("A favourable label needs two classes, but this is a regression.")
        if not all(isinstance(each, Hashable) for each in (self.favorable, self.favorable_outcome)):
            raise InputError("The favourable label must be one value, and not a list or a column.")
        good, outcome = plain_value(self.favorable), plain_value(self.favorable_outcome)
        # Decisions are in the classes' words, unless no classes are given or theirs are others.
        has_own_words = outcome is not None or not (seen or self.classes is not None)
        self._check_decisions(decisions, good, has_own_words)
        good_class = good if outcome is None else outcome
        if self.classes is not None:
            classes = [plain_value(each) for each in self.classes]
        elif seen:
            classes = self._of_outcomes(seen, [] if has_own_words else decisions, outcome)
        else:
            classes = self._without_outcomes(decisions, good_class)
        labels = Partition(np.arange(0), [(each,) for each in classes], ("label",))
        positive = self.positive
        if len(seen) < 2 and self.cuts_a_score and positive is None and self.scored is None:
            positive = self._label_of_high_scores(classes, good_class)
        truth = with_positive(labels, positive)
        if good_class is None:  # Under a rule on the median, whichever label high scores point to.
            good_class = classes[truth.positive or 0] if self.scored is None else self.scored
        favorable = one_of_two(classes, good_class, "favourable label")
        assert favorable is not None
        decided_as = dict.fromkeys(decisions, 1 - favorable) | {good: favorable}
        return replace(truth, favorable=favorable, decided_as=decided_as if has_own_words else None)

    def _check_decisions(self, decisions: list[Any], good: Any, has_own_words: bool) -> None:
        if good is None and (decisions or not self.is_by_median):
            raise unnamed_favorable(decisions)
        if is_quantity(decisions):
            raise InputError(
                f"An impact audit needs decisions, but {phrased('y_pred', '--prediction')} is a "
                f"quantity. Pass it as {phrased('y_score', '--score')}, with a threshold."
            )
        if len(alike := [each for each in decisions if look(str(each)) == look(str(good))]) > 1:
            raise InputError(f"The decisions {listed(alike)} look alike. Spell them one way.")
        if has_own_words and good not in decisions and (alike or len(decisions) > 1):
            raise InputError(
                f"The favourable label {good!r} is not a decision. {suggestion(good, decisions)}"
            )

    def _of_outcomes(self, seen: list[Any], decisions: list[Any], outcome: Any) -> list[Any]:
        good = plain_value(self.favorable)
        if len(seen) == 2 and good in decisions and good not in seen:
            raise InputError(
                f"The decisions are {listed(decisions)}, but the outcomes are {listed(seen)}. Name "
                f"the outcome that {good!r} predicts in {option('favorable_outcome')}."
            )
        named = {
            *seen,
            *decisions,
            plain_value(self.positive),
            good if outcome is None else outcome,
        }
        if len(seen) == 1:  # As when nobody has defaulted yet.
            return _pair(named - {None})
        return all_classes(seen, decisions, plain_value(self.positive))

    def _without_outcomes(self, decisions: list[Any], good: Any) -> list[Any]:
        """No label is taken for the opposite of the favourable one just because it differs."""
        named = {plain_value(each) for each in (self.positive, self.scored)} - {None}
        if good is None:
            return _pair(named or {True})
        others = {*decisions} - {good} if self.favorable_outcome is None else set()
        classes = _pair({good} | (others if len(others) == 1 else set()))
        if strays := named - {*classes}:
            raise InputError(
                f"With no outcomes, nothing shows whether {listed(strays)} is favourable. Write "
                f"{classes[0]!r} or {classes[1]!r}."
            )
        return classes

    def _label_of_high_scores(self, classes: list[Any], good: Any) -> Any:
        """With no outcomes to check it by, the order of two words must not settle it."""
        if {*classes} <= {0, 1}:
            return None
        if self.is_by_median:
            return good
        raise InputError(
            f"Do high scores point to {listed(classes[:1])} or to {listed(classes[1:])}? With "
            f"no outcomes to show it, say which in {option('score_label')}."
        )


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
    """As `read_labels`, but an outcome that is missing or blank has the label None."""
    column = as_column(y_true, "y_true")
    codes, levels = factorize(column, "y_true")
    levels = [None if isinstance(each, str) and not each.strip() else each for each in levels]
    name = str(getattr(column, "name", None) or "label")
    return Partition(codes, [(each,) for each in levels], (name,))


def with_rows(truth: Truth, outcomes: Partition | None, n_rows: int) -> Truth:
    """In its `labels`, a row with no outcome has the first label, which means nothing."""
    assert truth.labels is not None
    codes, names = np.full(n_rows, NO_OUTCOME, np.int8), truth.labels.names
    if outcomes is not None:
        names, is_known = outcomes.names, np.array([key != (None,) for key in outcomes.keys], bool)
        keys = [key for key in outcomes.keys if key != (None,)]
        each_once, positions = (
            Partition(np.arange(len(keys)), keys, names),
            np.full(len(outcomes), NO_OUTCOME),
        )
        positions[is_known] = with_classes(each_once, classes_of(truth.labels), "y_true").codes
        codes = positions[outcomes.codes]
    labels = Partition(np.maximum(codes, 0), truth.labels.keys, names)
    return Truth(codes, labels, truth.positive, truth.favorable, truth.decided_as)
