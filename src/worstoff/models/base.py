"""What every estimator that reads tables has in common."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from worstoff.arrays import Floats, is_every_row
from worstoff.communicator import ALONE, Communicator
from worstoff.data.features import Encoded, Schema, read_features
from worstoff.data.labels import accuracy
from worstoff.data.people import FEWEST_PEOPLE, without_rare_categories
from worstoff.errors import InputError
from worstoff.models.fingerprints import with_fingerprint
from worstoff.models.model import Model
from worstoff.models.rescaling import Rescaling
from worstoff.models.task import Task
from worstoff.objectives.losses import Targets, decisions, probabilities
from worstoff.report.model import Summary, later_plot

_ONE_SCORE = (
    "Its decisions are a threshold on one score. Its probabilities rise with that score and are "
    "calibrated for the training population, so the predicted label need not be the likeliest one."
)
_TWO_SCORES = (
    "Two scores",
    "This file is of format 1, and its probabilities may come from a different model than its "
    "decisions. A threshold on the probability would then lose their protection. Fit it again.",
)


class TableEstimator(Model):
    """It takes numbers, text and dates with missing values, or a table that is already read."""

    _losses: ClassVar[tuple[str, ...]]
    _takes_sparse: ClassVar[bool] = True
    _is_learner = True
    schema_: Schema

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.features)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        if not self.schema_.named:
            raise AttributeError("The model was fitted on an array, which has no column names.")
        return np.array(self.schema_.names, dtype=object)

    @feature_names_in_.setter
    def feature_names_in_(self, names: None) -> None:
        """SHAP clears them in its own copy of a model, which then takes columns by position."""
        if names is not None:
            raise AttributeError("The names come from fit, and can only be cleared.")
        self.schema_ = replace(self.schema_, named=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.input_tags.sparse = self._takes_sparse
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "schema_")

    def summary(self) -> Summary:
        if (shares := getattr(self, "feature_importances_", None)) is None:
            return super().summary()
        importances = dict(zip(self.schema_.names, shares, strict=True))
        plot = later_plot("importance_plot", importances)
        plots = {"The features that its decisions rely on most.": plot} if np.any(shares) else {}
        return super().summary().plus(plots=plots, importances=importances)

    def read_table(self, X: Any) -> Encoded:
        """Encode training rows, once for any number of fits."""
        return self._read_share(X, ALONE)

    def _read_share(self, X: Any, comm: Communicator) -> Encoded:
        return self._checked(read_features(X, self._min_category_rows(), comm))

    def _training_rows(self, X: Any, table: Encoded, task: Task) -> Encoded:
        """The task's rows of `table`, which was read from X, with their fingerprint.

        A category needs enough people, not only rows. If X was read already, its codes must stay.
        """
        table = table.take(task.kept)
        if isinstance(X, Encoded):
            return table
        if task.sample.clusters is not None or not is_every_row(task.kept):
            table = without_rare_categories(table, task.sample, self._min_category_rows())
        return with_fingerprint(table, task)

    def refitter(self, table: Encoded, targets: Targets, mass: Floats) -> Callable[..., Any]:
        """A function that fits a new copy to row weights. A subclass may prepare the rows once."""
        return partial(self._refit, table, targets)

    def _refit(self, table: Encoded, targets: Targets, weights: Floats, **options: Any) -> Any:
        return clone(self).set_params(**options).fit(table, targets, weights)

    def _min_category_rows(self) -> int:
        return FEWEST_PEOPLE

    def _encode(self, X: Any) -> Any:
        check_is_fitted(self)
        matrix = self.schema_.encode(X, type(self).__name__)
        return self._checked(Encoded(self.schema_, matrix)).matrix

    def _checked(self, table: Encoded) -> Encoded:
        if not (self._takes_sparse or isinstance(table.matrix, np.ndarray)):
            raise InputError("X is sparse, which this model does not support. Pass X.toarray().")
        return table


class Classifier(ClassifierMixin, Model):
    predict: Callable[..., NDArray[Any]]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that `predict` gets right."""
        return accuracy(y, self.predict(X), sample_weight)


class ScoringClassifier(Classifier):
    """Decisions and probabilities rest on one score, so a cut-off on either is one on it."""

    classes_: NDArray[Any]
    _scores: Callable[..., Floats]
    calibration_: Rescaling | None = None
    """What turns the score into log odds, if it is not those already."""
    probability_model_: Any = None
    """Only a model file of format 1 may take its probabilities from a second model."""

    def decision_function(self, X: Any) -> Floats:
        """The model's one score. For two classes, above 0 decides for `classes_[1]`.

        Beyond two there is a column for each class, and the highest decides.
        """
        return self._scores(X)

    def predict(self, X: Any) -> NDArray[Any]:
        """The class decided for each row."""
        decided = decisions(self._scores(X))
        return self.classes_[decided]

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, in the order of `classes_`. It rises with the score."""
        return self._outputs(X).probabilities

    def summary(self) -> Summary:
        summary = super().summary()
        if not self._has_one_score:
            return summary.plus(findings=[_TWO_SCORES])
        return replace(summary, cutoff_note=_ONE_SCORE) if self.calibration_ else summary

    @property
    def _has_one_score(self) -> bool:
        return self.probability_model_ is None

    def _outputs(self, X: Any) -> "Outputs":
        """`predict`, `predict_proba` and `decision_function` at once, for the price of one."""
        scores = self._scores(X)
        if self.probability_model_ is not None:
            odds = self.probability_model_.predict_proba(X)
        else:
            odds = probabilities(self.calibration_(scores) if self.calibration_ else scores)
        return Outputs(self.classes_[decisions(scores)], odds, scores)


class Outputs(NamedTuple):
    """A regressor has only predictions."""

    predictions: NDArray[Any]
    probabilities: Any = None
    scores: Any = None


class WithBaseline:
    """An estimator that trains a plain rival beside itself."""

    _baseline: Any = None

    @property
    def baseline_(self) -> Any:
        """The plain model, at its best threshold if the fit was about error rates."""
        check_is_fitted(self)
        return self if self._baseline is None and self._is_plain else self._baseline

    @property
    def _is_plain(self) -> bool:
        raise NotImplementedError


def with_parameters(text: str) -> Callable[[Any], Any]:
    """Put the options that a classifier and a regressor share into each one's docstring."""

    def fill(cls: Any) -> Any:
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("{parameters}", text)
        return cls

    return fill
