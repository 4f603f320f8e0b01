"""Results as tidy data frames: a row for each estimate, and a column for each thing about it."""

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from worstoff.data.frames import result_frame
from worstoff.data.partition import Level

FIGURES = "estimate", "low", "high"


def group_frame(
    names: Sequence[str], keys: list[Any], columns: Mapping[str, Any], backend: str | None
) -> Any:
    """The group columns, with each of `keys` in turn and then over again, before `columns`."""
    if keys and keys[0] and isinstance(keys[0][0], Level):
        names, keys = ["group_column", "group"], [key[0] for key in keys]
    repeats, groups = len(columns["estimate"]) // max(len(keys), 1), dict[str, Any]()
    for at, name in enumerate(names):
        while name in columns or name in groups or name in names[at + 1 :]:
            name = f"group_{name}"
        groups[name] = of_one_type([key[at] for key in keys]) * repeats
    return result_frame(groups | dict(columns), backend)


def columns_of(items: Iterable[Any], *paths: str, **named: str) -> dict[str, Any]:
    """A column for each dotted attribute of the items. Those that are given a name come first."""
    named |= {path.rpartition(".")[2]: path for path in paths}
    return {name: of_one_type([*map(attrgetter(path), items)]) for name, path in named.items()}


def of_one_type(values: list[Any]) -> list[Any]:
    """Values of several types, and tuples, become text. None stays missing."""
    types = set(map(type, values)) - {type(None)}
    # Beside a missing value pandas makes integers floats, which would merge long identifiers.
    is_long = None in values and any(type(each) is int and abs(each) > 2**53 for each in values)
    if (len(types) > 1 and types != {int, float}) or types & {tuple, Level} or is_long:
        return [
            None if each is None else str(tuple(each) if type(each) is Level else each)
            for each in values
        ]
    return values
