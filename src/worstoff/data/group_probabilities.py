"""Groups that are known only as probabilities, as when race is inferred from surname and place."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from worstoff.arrays import Flags, Floats, Ints
from worstoff.data.columns import as_numbers, group_columns, look, rows_error
from worstoff.data.partition import Partition, is_unknown
from worstoff.errors import InputError, listed, option, phrased

ROUNDING = 0.02
"""How far a row's sum may be from 1, since probabilities are often rounded when saved."""
NOT_KNOWN = -1


@dataclass(frozen=True)
class GroupProbabilities:
    """`matrix` has a column for each of `names`. A row sums to 1, or is 0 if it has none.

    `known` is the column of each row's true group, or `NOT_KNOWN`.
    """

    matrix: Floats
    names: tuple[str, ...]
    known: Ints | None = None

    def take(self, rows: Ints | Flags | slice) -> "GroupProbabilities":
        known = None if self.known is None else self.known[rows]
        return replace(self, matrix=self.matrix[rows], known=known)

    @property
    def short_names(self) -> list[str]:
        """Without the words that all of them have, as "white" for p_white."""
        words = [re.split(r"[_ .]", name) for name in self.names]
        shared = set(words[0]).intersection(*words)
        return [" ".join(word for word in each if word not in shared) for each in words]

    def position(self, value: Any) -> int | None:
        """Of the group with this name, or this short one."""
        for names, wanted in (
            (self.names, str(value)),
            (self.short_names, re.sub("[_.]", " ", str(value))),
        ):
            if look(wanted) in (looks := [*map(look, names)]):
                return looks.index(look(wanted))
        return None


def read_group_probabilities(values: Any, known: Partition | None) -> GroupProbabilities:
    """`known` are the true groups, which may be missing in any rows."""
    argument = phrased("group_probabilities", "--group-probabilities")
    if isinstance(values, str) or len(columns := group_columns(values, argument)) < 2:
        raise InputError(f"{argument} needs a column for each group, and so at least two.")
    matrix = np.array(
        [as_numbers(each, f"Column {name!r} of {argument}") for name, each in columns.items()]
    ).T
    has_none = np.isnan(matrix).all(axis=1)
    matrix[has_none] = 0
    totals = matrix.sum(axis=1)
    if len(rows := np.flatnonzero(np.isnan(totals))):
        raise rows_error(f"{argument} has only some of its values", rows)
    if len(rows := np.flatnonzero((matrix < 0).any(axis=1))):
        raise rows_error(f"{argument} has a negative value", rows)
    if len(rows := np.flatnonzero((np.abs(totals - 1) > ROUNDING + 1e-6) & ~has_none)):
        total = totals[rows[0]]
        remedy = "Pass a column for every group, and leave a row empty if it has no probabilities."
        if abs(total / 100 - 1) <= ROUNDING:
            remedy = "Divide percentages by 100."
        raise rows_error(f"{argument} adds up to {total:.4g}, and not to 1,", rows, remedy)
    matrix /= np.where(has_none, 1, totals)[:, None]
    found = GroupProbabilities(matrix, tuple(columns))
    return found if known is None else replace(found, known=_known_columns(found, known))


def _known_columns(probabilities: GroupProbabilities, known: Partition) -> Ints:
    role = (
        f"Beside {option('group_probabilities').rstrip('=')}, "
        f"{phrased('sensitive_features', '--groups')} must be one column with the true values of "
        f"the same groups, where they are known"
    )
    if len(known.names) > 1:
        raise InputError(f"{role}. Audit any other column apart.")
    columns = {
        value: NOT_KNOWN if is_unknown(value) else probabilities.position(value)
        for (value,) in known.keys
    }
    if strays := [value for value, at in columns.items() if at is None]:
        raise InputError(
            f"{role}. It has {listed(strays)}, but the groups are {listed(probabilities.names)}."
        )
    return np.array(list(columns.values()), dtype=np.intp)[known.codes]
