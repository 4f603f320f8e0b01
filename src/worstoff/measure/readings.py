"""Each metric's mean in each part and over all rows, for each model and for their difference."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from worstoff.arrays import Floats, Ints
from worstoff.data.outcomes import Outcomes
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample
from worstoff.measure.census import Census
from worstoff.measure.divisions import Division
from worstoff.measure.estimates import Estimate
from worstoff.measure.metrics import Metric
from worstoff.measure.shards import Shard, Steps, together
from worstoff.stats.means import Means, Moments, Units
from worstoff.stats.summaries import Span

PAIRED = -1
"""In place of a model's position: the model's values less the baseline's, or else less its own."""

Wanted = list[tuple[Metric, list[int]]]
"""Metrics, each with the models to read it for."""
Sums = tuple[Ints, Span, Moments, Moments]


@dataclass(frozen=True)
class Readings:
    """`rows` counts those that the metric is a mean of, in each part. `whole` has one part."""

    by_part: Means
    whole: Means
    rows: Ints

    def overall(self, miss: float) -> Estimate:
        low, high = self.whole.bounds(miss)
        return Estimate(float(self.whole.mean[0]), float(low[0]), float(high[0]))


def take_readings(
    census: Census, wanted: Wanted, parts: Division, overlapping: bool
) -> Steps[dict[tuple[str, int], Readings]]:
    """By the metric's name and the model's position."""
    others = {
        (metric.name, model): _summarised(census, metric, model, parts, overlapping)
        for metric, models in wanted
        for model in models
        if metric.summarise
    }
    plain = [each for each in wanted if each[0].values]
    steps = _means(census, plain, parts, overlapping)
    means, *summarised = yield from together(steps, *others.values())
    return means | dict(zip(others, summarised, strict=True))


def _summarised(
    census: Census, metric: Metric, model: int, parts: Division, overlapping: bool
) -> Steps[Readings]:
    assert metric.summarise
    by_part, whole = yield from together(
        metric.summarise(census, partial(_rows, model, parts.of, overlapping)),
        metric.summarise(census, partial(_rows, model, None, overlapping))
        if len(parts) > 1
        else None,
    )
    return Readings(by_part, whole or by_part, parts.counts * ~np.isnan(by_part.mean))


def _rows(
    model: int, parts_of: Callable[[Shard], Partition] | None, overlapping: bool, shard: Shard
) -> tuple[Outcomes, Partition, Sample]:
    rows = shard.stacked if overlapping else shard
    parts = parts_of(shard) if parts_of else Partition.whole(len(rows))
    return rows.models[model], parts, rows.sample


def _means(
    census: Census, wanted: Wanted, parts: Division, overlapping: bool
) -> Steps[dict[tuple[str, int], Readings]]:
    sums, found = (yield partial(_sum_up, wanted, parts.of, overlapping)), {}
    for metric, models in wanted:
        for model in models:
            rows, seen, by_part, whole = sums[metric.name, model]
            # A loss with no bound is assumed to reach, in any group, the largest value seen in all.
            least, greatest = (0.0, 1.0) if metric.is_rate else (seen.least, seen.greatest)
            reach = max(-least, greatest)
            limits = (-reach, reach) if model == PAIRED else (least, greatest)
            means = [by_part.means(limits), whole.means(limits)]
            if metric.is_rate and not census.is_weighted:
                means = list(map(_as_fractions, means, (rows, rows.sum(keepdims=True))))
            found[metric.name, model] = Readings(means[0], means[1], rows)
    return found


def _as_fractions(means: Means, rows: Ints) -> Means:
    """Rounding must not break a tie between groups, or push a rate over a limit that it meets."""
    size = np.where(np.abs(means.size - rows) < 1e-3, rows, means.size)
    return replace(means, mean=np.round(means.mean * rows) / np.maximum(rows, 1), size=size)


def _sum_up(
    wanted: Wanted, parts_of: Callable[[Shard], Partition], overlapping: bool, shard: Shard
) -> dict[tuple[str, int], Sums]:
    parts, shard = parts_of(shard), shard.stacked if overlapping else shard
    every_row, sums = _Summer(parts, shard.sample), {}
    for metric, models in wanted:
        values: dict[int, Floats] = {}
        summer = every_row
        rows: Ints | slice = slice(None)
        for model in models:
            if model == PAIRED:
                values[model] = values[0] - values.get(1, values[0])
            else:
                # A comparable metric counts the same rows for both models.
                if metric.among and not (values and metric.comparable):
                    rows = np.flatnonzero(metric.among(shard.models[model]))
                    summer = _Summer(parts.take(rows), shard.among(rows))
                values[model] = metric.losses(shard.models[model])[rows]
            sums[metric.name, model] = summer.sums(values[model])
    return sums


class _Summer:
    def __init__(self, parts: Partition, sample: Sample) -> None:
        self.rows, self.by_part = parts.counts, Units(parts, sample)
        # A cluster with rows in two parts is one unit of the whole.
        self.whole = None if sample.clusters is None else Units(None, sample)

    def sums(self, values: Floats) -> Sums:
        by_part = self.by_part.moments(values)
        whole = by_part.as_one_part() if self.whole is None else self.whole.moments(values)
        seen = Span(float(values.min(initial=0)), float(values.max(initial=0)))
        return self.rows, seen, by_part, whole
