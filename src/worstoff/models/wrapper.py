"""What estimators that wrap a learner share: they read X as the learner does."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from worstoff.data.columns import is_frame, select_columns
from worstoff.data.containers import for_other_libraries
from worstoff.data.features import Encoded, Schema
from worstoff.models.base import TableEstimator


class Wrapper(BaseEstimator):
    __metadata_request__fit: ClassVar = {"sensitive_features": True, "clusters": True}

    columns_: list[Any] | None
    """As the table had them. A learner may rename its own."""
    disclosing_steps_: list[str]
    """Those of another library that hold what only a few people have. `save` refuses them."""

    def _any_member(self) -> Any:
        raise NotImplementedError

    @property
    def schema_(self) -> Schema:
        return self._any_member().schema_

    @property
    def n_features_in_(self) -> int:
        return self._any_member().n_features_in_

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        if self.columns_ is None:
            raise AttributeError("The model was fitted on an array, which has no column names.")
        return np.array(self.columns_, dtype=object)

    @feature_names_in_.setter
    def feature_names_in_(self, names: Any) -> None:
        """SHAP clears them in its own copy of a model."""
        self.columns_ = None if names is None else list(names)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.estimator is None or hasattr(self.estimator, "__sklearn_tags__"):
            learner = TableEstimator() if self.estimator is None else self.estimator
            tags.input_tags = get_tags(learner).input_tags
        return tags

    def _read(self, X: Any) -> Any:
        check_is_fitted(self)
        if isinstance(self._any_member(), TableEstimator):
            return Encoded(self.schema_, self.schema_.encode(X, type(self).__name__))
        if is_frame(X) and self.columns_ is not None:
            return select_columns(X, self.columns_)
        return for_other_libraries(X)
