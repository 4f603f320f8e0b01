"""How the chance of a false alarm is divided among metrics, periods, windows and groups.

A test's level is the product of its four shares. The levels of any `horizon` periods in a row add
up to at most the whole budget, so the guarantee holds however the tests are correlated. No share
depends on a later period, and none fades away as the log grows.
"""

from dataclasses import dataclass

import numpy as np

from worstoff.arrays import Flags, Floats, Ints
from worstoff.audits.monitoring.contrast import Contrast, median_group

SHARES = {
    "decisions": 0.56,  # Half for a rise, and half for a fall.
    "errors": 0.28,
    "errors by label": 0.02,
    "calibration": 0.04,
    "score": 0.04,
    "features": 0.06,
}
"""What a log lacks is not spent elsewhere, or outcomes that arrive would change other alarms."""

WINDOWS = {1: 0.05, 2: 0.07, 3: 0.76, 6: 0.06, 12: 0.04, 24: 0.02}
"""By length. A large change stands out at any level, so the shortest windows need little."""

POOLED = 0.04
"""The share of the test of all groups together."""

FIRST_FULL_LOOK = 6
TYPICAL_CHANGE = 0.1
EVEN_SHARE = 0.3


@dataclass(frozen=True)
class AlarmBudget:
    """`alpha` is the chance of any false alarm in `horizon` periods."""

    alpha: float
    horizon: int

    def of_period(self, position: int) -> float:
        """Early periods get more, since they have less to be compared with."""
        numbers = np.arange(2, self.horizon + 2)
        shares = np.where(numbers < FIRST_FULL_LOOK, numbers[-1], numbers) ** -1.5
        return float(self.alpha * shares[min(position, self.horizon) - 1] / shares.sum())


def windows_within(n_periods: int) -> tuple[Ints, Floats]:
    """The lengths that fit, and their shares."""
    lengths = np.array([each for each in WINDOWS if each <= n_periods])
    shares = np.array([WINDOWS[each] for each in lengths])
    return lengths, shares / shares.sum()


def group_shares(contrast: Contrast, is_tested: Flags) -> Floats:
    """Shares on axis 1, which lean to a group whose level stands out as a rise would make it.

    The level is that of both sides together. The test is conditional on it, so any shares that
    follow from it are valid. Where the groups' levels are far apart, the shares are nearly even.
    """
    rows = np.maximum(contrast.n_before + contrast.n_after, 1)
    is_tested = np.broadcast_to(is_tested, rows.shape)
    centre = median_group(contrast.level, is_tested)
    noise = (centre * (1 - centre) + 1 / rows) / rows
    apart = contrast.level - centre
    between = (1.4826 * median_group(np.abs(apart), is_tested)) ** 2 - median_group(
        noise, is_tested
    )
    variance = noise + np.maximum(between, 0)
    shifted = apart - TYPICAL_CHANGE * contrast.n_after / rows
    # A ratio of Student densities: a group that is always far from the rest draws little.
    odds = is_tested * ((4 * variance + apart**2) / (4 * variance + shifted**2)) ** 2.5
    even, leaning = (
        each / np.maximum(each.sum(axis=1, keepdims=True), 1e-300) for each in (is_tested, odds)
    )
    return EVEN_SHARE * even + (1 - EVEN_SHARE) * leaning
