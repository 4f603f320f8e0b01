"""The solver that chooses every member's share anew each round."""

import numpy as np

from worstoff.arrays import Floats
from worstoff.game.master import Master
from worstoff.game.play import Arena, Play, Solver
from worstoff.sets.groups import on_cells

HOTTEST, COLDEST, COOLING = 0.5, 1e-6, 1.5
SMOOTHING_SHARE = 0.75
"""Smoothing may account for this much of the gap."""
STALL = 0.1
"""A new member that beats the others by less than this share of the gap has not helped."""


class FullyCorrective(Solver):
    """Solves the game among the members so far, and asks the learner to answer that solution.

    This is column generation: LPBoost, for `CVaR`. The adversary is smoothed in step with the gap,
    which keeps it from leaping between extremes, and plays unsmoothed once that stops helping.
    See Demiriz, Bennett and Shawe-Taylor (2002), Linear Programming Boosting via Column Generation.

    Examples
    --------
    See `GameClassifier`.
    """

    def start(self, arena: Arena) -> Play:
        return _Corrective(arena)


class _Corrective(Play):
    """It works on cells where the set allows, and in units of the loss."""

    def __init__(self, arena: Arena) -> None:
        super().__init__(arena)
        self.cells = on_cells(arena.uncertainty, arena.sample, self.region)
        self.members: list[Floats] = []
        self.row_losses: list[Floats] = []
        self.soft_mixture: Floats = np.zeros(0)
        self.temperature, self.to_beat = HOTTEST, np.inf

    def _add(self, losses: Floats, lower: float) -> None:
        cells, lower = self.cells, lower / self.unit
        self.members.append((cells.membership.means(losses) if cells else losses) / self.unit)
        master = Master(cells.between if cells else self.region, np.array(self.members))
        newcomer = 0.0 if len(self.mixture) else 1.0
        best: Floats = np.append(self.mixture, newcomer)
        self.soft_mixture = np.append(self.soft_mixture, newcomer)
        gain = self.to_beat - self.weights @ losses / self.unit
        is_stalled = gain < STALL * (master.risk(best) - lower)
        self.temperature = max(self.temperature / (2 if is_stalled else 1), COLDEST)
        while True:
            self.soft_mixture, weights = master.solve_smoothed(self.soft_mixture, self.temperature)
            best = min(best, self.soft_mixture, key=master.risk)
            upper, smoothed = master.risk(best), self.soft_mixture @ master.losses @ weights
            is_cool = upper - smoothed <= SMOOTHING_SHARE * (upper - lower) or upper - lower < 1e-9
            if is_cool or self.temperature <= COLDEST:
                break
            self.temperature /= COOLING
        if self.arena.uncertainty.is_convex:
            best, unsmoothed = master.solve_exactly(best)
            weights = unsmoothed if is_stalled else weights

        self.mixture, self.to_beat = best, float((master.losses @ weights).min())
        mixed = self.unit * best @ master.losses
        if cells and not cells.membership.is_certain:
            # No row can stand for its cell's mean, since it is in other cells too.
            self.row_losses.append(losses)
            self.mixed = np.asarray(sum(best[at] * self.row_losses[at] for at in best.nonzero()[0]))
        else:
            self.mixed = cells.membership.at_rows(mixed) if cells else mixed
        self.weights = cells.membership.spread(weights) if cells else weights
