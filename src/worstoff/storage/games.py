"""The fitted state of a game, to and from the manifest."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from worstoff.data.labels import read_costs
from worstoff.data.scalars import can_be_saved
from worstoff.models.games.base import Risks
from worstoff.models.games.members import Scoring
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
from worstoff.storage.learners import is_learner, read_learner, write_learner
from worstoff.storage.values import from_json, to_json


def write_state(game: Any, writer: Writer) -> State:
    """The plain member comes first, whether or not it has a share."""
    plain = game.plain_estimator_
    members = [plain, *(each for each in game.estimators_ if each is not plain)]
    weights = {
        key if can_be_saved(key) else str(key): each for key, each in game.group_weights_.items()
    }
    state = write_aim(game) | write_proof(game, writer)
    state |= {
        "mixed": list(range(len(members) - len(game.estimators_), len(members))),
        "mixture": writer.add_array(game.mixture_),
        "risks": list(game.risks_),
        "history": game.history_,
        "group_weights": to_json(weights, "the groups"),
    }
    if not is_learner(plain):
        return state | {"foreign": write_foreign([game.estimator, *members], game.n_rows_, writer)}
    learner = None if game.estimator is None else write_learner(clone(game.estimator), writer)
    own = {"learner": learner, "members": [write_learner(each, writer) for each in members]}
    return write_schema(game.schema_) | state | own


def read_state(game: Any, state: State, reader: Reader) -> None:
    read_aim(game, state)
    read_proof(game, state, reader)
    if "foreign" in state:
        game.estimator, *members = read_foreign(state["foreign"], reader)
    else:
        schema = read_schema(state)
        members = [read_learner(each, schema, reader) for each in state["members"]]
        game.estimator = state["learner"] and read_learner(state["learner"], None, reader)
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
