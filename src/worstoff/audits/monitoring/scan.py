"""The search for changes in one signal, a period at a time.

In each period, a group's last few periods are compared with all its earlier ones. After an alarm
the earlier ones are forgotten, so that a lasting change is reported once.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from worstoff.arrays import Floats, Ints
from worstoff.audits.monitoring.budget import POOLED, AlarmBudget, group_shares, windows_within
from worstoff.audits.monitoring.contrast import Contrast, design_effect
from worstoff.audits.monitoring.signals import RunningTotals, Signal

MOST_TRIES = 3
"""Of a group's tests in one period, how many are checked against weights and clusters."""
SETTLING = 3
"""How many periods must follow an improvement before they are the level to compare with."""
CLEAR = 2.5
"""The standard errors by which a shared change must show without the group that leads it."""


class Shift(NamedTuple):
    """The rate of an event differs between two runs of periods, by position.

    Each of `groups` is compared from its own one of `starts`, and counts by its one of `weights`.
    The window runs from `cut` to `period`.
    """

    period: int
    cut: int
    groups: Ints
    starts: Ints
    weights: Floats
    event: int
    has_risen: bool
    p_value: float

    def sides(self, by_cell: Floats) -> tuple[Floats, Floats]:
        """Each group's sums before the window and in it, from sums by period and group."""
        pairs = zip(self.starts, self.groups, strict=True)
        before = np.array([by_cell[start : self.cut, group].sum(axis=0) for start, group in pairs])
        return before, by_cell[self.cut : self.period + 1, self.groups].sum(axis=0)

    def means(self, totals: Floats, masses: Floats) -> tuple[float, float]:
        """Before the window and in it, for one mix of the groups."""
        pairs = zip(self.sides(totals), self.sides(masses), strict=True)
        before, after = (np.average(top / bottom, weights=self.weights) for top, bottom in pairs)
        return float(before), float(after)


class Scan:
    """Its arrays have an axis for windows, for groups, and for each event's rise and then fall."""

    def __init__(self, signal: Signal, budget: AlarmBudget) -> None:
        self.log, self.signal, self.budget = signal.log, signal, budget
        self.totals = RunningTotals(signal)
        self.has_rows = signal.rows > 0
        self.starts = np.zeros(len(self.log.groups), dtype=np.intp)

    def shifts(self) -> Iterator[Shift]:
        """An improvement resets the level too, but only once a full window has followed it.

        Until then a rise is measured from the old level. The period that chance may have picked for
        the improvement is left out of the new one, or the return to normal would be an alarm.
        """
        next_starts, waited = np.zeros((2, len(self.starts)), dtype=np.intp)
        for period in range(self.signal.first, len(self.log.periods)):
            if not self.has_rows[period].any():
                continue
            waited += self.has_rows[period]
            for shift in self._look(period):
                if shift.has_risen or self.signal.is_two_sided:
                    self.starts[shift.groups] = next_starts[shift.groups] = period
                    yield shift
                else:
                    fresh = shift.groups[(next_starts == self.starts)[shift.groups]]
                    next_starts[fresh], waited[fresh] = period + 1, 0
            self.starts = np.where(waited >= SETTLING, next_starts, self.starts)

    def _look(self, period: int) -> list[Shift]:
        lengths, window_shares = windows_within(period + 1 - self.signal.first)
        cuts = period + 1 - lengths
        contrast = self.totals.contrast(self.starts, cuts, period)
        n_tests = self.signal.events.shape[1] * (1 + self.signal.is_two_sided)
        level = self.budget.of_period(period) * self.signal.share / n_tests
        levels = level * window_shares[:, None, None]
        has_both = contrast.information[..., :1] > 0
        is_tested = has_both & self.has_rows[period, :, None]

        found: list[Shift] = []
        p_values = contrast.p_values()
        # Most looks find nothing even at the whole level, and need no shares.
        if (p_values < levels).any():
            own_levels = levels * (1 - POOLED) * group_shares(contrast, is_tested)
            for group in np.flatnonzero((p_values < own_levels).any(axis=(0, 2))):
                one = np.s_[:, [group]]
                tests = contrast.take(one), own_levels[one], np.array([group])
                found += self._confirmed(period, cuts, *tests)

        others = np.delete(np.arange(len(self.starts)), [each.groups[0] for each in found])
        rest = contrast.take(np.s_[:, others]) if found else contrast
        if len(others) > 1 and (rest.pooled().z > CLEAR).any():
            pull = rest.information * (rest.after - rest.before)
            is_follower = np.arange(len(others))[:, None] != pull.argmax(axis=1, keepdims=True)
            is_shared = rest.pooled(is_follower).z > CLEAR
            found += self._confirmed(period, cuts, rest, levels * POOLED * is_shared, others)
        return found

    def _confirmed(
        self, period: int, cuts: Ints, contrast: Contrast, levels: Floats, groups: Ints
    ) -> list[Shift]:
        """The clearest change in these groups together, if any is significant."""
        if not levels.any():
            return []
        whole = contrast.pooled()
        p_values, levels = whole.p_values(), np.broadcast_to(levels, whole.after.shape)
        passing = np.argwhere(p_values < levels)
        clearest = np.argsort(-whole.z[tuple(passing.T)], kind="stable")
        for window, _, column in passing[clearest[:MOST_TRIES]].tolist():
            at, weights = (window, 0, column), contrast.information[window, :, column]
            is_fall, event = divmod(column, self.signal.events.shape[1])
            some = groups[weights > 0]
            compared = some, self.starts[some], weights[weights > 0]
            shift = Shift(period, int(cuts[window]), *compared, event, not is_fall, p_values[at])
            if not self.log.is_plain:
                p_value = whole.deflated(self._design_effect(shift)).p_values()[at]
                shift = shift._replace(p_value=p_value)
            if shift.p_value < levels[at]:
                return [shift]
        return []

    def _design_effect(self, shift: Shift) -> float:
        log, signal = self.log, self.signal
        pairs = zip(shift.groups, shift.starts, strict=True)
        rows = np.concatenate([log.rows_of(group, start, shift.period) for group, start in pairs])
        rows = rows[signal.bins[rows] >= 0]
        strata, periods = shift.groups.searchsorted(log.groups.codes[rows]), log.periods.codes[rows]
        values = signal.events[:, shift.event].astype(np.float64)[signal.bins[rows]]
        values -= 0 if signal.expected is None else signal.expected[rows]
        return design_effect(log.sample, rows, strata, periods >= shift.cut, values, shift.weights)
