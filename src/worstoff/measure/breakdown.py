"""One metric of one model: by group, overall, and for the worst group."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from worstoff.arrays import Floats, Ints
from worstoff.data.outcomes import Outcomes
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample, public_key
from worstoff.measure.estimates import Estimate, WorstGroup
from worstoff.measure.metrics import Metric
from worstoff.stats.means import Means, means_by_part
from worstoff.stats.pooling import shrink


@dataclass(frozen=True)
class Readings:
    """A value for each row that a metric counts. Each bound misses with chance `miss`."""

    values: Floats
    parts: Partition
    sample: Sample
    limits: tuple[float, float]
    miss: float

    @cached_property
    def by_part(self) -> Means:
        return means_by_part(self.values, self.parts, self.sample, self.limits)

    @cached_property
    def overall(self) -> Estimate:
        whole = Partition.whole(len(self.values))
        means = means_by_part(self.values, whole, self.sample, self.limits)
        low, high = means.bounds(self.miss)
        return Estimate(float(means.mean[0]), float(low[0]), float(high[0]))


@dataclass(frozen=True)
class Breakdown:
    """The arrays have an entry for each of `keys`: NaN, for `reason`, where `rows` is 0.

    `ranking` lists the parts where the metric is defined, worst first.
    """

    metric: Metric
    keys: list[tuple[Any, ...]]
    names: tuple[str, ...]
    rows: Ints
    estimate: Floats
    low: Floats
    high: Floats
    ranking: Ints
    overall: Estimate
    worst: WorstGroup
    reason: str

    def at(self, part: int) -> Estimate:
        if self.rows[part] == 0:
            return Estimate.undefined(self.reason)
        return Estimate(float(self.estimate[part]), float(self.low[part]), float(self.high[part]))


def break_down(
    metric: Metric, outcomes: Outcomes, parts: Partition, sample: Sample, miss: float
) -> tuple[Breakdown, Readings | None]:
    """Also gives the readings behind it, for a comparison, unless the metric is undefined."""
    if obstacle := metric.obstacle(outcomes):
        return _undefined(metric, parts, obstacle), None
    readings = _take_readings(metric, outcomes, parts, sample, miss)
    reason = metric.among.if_none if metric.among else "there are no rows"
    if len(readings.values) == 0:
        return _undefined(metric, parts, reason), None
    means, rows = readings.by_part, readings.parts.counts
    low, high = means.bounds(miss)
    worst, ranking = find_worst(means, readings.parts, np.flatnonzero(rows), metric.direction, miss)
    breakdown = Breakdown(
        metric,
        parts.keys,
        parts.names,
        rows,
        means.mean,
        low,
        high,
        ranking,
        readings.overall,
        worst,
        reason,
    )
    return breakdown, readings


def _take_readings(
    metric: Metric, outcomes: Outcomes, parts: Partition, sample: Sample, miss: float
) -> Readings:
    values = metric.values(outcomes)
    if metric.among:
        rows = np.flatnonzero(metric.among.pick(outcomes))
        values, parts = values[rows], parts.take(rows)
        sample = Sample(sample.mass, clusters=sample.clusters).take(rows)
    # A loss with no bound is assumed to reach, in any group, the largest value seen in all.
    seen = float(values.min(initial=0)), float(values.max(initial=0))
    limits = (0.0, 1.0) if metric.is_rate else seen
    return Readings(values, parts, sample, limits, miss)


def find_worst(
    means: Means, parts: Partition, among: Ints, direction: int, miss: float
) -> tuple[WorstGroup, Ints]:
    """The worst of some parts, and all of those parts from worst to best.

    The highest true mean is above every part's lower bound if those hold all at once
    (Bonferroni), and below its own part's upper bound, which needs no such correction.
    """
    sign = direction or 1
    badness = means.take(among).times(sign)
    pooled = shrink(badness)
    joint_low, joint_high = badness.bounds(miss / len(among))
    # Corrections well within the noise would only make the figures differ from the table's.
    if (np.square(pooled - badness.mean) <= 0.1 * badness.variance).all():
        pooled = badness.mean
    # Pooling assumes that the parts are alike, which an outlier's own rows refute.
    pooled = np.where(pooled < joint_low, badness.mean, pooled)
    order = np.lexsort((-badness.mean, -pooled))
    low, high = joint_low.max(), badness.bounds(miss)[1].max()
    part = among[order[0]]
    worst = WorstGroup(
        public_key(parts.keys[part]),
        float(sign * np.clip(pooled[order[0]], low, high)),
        float(min(sign * low, sign * high)),
        float(max(sign * low, sign * high)),
        observed=float(means.mean[part]),
        rows=int(parts.counts[part]),
        stands_out=bool(low > joint_high.min()),
    )
    return worst, among[order]


def _undefined(metric: Metric, parts: Partition, reason: str) -> Breakdown:
    rows, blank = np.zeros(len(parts), dtype=np.intp), np.full(len(parts), np.nan)
    worst = WorstGroup(None, math.nan, math.nan, math.nan, math.nan, 0, False, reason)
    overall = Estimate.undefined(reason)
    return Breakdown(
        metric, parts.keys, parts.names, rows, blank, blank, blank, rows[:0], overall, worst, reason
    )
