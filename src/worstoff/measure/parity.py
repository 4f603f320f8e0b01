"""How far apart the groups' rates of positive decisions lie."""

import math
from dataclasses import dataclass

import numpy as np

from worstoff.measure.breakdown import Breakdown


@dataclass(frozen=True)
class Disparity:
    """The highest group's rate less the lowest's, or the lowest's over the highest's.

    `estimate` is from the shrunk rates, because the raw extremes of many groups are mostly luck.
    `observed` is from the raw ones. All are NaN if `reason` is set.
    """

    estimate: float
    low: float
    high: float
    observed: float
    reason: str | None = None


def disparities(breakdowns: dict[str, Breakdown]) -> dict[str, Disparity]:
    """Equalised odds takes the worse of the true-positive and the false-positive rate."""
    rates = {
        "demographic_parity": ["selection_rate"],
        "equalized_odds": ["true_positive_rate", "false_positive_rate"],
    }
    found = {}
    for name, metrics in rates.items():
        usable = [breakdowns[each] for each in metrics if len(breakdowns[each].ranking) > 1]
        for kind, measure, worse in ("difference", _difference, np.max), ("ratio", _ratio, np.min):
            figures = [each for each in map(measure, usable) if each]
            reason = (
                "no row is predicted positive"
                if usable
                else "fewer than two groups have the rows for it"
            )
            estimate, low, high, observed = worse(figures or [[math.nan] * 4], axis=0).tolist()
            found[f"{name}_{kind}"] = Disparity(
                estimate, low, high, observed, None if figures else reason
            )
    return found


def _extremes(rates: Breakdown) -> tuple[list[float], list[float]]:
    """The lowest and the highest rate: shrunk, at their closest, at their furthest, and raw.

    Which groups are extreme is unknown, so closest needs the bounds that hold all at once. The
    truly extreme two each lie within their own bounds, so furthest does not.
    """
    known = rates.ranking
    lowest = [
        each[known].min() for each in (rates.shrunk, rates.joint_high, rates.low, rates.estimate)
    ]
    highest = [
        each[known].max() for each in (rates.shrunk, rates.joint_low, rates.high, rates.estimate)
    ]
    return np.abs(lowest).tolist(), np.abs(highest).tolist()  # Not -0.


def _difference(rates: Breakdown) -> list[float]:
    lowest, highest = _extremes(rates)
    estimate, low, high, observed = np.maximum(np.subtract(highest, lowest), 0)
    return [np.clip(estimate, low, high), low, high, observed]


def _ratio(rates: Breakdown) -> list[float]:
    lowest, highest = _extremes(rates)
    if highest[-1] == 0:
        return []
    estimate, high, low, observed = (
        min(least / most, 1) if most else 1 for least, most in zip(lowest, highest, strict=True)
    )
    return [np.clip(estimate, low, high), low, high, observed]
