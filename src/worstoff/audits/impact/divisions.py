"""The ways of dividing the rows that get a table each: every column alone, and all together."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from worstoff.arrays import Flags
from worstoff.audits.shards import Shard
from worstoff.data.columns import plain_value, sort_levels
from worstoff.data.partition import Partition, is_unknown
from worstoff.errors import InputError, listed, phrased, suggestion


@dataclass(frozen=True)
class Division:
    """`parts` has a row for each intersectional group, in the table's group that holds it.

    `may_be_reference` marks the groups that fit the reference that the user named, if any.
    """

    parts: Partition
    unknown: Flags
    may_be_reference: Flags | None

    @property
    def unnamed(self) -> Partition:
        """Light enough to travel to the shards."""
        return Partition.unnamed(self.parts.codes, len(self.parts))


def divisions_of(groups: Partition, reference: Any, is_crossed: bool) -> list[Division]:
    wanted = _read_reference(reference, groups)
    several = len(groups.names) > 1
    tables = [_column(groups, at) for at in range(len(groups.names)) if several]
    if is_crossed or not several:
        tables.append(Partition(np.arange(len(groups)), groups.keys, groups.names))
    return [_division(each, wanted) for each in tables]


def _column(groups: Partition, at: int) -> Partition:
    values = [key[at] for key in groups.keys]
    position = {value: code for code, value in enumerate(sort_levels(set(values)))}
    codes = np.array([position[value] for value in values], np.intp)
    return Partition(codes, [(value,) for value in position], (groups.names[at],))


def _division(parts: Partition, wanted: dict[str, Any]) -> Division:
    unknown = np.any(
        [[*map(is_unknown, column)] for column in zip(*parts.keys, strict=True)], axis=0
    )
    named = [(at, wanted[name]) for at, name in enumerate(parts.names) if name in wanted]
    if not named:
        return Division(parts, unknown, None)
    fits = np.array([all(key[at] == value for at, value in named) for key in parts.keys])
    if len(named) > 1 and not fits.any():
        raise InputError(f"No row is in the reference group {tuple(wanted.values())!r}.")
    # With no known group to fit it, the table must still be checked, against its highest rate.
    return Division(parts, unknown, fits if (fits & ~unknown).any() else None)


def _read_reference(reference: Any, groups: Partition) -> dict[str, Any]:
    """By column. It may be a dict already, a value for every column, or a value that one has."""
    if reference is None:
        return {}
    argument = phrased("reference_group", "--reference")
    values = {name: {key[at] for key in groups.keys} for at, name in enumerate(groups.names)}
    if hasattr(reference, "items"):
        wanted = {str(name): plain_value(value) for name, value in reference.items()}
    elif isinstance(reference, tuple | list) and len(reference) == len(values):
        wanted = dict(zip(values, map(plain_value, reference), strict=True))
    elif isinstance(reference, tuple | list | set | np.ndarray):
        raise InputError(f"{argument} needs one value for each of the columns {listed(values)}.")
    else:
        value = plain_value(reference)
        holders = [name for name, own in values.items() if value in own or len(values) == 1]
        if not holders:
            raise absent_reference(value, sort_levels(set().union(*values.values())))
        if len(holders) > 1:
            example = phrased(f"{{{holders[0]!r}: {value!r}}}", f"{holders[0]}={value}")
            raise InputError(f"{value!r} is in {listed(holders)}. Give {argument} as {example}.")
        wanted = {holders[0]: value}
    for name, value in wanted.items():
        if not isinstance(value, Hashable):
            raise InputError(f"{argument} takes one value for {name!r}, and not {value!r}.")
        if name not in values:
            raise InputError(
                f"{argument} names {name!r}, not a group column. {suggestion(name, values)}"
            )
        if is_unknown(value):
            raise InputError(f"The reference group cannot be {value!r}, which is an unknown group.")
        if value not in values[name]:
            raise absent_reference(value, sort_levels(values[name]))
    return wanted


def absent_reference(value: Any, choices: list[Any]) -> InputError:
    known = [each for each in choices if not is_unknown(each)]
    hint = suggestion(value, known) if known else "Every row's group is unknown."
    return InputError(f"No row is in the reference group {value!r}. {hint}")


def rows_in(parts: Partition, shard: Shard) -> Partition:
    """The shard's rows, divided as the intersectional groups are by `parts`."""
    return parts.take(shard.sample.groups_or_whole.codes)
