"""All that an audit found, from the outcomes and from the decisions alone."""

from dataclasses import dataclass, field, replace
from typing import Any

from worstoff.audits.impact.tables import Impact, Impacts
from worstoff.audits.limits import Limit
from worstoff.audits.measurements import Measurements
from worstoff.audits.metrics.parity import Disparity
from worstoff.data.outcomes import Coverage
from worstoff.errors import InputError


@dataclass(frozen=True)
class Results:
    """`outcomes` is of the rows that have one, and None if none has. `impacts` is of every row.

    `cautions` are reasons to doubt the rest, which a report gives first. `options` are the
    arguments that shaped the figures, and `fingerprint` is a hash of the values audited.
    """

    n_rows: int
    n_clusters: int | None
    weighted: bool
    confidence: float
    baseline_name: str | None
    limit_rule: str
    options: dict[str, Any]
    outcomes: Measurements | None = None
    coverage: Coverage = "all"
    knows_positive_decisions: bool = True  # Whether nearly all of those have an outcome.
    impacts: Impacts | None = None
    limits: list[Limit] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    fingerprint: str = ""

    @property
    def measurements(self) -> Measurements:
        if self.outcomes is None:
            raise InputError("That needs outcomes, and this audit has none. Pass y_true.")
        return self.outcomes

    @property
    def impact(self) -> Impact:
        if self.impacts is None:
            raise InputError("An impact audit needs the favourable decision. Pass favorable_label.")
        return self.impacts.model

    @property
    def parity(self) -> dict[str, Disparity]:
        """Demographic parity is of every row, whether or not it has an outcome."""
        found = self.outcomes.parity if self.outcomes else {}
        is_whole = self.outcomes is not None and self.coverage == "all"
        return found if is_whole or not self.impacts else found | self.impacts.model.parity

    @property
    def flagged(self) -> bool:
        if self.outcomes is None:
            return bool(self.impacts and self.impacts.model.flagged)
        return self.outcomes.flagged

    @property
    def of_baseline(self) -> "Results":
        """With the baseline's figures in place of the model's."""
        outcomes = self.outcomes.of_baseline if self.outcomes and self.outcomes.baseline else None
        baseline = self.impacts and self.impacts.baseline
        if not (outcomes or baseline):
            raise InputError("There is no baseline. Pass baseline_score or baseline_pred to audit.")
        return replace(self, outcomes=outcomes, impacts=Impacts(baseline) if baseline else None)
