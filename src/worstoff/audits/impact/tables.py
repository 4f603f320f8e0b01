"""What an impact audit finds: a table for each way of dividing the rows into groups."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from worstoff.arrays import Flags, Floats, Ints
from worstoff.audits.estimates import Change, Estimate, WorstGroup
from worstoff.audits.metrics.definitions import Metric
from worstoff.audits.metrics.parity import Disparity
from worstoff.data.partition import Level

NOT_LEGAL_ADVICE = "These figures are statistical evidence, and not legal advice."
FOUR_FIFTHS = 0.8
LOCAL_LAW_144 = "nyc-ll144"
SMALLEST_CATEGORY = 0.02
"""Local Law 144 lets an auditor leave a category with a smaller share out of the ratios."""

UNKNOWN = "the group is unknown"
NO_PAIR = "there are no two known groups to compare"
NOBODY_FAVORED = "nobody in the reference group gets the favourable decision"


def _metric(name: str, title: str, meaning: str, **traits: Any) -> tuple[str, Metric]:
    return name, replace(Metric(name, title, meaning, direction=-1, comparable=False), **traits)


IMPACT_METRICS = dict(
    [
        _metric(
            "favorable_rate",
            "favourable rate",
            "the share of a group that gets the favourable decision",
            is_rate=True,
        ),
        _metric("impact_ratio", "impact ratio", "its favourable rate over the reference group's"),
        _metric(
            "shortfall",
            "shortfall",
            "how many more of the group would get that decision at the reference group's rate",
            direction=1,
        ),
        _metric(
            "standardized_mean_difference",
            "standardised mean difference",
            "its mean score less the reference group's, in their pooled standard deviations",
            direction=0,
            if_undefined="the scores do not vary",
            needs="scores",
        ),
        _metric(
            "expected_rate",
            "expected rate",
            "the favourable rate of members of the reference group who have the same controls",
            direction=0,
            is_rate=True,
        ),
        _metric(
            "adjusted_impact_ratio",
            "adjusted impact ratio",
            "its favourable over its expected rate",
        ),
    ]
)


@dataclass(frozen=True)
class ImpactEstimate(Estimate):
    """One group's figure in an impact audit. What does not apply is NaN.

    Where groups are probabilities, `low` and `high` allow for the proxy's bias as well as for
    sampling error, and `estimate` is the middle of the range of that bias.

    Attributes
    ----------
    p_value : float
        For an impact ratio, from Fisher's two-sided exact test against the reference group.
    flagged : bool
        Whether a ratio is significantly below 1, corrected for multiple comparisons.
    weighted, regression, known : float
        Where groups are probabilities: the figure from weighting rows by them, from regressing on
        them, and from the rows whose group is known.
    """

    p_value: float = math.nan
    flagged: bool = False
    weighted: float = math.nan
    regression: float = math.nan
    known: float = math.nan


@dataclass(frozen=True)
class GroupFigures:
    """One metric in each group of a table. `details` are other fields of `ImpactEstimate`.

    `judged` is what a limit goes by, where that is not the estimate.
    """

    metric: Metric
    estimate: Floats
    low: Floats
    high: Floats
    reasons: NDArray[Any]
    details: dict[str, NDArray[Any]] = field(default_factory=dict)
    judged: Floats | None = None

    @property
    def for_limits(self) -> Floats:
        return self.estimate if self.judged is None else self.judged

    @cached_property
    def estimates(self) -> list[ImpactEstimate]:
        columns = {"estimate": self.estimate, "low": self.low, "high": self.high}
        columns |= {"reason": self.reasons, **self.details}
        rows = zip(*(each.tolist() for each in columns.values()), strict=True)
        return [ImpactEstimate(**dict(zip(columns, row, strict=True))) for row in rows]


def no_worst_group(reason: str) -> WorstGroup:
    return WorstGroup(None, math.nan, math.nan, math.nan, math.nan, 0, False, reason)


class CutoffCurve(NamedTuple):
    """The impact ratios had the decision been another cut-off on the score.

    The matrices have a row for each cut-off and a column for each group. A named reference group
    stays the reference. Otherwise it is whichever has the highest rate at that cut-off.
    """

    cutoffs: Floats
    overall_rates: Floats
    rates: Floats
    estimate: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class ImpactTable:
    """The groups of one column, or the intersectional groups of several.

    `rows` and `favorable_rows` count people, and are expected counts where groups are
    probabilities. A group that is `unknown`, or `too_small` under a preset's rule, has a rate but
    no ratio. `reference` is a position in `keys`, or None if no two groups can be compared.
    `worst` has, for each metric that is worse one way, the worst group and an interval for the
    truly worst value.
    """

    names: tuple[str, ...]
    keys: list[tuple[Any, ...]]
    rows: NDArray[Any]
    favorable_rows: NDArray[Any]
    unknown: Flags
    too_small: Flags
    reference: int | None
    is_reference_named: bool
    figures: dict[str, GroupFigures]
    worst: dict[str, WorstGroup]
    parity: dict[str, Disparity] = field(default_factory=dict)
    make_curve: Callable[[], CutoffCurve] | None = None

    @cached_property
    def curve(self) -> CutoffCurve | None:
        """None without scores."""
        return self.make_curve and self.make_curve()

    @cached_property
    def ranking(self) -> Ints:
        """Every group, from the lowest impact ratio up, and then those that have none."""
        leading = self.figures.get("impact_ratio") or next(iter(self.figures.values()))
        return np.argsort(-leading.metric.direction * leading.for_limits, kind="stable")


@dataclass(frozen=True)
class Impact:
    """One rule for deciding, in each group. It holds no rows.

    Attributes
    ----------
    tables : list of ImpactTable
        Each column alone, and last their intersectional groups.
    favorable_label : label or None
        None if a score beyond the median counts as favourable. Also None where groups are
        probabilities and no label was named: the tables then have only the errors.
    favorable_rate : Estimate
        Over all rows.
    median : float or None
        The median score, if the rule is to be beyond it: Local Law 144's scoring rate.
    higher_is_favorable : bool or None
        Of the score. None if there is none.
    cutoff : float or None
        The threshold on the score that gave the decisions, if one did.
    controls : tuple of str
        The columns that the adjusted figures allow for.
    proxy_known_rows : int or None
        Where groups are probabilities, how many rows have a known group. Otherwise None.
    is_test_exact : bool
        False where weights or clusters make the test run on effective counts.
    """

    tables: list[ImpactTable]
    favorable_label: Any
    favorable_rate: Estimate
    median: float | None = None
    higher_is_favorable: bool | None = None
    cutoff: float | None = None
    controls: tuple[str, ...] = ()
    proxy_known_rows: int | None = None
    is_test_exact: bool = True

    @property
    def has_favorable(self) -> bool:
        return self.favorable_label is not None or self.median is not None

    @property
    def has_probabilities(self) -> bool:
        return self.proxy_known_rows is not None

    @property
    def parity(self) -> dict[str, Disparity]:
        """Demographic parity among the finest groups, or in whichever column it is worst."""
        tables = [each for each in self.tables if len(each.names) > 1] or self.tables
        found = {}
        for name, sign in ("demographic_parity_difference", 1), ("demographic_parity_ratio", -1):
            if own := [table.parity[name] for table in tables if table.parity]:
                found[name] = max(own, key=lambda each: (not each.reason, sign * each.judged))
        return found

    def named(self, table: ImpactTable, group: Any) -> Any:
        """Among several tables, a value alone would not say which column it is of."""
        return Level(table.names[0], group) if len(table.names) == 1 < len(self.tables) else group

    def worst_group(self, metric: str) -> WorstGroup | None:
        """Over all tables. Among several, a group of one column is named as (column, value)."""
        found = [
            replace(worst, group=self.named(table, worst.group))
            for table in self.tables
            if (worst := table.worst.get(metric)) and not worst.reason
        ]
        if not found:
            return self.tables[0].worst.get(metric) if self.tables else None
        extreme = max if self.tables[0].figures[metric].metric.direction > 0 else min
        low, high = (extreme(getattr(each, end) for each in found) for end in ("low", "high"))
        stands_out = any(each.stands_out for each in found)
        return replace(
            extreme(found, key=lambda each: each.estimate),
            low=low,
            high=high,
            stands_out=stands_out,
        )

    @property
    def lowest(self) -> WorstGroup | None:
        """The lowest impact ratio in any table, if there is one."""
        worst = self.worst_group("impact_ratio")
        return None if worst is None or worst.reason else worst

    @property
    def flagged(self) -> bool:
        """Whether any group's impact ratio is significantly below 1."""
        ratios = (table.figures.get("impact_ratio") for table in self.tables)
        return any(each.details["flagged"].any() for each in ratios if each)


@dataclass(frozen=True)
class Impacts:
    """`scoring` has Local Law 144's scoring rates, where `model` is about decisions.

    `change` is in the lowest impact ratio, from the baseline to the model.
    """

    model: Impact
    baseline: Impact | None = None
    scoring: Impact | None = None
    change: Change | None = None
    preset: str | None = None
