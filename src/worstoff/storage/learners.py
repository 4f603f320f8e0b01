"""The estimators that hold no other, to and from the manifest."""

from typing import Any

import worstoff
from worstoff.data.features import Schema
from worstoff.models.boosting.classifier import RobustBoostingClassifier
from worstoff.models.boosting.regressor import RobustBoostingRegressor
from worstoff.models.games.stump import DecisionStump
from worstoff.models.linear.classifier import RobustLinearClassifier
from worstoff.models.linear.regressor import RobustLinearRegressor
from worstoff.storage import boosting, linear, networks, stump
from worstoff.storage.archive import Reader, Writer, require
from worstoff.storage.common import (
    State,
    read_aim,
    write_aim,
)
from worstoff.storage.values import from_json, to_json

# A file chooses its model from these names, and can name nothing else.
_LEARNERS: dict[str, tuple[Any, Any]] = {
    "RobustBoostingClassifier": (RobustBoostingClassifier, boosting),
    "RobustBoostingRegressor": (RobustBoostingRegressor, boosting),
    "RobustLinearClassifier": (RobustLinearClassifier, linear),
    "RobustLinearRegressor": (RobustLinearRegressor, linear),
    "DecisionStump": (DecisionStump, stump),
}
NAMES = (*_LEARNERS, *networks.NAMES)


def is_learner(model: Any) -> bool:
    name = type(model).__name__
    return name in NAMES and type(model) is _class_and_codec(name)[0]


def _class_and_codec(name: str) -> tuple[Any, Any]:
    """Only a network loads torch."""
    return (getattr(worstoff.torch, name), networks) if name in networks.NAMES else _LEARNERS[name]


def write_learner(model: Any, writer: Writer) -> State:
    name, options = type(model).__name__, model.get_params(deep=False)
    options = {key: value for key, value in options.items() if key not in networks.CODE}
    saved = {"model": name, "options": to_json(options, "the options")}
    if hasattr(model, "schema_"):
        saved["state"] = write_aim(model) | _class_and_codec(name)[1].write_state(model, writer)
    if getattr(model, "_baseline", None) is not None:
        saved["baseline"] = write_learner(model._baseline, writer)
    return saved


def read_learner(saved: State, schema: Schema | None, reader: Reader) -> Any:
    """Unfitted if there is no schema."""
    kind, codec = _class_and_codec(saved["model"])
    model = kind(**from_json(saved["options"]))
    if schema is not None:
        model.schema_ = schema
        read_aim(model, saved["state"])
        codec.read_state(model, saved["state"], reader)
    if "baseline" in saved:
        require("baseline" not in saved["baseline"], "it holds itself")
        model._baseline = read_learner(saved["baseline"], schema, reader)
        require(type(model._baseline) is kind, "the baseline is of another kind")
    return model
