"""The worst case in a region that has no closed form, from a smooth dual that is cooled."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from worstoff.arrays import Floats
from worstoff.optimize import Point
from worstoff.sets.base import Response

COLDEST = 1e-6
"""What stands for a temperature of zero, as a share of the losses' range."""
COOLING = 8


@dataclass(frozen=True)
class DualPoint(Point):
    weights: Floats


class AnnealedRegion(ABC):
    """Training asks about losses that change little, so the last multipliers are tried first."""

    def __init__(self, mass: Floats, n_multipliers: int) -> None:
        self.mass = mass
        self.zeros: Floats = np.zeros(n_multipliers)
        self.last: Floats | None = None

    def respond(self, losses: Floats, *, temperature: float = 0.0) -> Response:
        spread = float(np.ptp(losses)) or 1.0
        scaled, goal = (losses - losses.max()) / spread, max(temperature / spread, COLDEST)
        solved = False
        if self.last is not None and temperature:
            point, solved = self._solve(scaled, goal, self.last / spread, effort=0.2)
        if not solved:
            point = self._cool(scaled, goal)
        self.last = point.at * spread
        weights = self._feasible(point.weights)
        risk = (
            losses.max() + spread * point.value
            if temperature / spread > COLDEST
            else weights @ losses
        )
        return Response(float(risk), weights)

    def _cool(self, losses: Floats, goal: float) -> DualPoint:
        start, before = self.zeros, None
        for temperature in _schedule(goal):
            point, _ = self._solve(losses, temperature, start, 1 if temperature == goal else 0.5)
            # The multipliers are nearly linear in the temperature.
            start = point.at if before is None else point.at + (point.at - before) / COOLING
            before = point.at
        return point

    def _feasible(self, weights: Floats) -> Floats:
        return weights

    @abstractmethod
    def _solve(
        self, losses: Floats, temperature: float, start: Floats, effort: float
    ) -> tuple[DualPoint, bool]:
        """Minimise the dual, and say whether that was done. At half effort, roughly will do."""


def _schedule(goal: float) -> Iterator[float]:
    if goal < 0.03:
        yield from _schedule(goal * COOLING)
    yield goal
