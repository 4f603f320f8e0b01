"""One metric of one model: by group, overall, and for the worst group."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from worstoff.arrays import Flags, Floats, Ints
from worstoff.audits.estimates import Estimate, GroupEstimate, WorstGroup
from worstoff.audits.groups.group_means import GroupMeans
from worstoff.audits.groups.partitions import By, Parts
from worstoff.audits.metrics.definitions import Metric
from worstoff.data.partition import Level, Partition, is_unknown
from worstoff.data.sample import public_key
from worstoff.stats.means import Means
from worstoff.stats.pooling import shrink_within

PER_PART = "estimate", "low", "high", "shrunk", "joint_low", "joint_high"
FEW_GROUPS = 20
"""Among so few, a limit is checked against the observed values."""
NEARLY_ALL = 0.9
FEWEST_ROWS = 30
"""With fewer, a group's observed value says little."""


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
    shrunk: Floats
    joint_low: Floats
    joint_high: Floats
    flagged: Flags
    ranking: Ints
    overall: Estimate
    worst: WorstGroup
    reason: str
    is_too_rough_to_flag: bool

    @cached_property
    def columns(self) -> dict[str, NDArray[Any]]:
        """Each field of `GroupEstimate`, in order, for all the parts."""
        arrays = vars(self) | {"reason": np.where(self.rows, np.array(None), self.reason)}
        return {field.name: arrays[field.name] for field in fields(GroupEstimate)}

    @cached_property
    def judged(self) -> Floats:
        """The values that a limit is checked against."""
        if self.metric.is_pooled:
            return judged_if_pooled(self.estimate, self.high)
        judged, among = self.estimate.copy(), self.ranking
        by_column: dict[Any, Any] = {None: among} if len(among) else {}
        if self.keys and isinstance(next(iter(self.keys[0]), None), Level):
            by_column = {}  # Groups that overlap are judged as if each column were alone.
            for part in among.tolist():
                by_column.setdefault(self.keys[part][0].column, []).append(part)
        for parts in by_column.values():
            groups = {self.keys[part][:-1] for part in parts} if self.metric.by == "cell" else ()
            figures = [each[parts] for each in (self.estimate, self.shrunk, self.low, self.high)]
            n_groups = len(groups) if len(groups) > 1 else len(parts)
            judged[parts] = judged_values(figures, self.rows[parts], n_groups)
        return judged

    @cached_property
    def of_known_groups(self) -> "Breakdown":
        """With no group ranked that is unknown in any column."""
        values = (
            [each.value if isinstance(each, Level) else each for each in key] for key in self.keys
        )
        unknown = np.array([any(map(is_unknown, each)) for each in values])
        return replace(self, ranking=self.ranking[~unknown[self.ranking]])

    def estimates(self) -> list[GroupEstimate]:
        return list(map(GroupEstimate, *(each.tolist() for each in self.columns.values())))

    def at(self, part: int) -> GroupEstimate:
        return GroupEstimate(*(each.item(part) for each in self.columns.values()))


def judged_values(figures: Sequence[Floats], rows: Ints, n_groups: int) -> Floats:
    """The values for a limit, from the observed, shrunk, low and high values.

    Pooling must not excuse a group, nor luck condemn one of very many. So only a small group among
    many gets its shrunk value, and only as far as its own interval allows.
    """
    observed, shrunk, low, high = figures
    if n_groups <= FEW_GROUPS:
        return observed
    is_large = rows * FEW_GROUPS > rows.sum()
    # A few stray rows in groups of their own do not make the groups many.
    largest = np.argsort(-rows, kind="stable")[: FEW_GROUPS * math.ceil(len(rows) / n_groups)]
    if rows[largest].sum() >= NEARLY_ALL * rows.sum():
        is_large[largest] |= rows[largest] >= FEWEST_ROWS
    return np.where(is_large, observed, np.clip(shrunk, low, high))


