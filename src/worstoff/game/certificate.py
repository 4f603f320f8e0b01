"""How far a model can be from the best of its kind."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Certificate:
    """Bounds on the least worst-case loss that can be reached on the training rows.

    It says that training has converged. It says nothing of new rows: audit those.

    Attributes
    ----------
    lower : float
        No model of this kind does better. Minus infinity where there is no bound.
    upper : float
        What this model reaches.
    exact : bool
        Whether `lower` is proved. Otherwise it is an estimate, and so is the gap.
    note : str
        Why it is not exact, or what else to know.
    """

    lower: float
    upper: float
    exact: bool
    note: str = ""

    @property
    def gap(self) -> float:
        return max(self.upper - self.lower, 0.0)

    @classmethod
    def none(cls, upper: float) -> "Certificate":
        note = "Trimming makes the risk non-convex, so there is no lower bound and no duality gap."
        return cls(-math.inf, upper, False, note)
