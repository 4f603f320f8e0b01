"""The worst share of the rows."""

import numpy as np

from worstoff.arrays import Floats
from worstoff.data.sample import Sample
from worstoff.errors import check_number
from worstoff.sets.base import Region, Response, UncertaintySet, response_at, tilt


class CVaR(UncertaintySet):
    """Weights w <= p / alpha: the risk is the mean loss of the worst `alpha` share of the rows.

    Parameters
    ----------
    alpha : float in (0, 1]
        The size of the smallest subpopulation to protect. 1 is the plain mean.

    Examples
    --------
    >>> import worstoff as wo
    >>> wo.worst_case([1, 2, 3, 4], wo.CVaR(0.5)).risk
    3.5
    """

    def __init__(self, alpha: float = 0.5) -> None:
        self.alpha = alpha

    def bind(self, sample: Sample) -> Region:
        check_number("alpha", self.alpha, 0, 1, above=True)
        return _CappedRegion(sample.mass, self.alpha)


class _CappedRegion:
    """Rows above a cutoff get their cap, and the others share what weight is left."""

    def __init__(self, mass: Floats, alpha: float) -> None:
        self.mass = mass
        self.caps = mass / alpha
        self.equal_masses = mass.min() == mass.max()

    def respond(self, losses: Floats, *, temperature: float = 0.0) -> Response:
        cutoff = self._soft_cutoff(losses, temperature) if temperature else self._quantile(losses)
        weights = self.caps * (losses > cutoff)
        rest = np.flatnonzero(losses <= cutoff if temperature else losses == cutoff)
        left_over = max(1 - float(weights.sum()), 0.0)
        weights[rest] = left_over * tilt(losses[rest], self.mass[rest], temperature)
        return response_at(weights, losses, self.mass, temperature)

    def _quantile(self, losses: Floats) -> float:
        """The loss of the row at which the caps, taken from the worst row down, add up to 1."""
        if self.equal_masses:
            position = max(len(losses) - 1 - int(1 / self.caps[0]), 0)
            return np.partition(losses, position)[position]
        order = np.argsort(-losses)
        return losses[order[np.searchsorted(np.cumsum(self.caps[order[:-1]]), 1)]]

    def _soft_cutoff(self, losses: Floats, temperature: float) -> float:
        """The largest loss among the rows that stay below their cap."""
        order = np.argsort(-losses)
        losses, caps = losses[order], self.caps[order]
        # Were row k just at its cap, it and the better rows would hold
        # sum(caps * exp((losses - losses[k]) / temperature)). The total falls as k gets worse.
        low, high = 0, len(losses) - 1
        capped_before = np.cumsum(caps) - caps
        while low < high:
            row = (low + high) // 2
            with np.errstate(over="ignore"):
                from_row = caps[row:] @ np.exp((losses[row:] - losses[row]) / temperature)
            low, high = (low, row) if capped_before[row] + from_row >= 1 else (row + 1, high)
        return losses[low]
