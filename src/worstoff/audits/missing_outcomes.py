"""Auditing outcomes that only some rows have, as when nobody knows who would have repaid."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from worstoff.arrays import Floats, Ints
from worstoff.audits.impact.overview import Decided
from worstoff.audits.shards import Found, Shard, Steps, Summarise
from worstoff.data.outcomes import NO_OUTCOME, Coverage
from worstoff.data.partition import Partition
from worstoff.stats.contrasts import fisher_exact

NEARLY_AS_OFTEN, SIGNIFICANT = 0.9, 0.01


def coverage_of(rows: Floats, known: Floats) -> Coverage:
    """It is "selected" if one decision's rows clearly lack outcomes more often than the other's."""
    if (known == rows).all():
        return "all"
    if not rows.all():
        return "some"
    shares = known / rows
    is_clear = fisher_exact(known[:1], rows[:1], known[1], rows[1])[0] < SIGNIFICANT
    return (
        "selected"
        if not shares.all() or (is_clear and shares.min() < NEARLY_AS_OFTEN * shares.max())
        else "some"
    )


def caution_about(seen: Decided, coverage: Coverage) -> str:
    known, rows = seen.rows_with_outcomes, seen.rows
    told = (
        f"Only {known.sum():,.0f} of the {rows.sum():,.0f} rows have an outcome. Impact is "
        f"measured on every row, and errors and calibration only on those."
    )
    if coverage == "some":
        return told
    others, favored = known / rows
    return (
        f"{told} They are {favored:.0%} of the rows with the favourable decision and {others:.0%} "
        f"of the others, so they cannot show how often either outcome is decided wrongly, nor "
        f"which of two models is the more accurate."
    )


@dataclass(frozen=True)
class RowsWithOutcomes:
    """Takes them from any shard, as if there were no others. `codes` renumber the groups."""

    coverage: Coverage
    total_mass: float
    codes: Ints
    groups: Partition | None

    @classmethod
    def find(cls, outline: Shard, coverage: Coverage) -> Steps["RowsWithOutcomes"]:
        mass: Floats = yield _mass_by_group
        groups = outline.sample.groups
        if groups is not None:
            groups = Partition(
                np.arange(0), [groups.keys[at] for at in np.flatnonzero(mass)], groups.names
            )
        return cls(coverage, float(mass.sum()), np.cumsum(mass > 0) - 1, groups)

    def of(self, shard: Shard) -> Shard:
        """On rows that the model's decisions picked, no baseline can be compared fairly."""
        some = shard.take(np.flatnonzero(shard.models[0].actual != NO_OUTCOME))
        codes = self.codes[some.sample.groups_or_whole.codes]
        groups = self.groups and replace(self.groups, codes=codes)
        sample = replace(some.sample, mass=some.sample.mass / self.total_mass, groups=groups)
        models = some.models[: 1 if self.coverage == "selected" else None]
        return Shard(
            sample, [replace(each, coverage=self.coverage) for each in models], some.positions
        )

    def run(self, steps: Steps[Found]) -> Steps[Found]:
        answer = None
        while True:
            try:
                asked = steps.send(answer)
            except StopIteration as done:
                return done.value
            answer = yield partial(self._answer, asked)

    def _answer(self, asked: Summarise, shard: Shard) -> object:
        return asked(some) if len(some := self.of(shard)) else None


def _mass_by_group(shard: Shard) -> Floats:
    known = shard.models[0].actual != NO_OUTCOME
    return shard.sample.groups_or_whole.sums(shard.sample.mass * known)
