"""What estimators that wrap a learner share: they read X as the learner does."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from worstoff.data.columns import is_frame, select_columns
from worstoff.data.containers import for_other_libraries
from worstoff.data.features import Encoded, Schema
from worstoff.data.overlap import Fingerprint
from worstoff.models.base import TableEstimator
from worstoff.models.model import Model
from worstoff.models.task import FIT_REQUESTS
from worstoff.storage.archive import Reader, State, Writer, typed
from worstoff.storage.common import read_fingerprint, write_fingerprint
from worstoff.storage.foreign import refuse_disclosure
from worstoff.storage.values import from_json, to_json


class Wrapper(Model):
    __metadata_request__fit: ClassVar = FIT_REQUESTS
    _unsaved_options = ("estimator",)

    n_rows_: int
    columns_: list[Any] | None
    """As the table had them. A learner may rename its own."""
    disclosing_steps_: Sequence[str] = ()
    """Those of another library that hold what only a few people have. `save` refuses them."""
    _fingerprint: Fingerprint | None = None
    """Of the training rows, if the learner is another library's. Ours have it in their schema."""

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

    def write_state(self, writer: Writer) -> State:
        refuse_disclosure(self.disclosing_steps_, writer)
        state = {"rows": self.n_rows_, "columns": to_json(self.columns_, "the columns")}
        state |= write_fingerprint(self._fingerprint, "foreign_rows")
        return state | {"disclosing_steps": self.disclosing_steps_}

    def read_state(self, state: State, reader: Reader) -> None:
        self.n_rows_ = typed(state["rows"], int)
        self._fingerprint = read_fingerprint(state, "foreign_rows")
        self.columns_ = state["columns"] and typed(from_json(state["columns"]), list)
        self.disclosing_steps_ = [typed(each, str) for each in state.get("disclosing_steps", [])]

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
