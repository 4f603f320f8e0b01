"""Everything that an audit finds, computed once so that it can be rendered in many ways."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from worstoff.arrays import Ints
from worstoff.measure.breakdown import Breakdown
from worstoff.measure.calibration import Calibration
from worstoff.measure.estimates import Change, Comparison
from worstoff.measure.limits import Limit
from worstoff.measure.parity import Disparity
from worstoff.measure.risk import SetRisk
from worstoff.measure.slices import Slices
from worstoff.measure.tail import TailCurve


@dataclass(frozen=True)
class Measurements:
    """Summaries only: no row is kept. The dictionaries are by metric name.

    `focus` is the metric that the verdict is about. `baseline` and `comparisons` are empty if
    there is no baseline.
    """

    n_rows: int
    n_clusters: int | None
    weighted: bool
    overlapping: bool
    confidence: float
    classes: list[Any] | None
    positive_label: Any
    focus: str
    model: dict[str, Breakdown]
    baseline: dict[str, Breakdown]
    baseline_name: str | None
    same_as_baseline: bool
    comparisons: dict[str, Comparison]
    calibration: Calibration
    baseline_calibration: Calibration | None
    parity: dict[str, Disparity]
    baseline_parity: dict[str, Disparity]
    tail: TailCurve
    baseline_tail: TailCurve | None
    slices: Slices | None
    risk: SetRisk | None
    limits: list[Limit]
    limit_rule: str
    notes: list[str]
    cautions: list[str] = field(default_factory=list)
    """Reasons to doubt the rest, which a report gives first."""

    @property
    def groups(self) -> Breakdown:
        """The first metric, which counts every row of every group."""
        return next(iter(self.model.values()))

    @property
    def figures(self) -> dict[str, tuple[Any, int, bool]]:
        """What a limit can name, as `check_limit` takes it."""
        figures: dict[str, tuple[Any, int, bool]] = {}
        for name, each in self.model.items():
            is_share = each.metric.is_rate or name == "auc"
            figures[f"overall_{name}"] = each.overall, 0, is_share
            if each.metric.direction:
                figures[name] = each.worst, each.metric.direction, is_share
            if name == "own_gap":
                figures["sufficiency_gap"] = each.overall, 1, is_share
        for name, disparity in self.parity.items():
            figures[name] = disparity, -1 if name.endswith("ratio") else 1, True
        return figures | ({"risk": (self.risk.estimate, 1, False)} if self.risk else {})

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
