"""The groups that a model was fitted on, to be found again in new rows."""

import re
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from worstoff.arrays import Flags, Ints
from worstoff.data.columns import factorize
from worstoff.data.features import Feature, category_text
from worstoff.data.partition import Partition, group_columns, renumber
from worstoff.errors import InputError, listed


@dataclass(frozen=True)
class KnownGroups:
    """Each column's values. With several columns, `crossed` has a row for each combination seen.

    Values are matched as text, so 1, 1.0 and "1" are one group.
    """

    columns: tuple[Feature, ...]
    crossed: Ints

    @classmethod
    def of(cls, groups: Partition | None) -> tuple["KnownGroups", list[Partition]]:
        """Also gives the rows divided by each column, and then by all at once."""
        if groups is None:
            return cls((), np.zeros((0, 0), np.intp)), []
        columns, divisions, positions = [], [], []
        for at, name in enumerate(groups.names):
            texts = [category_text(key[at]) for key in groups.keys]
            position = {text: index for index, text in enumerate(dict.fromkeys(texts))}
            columns.append(Feature(name, "category", tuple(position)))
            positions.append(np.array([position[text] for text in texts], dtype=np.intp))
            divisions.append(
                Partition(positions[-1][groups.codes], [(each,) for each in position], (name,))
            )
        crossed = np.column_stack(positions)
        # If one column settles the others, the combinations are just its groups again.
        if len(groups) == max(map(len, divisions)):
            return cls(tuple(columns), crossed[:0]), divisions
        return cls(tuple(columns), crossed), [*divisions, groups]

    @classmethod
    def listing(cls, groups: Partition | None) -> "KnownGroups":
        """With a row of `crossed` for every group, so that the last division is `groups` itself."""
        known, divisions = cls.of(groups)
        if groups is None:
            return known
        rows = groups.representatives()
        crossed = [each.codes[rows] for each in divisions[: len(groups.names)]]
        return cls(known.columns, np.column_stack(crossed))

    def only(self, kept: list[Flags]) -> "KnownGroups":
        """`kept` flags the groups of each division. A combination's values must be kept too."""
        columns = tuple(
            replace(each, categories=tuple(compress(each.categories, own)))
            for each, own in zip(self.columns, kept, strict=False)
        )
        crossed = self.crossed[kept[-1]] if len(self.crossed) else self.crossed
        for at, own in enumerate(kept[: len(columns)]):
            crossed[:, at] = (np.cumsum(own) - 1)[crossed[:, at]]
        return KnownGroups(columns, crossed)

    def only_listed(self, kept: Flags) -> "KnownGroups":
        """Some groups of a listing, and no value that they do not have."""
        used = [
            np.bincount(own, minlength=size) > 0
            for own, size in zip(self.crossed[kept].T, self.sizes, strict=False)
        ]
        return self.only([*used, kept])

    @property
    def sizes(self) -> list[int]:
        """The number of groups in each division."""
        return [len(each.categories) for each in self.columns] + [len(self.crossed)] * bool(
            len(self.crossed)
        )

    def codes(self, sensitive_features: Any, n_rows: int) -> list[Ints]:
        """Each row's group in each division, or -1 if that is new."""
        if sensitive_features is None or not self.columns:
            return [np.full(n_rows, -1) for _ in self.sizes]
        given = self._matched(group_columns(sensitive_features, "sensitive_features"))
        codes: list[Ints] = [
            np.nan_to_num(each.encode(column, rows_to_expect_a_match=1), nan=-1).astype(np.intp)
            for each, column in zip(self.columns, given, strict=True)
        ]
        if len(codes[0]) != n_rows:
            raise InputError(
                f"sensitive_features has {len(codes[0]):,} rows, but needs {n_rows:,}."
            )
        if not len(self.crossed):
            return codes
        joint: Ints = np.zeros(len(self.crossed) + n_rows, dtype=np.intp)
        for known, own, size in zip(self.crossed.T, codes, self.sizes, strict=False):
            joint = renumber(
                joint * (size + 1) + np.append(known, own) + 1, (joint.max() + 1) * (size + 1)
            )[0]
        position = np.full(joint.max() + 1, -1)
        position[joint[: len(self.crossed)]] = np.arange(len(self.crossed))
        return [*codes, position[joint[len(self.crossed) :]]]

    def including(self, sensitive_features: Any) -> "KnownGroups":
        """A listing, with any new groups added at its end."""
        given = self._matched(group_columns(sensitive_features, "sensitive_features"))
        columns, positions = [], []
        for known, column in zip(self.columns, given, strict=True):
            codes, levels = factorize(column, f"Column {known.name!r} of sensitive_features")
            is_new = np.isnan(known.encode_categories(slice(None), levels))
            new = dict.fromkeys(map(category_text, compress(levels, is_new)))
            columns.append(replace(known, categories=(*known.categories, *new)))
            positions.append(columns[-1].encode_categories(codes, levels).astype(np.intp))
        rows = np.vstack([self.crossed, np.column_stack(positions)])
        firsts = np.unique(rows, axis=0, return_index=True)[1]
        return KnownGroups(tuple(columns), rows[np.union1d(firsts, np.arange(len(self.crossed)))])

    def _matched(self, given: dict[str, Any]) -> list[Any]:
        """By name, or by position where either side has no names of its own."""
        names = [each.name for each in self.columns]
        if set(names) <= set(given):
            return [given[name] for name in names]
        is_unnamed = any(
            all(re.fullmatch(r"group( \d+)?", name) for name in each) for each in (names, given)
        )
        if len(given) != len(names) or not is_unnamed:
            raise InputError(
                f"sensitive_features needs the columns {listed(names)}, but has {listed(given)}."
            )
        return list(given.values())
