"""A watched metric: its trend, and the signal whose shifts become its alarms."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from worstoff.arrays import Flags, Floats, Ints
from worstoff.audits.metrics.definitions import Metric
from worstoff.audits.monitoring.budget import AlarmBudget
from worstoff.audits.monitoring.contrast import Contrast
from worstoff.audits.monitoring.drift import stability_index
from worstoff.audits.monitoring.findings import ALL_GROUPS, Alarm, Trend
from worstoff.audits.monitoring.log import Log
from worstoff.audits.monitoring.scan import CLEAR, Scan, Shift
from worstoff.audits.monitoring.signals import Signal
from worstoff.data.partition import Partition
from worstoff.data.sample import public_key
from worstoff.stats.means import Means, Units


@dataclass(frozen=True)
class Watch:
    """Without a `signal` it raises no alarm. `events` names the signal's, if it has several."""

    log: Log
    metric: Metric
    signal: Signal | None
    events: list[str] | None

    def trend(self, alpha: float) -> Trend:
        raise NotImplementedError

    def figures(self, shift: Shift) -> tuple[float, float]:
        """The metric before a shift, and after it."""
        raise NotImplementedError

    def shifts(self, signal: Signal, budget: AlarmBudget) -> Iterator[Shift]:
        return Scan(signal, budget).shifts()

    def alarms(self, budget: AlarmBudget) -> Iterator[Alarm]:
        if self.signal is None:
            return
        periods, groups = self.log.periods.keys, self.log.groups.keys
        for shift in self.shifts(self.signal, budget):
            (before, after), rows = self.figures(shift), shift.sides(self.signal.rows)
            alarm = Alarm(
                period=periods[shift.period][0],
                group=ALL_GROUPS if len(shift.groups) > 1 else public_key(groups[shift.groups[0]]),
                metric=self.metric.name,
                before=before,
                after=after,
                window_start=periods[shift.cut][0],
                rows_before=int(rows[0].sum()),
                rows_after=int(rows[1].sum()),
                p_value=float(shift.p_value),
            )
            if self.events:
                old, new = _shares(self.signal, shift)
                event = self.events[shift.event]
                alarm = replace(alarm, event=event, share_before=old, share_after=new)
            yield alarm

    def held_back(self, budget: AlarmBudget, raised: list[Alarm]) -> list[Alarm]:
        """The alarms that only the doubt about late outcomes keeps from being `raised`."""
        if self.signal is None or not self.signal.needs_outcomes or self.log.known.all():
            return []
        trusting = replace(self, signal=replace(self.signal, needs_outcomes=False))
        position = {period: at for at, (period,) in enumerate(self.log.periods.keys)}
        latest = {each.group: position[each.period] for each in raised}
        return [
            each
            for each in trusting.alarms(budget)
            if max(latest.get(group, -1) for group in (each.group, ALL_GROUPS))
            < position[each.window_start]
        ]


@dataclass(frozen=True)
class MeanWatch(Watch):
    """The mean of `values` over the rows `among`."""

    values: Floats
    among: Flags

    def trend(self, alpha: float) -> Trend:
        means, rows = self.means
        estimate, low, high = (
            each.reshape(rows.shape) for each in (means.mean, *means.bounds(alpha))
        )
        low, high = np.where(rows > 0, [low, high], np.nan)
        return Trend(self.metric, estimate, low, high, rows)

    def figures(self, shift: Shift) -> tuple[float, float]:
        return shift.means(*self._totals)

    @cached_property
    def means(self) -> tuple[Means, Ints]:
        """In the order of a trend's entries, and a matrix of their rows."""
        log, (n_periods, n_groups) = self.log, self.log.shape
        sample, values = log.sample.take(self.among), self.values[self.among]
        starts, size = log.periods.codes[self.among] * (n_groups + 1), n_periods * (n_groups + 1)
        own, whole = (
            Units(Partition.unnamed(starts + column, size), sample).moments(values)
            for column in (log.groups.codes[self.among], n_groups)
        )
        limits = (0.0, 1.0) if self.metric.is_rate else (values.min(), values.max())
        return (own + whole).means(limits), with_totals(log.sums(self.among)).astype(np.intp)

    @cached_property
    def _totals(self) -> tuple[Floats, Floats]:
        mass = self.log.sample.mass * self.among
        return self.log.sums(mass * np.where(self.among, self.values, 0)), self.log.sums(mass)


@dataclass(frozen=True)
class DriftWatch(Watch):
    """The population stability index of the signal's bins, from the periods before its first.

    `coarse` and `choosers` are those of its `Bins`.
    """

    signal: Signal
    coarse: Ints
    choosers: Flags | None

    def shifts(self, signal: Signal, budget: AlarmBudget) -> Iterator[Shift]:
        """A shift must show with the choosers too: the same people may be back in later periods."""
        if self.choosers is None:
            yield from Scan(signal, budget).shifts()
            return
        tested = replace(signal, bins=np.where(self.choosers, -1, signal.bins))
        for shift in Scan(tested, budget).shifts():
            rows = (each.sum() for each in shift.sides(signal.rows))
            z = Contrast(*np.array([*_shares(signal, shift), *rows])).z
            if (z if shift.has_risen else -z) > CLEAR:
                yield shift

    def trend(self, alpha: float) -> Trend:
        index = self._index(with_totals(self._baseline[None]), with_totals(self.signal.in_bins))
        return Trend.without_interval(
            self.metric, index, with_totals(self.signal.rows).astype(np.intp)
        )

    def figures(self, shift: Shift) -> tuple[float, float]:
        before, after = (each.sum(axis=0) for each in shift.sides(self.signal.in_bins))
        baseline = self._baseline[shift.groups].sum(axis=0)
        index = partial(self._index, baseline if baseline.any() else before)  # A group may be new.
        return float(index(before)), float(index(after))

    @property
    def _baseline(self) -> Floats:
        return self.signal.in_bins[: self.signal.first].sum(axis=0)

    def _index(self, baseline: Floats, later: Floats) -> Floats:
        baseline, later = (np.add.reduceat(each, self.coarse, -1) for each in (baseline, later))
        return stability_index(baseline, later, 1 / len(self.log.sample))


def _shares(signal: Signal, shift: Shift) -> tuple[float, float]:
    """Of the shift's event, before it and after."""
    return shift.means(signal.in_bins @ signal.events[:, shift.event], signal.in_bins.sum(axis=-1))


def with_totals(by_group: Floats) -> Floats:
    """With one more column, for all groups together."""
    return np.concatenate([by_group, by_group.sum(axis=1, keepdims=True)], axis=1)
