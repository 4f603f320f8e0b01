"""The mean loss of the worst share of the rows, for shares from all to a hundredth."""

from dataclasses import dataclass

import numpy as np

from worstoff.arrays import Floats
from worstoff.data.sample import Sample
from worstoff.stats.means import means_by_part

SHARES = (1.0, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01)
FEWEST_TAIL_ROWS = 10


@dataclass(frozen=True)
class TailCurve:
    """`estimate[i]` is the CVaR of `metric` at `shares[i]`. The bounds are for each alone."""

    metric: str
    shares: list[float]
    estimate: list[float]
    low: list[float]
    high: list[float]


def tail_curve(metric: str, losses: Floats, sample: Sample, miss: float) -> TailCurve:
    """CVaR is the quantile plus the mean excess over it, divided by the share.

    The quantile's own error moves that only at second order, so it gets a mean's interval.
    """
    shares = [share for share in SHARES if share == 1 or share * len(losses) >= FEWEST_TAIL_ROWS]
    weights = sample.mass if np.ptp(sample.mass) else None
    quantiles = np.quantile(losses, 1 - np.array(shares), weights=weights, method="inverted_cdf")
    top, figures = float(losses.max()), []
    for share, quantile in zip(shares, quantiles, strict=True):
        excess = means_by_part(
            np.maximum(losses - quantile, 0), None, sample, (0.0, top - quantile)
        )
        figures.append(
            [min(quantile + each[0] / share, top) for each in (excess.mean, *excess.bounds(miss))]
        )
    return TailCurve(metric, shares, *np.transpose(figures).tolist())
