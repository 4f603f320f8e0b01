"""What every post-processor shares: the classifier inside, and its out-of-fold scores."""

import numbers
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cache, partial
from typing import Any, Self, get_args

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import indexable
from sklearn.utils.validation import check_is_fitted

from worstoff.arrays import Floats, Ints
from worstoff.data.columns import column_names
from worstoff.data.features import read_features
from worstoff.data.labels import label_array
from worstoff.data.people import person_of_each_row
from worstoff.data.sample import Sample
from worstoff.data.splits import assign_folds, draw_seed, rolling_splits, take_rows
from worstoff.errors import InputError, check_number, silenced
from worstoff.models.base import TableEstimator
from worstoff.models.boosting.classifier import RobustBoostingClassifier
from worstoff.models.fingerprints import foreign_fingerprint, inner_fits
from worstoff.models.group_aware import GroupAwareClassifier, TakesGroups, features_and_groups
from worstoff.models.model import Model
from worstoff.models.refitting import probabilities_of, split_pipeline
from worstoff.models.task import CommonFit, Task, read_task
from worstoff.models.wrapper import Wrapper
from worstoff.objectives.losses import Targets
from worstoff.postprocessing.wrapped import DecidedBy, decided_by, fit_copy, score_of_predictions
from worstoff.progress import progress_bars
from worstoff.report.model import Summary, summary_of
from worstoff.sets import Empirical
from worstoff.storage.archive import Reader, State, Writer, require
from worstoff.storage.common import read_classes, read_group_columns, write_group_columns
from worstoff.storage.disclosure import contents, steps_with_rare_values
from worstoff.storage.estimators import is_built_in, read_model, write_model
from worstoff.storage.foreign import read_foreign, write_foreign
from worstoff.storage.values import to_json

_KEPT_DECISIONS = (
    "Set thresholds on the score, not the probability",
    "The decisions are those of the model inside. The new probabilities need not rank the rows as "
    "its score does, so one threshold on them is a different rule, without the protection. "
    "Set any threshold of your own on decision_score.",
)


