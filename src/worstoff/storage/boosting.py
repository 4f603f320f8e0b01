"""The fitted state of a robust boosting model, to and from the manifest."""

from dataclasses import asdict
from typing import Any

from sklearn.base import is_classifier

from worstoff.models.boosting.forest import Forest
from worstoff.models.selection import Selection
from worstoff.storage.archive import Reader, Writer, require, typed
from worstoff.storage.common import State, finite, score_shape
from worstoff.storage.lightgbm_text import checked_text


def write_state(model: Any, writer: Writer) -> State:
    state = {"selection": asdict(model.selection_), "forest": _write_forest(model.forest_, writer)}
    if is_classifier(model) and model.probability_forest_ is not model.forest_:
        state["probability_forest"] = _write_forest(model.probability_forest_, writer)
    return state


def read_state(model: Any, state: State, reader: Reader) -> None:
    model.selection_ = Selection(**state["selection"])
    require(model.selection_.kept in ("plain", "robust"), "the kept model is unknown")
    typed(model.selection_.reason, str)
    layout = model.n_features_in_, score_shape(model)
    model.forest_ = _read_forest(state["forest"], reader, *layout)
    if is_classifier(model):
        own = state.get("probability_forest")
        model.probability_forest_ = _read_forest(own, reader, *layout) if own else model.forest_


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

    offset, scale = reader.array(saved["offset"], shape), finite(saved["scale"])
    texts = [checked_text(reader.text(name), n_features, offset.size) for name in saved["boosters"]]
    require(texts, "a forest has no trees")
    return Forest(tuple(Booster(model_str=text) for text in texts), offset, scale)
