"""Where in X a model finds its groups, to and from the manifest."""

from dataclasses import asdict
from typing import Any

from worstoff.data.group_columns import GroupColumns
from worstoff.storage.archive import require, typed
from worstoff.storage.common import State, positions


def write_group_columns(model: Any) -> State:
    return {"groups_in_X": model.group_columns_ and asdict(model.group_columns_)}


def read_group_columns(model: Any, state: State) -> None:
    model.group_columns_ = None
    if saved := state.get("groups_in_X"):
        places = positions(saved["positions"], typed(saved["width"], int))
        names = [typed(each, str) for each in typed(saved["names"], list)]
        require(places and len(names) in (0, len(places)), "the group columns are odd")
        model.group_columns_ = GroupColumns(tuple(places), tuple(names), saved["width"])