class PostProcessor(CommonFit, TakesGroups, Wrapper, ABC):
    """A classifier whose probabilities are changed by `transform_scores`.

    It predicts the likeliest class, unless an uncertainty set, costs or a threshold shaped the
    decisions of the classifier inside: those are kept. A subclass has the parameter `estimator`,
    and may have `group_columns`, `cv`, `random_state` and `verbose`.
    """

    decided_by_: DecidedBy
    estimator_: Any
    cv: Any = 5
    random_state: Any = 0
    verbose: bool = False
    _changes_scores: Any = True

    @abstractmethod
    def fit_scores(self, scores: Floats, targets: Targets, sample: Sample) -> None:
        """Learn from out-of-fold probabilities. Columns and `targets` follow `classes_`."""

    @abstractmethod
    def transform_scores(self, scores: Floats, sensitive_features: Any) -> Floats:
        """The new probabilities, in the same shape."""

    def predict_proba(self, X: Any, *, sensitive_features: Any = None) -> Floats:
        """Each class's probability, in the order of `classes_`."""
        X, groups = self._features_and_groups(X, sensitive_features)
        scores = probabilities_of(self.estimator_, self._read(X), self.classes_)
        return self.transform_scores(scores, groups)

    def decision_function(self, X: Any, *, sensitive_features: Any = None) -> Floats:
        """The score behind `predict`.

        It is the new log odds, or beyond two classes each one's log probability. Where the inner
        decisions are kept, it is the inner score, which needs no groups.
        """
        check_is_fitted(self)
        if not self._has_one_score:
            table = self._read(self._features_and_groups(X, sensitive_features)[0])
            if self.decided_by_ == "inner score":
                return self.estimator_.decision_function(table)
            return score_of_predictions(self.estimator_, table, self.classes_)
        scores = self.predict_proba(X, sensitive_features=sensitive_features)
        logs = np.log(np.maximum(scores, np.finfo(np.float64).tiny))
        return logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs

    def summary(self) -> Summary:
        summary = summary_of(split_pipeline(self.estimator_)[1])
        if self._has_one_score or not self._changes_scores:
            return summary
        return replace(summary, cutoff_note="").plus(findings=[_KEPT_DECISIONS])

    def write_state(self, writer: Writer) -> State:
        state, inner = super().write_state(writer), self.estimator_
        state |= {"classes": to_json(self.classes_, "the labels"), "decided_by": self.decided_by_}
        state |= write_group_columns(self)
        if not is_built_in(inner) or isinstance(inner, PostProcessor):
            return state | {"foreign": write_foreign([self.estimator, inner], self.n_rows_, writer)}
        return state | {"inner": write_model(inner, writer), "is_default": self.estimator is None}

    def read_state(self, state: State, reader: Reader) -> None:
        super().read_state(state, reader)
        if "foreign" in state:
            self.estimator, self.estimator_ = read_foreign(state["foreign"], reader)
        else:
            self.estimator_ = read_model(state["inner"], reader)
            require(not isinstance(self.estimator_, PostProcessor), "it holds itself")
            self.estimator = None if state["is_default"] else clone(self.estimator_)
        read_group_columns(self, state)
        self.classes_, self.decided_by_ = read_classes(state), state["decided_by"]
        require(self.decided_by_ in get_args(DecidedBy), "its rule for decisions is unknown")
        require(set(self.estimator_.classes_) <= set(self.classes_), "the classes disagree")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse &= self.estimator is not None
        return tags

    @property
    def _has_one_score(self) -> bool:
        return self.decided_by_ == "calibrator"

    def _any_member(self) -> Any:
        return self.estimator_

    def _fit_alone(self, X: Any, y: Any, times: Any, **context: Any) -> Self:
        if isinstance(self.cv, numbers.Real):
            check_number("cv", self.cv, 2, whole=True)
        estimator = (
            RobustBoostingClassifier(Empirical()) if self.estimator is None else self.estimator
        )
        if not (hasattr(estimator, "predict_proba") and is_classifier(estimator)):
            raise InputError(
                f"estimator must be a classifier with predict_proba, but got {estimator!r}."
            )
        takes_groups = any(isinstance(part, GroupAwareClassifier) for part in contents(estimator))
        if takes_groups and not isinstance(self, GroupAwareClassifier):
            raise InputError("estimator predicts with groups, which would be lost. Wrap it last.")
        in_table = self._find_group_columns(X)
        X, groups = features_and_groups(X, context["sensitive_features"], in_table)
        context["sensitive_features"] = groups
        task = read_task(self, X, y, cache(partial(read_features, X)), **context)
        with silenced():  # The estimator's own fit says what is amiss.
            table = estimator.read_table(X) if isinstance(estimator, TableEstimator) else X
        task, context = task.for_holding_out(table, times), context | {"times": times}
        assert task.classes is not None
        columns, (X, y) = column_names(X), indexable(X, label_array(y))
        fitted = fit_copy(estimator, X, y, slice(None), context)
        scores, scored = self._out_of_fold(estimator, X, y, task, context)
        self.classes_ = task.classes
        self.fit_scores(scores[scored], task.targets[scored], task.sample.take(scored))
        self.estimator_, self.columns_, self.n_rows_ = fitted, columns, len(y)
        self.group_columns_, self.decided_by_ = in_table, decided_by(fitted, X, task.classes)
        self._fingerprint = (
            None
            if isinstance(fitted, Model)
            else foreign_fingerprint(take_rows(X, task.kept), task)
        )
        people = person_of_each_row(task.sample, task.kept, len(y))
        self.disclosing_steps_ = steps_with_rare_values(fitted, X, y, people)
        return self

    def _out_of_fold(
        self, estimator: Any, X: Any, y: Any, task: Task, context: dict[str, Any]
    ) -> tuple[Floats, Ints]:
        """The scores, and which rows have one: a fold that holds all of a class has none."""
        assert task.classes is not None
        rows = np.arange(len(y))[task.kept]
        rng = np.random.default_rng(draw_seed(self.random_state))
        if isinstance(self.cv, numbers.Integral) and task.times is not None:
            periods = np.arange(2.0, int(self.cv) + 2)
            ends = periods / periods[-1]
            splits = rolling_splits(task.sample, task.times, ends, 1 / periods, rng)
        elif isinstance(self.cv, numbers.Integral):
            folds = assign_folds(task.sample, int(self.cv), rng)
            splits = [(folds != fold, folds == fold) for fold in np.unique(folds)]
        else:
            given = check_cv(self.cv).split(X, y, context["clusters"])
            splits = [(np.isin(rows, train), np.isin(rows, held)) for train, held in given]
        scores = np.full((len(rows), len(task.classes)), np.nan)
        with progress_bars(self.verbose) as progress, silenced(), inner_fits():
            # The fit on all rows has said it.
            for done, (train, held) in enumerate(splits, 1):
                if held.any() and len(np.unique(task.targets[train])) > 1:
                    model = fit_copy(estimator, X, y, rows[train], context, quietly=True)
                    scores[held] = probabilities_of(model, take_rows(X, rows[held]), task.classes)
                progress("Folds", done, len(splits))
        if np.isnan(scores).all():
            raise InputError("There are too few rows or clusters to score any out of fold.")
        return scores, np.flatnonzero(~np.isnan(scores[:, 0]))


def unwrapped(model: Any) -> Any:
    """The model inside any post-processors."""
    return unwrapped(model.estimator_) if isinstance(model, PostProcessor) else model
