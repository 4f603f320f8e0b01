"""What every estimator that reads tables has in common."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from worstoff.arrays import Floats
from worstoff.data.features import Encoded, Schema, read_features
from worstoff.errors import InputError, check_choice
from worstoff.losses import Targets, decisions
from worstoff.peers import ALONE, Peers

MIN_CATEGORY_ROWS = 5


class TableEstimator(BaseEstimator):
    """It takes numbers, text and dates with missing values, or a table that is already read."""

    _losses: ClassVar[tuple[str, ...]]
    _takes_sparse: ClassVar[bool] = True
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

    def read_table(self, X: Any) -> Encoded:
        """Encode training rows, once for any number of fits."""
        return self._read_share(X, ALONE)

    def _read_share(self, X: Any, peers: Peers) -> Encoded:
        return self._checked(read_features(X, self._min_category_rows(), peers))

    def refitter(self, table: Encoded, targets: Targets, mass: Floats) -> Callable[..., Any]:
        """A function that fits a new copy to row weights. A subclass may prepare the rows once."""
        return partial(self._refit, table, targets)

    def _refit(self, table: Encoded, targets: Targets, weights: Floats, **options: Any) -> Any:
        return clone(self).set_params(**options).fit(table, targets, weights)

    def _min_category_rows(self) -> int:
        return MIN_CATEGORY_ROWS

    def _encode(self, X: Any) -> Any:
        check_is_fitted(self)
        matrix = self.schema_.encode(X, type(self).__name__)
        return self._checked(Encoded(self.schema_, matrix)).matrix

    def _checked(self, table: Encoded) -> Encoded:
        if not (self._takes_sparse or isinstance(table.matrix, np.ndarray)):
            raise InputError("X is sparse, which this model does not support. Pass X.toarray().")
        return table


class ScoringClassifier(ClassifierMixin):
    """It decides for the class with the highest raw score."""

    classes_: NDArray[Any]
    _scores: Callable[..., Floats]

    def predict(self, X: Any) -> NDArray[Any]:
        """The class decided for each row."""
        decided = decisions(self._scores(X))
        return self.classes_[decided]

    def decision_function(self, X: Any) -> Floats:
        """The scores behind `predict`. For two classes, above 0 decides for `classes_[1]`."""
        return self._scores(X)


def choose_loss(loss: str, choices: tuple[str, ...], wants_errors: bool = False) -> str:
    if loss == "auto":
        return "error" if wants_errors and "error" in choices else choices[0]
    check_choice("loss", loss, ["auto", *choices])
    return loss


def with_parameters(text: str) -> Callable[[Any], Any]:
    """Put the options that a classifier and a regressor share into each one's docstring."""

    def fill(cls: Any) -> Any:
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("{parameters}", text)
        return cls

    return fill
