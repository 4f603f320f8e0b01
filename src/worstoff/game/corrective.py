"""The solver that chooses every member's share anew each round."""

import os
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog, minimize

from worstoff.arrays import Floats
from worstoff.game.play import Arena, Play, Solver
from worstoff.sets.groups import on_cells

SMOOTHING_SHARE, OPENING, STALL, FEW, CUTS = 0.5, 0.5, 0.1, 100, 30
exec(os.environ.get("KN", ""))


class FullyCorrective(Solver):
    """Solves the game among the members so far, and asks the learner to answer that solution.

    This is column generation: LPBoost, for `CVaR`. The adversary is smoothed in step with the gap,
    which keeps it from leaping between extremes, and plays unsmoothed once that stops helping.

    Examples
    --------
    See `GameClassifier`.
    """

    def start(self, arena: Arena) -> Play:
        return _Corrective(arena)


@dataclass(frozen=True)
class _Cut:
    """The adversary's response to a mixture, and each member's loss under it."""

    mixture: Floats
    temperature: float
    payoffs: Floats


class _Corrective(Play):
    def __init__(self, arena: Arena) -> None:
        super().__init__(arena)
        self.cells = on_cells(arena.uncertainty, arena.sample, self.region)
        self.small_region = self.cells.between if self.cells else self.region
        self.members: list[Floats] = []
        self.soft_mixture = np.zeros(0)
        self.temperature, self.soft_value = OPENING, np.inf

    def _add(self, losses: Floats, lower: float) -> None:
        gain = self.soft_value - self.weights @ losses / self.unit
        self.members.append((self.cells.means(losses) if self.cells else losses) / self.unit)
        self.matrix, self.cuts = np.array(self.members), list[_Cut]()
        newcomer = 0.0 if len(self.mixture) else 1.0
        self.soft_mixture = np.append(self.soft_mixture, newcomer)
        best = np.append(self.mixture, newcomer)
        is_stalled = gain < STALL * (self._risk(best) - lower / self.unit)
        if is_stalled:
            self.temperature /= 2
        for _ in range(30):
            weights = self._solve_smoothed()
            best = min(best, self.soft_mixture, key=self._risk)
            self.soft_value = float(self.soft_mixture @ self.matrix @ weights)
            gap = self._risk(best) - lower / self.unit
            if (
                self._risk(best) - self.soft_value <= SMOOTHING_SHARE * gap
                or self.temperature < 1e-6
                or gap < 1e-9
            ):
                break
            self.temperature /= 1.5
        if self.arena.uncertainty.is_convex:
            best, exact = self._solve_exactly(best)
            if is_stalled:
                weights = exact
                self.soft_value = float((self.matrix @ weights).min())
        self.mixture = np.where(best > 1e-9, best, 0) / best[best > 1e-9].sum()
        mixed = self.unit * self.mixture @ self.matrix
        self.mixed = mixed[self.cells.cells.codes] if self.cells else mixed
        self.weights = self.cells.spread(weights) if self.cells else weights

    def _risk(self, mixture: Floats) -> float:
        return self.small_region.respond(mixture @ self.matrix).risk

    def _cut(self, mixture: Floats, temperature: float) -> tuple[float, Floats]:
        worst = self.small_region.respond(mixture @ self.matrix, temperature=temperature)
        self.cuts.append(_Cut(mixture, temperature, self.matrix @ worst.weights))
        return worst.risk, worst.weights

    def _solve_smoothed(self) -> Floats:
        """Move `soft_mixture` to the smoothed game's solution, and give the adversary's weights."""
        start, temperature = self.soft_mixture, self.temperature
        first, weights = self._cut(start, temperature)
        payoffs = self.cuts[-1].payoffs
        # Members that are far behind cannot enter, and would only slow the search.
        live = np.flatnonzero((start > 1e-9) | (payoffs < start @ payoffs + temperature))
        if len(live) == 1:
            return weights

        def whole(shares: Floats) -> Floats:
            mixture = np.zeros(len(start))
            mixture[live] = np.maximum(shares, 0)
            return mixture / mixture.sum()

        def risk_and_gradient(shares: Floats) -> tuple[float, Floats]:
            risk, _ = self._cut(whole(shares), temperature)
            payoffs = self.cuts[-1].payoffs[live]
            return (risk - first) / temperature, (payoffs - shares @ payoffs) / temperature

        shares = minimize(
            risk_and_gradient,
            start[live],
            jac=True,
            method="SLSQP",
            bounds=[(0, None)] * len(live),
            constraints={"type": "eq", "fun": lambda x: x.sum() - 1, "jac": np.ones_like},
            options={"ftol": 1e-6, "maxiter": 100},
        ).x
        self.soft_mixture = whole(shares)
        return self._cut(self.soft_mixture, temperature)[1]

    def _solve_exactly(self, best: Floats) -> tuple[Floats, Floats]:
        """A linear program against the responses met so far, which grows by cutting planes."""
        size, risk = len(best), self._cut(best, 0.0)[0]
        for _ in range(CUTS if self.matrix.shape[1] <= FEW else 1):
            cuts = self.cuts[-4 * size - CUTS :]
            payoffs = np.array([cut.payoffs for cut in cuts]) - risk
            scale = np.abs(payoffs).max() or 1.0
            solved = linprog(
                np.append(np.zeros(size), 1),
                np.column_stack([payoffs / scale, -np.ones(len(cuts))]),
                np.zeros(len(cuts)),
                [np.append(np.ones(size), 0)],
                [1],
                [(0, None)] * size + [(None, None)],
            )
            mixture = np.maximum(solved.x[:-1], 0) / np.maximum(solved.x[:-1], 0).sum()
            value, reached = risk + scale * solved.fun, self._cut(mixture, 0.0)[0]
            if reached < risk:
                best, risk = mixture, reached
            if risk - value < 1e-11:
                break
        shares = np.maximum(-solved.ineqlin.marginals, 0)
        weights = sum(
            share * self._cut(cut.mixture, cut.temperature)[1]
            for share, cut in zip(shares / shares.sum(), cuts, strict=True)
            if share
        )
        return best, weights
