"""Events that rows have or lack, summed so that any two runs of periods can be compared at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from worstoff.arrays import Flags, Floats, Ints
from worstoff.audits.monitoring.contrast import Contrast, median_group
from worstoff.audits.monitoring.log import Log


@dataclass(frozen=True)
class Signal:
    """Each row is in one of the `bins`, or in -1 if it takes no part.

    `events` has a row for each bin and a column for each event. `share` is of the error budget.
    No window begins before the period `first`. `expected` is each row's probability of the event,
    if what is watched is the rate's distance from that.
    """

    log: Log
    bins: Ints
    events: Flags
    share: float
    is_two_sided: bool = True
    needs_outcomes: bool = False
    first: int = 1
    expected: Floats | None = None

    @cached_property
    def rows(self) -> Floats:
        """By period and group."""
        return self.log.sums(self.bins >= 0)

    @cached_property
    def in_bins(self) -> Floats:
        """The mass by period, group and bin."""
        log, width = self.log, len(self.events) + 1
        places, size = log.cells * width + self.bins + 1, np.prod(log.shape) * width
        sums = np.bincount(places, log.sample.mass, size).astype(np.float64, copy=False)
        return sums.reshape(*log.shape, width)[..., 1:]


class RunningTotals:
    """By name, a sum over all periods before each one, for each group and event."""

    def __init__(self, signal: Signal) -> None:
        log, mass = signal.log, signal.log.sample.mass * (signal.bins >= 0)
        sums = {"events": signal.in_bins @ signal.events, "mass": signal.in_bins.sum(axis=-1)}
        sums["squares"] = log.sums(mass**2)
        if signal.expected is not None:
            sums["expected"] = log.sums(mass * signal.expected)
        if signal.expected is not None or not log.is_plain:
            sums |= _unit_products(signal, mass)
        if not log.is_plain:
            sums["rows"] = signal.rows
        if signal.needs_outcomes and not log.known.all():
            sums["known"] = log.sums(log.sample.mass * log.known)
            sums["due"] = log.sums(log.sample.mass * log.due)
        self.totals = {
            name: np.insert(np.atleast_3d(each), 0, 0, axis=0).cumsum(axis=0)
            for name, each in sums.items()
        }

    def contrast(self, starts: Ints, cuts: Ints, period: int) -> Contrast:
        """For each of the `cuts`, each group, and each event and then its absence."""
        everyone, before, after = np.arange(len(starts)), {}, {}
        is_after_start = (cuts[:, None] > starts)[..., None]
        for name, totals in self.totals.items():
            before[name] = (totals[cuts] - totals[starts, everyone]) * is_after_start
            after[name] = totals[period + 1] - totals[cuts]
        both = {name: before[name] + after[name] for name in before}
        effect, rates, sizes = _lumpiness(both), [], []
        for side in before, after:
            rate = _mean(side, "events")
            if "expected" in side:
                rate += _mean(both, "expected") - _mean(side, "expected")
            rates.append(np.concatenate([rate, 1 - rate], axis=-1).clip(0, 1))
            size = _ratio(side["mass"] ** 2, side["squares"]) / effect
            if "rows" in side:
                size = np.minimum(size, side["rows"] / _usual_effect(side, both))
            sizes.append(np.tile(size, 2))
        if "due" in after:
            # The outcomes that come first may be the bad ones, or the good. So those that are late,
            # to go by the earlier periods, are all taken to speak against a change.
            late = after["due"] * _ratio(before["known"], before["due"]) - after["known"]
            rates[1] *= _ratio(after["mass"], after["mass"] + np.maximum(late, 0))
        return Contrast(*rates, *sizes)


def _unit_products(signal: Signal, mass: Floats) -> dict[str, Floats]:
    """Of each unit's mass and its totals. A unit is a cluster's rows in one period and group."""
    log, (units, cells) = signal.log, signal.log.units
    places = units, np.maximum(signal.bins, 0)
    in_bins = sparse.coo_array((mass, places), shape=(len(cells), len(signal.events)))
    totals, unit_mass = in_bins @ (signal.events * 1.0), np.bincount(units, mass)
    if signal.expected is not None:
        totals -= np.bincount(units, mass * signal.expected)[:, None]

    def by_cell(*columns: Any) -> Floats:
        sums = [np.bincount(cells, each, np.prod(log.shape)) for each in columns]
        return np.stack(sums, axis=-1, dtype=np.float64).reshape(*log.shape, -1)

    return {
        "total squared": by_cell(*(each**2 for each in totals.T)),
        "total by mass": by_cell(*(each * unit_mass for each in totals.T)),
        "mass squared": by_cell(unit_mass**2),
    }


def _lumpiness(sums: dict[str, Floats]) -> Floats:
    """The design effect of clusters, and of weights that go with the event. It is at least 1.

    It pools both sides of a contrast: a window in which no heavy unit happens to have the event
    shows nothing of the noise that such units bring.
    """
    if "total squared" not in sums:
        return np.ones_like(sums["events"])
    return np.maximum(_ratio(_noise(sums, sums), sums["squares"]), 1)


def _usual_effect(side: dict[str, Floats], both: dict[str, Floats]) -> Floats:
    """The median group's design effect on one side, which no group is taken to do better than.

    Where the weights are new, a group that drew no heavy row has nothing of its own to show them.
    """
    effects = _ratio(side["rows"] * _noise(side, both), side["mass"] ** 2)
    return np.maximum(median_group(effects, effects > 0), 1)


def _noise(side: dict[str, Floats], both: dict[str, Floats]) -> Floats:
    """The units' squared errors about the mean of both sides, over the variance of one row."""
    rate, own = _mean(both, "events"), _mean(side, "events")
    mean = rate - _mean(both, "expected") if "expected" in both else rate
    variance = np.maximum(rate * (1 - rate), own * (1 - 2 * rate) + rate**2)  # A rise adds to it.
    errors = (
        side["total squared"] - 2 * mean * side["total by mass"] + mean**2 * side["mass squared"]
    )
    return _ratio(errors, variance * (variance > 1e-12))


def _mean(sums: dict[str, Floats], name: str) -> Floats:
    return _ratio(sums[name], sums["mass"])


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """0 where there are no rows."""
    return top / np.where(bottom > 0, bottom, np.inf)
