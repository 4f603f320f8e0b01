"""The parts of a fitted state that several kinds of model have."""

import math
from dataclasses import asdict
from typing import Any, get_args

import numpy as np
from sklearn.base import is_classifier

from worstoff.data.design import Design
from worstoff.data.features import Feature, Kind, Schema
from worstoff.data.group_columns import GroupColumns
from worstoff.data.known_groups import KnownGroups
from worstoff.data.labels import class_array
from worstoff.data.overlap import Fingerprint
from worstoff.objectives.objective import WithObjective
from worstoff.sets.base import check_set
from worstoff.storage.archive import Reader, State, Writer, require, typed
from worstoff.storage.values import from_json, to_json


def write_schema(schema: Schema) -> State:
    features = [write_feature(each) for each in schema.features]
    state: State = {"named_columns": schema.named, "features": features}
    state |= {} if schema.n_rows is None else {"rows_read": schema.n_rows}
    state |= write_fingerprint(schema.fingerprint)
    return state | {"row_shape": list(schema.row_shape)} if schema.row_shape else state


def read_schema(state: State) -> Schema:
    features = tuple(read_feature(feature) for feature in typed(state["features"], list))
    require(0 < len({feature.name for feature in features}) == len(features), "odd column names")
    shape = tuple(positions(state.get("row_shape", []), len(features) + 1))
    require(not shape or math.prod(shape) == len(features), "the rows' shape is odd")
    n_rows = _row_count(state.get("rows_read"))
    return Schema(
        features, typed(state["named_columns"], bool), shape, n_rows, read_fingerprint(state)
    )


def write_fingerprint(fingerprint: Fingerprint | None, key: str = "training_rows") -> State:
    return {} if fingerprint is None else {key: asdict(fingerprint)}


def read_fingerprint(state: State, key: str = "training_rows") -> Fingerprint | None:
    if key not in state:
        return None
    known = Fingerprint(**state[key])
    positions([known.limit, known.n_summed, *typed(known.checksums, list)], 2**64)
    positions([abs(each) for each in typed(known.sums, list)], known.n_summed + 1)
    require(_row_count(known.n_rows) and 0 <= finite(known.chance) <= 1, "the fingerprint is odd")
    for flag in known.has_repeats, known.is_encoded, known.is_partial:
        typed(flag, bool)
    return known


def _row_count(n_rows: Any) -> int | None:
    require(n_rows is None or 0 < typed(n_rows, int) < 2**63, "the number of rows is odd")
    return n_rows


def write_feature(feature: Feature) -> State:
    """A share of zero is left out."""
    return {name: value for name, value in asdict(feature).items() if value != 0}


def read_feature(saved: State) -> Feature:
    require(saved["kind"] in get_args(Kind), "a column is of an unknown kind")
    # A number would be taken for a position among them, and index past the end of an array.
    require(saved["kind"] == "category" or not saved["categories"], "a number has categories")
    categories = (
        None if each is None else typed(each, str) for each in typed(saved["categories"], list)
    )
    shares = [typed(saved.get(name, 0.0), float) for name in ("missing", "unseen")]
    require(all(0 <= each <= 1 for each in shares), "a share is out of range")
    return Feature(typed(saved["name"], str), saved["kind"], tuple(categories), *shares)


def write_aim(model: Any) -> State:
    """What it was trained for, for how long, and on which classes."""
    state = {"classes": to_json(model.classes_, "the labels")} if is_classifier(model) else {}
    if isinstance(model, WithObjective):
        state["uncertainty"] = to_json(model.uncertainty_, "the set")
        state |= {"loss": model.loss_, "rounds": model.n_iter_}
    return state


def read_aim(model: Any, state: State) -> None:
    if is_classifier(model):
        model.classes_ = read_classes(state)
    if isinstance(model, WithObjective):
        model.uncertainty_ = check_set(from_json(state["uncertainty"]))
        model.loss_, model.n_iter_ = typed(state["loss"], str), typed(state["rounds"], int)
        require(model.loss_ in model._losses, "the loss is unknown")


def read_classes(state: State) -> Any:
    classes = typed(from_json(state["classes"]), list)
    require(1 < len(set(classes)) == len(classes), "the classes are not distinct")
    return class_array(classes)


def score_shape(model: Any) -> tuple[int, ...]:
    """The shape of one row's scores."""
    return (len(model.classes_),) if is_classifier(model) and len(model.classes_) > 2 else ()


def write_design(design: Design, writer: Writer) -> State:
    state = {"gappy": design.gappy.tolist(), "scarce": list(design.scarce)}
    return state | {"fills": writer.add_array(design.fills)}


def read_design(model: Any, state: State, reader: Reader) -> Design:
    n_features = model.n_features_in_
    gappy = np.array(positions(state["gappy"], n_features), dtype=np.intp)
    scarce = tuple(positions(state.get("scarce", []), n_features))
    return Design(model.schema_, reader.array(state["fills"], (n_features,)), gappy, scarce)


def write_known_groups(groups: KnownGroups, writer: Writer) -> State:
    return {
        "group_columns": [write_feature(each) for each in groups.columns],
        "crossed": [len(groups.crossed), writer.add_array(groups.crossed)],
        "group_rows": groups.n_rows,
        "idle_group_columns": list(groups.idle),
    }


def read_known_groups(state: State, reader: Reader) -> KnownGroups:
    columns = tuple(map(read_feature, typed(state["group_columns"], list)))
    crossed = reader.array(state["crossed"][1], (typed(state["crossed"][0], int), len(columns)))
    sizes = [len(each.categories) for each in columns]
    require(((crossed >= 0) & (crossed < sizes)).all(), "odd groups")
    idle = tuple(positions(state.get("idle_group_columns", []), len(columns)))
    return KnownGroups(columns, crossed.astype(np.intp), _row_count(state.get("group_rows")), idle)


def write_group_columns(model: Any) -> State:
    return {"groups_in_X": model.group_columns_ and asdict(model.group_columns_)}


def read_group_columns(model: Any, state: State) -> None:
    model.group_columns_ = None
    if saved := state.get("groups_in_X"):
        places = positions(saved["positions"], typed(saved["width"], int))
        names = [typed(each, str) for each in typed(saved["names"], list)]
        require(places and len(names) in (0, len(places)), "the group columns are odd")
        model.group_columns_ = GroupColumns(tuple(places), tuple(names), saved["width"])


def finite(value: Any) -> float:
    require(math.isfinite(typed(value, float)), "a number is not finite")
    return value


def positions(values: Any, count: int) -> list[int]:
    require(
        all(0 <= typed(each, int) < count for each in typed(values, list)),
        "a position is out of range",
    )
    return values
