"""Auditing outcomes that only some rows have, as when nobody knows who would have repaid."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from worstoff.arrays import Floats, Ints
from worstoff.audits.impact.overview import Decided, Rule
from worstoff.audits.shards import Found, Shard, Steps, Summarise
from worstoff.data.outcomes import NO_OUTCOME, Coverage
from worstoff.data.partition import Partition
from worstoff.errors import InputError, option
from worstoff.stats.contrasts import fisher_exact

NEARLY_AS_OFTEN, SIGNIFICANT = 0.9, 0.01


def coverage_of(rows: Floats, known: Floats) -> Coverage:
    """It is "selected" if one decision's rows clearly lack outcomes more often than the other's.

    The counts have a column for each decision, and may have a row for each group.
    """
    if (known == rows).all():
        return "all"
    rows, known = (np.vstack([each.reshape(-1, 2).sum(axis=0), each]) for each in (rows, known))
    has_both = rows.min(axis=1) > 0
    if not has_both[0]:
        return "some"
    rows, known = rows[has_both], known[has_both]
    shares = known / rows
    is_clear = fisher_exact(known[:, 0], rows[:, 0], known[:, 1], rows[:, 1]) < SIGNIFICANT / (
        len(rows) - 1 or 1
    )
    is_uneven = shares.min(axis=1) < NEARLY_AS_OFTEN * shares.max(axis=1)
    return "selected" if not shares[0].all() or (is_clear & is_uneven).any() else "some"


def check_direction_if_selected(rows: Floats, known: Floats, classes: list[Any]) -> None:
    """A few selected outcomes cannot show that a score was cut the wrong way round.

    Labels of 0 and 1 leave little doubt, unless the favourable decision has the fewer outcomes.
    """
    others, favored = known / np.maximum(rows, 1)
    if favored < others or not {*classes} <= {0, 1}:
        raise InputError(
            f"Do high scores point to {classes[0]!r} or to {classes[1]!r}? Outcomes are known "
            f"mostly on one side of the threshold, so say which in {option('score_label')}."
        )


def caution_about(seen: Decided, coverage: Coverage) -> str:
    told = (
        f"Only {seen.rows_with_outcomes.sum():,.0f} of the {seen.rows.sum():,.0f} rows have an "
        f"outcome. Impact is measured on every row, and errors and calibration only on those."
    )
    if coverage == "some":
        return told
    return (
        f"{told} Which rows have one depends on the decision, so they cannot show how often either "
        f"outcome is decided wrongly, nor which of two models is the more accurate."
    )


@dataclass(frozen=True)
class RowsWithOutcomes:
    """Takes them from any shard, as if there were no others. `codes` renumber the groups."""

    coverage: Coverage
    total_mass: float
    codes: Ints
    groups: Partition | None

    @classmethod
    def find(cls, outline: Shard, rules: list[Rule]) -> Steps["RowsWithOutcomes"]:
        """They are "selected" if either model's decisions picked them, overall or in a group."""
        mass, counts = yield partial(_by_group, rules)
        is_selected = any(coverage_of(*each) == "selected" for each in counts)
        groups = outline.sample.groups
        if groups is not None:
            keys = [groups.keys[at] for at in np.flatnonzero(mass)]
            groups = Partition(np.arange(0), keys, groups.names)
        return cls(
            "selected" if is_selected else "some",
            float(mass.sum()),
            np.cumsum(mass > 0) - 1,
            groups,
        )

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


def _by_group(rules: list[Rule], shard: Shard) -> tuple[Floats, Floats]:
    """The mass that has outcomes. Then for each model, by decision, all rows and those."""
    groups, known = shard.sample.groups_or_whole, shard.models[0].actual != NO_OUTCOME
    cells = (2 * groups.codes + rule.favored(shard) for rule in rules)
    counts = [
        [np.bincount(each, some, 2 * len(groups)) for some in (None, known)] for each in cells
    ]
    return groups.sums(shard.sample.mass * known), np.reshape(counts, (len(rules), 2, -1, 2))
