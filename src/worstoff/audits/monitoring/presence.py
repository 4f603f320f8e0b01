"""Groups that appear or vanish, which no comparison of a group with its own past can show.

That is no alarm, since a sound model's applicants come and go too. But it must be told.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from worstoff.arrays import Flags, Floats
from worstoff.audits.metrics.definitions import Metric
from worstoff.audits.monitoring.budget import SHARES, AlarmBudget, windows_within
from worstoff.audits.monitoring.contrast import Contrast
from worstoff.audits.monitoring.findings import SHARE, Alarm, Trend
from worstoff.audits.monitoring.log import Log
from worstoff.data.partition import is_unknown
from worstoff.data.sample import public_key

FOLD = 20
"""A share that falls or rises by a smaller factor is only a changing mix."""
METRIC = Metric(SHARE, "share of rows", "its share of the period's rows", is_rate=True, direction=0)


class Presence(NamedTuple):
    """`is_lost` is by period and group: a known group has vanished, and has not come back."""

    trend: Trend
    changes: list[Alarm]
    is_lost: Flags

    @classmethod
    def find(cls, log: Log, budget: AlarmBudget) -> "Presence":
        rows, periods, groups = log.sums(), log.periods.keys, log.groups.keys
        shares = rows / rows.sum(axis=1, keepdims=True)
        changes, is_lost = list[Alarm](), np.zeros(log.shape, bool)
        for group, start, cut, period, p_value in _changes(log, budget):
            old, new = rows[start:cut], rows[cut : period + 1]
            before, after = (float(each[:, group].sum() / each.sum()) for each in (old, new))
            change = Alarm(
                period=periods[period][0],
                group=public_key(groups[group]),
                metric=SHARE,
                before=before,
                after=after,
                window_start=periods[cut][0],
                rows_before=int(old[:, group].sum()),
                rows_after=int(new[:, group].sum()),
                p_value=p_value,
            )
            changes.append(change)
            is_gone = after < before and not any(map(is_unknown, groups[group]))
            is_fewer = rows[period:, group] < old[:, group].mean() / 2  # Not just outgrown.
            is_lost[period:, group] = is_gone & is_fewer & (FOLD * shares[period:, group] <= before)
        estimate = np.column_stack([shares, np.full(len(rows), np.nan)])
        counts = np.column_stack([rows, rows.sum(axis=1)]).astype(np.intp)
        return cls(Trend.without_interval(METRIC, estimate, counts), changes, is_lost)


def _changes(log: Log, budget: AlarmBudget) -> Iterator[tuple[int, int, int, int, float]]:
    """The group, where its earlier periods and the window begin, the period, and the p-value."""
    if len(log.groups) == 1:
        return
    counts = np.bincount(log.units[1], minlength=np.prod(log.shape)).reshape(log.shape)
    own: Floats = np.insert(counts * 1.0, 0, 0, axis=0).cumsum(axis=0)
    everyone, groups = own.sum(axis=1), np.arange(len(log.groups))
    starts = np.zeros_like(groups)
    for period in range(1, len(log.periods)):
        # A cluster counts once in a period, but would count again in each period of a window.
        lengths, shares = windows_within(period if log.sample.clusters is None else 1)
        cuts = period + 1 - lengths
        n_before = np.maximum(everyone[cuts, None] - everyone[starts], 0)
        n_after = np.broadcast_to(everyone[period + 1] - everyone[cuts, None], n_before.shape)
        before = (own[cuts] - own[starts, groups]).clip(0) / np.maximum(n_before, 1)
        after = (own[period + 1] - own[cuts]) / n_after
        rises = Contrast(before, after, n_before, n_after).p_values()
        falls = Contrast(after, before, n_after, n_before).p_values()
        is_large = FOLD * np.minimum(before, after) <= np.maximum(before, after)
        p_values = np.where(is_large & (n_before > 0), np.minimum(rises, falls), 1)
        level = (
            budget.of_period(period) * SHARES["groups"] / (2 * np.count_nonzero(own[period + 1]))
        )
        p_values[p_values >= level * shares[:, None]] = 1
        for group in np.flatnonzero(p_values.min(axis=0) < 1).tolist():
            window = p_values[:, group].argmin()
            cut = int(cuts[window])
            yield group, int(starts[group]), cut, period, float(p_values[window, group])
            starts[group] = cut
