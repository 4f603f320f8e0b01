"""The table of groups that are known only as probabilities. Every figure in it is a range."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from worstoff.arrays import Floats
from worstoff.audits.estimates import WorstGroup
from worstoff.audits.impact.divisions import absent_reference
from worstoff.audits.impact.overview import Overview, Rule
from worstoff.audits.impact.proxies import (
    Estimator,
    Measure,
    ProxyMeans,
    memberships,
    proxy_means,
    proxy_range,
)
from worstoff.audits.impact.ratios import pooled_variances
from worstoff.audits.impact.tables import (
    IMPACT_METRICS,
    NO_PAIR,
    NOBODY_FAVORED,
    UNKNOWN,
    GroupFigures,
    ImpactTable,
    no_worst_group,
)
from worstoff.audits.metrics.definitions import Metric
from worstoff.audits.shards import Shard, Steps, together
from worstoff.data.group_probabilities import NOT_KNOWN, GroupProbabilities
from worstoff.data.outcomes import NO_OUTCOME
from worstoff.data.partition import is_unknown
from worstoff.errors import listed
from worstoff.stats.contrasts import Bounded, difference, ratio

WEAK_PROXY = 0.1
"""Probabilities that explain less of the variance in a membership say little about that group."""


def proxy_table(
    overview: Overview,
    rule: Rule,
    given: GroupProbabilities,
    reference: Any,
    metrics: Iterable[Metric],
    alpha: float,
) -> Steps[tuple[ImpactTable, int, list[str]]]:
    """With the number of rows whose group is known, and notes. `metrics` are those of outcomes."""
    measures = {each.name: _of_outcomes(each, rule.model) for each in metrics}
    seen = overview.models[rule.model]
    if rule.favorable is not None:
        measures["favorable_rate"] = Measure(rule.favored)
    if rule.favorable is not None and seen.score_span:
        measures["score"] = Measure(rule.scores, is_rate=False)
        measures["squares"] = Measure(partial(_squares, rule, seen.mean_score), is_rate=False)
    counted, *found = yield from together(_count(rule), *map(proxy_means, measures.values()))
    means: dict[str, ProxyMeans] = dict(zip(measures, found, strict=True))
    rows, favorable_rows, n_known = counted
    groups = _ProxyGroups(given, rows, alpha)

    for metric in (
        each for each in (*metrics, IMPACT_METRICS["favorable_rate"]) if each.name in means
    ):
        own = means[metric.name]
        groups.add(metric, own, partial(Estimator.bounded, alpha=alpha), own.weighted.limits)
    if rule.favorable is not None:
        rates = means["favorable_rate"]
        groups.choose_reference(reference, rates.weighted.mean)
        groups.add_impact(rates, overview.n_rows)
    if "score" in means:
        groups.add_scores(means["score"], means["squares"], seen.mean_score, rule)

    reliability = next(iter(means.values())).reliability if means else np.ones(len(rows))
    weak = [given.names[at] for at in groups.among if reliability[at] < WEAK_PROXY]
    notes = [
        f"The probabilities say little about who is in {listed(weak)}: they explain under "
        f"{WEAK_PROXY:.0%} of the variance in membership. Those ranges rest most on assumptions."
    ] * bool(weak and n_known < overview.n_rows)
    return groups.table(favorable_rows, reference is not None), n_known, notes


def _of_outcomes(metric: Metric, model: int) -> Measure:
    def among(shard: Shard) -> Any:
        outcomes = shard.models[model]
        has_outcome = shard.sample.labels is None or outcomes.actual != NO_OUTCOME
        return has_outcome & (True if metric.among is None else metric.among(outcomes))

    return Measure(metric.of_model(model), among, metric.is_rate)


def _squares(rule: Rule, centre: float, shard: Shard) -> Floats:
    return np.square(np.asarray(rule.scores(shard)) - centre)


def _count(rule: Rule) -> Steps[tuple[Floats, Floats, int]]:
    def count(shard: Shard) -> tuple[Floats, Floats, int]:
        shares, given = memberships(shard), shard.sample.group_probabilities
        known = 0 if given is None or given.known is None else np.sum(given.known != NOT_KNOWN)
        return shares.sum(axis=1), shares @ rule.favored(shard), int(known)

    return (yield count)


class _ProxyGroups:
    """Gathers the figures. The last group is of the rows with no probabilities."""

    def __init__(self, given: GroupProbabilities, rows: Floats, alpha: float) -> None:
        self.given, self.rows, self.alpha = given, rows, alpha
        self.keys: list[tuple[Any, ...]] = [(name,) for name in (*given.names, None)]
        self.unknown = np.array([*map(is_unknown, given.short_names), True])
        self.among, self.kept = np.flatnonzero(rows * ~self.unknown), np.flatnonzero(rows)
        self.reference: int | None = None
        self.figures: dict[str, GroupFigures] = {}
        self.worst: dict[str, WorstGroup] = {}

    def choose_reference(self, named: Any, rates: Floats) -> None:
        """By default the group with the highest weighted rate."""
        if hasattr(named, "items") and len(named) == 1:
            ((_, named),) = named.items()
        if named is not None and (at := self.given.position(named)) not in self.among:
            raise absent_reference(named, [self.given.names[each] for each in self.among])
        if len(self.among) > 1:
            self.reference = int(self.among[np.argmax(rates[self.among])]) if named is None else at

    def add_impact(self, rates: ProxyMeans, n_rows: int) -> None:
        metric, reference = IMPACT_METRICS["impact_ratio"], self.reference
        flagged = np.zeros(len(self.kept), bool)
        if reference is None or not rates.weighted.mean[reference] > 0:
            reason = NO_PAIR if reference is None else NOBODY_FAVORED
            nothing = np.full(len(flagged), np.nan)
            reasons, details = np.full(len(flagged), reason, object), {"flagged": flagged}
            self.figures[metric.name] = GroupFigures(
                metric, nothing, nothing, nothing, reasons, details
            )
            self.worst[metric.name] = no_worst_group(reason)
            return

        def ratios(alpha: float) -> Callable[[Estimator], Bounded]:
            return partial(Estimator.against, contrast=ratio, reference=reference, alpha=alpha)

        def shortfall(each: Estimator) -> Bounded:
            return (
                each.against(difference, reference, self.alpha).negated().times(rates.mass * n_rows)
            )

        pairs = len(self.among) * (len(self.among) - 1) / 2
        joint, _ = proxy_range(rates, ratios(self.alpha / pairs), -1, (0, np.inf))
        flagged[:] = ((joint.high < 1) & np.isin(np.arange(len(self.rows)), self.among))[self.kept]
        self.add(metric, rates, ratios(self.alpha), (0, np.inf), own=1, flagged=flagged)
        self.add(IMPACT_METRICS["shortfall"], rates, shortfall, (-np.inf, np.inf), own=0)

    def add_scores(
        self, scores: ProxyMeans, squares: ProxyMeans, centre: float, rule: Rule
    ) -> None:
        if (reference := self.reference) is None:
            return
        pooled, _ = pooled_variances(
            scores.weighted.mean - centre, squares.weighted.mean, scores.mass, self.rows, reference
        )

        def standardised(each: Estimator) -> Bounded:
            return each.against(difference, reference, self.alpha).times(pooled**-0.5)

        metric = IMPACT_METRICS["standardized_mean_difference"]
        worse = -1 if rule.higher_is_favorable else 1
        self.add(metric, scores, standardised, (-np.inf, np.inf), own=0, direction=worse)

    def add(
        self,
        metric: Metric,
        means: ProxyMeans,
        figure: Callable[[Estimator], Bounded],
        limits: tuple[float, float],
        own: float | None = None,
        direction: int = 0,
        **details: Any,
    ) -> None:
        """A figure that is set against the reference is `own` in the reference itself."""
        direction = direction or metric.direction
        found, apart = proxy_range(means, figure, direction, limits)
        # No one figure in the range is trusted, so a limit goes by its worse end.
        judged = found.high if direction > 0 else found.low
        if not metric.direction:  # A limit is on its size, whichever way it points.
            judged = np.where(np.abs(found.low) > np.abs(found.high), found.low, found.high)
        values, among = np.array([*found, judged, *apart.values()]), self.among
        reasons = np.where(np.isnan(found.estimate), metric.if_undefined, np.array(None))
        if own is not None:
            values[:, self.reference], reasons[self.unknown] = own, UNKNOWN
            among = among[among != self.reference]
        values[:, reasons.astype(bool)] = np.nan
        estimate, low, high, judged, *others = values[:, self.kept]
        details |= dict(zip(apart, others, strict=True))
        self.figures[metric.name] = GroupFigures(
            metric, estimate, low, high, reasons[self.kept], details, judged
        )

        among = among[~np.isnan(values[0, among])]
        if metric.direction and len(among):
            worst = np.max if direction > 0 else np.min
            at = among[np.argmax(direction * values[3, among])]
            least, greatest = (float(worst(each[among])) for each in values[1:3])
            stands_out = bool(values[1, among].max() > values[2, among].min())
            self.worst[metric.name] = WorstGroup(
                self.keys[at][0],
                float(values[3, at]),
                least,
                greatest,
                float(values[0, at]),
                round(self.rows[at]),
                bool(details["flagged"].any()) if "flagged" in details else stands_out,
            )
        elif metric.direction:
            self.worst[metric.name] = no_worst_group(metric.if_undefined)

    def table(self, favorable_rows: Floats, is_reference_named: bool) -> ImpactTable:
        kept = self.kept
        return ImpactTable(
            names=("group",),
            keys=[self.keys[at] for at in kept],
            rows=self.rows[kept],
            favorable_rows=favorable_rows[kept],
            unknown=self.unknown[kept],
            too_small=np.zeros(len(kept), bool),
            reference=None if self.reference is None else int(kept.searchsorted(self.reference)),
            is_reference_named=is_reference_named,
            figures=self.figures,
            worst=self.worst,
        )
