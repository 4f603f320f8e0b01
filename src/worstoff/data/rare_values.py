"""Whether something that was learnt from a table repeats what only a few people in it have."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from worstoff.arrays import Floats, Ints
from worstoff.data.columns import is_frame, named_columns
from worstoff.data.containers import as_array
from worstoff.data.people import FEWEST_PEOPLE

MOST_TERMS_SOUGHT = 300
"""Each takes a pass over all the text."""
_MISSING = ["nan", "None", "<NA>", "NaT"]

Values = NDArray[Any]
"""Floats, or texts as objects."""


def numbers_or_texts(values: Any) -> Values:
    array = as_array(values).ravel()
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError):
        return np.array(list(map(str, array)), dtype=object)


def has_rare_values(arrays: list[Values], table: Any, people: Ints) -> bool:
    """`table` is any that an estimator takes. `people` says whose each row is, or -1."""
    texts = [each for each in arrays if each.dtype == object]
    numbers = [each for each in arrays if each.dtype != object]
    pooled = np.unique(np.concatenate([[], *numbers]))

    def is_repeated(column: _Column) -> bool:
        if column.values.dtype == object:
            return any(map(column.has_rare_text, texts))
        rare = column.rare_among(pooled)
        return len(rare) > 0 and any(
            column.is_copied(each, rare[np.isin(rare, each)]) for each in numbers
        )

    return bool(arrays) and any(map(is_repeated, _columns(table, people)))


def _columns(table: Any, people: Ints) -> Iterator["_Column"]:
    columns: Iterable[Any]
    if sparse.issparse(table):
        cells = sparse.coo_array(table)
        columns, people = [cells.data], people[cells.row]
    elif is_frame(table):
        columns = named_columns(table, "X").values()
    else:
        columns = as_array(table).reshape(len(people), -1).T
    return (_Column(numbers_or_texts(each), people) for each in columns)


class _Column:
    def __init__(self, values: Values, people: Ints) -> None:
        self.values, self.people = values, people

    def rare_among(self, numbers: Floats) -> Floats:
        rows = np.flatnonzero(np.isin(self.values, numbers))
        found, codes = np.unique(self.values[rows], return_inverse=True)
        pairs = np.unique(np.column_stack([codes, self.people[rows]]), axis=0)
        return found[np.bincount(pairs[:, 0], pairs[:, 1] >= 0) < FEWEST_PEOPLE]

    def is_copied(self, array: Floats, rare: Floats) -> bool:
        """Whether these `rare` numbers are in the array neither by chance nor as a median.

        So it is if the array lists the column's values, or has an end of its range or many of them.
        """
        if not len(rare):
            return False
        distinct = self._distinct
        if 2 < len(distinct) >= len(array) - 1 and np.isin(distinct, array).mean() > 0.9:
            return True
        # Small round numbers come up anywhere.
        telling = [each for each in rare if abs(each) >= 100 or float(f"{each:.2g}") != each]
        return len(telling) >= FEWEST_PEOPLE or bool(np.isin(distinct[[0, -1]], telling).any())

    def has_rare_text(self, texts: Values) -> bool:
        """As whole cells if most of them are, and otherwise as terms within the cells."""
        texts = texts[~np.isin(texts, _MISSING)]
        cells = [self._by_cell[each] for each in texts if each in self._by_cell]
        if 2 * len(cells) > len(texts):
            return any(map(_are_few, cells))
        terms = [words for words in map(_words, texts) if words]
        # A list of options or of columns may match here and there. A vocabulary does throughout.
        if sum(bool(self._people_with(each)) for each in terms[:20]) < max(
            0.8 * len(terms[:20]), 4
        ):
            return False
        doubtful = (
            words
            for words in terms
            if any(_are_few(self._by_word.get(each, set())) for each in words)
        )
        found = map(self._people_with, islice(doubtful, MOST_TERMS_SOUGHT))
        return any(each and _are_few(each) for each in found)

    def _people_with(self, parts: list[str]) -> set[int]:
        """Just enough of them. A term may be several words, or a piece of one."""
        found: set[int] = set()
        for cell, people in self._folded:
            if all(each in cell for each in parts):
                found |= people
                if not _are_few(found):
                    break
        return found

    @cached_property
    def _distinct(self) -> Floats:
        return np.unique(self.values[np.isfinite(self.values)])

    @cached_property
    def _by_cell(self) -> dict[str, set[int]]:
        found = defaultdict(set)
        for cell, person in zip(self.values, self.people.tolist(), strict=True):
            found[cell].add(person)
        return found

    @cached_property
    def _folded(self) -> list[tuple[str, set[int]]]:
        return [(cell.casefold(), people) for cell, people in self._by_cell.items()]

    @cached_property
    def _by_word(self) -> dict[str, set[int]]:
        found = defaultdict[str, set[int]](set)
        for cell, people in self._by_cell.items():
            for word in _words(cell):
                found[word] |= people
        return found


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def _are_few(people: set[int]) -> bool:
    return len(people) - (-1 in people) < FEWEST_PEOPLE
