"""All that an audit found, from the outcomes and from the decisions alone."""

from dataclasses import dataclass
from typing import Any

from worstoff.audits.impact.tables import Impacts
from worstoff.audits.limits import Limit
from worstoff.audits.measurements import Measurements
from worstoff.audits.metrics.parity import Disparity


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
    outcomes: Measurements | None
    impacts: Impacts | None
    limits: list[Limit]
    limit_rule: str
    notes: list[str]
    cautions: list[str]
    options: dict[str, Any]
    fingerprint: str

    @property
    def parity(self) -> dict[str, Disparity]:
        return self.outcomes.parity if self.outcomes else {}
