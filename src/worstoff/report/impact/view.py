"""How the groups and figures of an impact audit are written."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from worstoff.audits.estimates import WorstGroup
from worstoff.audits.impact.tables import FOUR_FIFTHS, IMPACT_METRICS, Impact, Impacts, ImpactTable
from worstoff.audits.limits import Limit
from worstoff.audits.metrics.definitions import Metric
from worstoff.audits.results import Results
from worstoff.data.partition import Level
from worstoff.data.sample import public_key
from worstoff.errors import printable
from worstoff.report.wording import beside, bounds_on, joined, number, short_name, span, value_name

RATIOS = "impact_ratio", "adjusted_impact_ratio"


class Member(NamedTuple):
    """One group of one table."""

    table: ImpactTable
    at: int

    @property
    def name(self) -> str:
        return short_name(self.table.keys[self.at])

    @property
    def full_name(self) -> str:
        """Such as "race: black, sex: female"."""
        if self.table.names == ("group",) and isinstance(self.table.keys[self.at][0], str):
            return self.name
        return short_name(tuple(map(Level, self.table.names, self.table.keys[self.at])))

    @property
    def reference(self) -> "Member":
        assert self.table.reference is not None
        return Member(self.table, self.table.reference)

    @property
    def is_reference(self) -> bool:
        return self.at == self.table.reference

    @property
    def people(self) -> str:
        return f"{self.table.rows[self.at]:,.0f}"

    def is_flagged(self, name: str) -> bool:
        flagged = self.table.figures[name].details.get("flagged")
        return flagged is not None and bool(flagged[self.at])


@dataclass(frozen=True)
class ImpactView:
    """`impact` is the rule for deciding that is shown: one of `impacts`."""

    impacts: Impacts
    impact: Impact
    limits: list[Limit]

    @classmethod
    def of(cls, results: Results) -> "ImpactView | None":
        impacts = results.impacts
        has_tables = impacts and impacts.model.tables
        return cls(impacts, impacts.model, results.limits) if impacts and has_tables else None

    @cached_property
    def baseline(self) -> "ImpactView | None":
        return replace(self, impact=self.impacts.baseline) if self.impacts.baseline else None

    @cached_property
    def scoring(self) -> "ImpactView | None":
        return replace(self, impact=self.impacts.scoring) if self.impacts.scoring else None

    @property
    def with_scoring(self) -> list["ImpactView"]:
        return [self, self.scoring] if self.scoring else [self]

    @property
    def has_curves(self) -> bool:
        lowest = self.extremes(RATIOS[0])
        return any(each.table.curve and len(each.table.curve.cutoffs) for each, _ in lowest)

    @property
    def is_range(self) -> bool:
        """Whether a figure is only a range, because the groups are probabilities."""
        return self.impact.has_probabilities

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        tables = self.impact.tables
        return {name: each.metric for table in tables for name, each in table.figures.items()}

    @property
    def error_names(self) -> list[str]:
        """Where groups are probabilities, their errors are among these tables too."""
        return [name for name in self.metrics if name not in IMPACT_METRICS]

    @property
    def favoured(self) -> str:
        """What follows "get", as in "62% get ..."."""
        if self.impact.median is not None:
            return f"a score {'above' if self.impact.higher_is_favorable else 'below'} the median"
        return f"the decision “{value_name(self.impact.favorable_label)}”"

    @property
    def rate_title(self) -> str:
        if self.impact.median is not None:
            return "scoring rate"
        return "selection rate" if self.impacts.preset else "favourable rate"

    def title(self, name: str) -> str:
        return self.rate_title if name == "favorable_rate" else printable(self.metrics[name].title)

    def written(self, name: str, value: float) -> str:
        """Rounding never takes a figure across a limit, nor a ratio across four fifths."""
        value, bounds = float(value), bounds_on(self.limits, name)
        if name in RATIOS:  # These are floors, so it does no harm to round down onto one.
            floors = (FOUR_FIFTHS, *bounds)
            return beside(value, [at for at in floors if not value > at == round(value, 2)])
        if name == "shortfall":
            return f"{value:.1f}" if 0.05 <= abs(value) < 10 else f"{round(value):,}"
        if name == "standardized_mean_difference":
            sizes = [*bounds, *(-each for each in bounds)]
            return "0.00" if abs(value) < 0.005 else "+" * (value > 0) + beside(value, sizes)
        return number(value, self.metrics[name], bounds)

    def between(self, name: str, low: float, high: float) -> str:
        return span(low, high, lambda value: self.written(name, value))

    def interval(self, name: str, member: Member) -> str:
        figures = member.table.figures[name]
        return self.between(name, figures.low[member.at], figures.high[member.at])

    def figure(self, name: str, member: Member) -> str:
        """As it was observed, or its range."""
        figures = member.table.figures[name]
        if math.isnan(value := figures.estimate[member.at]):
            return "undefined"
        is_point = figures.low[member.at] == figures.high[member.at] or not self.is_range
        return self.written(name, value) if is_point else self.interval(name, member)

    def extremes(self, name: str) -> list[tuple[Member, WorstGroup]]:
        """The group with the worst figure in each table that has one."""
        found = ((table, table.worst.get(name)) for table in self.impact.tables)
        return [
            (member_of(table, worst.group), worst)
            for table, worst in found
            if worst and not worst.reason
        ]

    def extreme(self, name: str) -> tuple[Member, WorstGroup] | None:
        """Over all the tables."""
        sign = self.metrics[name].direction
        return max(self.extremes(name), key=lambda each: sign * each[1].estimate, default=None)

    def flagged(self, name: str) -> list[Member]:
        """Those whose ratio is significantly below 1, the lowest first."""
        members = (
            Member(table, at)
            for table in self.impact.tables
            if "flagged" in table.figures[name].details
            for at in table.figures[name].details["flagged"].nonzero()[0].tolist()
        )
        return sorted(members, key=lambda each: each.table.figures[name].for_limits[each.at])


def member_of(table: ImpactTable, group: Any) -> Member:
    return Member(table, [*map(public_key, table.keys)].index(group))


def columns_of(table: ImpactTable) -> str:
    return joined([*map(printable, table.names)])


def listed_members(table: ImpactTable, most: int | None) -> list[Member]:
    """In order, the `most` lowest, with the reference and a few unknown groups among any rest."""
    order = table.ranking.tolist()
    if most is not None and len(order) > most + 4:
        rest = order[most:]
        unknown = sorted((at for at in rest if table.unknown[at]), key=lambda at: -table.rows[at])
        order = order[:most] + [at for at in rest if at == table.reference] + unknown[:3]
    return [Member(table, at) for at in order]
