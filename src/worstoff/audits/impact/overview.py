"""The first pass of an impact audit, and the rules that say which rows are favoured."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from worstoff.arrays import Flags, Floats
from worstoff.audits.first_pass import LEAST_RATIO, MOST_DRAWN_ROWS, OutputSummary
from worstoff.audits.shards import SAMPLED_ROWS, Shard, Steps, draws_at, in_table_order
from worstoff.data.outcomes import NO_OUTCOME, Cutoff
from worstoff.stats.summaries import Span


@dataclass(frozen=True)
class Rule:
    """How the model at position `model` decides. It holds no rows, so it can travel to the shards.

    `favorable` is that label's position. With a `median`, a score beyond it is favoured instead.
    With neither, only outcomes are audited, in groups that are probabilities.
    """

    model: int
    favorable: int | None
    cutoff: Cutoff
    higher_is_favorable: bool | None = None
    median: float | None = None

    def scores(self, shard: Shard) -> Floats | None:
        """As they were given, where the audit of outcomes turns them towards the positive label."""
        outcomes = shard.models[self.model]
        if self.favorable is None or outcomes.scores is None:
            return None
        is_turned = self.cutoff.label not in (None, outcomes.positive)
        return 1 - outcomes.scores if is_turned else outcomes.scores

    def favored(self, shard: Shard) -> Flags:
        if self.median is None:
            return shard.models[self.model].predicted == self.favorable
        scores = np.asarray(self.scores(shard))
        return scores > self.median if self.higher_is_favorable else scores < self.median


@dataclass(frozen=True)
class Decided:
    """Of one model. Each array has the unfavourable decision's figure, then the other's."""

    outputs: OutputSummary
    rows: Floats
    rows_with_outcomes: Floats
    score_span: Span | None
    score_sums: Floats | None

    @classmethod
    def of(cls, rule: Rule, shard: Shard) -> "Decided":
        outcomes = shard.models[rule.model]
        favored, scores = rule.favored(shard), rule.scores(shard)

        def split(whole: Any, part: Any) -> Floats:
            return np.array([whole - part, part], np.float64)

        known = (outcomes.actual != NO_OUTCOME) | (shard.sample.labels is None)
        return cls(
            OutputSummary.of(outcomes, shard.sample),
            split(len(shard), np.count_nonzero(favored)),
            split(np.count_nonzero(known), np.count_nonzero(known & favored)),
            None if scores is None else Span.of(scores),
            None if scores is None else split(scores.sum(), scores @ favored),
        )

    @property
    def mean_score(self) -> float:
        assert self.score_sums is not None
        return float(self.score_sums.sum() / self.rows.sum())


@dataclass(frozen=True)
class Overview:
    """What is drawn is from a bounded number of rows, chosen at random."""

    n_rows: int
    n_clusters: int | None
    is_weighted: bool
    models: tuple[Decided, ...]
    drawn_scores: list[Floats | None]
    drawn_controls: Floats | None
    drawn_favored: Flags | None

    @property
    def is_plain(self) -> bool:
        return not self.is_weighted and self.n_clusters is None

    def unseen_mass(self, rule: Rule) -> float:
        """Where weights follow the decision, a small group may lack the heavy rows by chance."""
        if rule.favorable is None or not self.is_weighted:
            return 0.0
        seen = self.models[rule.model]
        mass = seen.outputs.decided[[1 - rule.favorable, rule.favorable]]
        typical = (mass / np.maximum(seen.rows, 1))[seen.rows > 0]
        return float(typical.max()) if typical.max() > LEAST_RATIO * typical.min() else 0.0


def look_over(rules: list[Rule], n_rows: int) -> Steps[Overview]:
    n_clusters, masses, models, pieces = yield partial(_summary, rules, MOST_DRAWN_ROWS / n_rows)
    controls, favored, *scores = in_table_order(pieces) if pieces else [None] * (2 + len(rules))
    return Overview(n_rows, n_clusters, not masses.is_point, models, scores, controls, favored)


def _summary(rules: list[Rule], share: float, shard: Shard) -> tuple[Any, ...]:
    columns = [
        shard.positions,
        shard.controls and shard.controls.matrix,
        shard.controls and rules[0].favored(shard),
        *(rule.scores(shard) for rule in rules),
    ]
    pieces = []
    if any(each is not None for each in columns[1:]):
        rows = np.flatnonzero(draws_at(shard.positions, SAMPLED_ROWS) < share)
        pieces.append(tuple(None if each is None else each[rows] for each in columns))
    clusters = shard.sample.clusters
    return (
        None if clusters is None else int(np.count_nonzero(clusters.counts)),
        Span.of(shard.sample.mass),
        tuple(Decided.of(rule, shard) for rule in rules),
        pieces,
    )
