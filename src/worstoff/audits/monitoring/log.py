"""A log of decisions, as checked arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from worstoff.arrays import Flags, Floats, Ints
from worstoff.audits.missing_outcomes import coverage_of
from worstoff.data.outcomes import Outcomes
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample

BASELINE_ROWS = 100


@dataclass(frozen=True)
class Log:
    """`outcomes.actual` means something only in the rows that are `known`.

    `favorable` is that decision's position among `classes`, which a regression lacks. The
    user may have stated how many of the first periods are the baseline.
    """

    sample: Sample
    periods: Partition
    outcomes: Outcomes
    known: Flags
    classes: list[Any] | None
    favorable: int | None
    stated_baseline: int | None

    @property
    def decision(self) -> int | None:
        """Of two decisions, the one whose rate is watched."""
        return self.outcomes.positive if self.favorable is None else self.favorable

    @cached_property
    def groups(self) -> Partition:
        return self.sample.groups_or_whole

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.periods), len(self.groups)

    @cached_property
    def cells(self) -> Ints:
        """Each row's period and group, as one number."""
        return self.periods.codes * len(self.groups) + self.groups.codes

    def sums(self, values: Any = None) -> Floats:
        """By period and group."""
        sums = np.bincount(self.cells, values, np.prod(self.shape))
        return sums.astype(np.float64, copy=False).reshape(self.shape)

    @cached_property
    def units(self) -> tuple[Ints, Ints]:
        """Each row's unit, which is its cluster within its cell, and each unit's cell."""
        if (clusters := self.sample.clusters) is None:
            return np.arange(len(self.cells)), self.cells
        cells = Partition.unnamed(self.cells, int(np.prod(self.shape)))
        units, their_cells = cells.units_of(clusters)
        return units.codes, their_cells.codes

    def baseline(self, among: Flags | None = None) -> int:
        """How many periods the bins come from: enough to hold a few rows for each.

        So no cut that an alarm names is the value of one row among few.
        """
        rows = np.cumsum(self.periods.counts if among is None else self.periods.take(among).counts)
        return max(int(rows.searchsorted(BASELINE_ROWS)) + 1, self.stated_baseline or 1)

    @cached_property
    def due(self) -> Flags:
        """The rows that should have an outcome, to go by the others.

        None is due in a period that has none yet, or for a decision that has never had one.
        """
        period = self.periods.codes
        is_due = self.has_outcomes[period]
        if self.classes is None:
            return is_due
        firsts = np.full(len(self.classes), len(self.periods))
        np.minimum.at(firsts, self.outcomes.predicted[self.known], period[self.known])
        return is_due & (period >= firsts[self.outcomes.predicted])

    @cached_property
    def has_outcomes(self) -> Flags:
        """By period."""
        return self.periods.take(self.known).counts > 0

    @cached_property
    def is_selected(self) -> Flags:
        """By period: whether the decisions picked which rows have an outcome, as approvals do."""
        return np.array([*map(_is_selected, *self._by_decision)]) & self.has_outcomes

    @cached_property
    def lacks_a_decision(self) -> Flags:
        """By period: whether one of the decisions that were made has no outcome at all."""
        rows, known = (each.sum(axis=1) for each in self._by_decision)
        return ((rows > 0) & (known == 0)).any(axis=1)

    @cached_property
    def is_all_selected(self) -> bool:
        """The same for all the periods that have outcomes, taken together."""
        totals = (each[self.has_outcomes].sum(axis=0) for each in self._by_decision)
        return bool(self.is_selected.any()) and _is_selected(*totals)

    @property
    def by_decision_in_all(self) -> list[Floats]:
        """The rows, and those with an outcome, of the periods that have any."""
        return [each[self.has_outcomes].sum(axis=(0, 1)) for each in self._by_decision]

    @cached_property
    def _by_decision(self) -> list[Any]:
        """Rows, and those with an outcome: by period, by group, and by decision, ours last."""
        shape = len(self.periods), len(self.groups), 2
        places = (
            self.periods.codes,
            self.groups.codes,
            1 * (self.outcomes.predicted == self.decision),
        )
        cells = np.ravel_multi_index(places, shape)
        return [
            np.bincount(cells, each, np.prod(shape)).reshape(shape) for each in (None, self.known)
        ]

    @cached_property
    def is_plain(self) -> bool:
        return self.sample.clusters is None and not np.ptp(self.sample.mass)

    def rows_of(self, group: int, first: int, last: int) -> Ints:
        """A group's rows, from one period to another."""
        order, starts = self._by_group_and_period
        at = group * len(self.periods)
        return order[starts[at + first] : starts[at + last + 1]]

    def rows_in(self, period: int) -> Ints:
        return self._by_period[period]

    @cached_property
    def _by_period(self) -> list[Ints]:
        order = np.argsort(self.periods.codes, kind="stable")
        return np.split(order, np.cumsum(self.periods.counts)[:-1])

    @cached_property
    def _by_group_and_period(self) -> tuple[Ints, Ints]:
        order = np.argsort(self.groups.codes * len(self.periods) + self.periods.codes)
        return order, np.append(0, np.cumsum(self.sums().T)).astype(np.intp)


def _is_selected(rows: Floats, known: Floats) -> bool:
    return bool(known.any()) and coverage_of(rows, known) == "selected"
