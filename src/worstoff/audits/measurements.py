"""Everything that an audit finds, computed once so that it can be rendered in many ways."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from worstoff.arrays import Ints
from worstoff.audits.estimates import Change, Measured
from worstoff.audits.groups.breakdown import Breakdown, judged_if_pooled
from worstoff.audits.groups.by_group import Grouped
from worstoff.audits.limits import Figure, Limitable
from worstoff.audits.metrics.definitions import Metric
from worstoff.audits.metrics.derived import derive
from worstoff.audits.metrics.parity import Disparity, compared_rates, disparities
from worstoff.audits.risk.interval import SetRisk
from worstoff.audits.slices.confirmation import Slice, Slices
from worstoff.audits.tail import TailCurve
from worstoff.data.sample import public_key
from worstoff.errors import InputError


@dataclass(frozen=True)
class Measurements(Grouped):
    """Summaries only: no row is kept.

    `focus` is the metric that the verdict is about. `runs_backward` says that a probability seems
    to be the other label's.
    """

    n_rows: int
    n_clusters: int | None
    weighted: bool
    confidence: float
    classes: list[Any] | None
    positive_label: Any
    favorable_label: Any
    focus: str
    baseline_name: str | None
    same_as_baseline: bool
    decision_shares: list[dict[Any, float]]
    """For classes, the share of the rows that get each: from the model, then from any baseline."""
    tail: TailCurve
    baseline_tail: TailCurve | None
    slices: Slices | None
    risk: SetRisk | None
    runs_backward: bool
    derivable: dict[str, Metric]
    """The derived metrics. `model` holds one only if it is the focus."""

    @cached_property
    def complete(self) -> "Measurements":
        """With every derived metric."""
        return self.including(self.derivable)

    def including(self, names: Iterable[str]) -> "Measurements":
        model, baseline, comparisons = {**self.model}, {**self.baseline}, {**self.comparisons}
        alpha = (1 - self.confidence) / 2
        for name in (each for each in names if each not in model):
            found, comparison = derive(self.derivable[name], self, bool(self.n_clusters), alpha)
            model[name] = found[0]
            baseline |= {name: found[-1]} if baseline else {}
            comparisons |= {name: comparison} if comparison else {}
        return replace(self, model=model, baseline=baseline, comparisons=comparisons)

    def check_baseline(self) -> None:
        if not self.baseline:
            raise InputError("There is no baseline. Pass baseline_score or baseline_pred to audit.")

    def confirmed_slices(self) -> list[Slice]:
        if self.slices is None:
            raise InputError("Slices are rules on the features. Pass X to audit.")
        return self.slices.confirmed

    def rows_in(self, breakdown: Breakdown) -> int:
        """How many rows a metric rests on. One that lies in several groups counts once."""
        return int(breakdown.rows.sum() // self.groups_per_row)

    @property
    def groups_per_row(self) -> int:
        return int(self.groups.rows.sum() // self.n_rows)

    @property
    def groups(self) -> Breakdown:
        """The first metric, which counts every row of every group."""
        return next(iter(self.model.values()))

    @property
    def limitable(self) -> dict[str, Limitable]:
        """What a limit can name."""
        found: dict[str, Limitable] = {}
        for name, each in self.model.items():
            metric = each.metric
            kind = metric.is_rate or name == "auc", self.classes is not None and not metric.needs
            overall = _figure(f"overall_{name}", each.overall)
            if metric.is_pooled:
                judged = float(judged_if_pooled(overall.estimate, overall.high))
                overall = replace(overall, estimate=judged)
            found[overall.name] = Limitable([overall], 0, *kind)
            if metric.direction:
                found[name] = Limitable([_worst_figure(name, each)], metric.direction, *kind)
            if name == "own_gap":
                gap = replace(overall, name="sufficiency_gap")
                found[gap.name] = Limitable([gap], 1, *kind)
        for name in self.parity:
            is_ratio = name.endswith("ratio")
            is_positive = next(iter(self.parities)) == self.positive_label
            rates = compared_rates(is_positive)[name.rpartition("_")[0]]
            rows = [self.model[each].rows for each in rates]
            n_decisions = 1 if name.startswith("equal_opportunity") else 2
            undefined_in = int(np.count_nonzero(np.min(rows, axis=0) == 0))
            figures = [
                _figure(
                    name,
                    parity[name],
                    estimate=parity[name].judged,
                    observed=parity[name].observed,
                    decision=decision if is_ratio else None,
                    undefined_in=undefined_in,
                )
                for decision, parity in list(self.parities.items())[:n_decisions]
            ]
            found[name] = Limitable(figures, -1 if is_ratio else 1, True, True)
        if risk := self.risk:
            figure = _figure("risk", risk.estimate, estimate=risk.judged, observed=risk.observed)
            is_of_decisions = found[f"overall_{self.focus}"].is_of_decisions
            found["risk"] = Limitable([figure], 1, False, is_of_decisions)
        return found

    @cached_property
    def parities(self) -> dict[Any, dict[str, Disparity]]:
        """By decision: the favourable one, or else the positive one and then the other."""
        if not self.classes or (positive := self.positive_label) is None:
            return {}
        decisions = [self.favorable_label]
        if self.favorable_label is None:
            decisions = sorted(self.classes, key=lambda each: each != positive)
        rates = self.model
        if self.favorable_label is not None:  # As in an impact ratio, unknown groups take no part.
            names = "selection_rate", "true_positive_rate", "false_positive_rate"
            rates = {name: rates[name].of_known_groups for name in names}
        return {each: disparities(rates, each == positive) for each in decisions}

    @property
    def of_baseline(self) -> "Measurements":
        """With the baseline's metrics, parity and tail in place of the model's."""
        return replace(self, model=self.baseline, tail=self.baseline_tail or self.tail)

    @property
    def parity(self) -> dict[str, Disparity]:
        return next(iter(self.parities.values()), {})

    @property
    def flagged(self) -> bool:
        """Whether any group or slice is flagged, or the scores' meaning differs by group."""
        gap = self.model.get("own_gap")
        is_found = bool(gap and gap.worst.stands_out) or bool(self.slices and self.slices.confirmed)
        return is_found or any(each.flagged.any() for each in self.model.values())

    def rival(self, metric: str) -> Breakdown | None:
        """The baseline's breakdown, if there is one and it is not the model's own."""
        theirs = self.baseline.get(metric)
        return None if theirs is self.model[metric] else theirs

    def worst_parts(self, metric: str, most: int) -> Ints:
        """The model's worst parts, in order, with room made for the baseline's few worst."""
        ranking = self.model[metric].ranking
        theirs = self.baseline[metric].ranking[: most // 4] if self.baseline else ranking[:0]
        wanted = np.isin(ranking, theirs)
        return ranking[wanted | (np.cumsum(~wanted) <= most - wanted.sum())]

    @property
    def headline(self) -> Change | None:
        """The change that the verdict is about."""
        if self.risk:
            return self.risk.change
        return self.comparisons[self.focus].worst if self.focus in self.comparisons else None


def _figure(name: str, found: Measured | Disparity, **changes: Any) -> Figure:
    figures = {key: getattr(found, key) for key in ("estimate", "low", "high", "reason")}
    return replace(Figure(name=name, observed=found.estimate, **figures), **changes)


def _worst_figure(name: str, breakdown: Breakdown) -> Figure:
    """The worst of the judged values, with the confidence interval of the truly worst part."""
    among, sign = breakdown.ranking, breakdown.metric.direction
    figure = _figure(name, breakdown.worst, undefined_in=len(breakdown.keys) - len(among))
    if not len(among):
        return figure
    first = among[np.argmax(sign * breakdown.judged[among])]
    judged, group = float(breakdown.judged[first]), public_key(breakdown.keys[first])
    observed = float(sign * np.max(sign * breakdown.estimate[among]))
    return replace(figure, estimate=judged, observed=observed, group=group)
