"""Demographic parity, equalised odds and equal opportunity: how far apart the groups' rates lie.

See Hardt, Price and Srebro (2016), Equality of Opportunity in Supervised Learning.
"""

import math
from dataclasses import dataclass

import numpy as np

from worstoff.arrays import Floats
from worstoff.audits.groups.breakdown import Breakdown


def compared_rates(is_positive: bool) -> dict[str, list[str]]:
    """For the positive decision, or the other. Equal opportunity is among those who merit it."""
    return {
        "demographic_parity": ["selection_rate"],
        "equalized_odds": ["true_positive_rate", "false_positive_rate"],
        "equal_opportunity": ["true_positive_rate" if is_positive else "false_positive_rate"],
    }


@dataclass(frozen=True)
class Disparity:
    """The highest group's rate less the lowest's, or the lowest's over the highest's.

    All are NaN if `reason` is set.

    Attributes
    ----------
    estimate : float
        From the shrunk rates, because the raw extremes of many groups are mostly luck.
    low, high : float
        The confidence interval.
    observed : float
        From the raw rates, as regulators and other tools compute it.
    judged : float
        What a limit goes by. With up to 20 groups it is `observed`.
    """

    estimate: float
    low: float
    high: float
    observed: float
    judged: float
    reason: str | None = None


def disparities(breakdowns: dict[str, Breakdown], is_positive: bool) -> dict[str, Disparity]:
    """Of the positive decision's rates, or of the other's. Empty without two classes and groups.

    Equalised odds takes the worse of the rates among positive and among negative rows.
    """
    if "selection_rate" not in breakdowns or len(breakdowns["selection_rate"].keys) < 2:
        return {}
    found: dict[str, Disparity] = {}
    for name, metrics in compared_rates(is_positive).items():
        found |= disparities_in(name, [breakdowns[each] for each in metrics], is_positive)
    del found["equal_opportunity_ratio"]  # The field measures it by the difference.
    return found


def disparities_in(name: str, rates: list[Breakdown], is_positive: bool) -> dict[str, Disparity]:
    """The difference and the ratio, each in whichever of the rates it is worse."""
    usable, found = [_extremes(each, is_positive) for each in rates if len(each.ranking) > 1], {}
    for kind, measure, worse in ("difference", _difference, np.max), ("ratio", _ratio, np.min):
        figures = [figure for each in usable if (figure := measure(*each))]
        reason = "fewer than two groups have the rows for it"
        if usable:
            reason = f"no row is predicted {'positive' if is_positive else 'negative'}"
        elif all(each.overall.reason for each in rates):
            reason = rates[0].reason
        fields = worse(figures, 0).tolist() if figures else [*[math.nan] * 5, reason]
        found[f"{name}_{kind}"] = Disparity(*fields)
    return found


def _extremes(rates: Breakdown, is_positive: bool) -> tuple[Floats, Floats]:
    """The lowest and the highest rate: shrunk, at their closest, at their furthest, raw, judged.

    Which groups are extreme is unknown, so closest needs the bounds that hold all at once. The
    truly extreme two each lie within their own bounds, so furthest does not.
    """
    lows = rates.shrunk, rates.joint_high, rates.low, rates.estimate, rates.judged
    highs = rates.shrunk, rates.joint_low, rates.high, rates.estimate, rates.judged
    lowest = np.abs([each[rates.ranking].min() for each in lows])  # Not -0.
    highest = np.abs([each[rates.ranking].max() for each in highs])
    return (lowest, highest) if is_positive else (1 - highest, 1 - lowest)


def _difference(lowest: Floats, highest: Floats) -> list[float]:
    estimate, low, high, observed, judged = np.maximum(highest - lowest, 0)
    return [np.clip(estimate, low, high), low, high, observed, judged]


def _ratio(lowest: Floats, highest: Floats) -> list[float]:
    if highest[3] == 0:
        return []
    estimate, high, low, observed, judged = (
        min(least / most, 1) if most else 1 for least, most in zip(lowest, highest, strict=True)
    )
    return [np.clip(estimate, low, high), low, high, observed, judged]