def judged_if_pooled(estimate: Any, high: Any) -> Any:
    """Pooling draws what it cannot see towards 0, and a limit must not pass on that."""
    return np.maximum(estimate, high / 2)


def break_down(
    metric: Metric, measured: GroupMeans, parts: Parts | Breakdown | Partition, alpha: float
) -> Breakdown:
    """No group is flagged yet."""
    means, overall, rows = measured.by_part, measured.overall(alpha), measured.rows
    found = undefined(metric, parts, metric.if_undefined)
    if math.isnan(overall.estimate):
        return found
    found = replace(found, rows=rows, overall=overall)
    if not len(among := np.flatnonzero(rows)):
        return found

    sign = metric.direction or 1
    ranked = Ranked(means.take(among).times(sign), alpha, families(metric.by, parts.keys, among))
    found.estimate[among], found.shrunk[among] = means.mean[among], sign * ranked.shrunk
    found.low[among], found.high[among] = sign * np.array(ranked.own[::sign]) + 0.0
    found.joint_low[among], found.joint_high[among] = sign * np.array(ranked.joint[::sign]) + 0.0
    worst = ranked.worst(parts.keys, rows, among, sign)
    return replace(found, worst=worst, ranking=among[ranked.order])


def families(by: By, keys: list[tuple[Any, ...]], among: Ints) -> list[Ints]:
    """Positions in `among` of the parts that may be pooled: of cells, those with one label."""
    if by != "cell":
        return [np.arange(len(among))]
    members: dict[Any, list[int]] = {}
    for at, part in enumerate(among.tolist()):
        members.setdefault(keys[part][-1], []).append(at)
    return [np.array(each) for each in members.values()]


class Ranked:
    """Means for which higher is worse, from the worst down.

    The highest true mean is above every part's lower bound if those hold all at once
    (Bonferroni), and below its own part's upper bound, which needs no such correction.
    """

    def __init__(self, badness: Means, alpha: float, families: list[Ints]) -> None:
        self.badness, self.own = badness, badness.bounds(alpha)
        self.joint = badness.bounds(alpha / len(badness.mean))
        pooled = shrink_within(badness, families)
        # Corrections well within the noise would only make the figures differ from the table's.
        if (np.square(pooled - badness.mean) <= 0.1 * badness.variance).all():
            pooled = badness.mean
        # Pooling assumes that the parts are alike, which an outlier's own rows refute.
        is_outlier = (pooled < self.joint[0]) | (pooled > self.joint[1])
        self.shrunk = np.where(is_outlier, badness.mean, pooled)
        self.order = np.lexsort((-badness.mean, -self.shrunk))

    def worst(self, keys: list[tuple[Any, ...]], rows: Ints, among: Ints, sign: int) -> WorstGroup:
        """`among` are the means' positions in `keys` and `rows`."""
        low, high, first = self.joint[0].max(), self.own[1].max(), self.order[0]
        return WorstGroup(
            public_key(keys[among[first]]),
            float(sign * np.clip(self.shrunk[first], low, high)),
            float(min(sign * low, sign * high)) + 0.0,  # Not -0.
            float(max(sign * low, sign * high)),
            observed=float(sign * self.badness.mean[first]),
            rows=int(rows[among[first]]),
            stands_out=bool(low > self.joint[1].min()),
        )


def undefined(metric: Metric, parts: Parts | Breakdown | Partition, reason: str) -> Breakdown:
    rows = np.zeros(len(parts.keys), dtype=np.intp)
    return Breakdown(
        metric.without_functions(),
        parts.keys,
        parts.names,
        rows,
        **{name: np.full(len(rows), np.nan) for name in PER_PART},
        flagged=np.zeros(len(rows), dtype=bool),
        ranking=rows[:0],
        overall=Estimate(math.nan, math.nan, math.nan, reason),
        worst=WorstGroup(None, math.nan, math.nan, math.nan, math.nan, 0, False, reason),
        reason=reason,
        is_too_rough_to_flag=False,
    )
