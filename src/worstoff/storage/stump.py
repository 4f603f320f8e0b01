"""The fitted state of a decision stump, to and from the manifest."""

from typing import Any

import numpy as np

from worstoff.storage.archive import Reader, Writer, typed
from worstoff.storage.common import State, finite, positions


def write_state(model: Any, writer: Writer) -> State:
    return {
        "feature": model.feature_,
        "threshold": model.threshold_,
        "left_categories": model.left_categories_.tolist(),
        "missing_goes_left": model.missing_goes_left_,
        "leaves": model.leaves_.tolist(),
    }


def read_state(model: Any, state: State, reader: Reader) -> None:
    (model.feature_,) = positions([state["feature"]], model.n_features_in_)
    n_categories = len(model.schema_.features[model.feature_].categories)
    model.left_categories_ = np.array(positions(state["left_categories"], n_categories), np.intp)
    model.threshold_ = finite(state["threshold"])
    model.missing_goes_left_ = typed(state["missing_goes_left"], bool)
    model.leaves_ = np.array(positions(state["leaves"], len(model.classes_))).reshape(2)
