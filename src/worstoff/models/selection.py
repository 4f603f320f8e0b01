"""The choice between the plain model and the robust one, on held-out rows."""

from dataclasses import dataclass
from typing import Literal

from worstoff.arrays import Flags, Floats, Ints
from worstoff.models.validation_risk import ValidationRisk
from worstoff.sets.groups import splits_rows
from worstoff.stats.jackknife import jackknife_error

TUNED = "the plain model at its best threshold"
BASELINE = "It is the baseline of a robust model."
NARROWED = "Groups are weighted by their probabilities, so the true worst loss is likely higher."


@dataclass(frozen=True)
class Selection:
    """Which model was kept, and why.

    Attributes
    ----------
    kept : {"plain", "robust"}
    reason : str
        One sentence.
    plain_risk, robust_risk, standard_error : float or None
        Each candidate's worst-case loss on the held-out rows, and the standard error of their
        difference. Under the error rate the plain model is at its best threshold. None if only one
        model was trained.
    """

    kept: Literal["plain", "robust"]
    reason: str
    plain_risk: float | None = None
    robust_risk: float | None = None
    standard_error: float | None = None


def select(
    validation: ValidationRisk,
    rows: Ints,
    plain_losses: Floats,
    robust_losses: Floats,
    margin: float,
    rival: str = "the plain model",
    is_held_out: bool = True,
) -> Selection:
    """The plain model wins unless the robust one is better by `margin` standard errors."""

    def gain(used: Flags) -> float:
        plain, robust = validation.risks([plain_losses[used], robust_losses[used]], rows[used])
        return plain - robust

    plain, robust = validation.risks([plain_losses, robust_losses], rows)
    held = validation.sample.take(rows)
    error, _ = jackknife_error(gain, held)
    wins = plain - robust > margin * error
    kind = "validation" if is_held_out else "training"
    reason = (
        f"On {held.total_rows:,} {kind} rows, the worst-case loss was estimated at "
        f"{plain:.4g} for {rival} and {robust:.4g} for the robust one, which is "
        f"{'a' if wins else 'no clear'} gain (standard error {error:.2g})."
    )
    reason += "" if is_held_out else " Training rows flatter both, so compare them on new rows."
    if splits_rows(validation.uncertainty, validation.sample):
        reason += f" {NARROWED}"
    return Selection("robust" if wins else "plain", reason, plain, robust, error)
