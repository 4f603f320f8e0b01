"""The fitted state of a calibrator, to and from the manifest."""

from dataclasses import asdict
from typing import Any

import numpy as np

from worstoff.data.known_groups import KnownGroups
from worstoff.models.calibration.adjustment import N_TERMS, Adjustment
from worstoff.storage.archive import Reader, Writer, require, typed
from worstoff.storage.common import State, read_classes, read_feature
from worstoff.storage.values import to_json


def write_state(calibrator: Any, writer: Writer) -> State:
    groups = calibrator.groups_
    return {
        "classes": to_json(calibrator.classes_, "the labels"),
        "group_columns": [asdict(each) for each in groups.columns],
        "crossed": [len(groups.crossed), writer.add_array(groups.crossed)],
        "adjustments": [
            [
                writer.add_array(array)
                for array in (each.limits, each.basis, each.shared, *each.effects)
            ]
            for each in calibrator.adjustments_
        ],
    }


def read_state(calibrator: Any, state: State, reader: Reader) -> None:
    calibrator.classes_ = read_classes(state)
    columns = tuple(map(read_feature, typed(state["group_columns"], list)))
    crossed = reader.array(state["crossed"][1], (typed(state["crossed"][0], int), len(columns)))
    require(
        ((crossed >= 0) & (crossed < [len(each.categories) for each in columns])).all(),
        "odd groups",
    )
    calibrator.groups_ = groups = KnownGroups(columns, crossed.astype(np.intp))
    shapes = [(2,), (N_TERMS, N_TERMS), (N_TERMS,), *((size, N_TERMS) for size in groups.sizes)]
    calibrator.adjustments_ = []
    for names in state["adjustments"]:
        limits, basis, shared, *effects = (
            reader.array(*each) for each in zip(names, shapes, strict=True)
        )
        calibrator.adjustments_.append(Adjustment(limits, basis, shared, effects))
    n_classes = len(calibrator.classes_)
    require(
        len(calibrator.adjustments_) == (1 if n_classes == 2 else n_classes), "a class is missing"
    )
