"""What monitoring finds. It holds no rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from worstoff.arrays import Floats, Ints
from worstoff.audits.limits import Limit
from worstoff.audits.metrics.definitions import Metric
from worstoff.data.sample import public_key

ALL_GROUPS = ()
FEATURE = "drift:"
"""How the name of a feature's drift begins."""
MISSING = "missing:"
"""The same for its share of missing values."""
SHARE = "share_of_rows"
"""The metric of a group that appears or vanishes."""


@dataclass(frozen=True, kw_only=True)
class Alarm:
    """A change that chance does not explain.

    Attributes
    ----------
    period : value
        When the evidence became enough. Nothing later has any part in it.
    group : value or tuple
        `()` for a change that the groups share. It leaves out any with an alarm of their own.
    metric : str
        Such as "favorable_rate", "error", "share_of_rows", "drift:income" or "missing:income".
    before, after : float
        The metric in the periods before `window_start`, and from then to `period`. For drift it is
        the population stability index.
    window_start : value
        The first period of the window in which the change is clearest.
    rows_before, rows_after : int
    p_value : float
        Of that one test, before any correction.
    event : str or None
        For a column's drift or a regression's errors, the values whose share was tested.
    share_before, share_after : float
        That share.
    """

    period: Any
    group: Any
    metric: str
    before: float
    after: float
    window_start: Any
    rows_before: int
    rows_after: int
    p_value: float
    event: str | None = None
    share_before: float = math.nan
    share_after: float = math.nan


@dataclass(frozen=True, kw_only=True)
class PeriodLimit(Limit):
    """A limit, with its figure in the `period` that is furthest beyond it or comes closest.

    Attributes
    ----------
    broken_in : list
        The periods that break it, or that cannot show that it is kept.
    awaited : list
        The periods that are not judged, because they have no outcomes yet, or none for one of two
        decisions.
    incomplete_in : list
        The periods whose figure leaves out a group, such as one that has no outcomes.
    """

    period: Any
    broken_in: list[Any]
    awaited: list[Any]
    incomplete_in: list[Any]


@dataclass(frozen=True)
class Trend:
    """One metric. Each matrix has a row for each period, and a column for each group and then all.

    What is undefined is NaN. Volumes and drift have no confidence interval.
    """

    metric: Metric
    estimate: Floats
    low: Floats
    high: Floats
    rows: Ints

    @classmethod
    def without_interval(cls, metric: Metric, estimate: Floats, rows: Ints) -> "Trend":
        nothing = np.broadcast_to(np.nan, estimate.shape)
        return cls(metric, estimate, nothing, nothing, rows)


@dataclass(frozen=True)
class Timeline:
    """`decision` is the label whose rate is watched. `references` has each period's reference.

    Limits and the exit code go by the periods from the position `first_judged` on. Drift is
    measured from the first `n_baseline` periods. `held_back` would be alarms if the outcomes that
    are late were like those that have arrived. `group_changes` are groups that appear or vanish.
    """

    periods: list[Any]
    period_name: str
    keys: list[tuple[Any, ...]]
    names: tuple[str, ...]
    decision: Any
    positive_label: Any
    references: list[Any]
    trends: dict[str, Trend]
    alarms: list[Alarm]
    held_back: list[Alarm]
    group_changes: list[Alarm]
    limits: list[PeriodLimit]
    limit_rule: str
    first_judged: int
    n_baseline: int
    confidence: float
    horizon: int
    notes: list[str]
    cautions: list[str]

    @property
    def groups(self) -> list[Any]:
        """One for each column of a trend."""
        return [*map(public_key, self.keys), ALL_GROUPS]

    @property
    def n_rows(self) -> int:
        return int(self.trends["rows"].rows[:, -1].sum())

    @property
    def new_alarms(self) -> list[Alarm]:
        return self._judged(self.alarms)

    @property
    def new_group_changes(self) -> list[Alarm]:
        return self._judged(self.group_changes)

    def _judged(self, found: list[Alarm]) -> list[Alarm]:
        periods = set(self.periods[self.first_judged :])
        return [each for each in found if each.period in periods]
