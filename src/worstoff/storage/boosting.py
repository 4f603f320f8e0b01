"""The fitted state of a robust boosting model, to and from the manifest."""

import math
from dataclasses import asdict
from typing import Any, get_args

from sklearn.base import is_classifier

from worstoff.data.features import Feature, Kind, Schema
from worstoff.data.labels import class_array
from worstoff.models.boosting.forest import Forest
from worstoff.models.selection import Selection
from worstoff.sets.base import check_set
from worstoff.storage.archive import Reader, Writer, require, typed
from worstoff.storage.lightgbm_text import checked_text
from worstoff.storage.values import from_json, to_json


def write_state(model: Any, writer: Writer) -> dict[str, Any]:
    state = {
        "named_columns": model.schema_.named,
        "features": [asdict(feature) for feature in model.schema_.features],
        "uncertainty": to_json(model.uncertainty_, "the set"),
        "loss": model.loss_,
        "selection": asdict(model.selection_),
        "rounds": model.n_iter_,
        "forest": _write_forest(model.forest_, writer),
    }
    if is_classifier(model):
        state["classes"] = to_json(model.classes_, "the labels")
        if model.probability_forest_ is not model.forest_:
            state["probability_forest"] = _write_forest(model.probability_forest_, writer)
    return state


def read_state(model: Any, state: dict[str, Any], reader: Reader) -> None:
    features = tuple(_read_feature(feature) for feature in typed(state["features"], list))
    require(0 < len({feature.name for feature in features}) == len(features), "odd column names")
    model.schema_ = Schema(features, typed(state["named_columns"], bool))
    model.uncertainty_ = check_set(from_json(state["uncertainty"]))
    model.loss_, model.n_iter_ = typed(state["loss"], str), typed(state["rounds"], int)
    model.selection_ = Selection(**state["selection"])
    require(model.selection_.kept in ("plain", "robust"), "the kept model is unknown")
    typed(model.selection_.reason, str)

    shape: tuple[int, ...] = ()
    if is_classifier(model):
        classes = typed(from_json(state["classes"]), list)
        require(1 < len(set(classes)) == len(classes), "the classes are not distinct")
        model.classes_ = class_array(classes)
        shape = (len(classes),) if len(classes) > 2 else ()
    model.forest_ = _read_forest(state["forest"], reader, len(features), shape)
    if is_classifier(model):
        own = state.get("probability_forest")
        model.probability_forest_ = (
            _read_forest(own, reader, len(features), shape) if own else model.forest_
        )


def _read_feature(saved: dict[str, Any]) -> Feature:
    require(saved["kind"] in get_args(Kind), "a column is of an unknown kind")
    categories = (None if each is None else typed(each, str) for each in saved["categories"])
    return Feature(typed(saved["name"], str), saved["kind"], tuple(categories))


def _write_forest(forest: Forest, writer: Writer) -> dict[str, Any]:
    texts = [
        checked_text(booster.model_to_string(), booster.num_feature(), forest.offset.size)
        for booster in forest.boosters
    ]
    return {
        "boosters": [writer.add_text(text) for text in texts],
        "offset": writer.add_array(forest.offset),
        "scale": float(forest.scale),
    }


def _read_forest(
    saved: dict[str, Any], reader: Reader, n_features: int, shape: tuple[int, ...]
) -> Forest:
    from lightgbm import Booster

    offset, scale = reader.array(saved["offset"], shape), typed(saved["scale"], float)
    texts = [checked_text(reader.text(name), n_features, offset.size) for name in saved["boosters"]]
    require(texts and math.isfinite(scale), "a forest has no trees or no scale")
    return Forest(tuple(Booster(model_str=text) for text in texts), offset, scale)
