"""How the chance of a false alarm is divided among metrics, periods, windows and groups.

A test's level is the product of its four shares. The levels of any `horizon` periods in a row add
up to at most the whole budget, so it does not matter how the tests are correlated. No share
depends on a later period, and none fades away as the log grows.

The shares are chosen so that a rise of 10 points in 300 rows a period is found within three
periods. At a rate of 50% that takes nearly the whole budget.
"""

from dataclasses import dataclass

import numpy as np

from worstoff.arrays import Flags, Floats, Ints
from worstoff.audits.monitoring.contrast import Contrast, median_group

SHARES = {
    "decisions": 0.61,  # Half for a rise, and half for a fall.
    "errors": 0.31,
    "errors by label": 0.01,
    "calibration": 0.02,
    "score": 0.02,
    "features": 0.0299,
    "groups": 0.0001,
}
"""What a log lacks is not spent elsewhere, or outcomes that arrive would change other alarms."""

WINDOWS = {1: 0.02, 2: 0.02, 3: 0.9, 6: 0.03, 12: 0.02, 24: 0.01}
"""By length. A large change stands out at any level, so the shortest windows need little."""

POOLED = 0.02
"""The share of the test of all groups together."""

TYPICAL_CHANGE = 0.1
EVEN_SHARE = 0.3


@dataclass(frozen=True)
class AlarmBudget:
    """`alpha` is the chance of any false alarm in `horizon` periods."""

    alpha: float
    horizon: int

    def of_period(self, position: int) -> float:
        """From the 9th period on, shares that give a window of three the same power in each.

        Its squared z-score grows as 1 - 3 / n, so the level that it needs falls as exp(c / n).
        Earlier periods would need more than there is. The 5th to the 8th get the share of the 13th,
        and the rest the smallest, as do those beyond the horizon.
        """
        numbers = np.arange(2, self.horizon + 2)
        like = np.where(numbers < 5, numbers[-1], np.where(numbers < 9, 13, numbers))
        shares = np.exp(42 / np.minimum(like, numbers[-1]))
        return float(self.alpha * shares[min(position, self.horizon) - 1] / shares.sum())


def windows_within(n_periods: int) -> tuple[Ints, Floats]:
    """The lengths that fit, and their shares."""
    lengths = np.array([each for each in WINDOWS if each <= n_periods])
    shares = np.array([WINDOWS[each] for each in lengths])
    return lengths, shares / shares.sum()


def group_shares(contrast: Contrast, is_tested: Flags) -> Floats:
    """Shares on axis 1, which lean to a group whose level stands out as a rise would make it.

    The level is that of both sides together. The test is conditional on it, so any shares that
    follow from it are valid. They also lean to levels near a half, where a rise is hardest to see.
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
    odds *= (contrast.level * (1 - contrast.level)) ** 4
    even, leaning = (
        each / np.maximum(each.sum(axis=1, keepdims=True), 1e-300) for each in (is_tested, odds)
    )
    return EVEN_SHARE * even + (1 - EVEN_SHARE) * leaning
