"""The game among a fixed list of members, given only a region's responses."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog, minimize

from worstoff.arrays import Floats
from worstoff.sets import Region, Response

FEW_UNITS, MOST_CUTS = 100, 30
"""With this few rows or cells, cutting planes finish in a few steps, and are given this many."""
NO_SHARE = 1e-9


@dataclass(frozen=True)
class _Cut:
    """A mixture, and each member's loss under the adversary's response to it."""

    mixture: Floats
    temperature: float
    payoffs: Floats


class Master:
    """`losses` has a row for each member. Every response is kept as a cut."""

    def __init__(self, region: Region, losses: Floats) -> None:
        self.region, self.losses = region, losses
        self.cuts: list[_Cut] = []

    def risk(self, mixture: Floats) -> float:
        return self.region.respond(mixture @ self.losses).risk

    def solve_smoothed(self, start: Floats, temperature: float) -> tuple[Floats, Floats]:
        """The mixture and the adversary's weights, at the equilibrium for this temperature."""
        first = self._respond(start, temperature)
        payoffs = self.cuts[-1].payoffs
        # Members that are far behind cannot enter, and would only slow the search.
        live = np.flatnonzero((start > NO_SHARE) | (payoffs < start @ payoffs + temperature))
        if len(live) == 1:
            return start, first.weights

        def whole(shares: Floats) -> Floats:
            mixture = np.zeros(len(start))
            mixture[live] = shares
            return as_shares(mixture)

        def risk_and_gradient(shares: Floats) -> tuple[float, Floats]:
            risk = self._respond(whole(shares), temperature).risk
            payoffs = self.cuts[-1].payoffs[live]
            return (risk - first.risk) / temperature, (payoffs - shares @ payoffs) / temperature

        found = minimize(
            risk_and_gradient,
            start[live],
            jac=True,
            method="SLSQP",
            bounds=[(0, None)] * len(live),
            constraints={"type": "eq", "fun": lambda x: x.sum() - 1, "jac": np.ones_like},
            options={"ftol": 1e-6, "maxiter": 100},
        )
        mixture = whole(found.x)
        return mixture, self._respond(mixture, temperature).weights

    def solve_exactly(self, best: Floats) -> tuple[Floats, Floats]:
        """The same without smoothing, by a linear program against the responses met so far.

        The weights are a mixture of those responses, so they are in the set.
        """
        risk = self._respond(best, 0.0).risk
        for _ in range(MOST_CUTS if self.losses.shape[1] <= FEW_UNITS else 1):
            cuts = self.cuts[-4 * len(best) - MOST_CUTS :]
            mixture, shares, excess = _equilibrium(np.array([cut.payoffs for cut in cuts]) - risk)
            value, reached = risk + excess, self._respond(mixture, 0.0).risk
            if reached < risk:
                best, risk = mixture, reached
            if risk - value < 1e-11:
                break
        weights = [
            share * self._respond(cut.mixture, cut.temperature).weights
            for share, cut in zip(shares, cuts, strict=True)
            if share
        ]
        return best, np.sum(weights, axis=0)

    def _respond(self, mixture: Floats, temperature: float) -> Response:
        worst = self.region.respond(mixture @ self.losses, temperature=temperature)
        self.cuts.append(_Cut(mixture, temperature, self.losses @ worst.weights))
        return worst


def _equilibrium(payoffs: Floats) -> tuple[Floats, Floats, float]:
    """Of a matrix game: the minimising columns' shares, the rows' shares, and the value."""
    (n_rows, n_columns), scale = payoffs.shape, float(np.abs(payoffs).max()) or 1.0
    solved = linprog(
        np.append(np.zeros(n_columns), 1),
        A_ub=np.column_stack([payoffs / scale, -np.ones(n_rows)]),
        b_ub=np.zeros(n_rows),
        A_eq=[np.append(np.ones(n_columns), 0)],
        b_eq=[1],
        bounds=[(0, None)] * n_columns + [(None, None)],
    )
    if not solved.success:  # Nearly equal rows can defeat the solver. One row is still a bound.
        row = int(payoffs.min(axis=1).argmax())
        column = int(payoffs.max(axis=0).argmin())
        return np.eye(n_columns)[column], np.eye(n_rows)[row], float(payoffs[row].min())
    return as_shares(solved.x[:-1]), as_shares(-solved.ineqlin.marginals), scale * solved.fun


def as_shares(values: Floats) -> Floats:
    """Without what a solver's rounding left near zero."""
    kept = np.where(values > NO_SHARE, values, 0)
    return kept / kept.sum()
