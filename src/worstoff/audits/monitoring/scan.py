"""The search for changes in one signal, a period at a time.

In each period, a group's last few periods are compared with all its earlier ones. After an alarm
the earlier ones are forgotten, so that a lasting change is reported once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from worstoff.arrays import Flags, Floats, Ints
from worstoff.audits.monitoring.budget import POOLED, Budget, group_shares, windows_within
from worstoff.audits.monitoring.contrast import Contrast, design_effect
from worstoff.audits.monitoring.log import Log

MOST_TRIES = 3
"""Of a group's tests in one period, how many are checked against weights and clusters."""
CLEAR = 2.5
"""The standard errors by which a shared change must show without the group that leads it."""


@dataclass(frozen=True)
class Signal:
    """Each row is in one of the `bins`, or in -1 if it takes no part.

    `events` has a row for each bin and a column for each event. `share` is of the error budget.
    No window begins before the period `first`. `expected` is each row's probability of the event,
    if what is watched is the rate's distance from that.
    """

    bins: Ints
    events: Flags
    share: float
    is_two_sided: bool = True
    needs_outcomes: bool = False
    first: int = 1
    expected: Floats | None = None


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

    def __init__(self, log: Log, signal: Signal, budget: Budget) -> None:
        self.log, self.signal, self.budget = log, signal, budget
        mass = log.sample.mass * (signal.bins >= 0)
        in_bins = log.bin_sums(signal.bins, len(signal.events))
        sums = {"mass": log.sums(mass), "squares": log.sums(mass**2)}
        if signal.expected is not None:
            sums["expected"] = log.sums(mass * signal.expected)
        if signal.needs_outcomes and not log.known[log.due].all():
            sums["known"] = log.sums(log.sample.mass * log.known)
            sums["due"] = log.sums(log.sample.mass * log.due)
        self.has_rows = sums["mass"] > 0
        sums = {name: each[..., None] for name, each in sums.items()}
        self.totals = {
            name: np.cumsum(np.concatenate([np.zeros_like(each[:1]), each]), axis=0)
            for name, each in (sums | {"events": in_bins @ signal.events}).items()
        }
        self.starts = np.zeros(len(log.groups), dtype=np.intp)

    def shifts(self) -> Iterator[Shift]:
        for period in range(self.signal.first, len(self.log.periods)):
            if not self.has_rows[period].any():
                continue
            for shift in self._look(period):
                is_reported = shift.has_risen or self.signal.is_two_sided
                # An improvement resets the level too. The period that chance may have picked for
                # it is left out, or the return to normal would be an alarm.
                self.starts[shift.groups] = period if is_reported else period + 1
                if is_reported:
                    yield shift

    def _look(self, period: int) -> list[Shift]:
        lengths, window_shares = windows_within(period + 1 - self.signal.first)
        cuts = period + 1 - lengths
        contrast = self._contrast(cuts, period)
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

        others = np.setdiff1d(np.arange(len(self.starts)), [each.groups[0] for each in found])
        if len(others) > 1:
            rest = contrast.take(np.s_[:, others])
            pull = rest.information * (rest.after - rest.before)
            is_follower = np.arange(len(others))[:, None] != pull.argmax(axis=1, keepdims=True)
            is_shared = rest.pooled(is_follower).z > CLEAR
            found += self._confirmed(period, cuts, rest, levels * POOLED * is_shared, others)
        return found

    def _contrast(self, cuts: Ints, period: int) -> Contrast:
        everyone, before, after = np.arange(len(self.starts)), {}, {}
        is_after_start = (cuts[:, None] > self.starts)[..., None]
        for name, totals in self.totals.items():
            before[name] = (totals[cuts] - totals[self.starts, everyone]) * is_after_start
            after[name] = totals[period + 1] - totals[cuts]
        rates, sizes = [], []
        for side in before, after:
            rate = _ratio(side["events"], side["mass"])
            if "expected" in side:
                both = (before[name] + after[name] for name in ("expected", "mass"))
                rate = rate - _ratio(side["expected"], side["mass"]) + _ratio(*both)
            rates.append(np.clip(np.concatenate([rate, 1 - rate], axis=-1), 0, 1))
            sizes.append(_ratio(side["mass"] ** 2, side["squares"]))
        if "due" in after:
            # The outcomes that come first may be the bad ones, or the good. So those that are late,
            # to go by the earlier periods, are all taken to speak against a change.
            late = after["due"] * _ratio(before["known"], before["due"]) - after["known"]
            rates[1] *= _ratio(after["mass"], after["mass"] + np.maximum(late, 0))
        return Contrast(*np.broadcast_arrays(*rates, *sizes))

    def _confirmed(
        self, period: int, cuts: Ints, contrast: Contrast, levels: Floats, groups: Ints
    ) -> list[Shift]:
        """The clearest change in these groups together, if any is significant."""
        if not levels.any():
            return []
        whole = contrast.pooled(np.True_)
        p_values, levels = whole.p_values(), np.broadcast_to(levels, whole.after.shape)
        passing = np.argwhere(p_values < levels)
        clearest = np.argsort(-whole.z[tuple(passing.T)], kind="stable")
        for window, _, column in passing[clearest[:MOST_TRIES]].tolist():
            at, weights = (window, 0, column), contrast.information[window, :, column]
            is_fall, event = divmod(column, self.signal.events.shape[1])
            some = groups[weights > 0]
            compared = some, self.starts[some], weights[weights > 0]
            shift = Shift(period, int(cuts[window]), *compared, event, not is_fall, p_values[at])
            if not self.log.is_plain or self.signal.expected is not None:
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
        events = signal.events[:, shift.event].astype(np.float64)[signal.bins[rows]]
        expected = 0.0 if signal.expected is None else signal.expected[rows]
        in_window = periods >= shift.cut
        return design_effect(log.sample, rows, strata, periods, in_window, events, expected)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """0 where there are no rows."""
    return top / np.where(bottom > 0, bottom, np.inf)
