"""Any of our estimators, to and from the manifest. A game or a calibrated model holds others."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

import worstoff
from worstoff.data.features import Schema
from worstoff.data.labels import read_costs
from worstoff.errors import ModelFileError, listed
from worstoff.models.boosting.classifier import RobustBoostingClassifier
from worstoff.models.boosting.regressor import RobustBoostingRegressor
from worstoff.models.calibration.calibrator import GroupCalibrator
from worstoff.models.calibration.classifier import GroupCalibratedClassifier
from worstoff.models.games.base import Risks
from worstoff.models.games.classifier import GameClassifier
from worstoff.models.games.members import Scoring
from worstoff.models.games.regressor import GameRegressor
from worstoff.models.games.stump import DecisionStump
from worstoff.models.linear.classifier import RobustLinearClassifier
from worstoff.models.linear.regressor import RobustLinearRegressor
from worstoff.storage import boosting, calibration, linear, networks, stump, text
from worstoff.storage.archive import Reader, Writer, require, typed
from worstoff.storage.common import (
    State,
    finite,
    positions,
    read_aim,
    read_proof,
    read_schema,
    write_aim,
    write_proof,
    write_schema,
)
from worstoff.storage.foreign import read_foreign, write_foreign
from worstoff.storage.values import from_json, to_json

# A file chooses its model from these tables, and can name nothing else.
_LEARNERS: dict[str, tuple[Any, Any]] = {
    "RobustBoostingClassifier": (RobustBoostingClassifier, boosting),
    "RobustBoostingRegressor": (RobustBoostingRegressor, boosting),
    "RobustLinearClassifier": (RobustLinearClassifier, linear),
    "RobustLinearRegressor": (RobustLinearRegressor, linear),
    "DecisionStump": (DecisionStump, stump),
}
_WRAPPERS = {
    kind.__name__: kind for kind in (GameClassifier, GameRegressor, GroupCalibratedClassifier)
}


def write_model(model: Any, writer: Writer) -> State:
    """Its `model`, `options` and `state`."""
    if _is_learner(model):
        saved = _write_learner(model, writer)
        return saved | {"state": write_schema(model.schema_) | saved["state"]}
    name = type(model).__name__
    if name == "DomainGame":
        raise ModelFileError("A DomainGame holds its training rows. Save its current_model().")
    if type(model) is Pipeline and len(model) == 2 and text.is_embedder(model[0]):
        state: State = {"steps": list(model.named_steps), "embedder": text.write_embedder(model[0])}
        return {"model": name, "state": state | {"inner": write_model(model[1], writer)}}
    if type(model) is GroupCalibrator:
        return {"model": name, "state": calibration.write_state(model, writer)}
    if type(model) is not _WRAPPERS.get(name):
        kinds = listed([*_LEARNERS, *networks.NAMES, *_WRAPPERS, "GroupCalibrator"], most=20)
        raise ModelFileError(
            f"A {name} cannot be saved. A model file holds {kinds}, alone or in a pipeline after a "
            f"TextEmbedder."
        )
    write = _write_calibrated if type(model) is GroupCalibratedClassifier else _write_game
    state = {"rows": model.n_rows_, "columns": to_json(model.columns_, "the columns")}
    return {"model": name, "options": _options(model), "state": state | write(model, writer)}


def read_model(saved: State, reader: Reader) -> Any:
    name, state = saved["model"], saved["state"]
    if name == "Pipeline":
        require(state["inner"]["model"] != name, "it holds itself")
        steps = text.read_embedder(state["embedder"]), read_model(state["inner"], reader)
        return Pipeline(
            [(typed(key, str), step) for key, step in zip(state["steps"], steps, strict=True)]
        )
    if name in _LEARNERS or name in networks.NAMES:
        return _read_learner(saved, read_schema(state), reader)
    if name == "GroupCalibrator":
        calibration.read_state(model := GroupCalibrator(), state, reader)
        return model
    model = _WRAPPERS[name](**from_json(saved["options"]))
    model.n_rows_ = typed(state["rows"], int)
    model.columns_ = state["columns"] and typed(from_json(state["columns"]), list)
    read = _read_calibrated if type(model) is GroupCalibratedClassifier else _read_game
    read(model, state, reader)
    return model


def _options(wrapper: Any) -> Any:
    """Its estimator is saved with its state."""
    return to_json(wrapper.get_params(deep=False) | {"estimator": None}, "the options")


def _write_calibrated(model: Any, writer: Writer) -> State:
    state: State = {"calibrator": calibration.write_state(model.calibrator_, writer)}
    inner = model.estimator_
    if _is_learner(inner) or type(inner) is GameClassifier:
        return state | {"inner": write_model(inner, writer), "is_default": model.estimator is None}
    return state | {"foreign": write_foreign([model.estimator, inner], model.n_rows_, writer)}


def _read_calibrated(model: Any, state: State, reader: Reader) -> None:
    calibration.read_state(calibrator := GroupCalibrator(), state["calibrator"], reader)
    model.calibrator_, model.classes_ = calibrator, calibrator.classes_
    if "foreign" in state:
        model.estimator, model.estimator_ = read_foreign(state["foreign"], reader)
    else:
        require(
            state["inner"]["model"] not in ("GroupCalibratedClassifier", "Pipeline"),
            "it holds itself",
        )
        model.estimator_ = read_model(state["inner"], reader)
        model.estimator = None if state["is_default"] else clone(model.estimator_)
    require(set(model.estimator_.classes_) <= set(model.classes_), "the classes disagree")


def _is_learner(model: Any) -> bool:
    name = type(model).__name__
    return (name in _LEARNERS or name in networks.NAMES) and type(model) is _learner(name)[0]


def _learner(name: str) -> tuple[Any, Any]:
    """Its class and its codec. Only a network loads torch."""
    return (getattr(worstoff.torch, name), networks) if name in networks.NAMES else _LEARNERS[name]


def _write_learner(model: Any, writer: Writer) -> State:
    name, options = type(model).__name__, model.get_params(deep=False)
    options = {name: value for name, value in options.items() if name not in networks.CODE}
    saved = {"model": name, "options": to_json(options, "the options")}
    if hasattr(model, "schema_"):
        saved["state"] = write_aim(model) | _learner(name)[1].write_state(model, writer)
    return saved


def _read_learner(saved: State, schema: Schema | None, reader: Reader) -> Any:
    """Unfitted if there is no schema."""
    kind, codec = _learner(saved["model"])
    model = kind(**from_json(saved["options"]))
    if schema is not None:
        model.schema_ = schema
        read_aim(model, saved["state"])
        codec.read_state(model, saved["state"], reader)
    return model


def _write_game(game: Any, writer: Writer) -> State:
    """The plain member comes first, whether or not it has a share."""
    plain = game.plain_estimator_
    members = [plain, *(each for each in game.estimators_ if each is not plain)]
    state = write_aim(game) | write_proof(game, writer)
    state |= {
        "mixed": list(range(len(members) - len(game.estimators_), len(members))),
        "mixture": writer.add_array(game.mixture_),
        "risks": list(game.risks_),
        "history": game.history_,
        "group_weights": to_json(game.group_weights_, "the groups"),
    }
    if not _is_learner(plain):
        return state | {"foreign": write_foreign([game.estimator, *members], game.n_rows_, writer)}
    learner = None if game.estimator is None else _write_learner(clone(game.estimator), writer)
    own = {"learner": learner, "members": [_write_learner(each, writer) for each in members]}
    return write_schema(game.schema_) | state | own


def _read_game(game: Any, state: State, reader: Reader) -> None:
    read_aim(game, state)
    read_proof(game, state, reader)
    if "foreign" in state:
        game.estimator, *members = read_foreign(state["foreign"], reader)
    else:
        schema = read_schema(state)
        members = [_read_learner(each, schema, reader) for each in state["members"]]
        game.estimator = state["learner"] and _read_learner(state["learner"], None, reader)
        if hasattr(game.estimator, "module"):
            game.estimator.module = members[0].module
    classes = game.classes_.tolist() if is_classifier(game) else None
    for member in members:
        require(is_classifier(member) == is_classifier(game), "a member is of the wrong kind")
        positions(np.asarray(getattr(member, "classes_", [])).tolist(), len(classes or ()))
    if classes and not hasattr(members[0], "predict_proba"):
        require(game.calibration_ and game.loss_ == "error", "it has no way to probabilities")
    game.plain_estimator_ = members[0]
    game.estimators_ = [members[index] for index in positions(state["mixed"], len(members))]
    game.mixture_ = reader.array(state["mixture"], (len(game.estimators_),))
    require((game.mixture_ > 0).all() and abs(game.mixture_.sum() - 1) < 1e-6, "odd shares")
    game.risks_ = Risks(*map(finite, state["risks"]))
    game.history_ = [typed(each, dict) for each in state["history"]]
    game.group_weights_ = {
        key: (finite(weight), finite(share))
        for key, (weight, share) in from_json(state["group_weights"]).items()
    }
    costs = None if game.costs is None else read_costs(game.costs, classes or ())
    game.scoring_ = Scoring(game.loss_, classes and len(classes), costs)
