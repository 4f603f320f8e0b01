"""A model of the objective's Hessian. It only steers the search, so it may be approximate."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from worstoff.arrays import Floats, Ints, as_dense
from worstoff.communicator import ALONE, Communicator, cached
from worstoff.data.sample import Sample
from worstoff.models.linear.penalized_risk import Evaluation, PenalizedRisk
from worstoff.optimize import Operator, inverse_of
from worstoff.sets import Region
from worstoff.sets.capped import stiffness
from worstoff.sets.groups import CellRegion
from worstoff.sets.perturbations import Adversarial
from worstoff.sets.shared import LevelRegion

MOST_DENSE_PARAMETERS, MOST_DENSE_COLUMNS = 2500, 600
"""Beyond this many parameters, or entries in a row, only the diagonal is used."""
ROWS_PER_COLUMN, FEWEST_ROWS = 20, 1500


class Curvature:
    def __init__(self, risk: PenalizedRisk, sample: Sample) -> None:
        self.mass, self.comm, self.total_rows = sample.mass, sample.comm, sample.total_rows
        self.risk, self.columns = risk, risk.columns
        self.shape = len(self.columns.means) + 1, risk.loss.start.size
        self.penalty = np.append(risk.l2 * risk.units**2, 0)
        entries = self.comm.sum(self.columns.matrix.size)
        self.is_dense = entries <= MOST_DENSE_COLUMNS * self.total_rows
        self.is_dense &= self.shape[0] * self.shape[1] <= MOST_DENSE_PARAMETERS

    def inverses(
        self, point: Evaluation, region: Region | None, temperature: float
    ) -> tuple[Operator, Operator]:
        """For the weights held as they are, and for weights that follow the losses in `region`."""
        if not self.is_dense:
            diagonal = self._diagonal(point).ravel()
            return (lambda vector: vector / diagonal,) * 2
        held = self._with_weights_held(point)
        inverse = inverse_of(held)
        if region is None:
            return inverse, inverse
        return inverse, inverse_of(held + self._of_adversary(point, region, temperature))

    def _with_weights_held(self, point: Evaluation) -> Floats:
        risk, n_scores = self.risk, self.shape[1]
        weights = risk.costs * point.weights
        rows, factors = self._sample(weights * point.terms.curvatures.sum(axis=1))
        weights, products = weights[rows] * factors, self.columns.some(rows)
        among_scores, with_push, in_push = point.terms.hessians(rows)
        hessian = np.zeros(self.shape * 2)
        for first, second in zip(*np.triu_indices(n_scores), strict=True):
            # Within a class every row's sign is plus, and between two it is minus.
            sign = 1 if first == second else -1
            block = sign * products(weights * np.abs(among_scores[:, first, second]))
            hessian[:, first, :, second] = hessian[:, second, :, first] = block
        hessian = self.comm.sum(hessian)
        if n_scores > 1:  # Moving every class's score alike changes nothing, so hold that still.
            hessian += hessian.trace(axis1=1, axis2=3)[:, None, :, None] / n_scores**2
        if pushes := point.pushes:
            contrasts, reach = risk.loss.contrasts, np.append(risk.reach, 0)[:, None]
            curvatures, spokes = (
                np.pad(each, ((0, 1), (0, 0))) for each in (pushes.curvature, pushes.rank_one)
            )
            for push, contrast in enumerate(contrasts):
                block = np.diag(curvatures[:, push]) - np.outer(spokes[:, push], spokes[:, push])
                block *= point.pressure[push] * reach * reach.T
                hessian += np.einsum("ij,k,l->ikjl", block, contrast, contrast)
        flat = hessian.reshape(len(point.at), -1)
        if pushes and with_push is not None and isinstance(risk.perturbation, Adversarial):
            slope = risk.through_pushes(pushes, np.ones(1)).ravel()
            shares = weights * with_push
            by_column = shares[None] @ self.columns.matrix[rows]
            sums = risk.through_scores(by_column, shares.sum(keepdims=True))
            sums, curvature = self.comm.sum((sums, weights @ in_push))
            cross = np.outer(sums, slope)
            flat += cross + cross.T + curvature * np.outer(slope, slope)
        return flat + np.diag(np.repeat(self.penalty, n_scores))

    def _of_adversary(self, point: Evaluation, region: Region, temperature: float) -> Floats:
        """The spread of the gradients of the rows, or cells, whose weights are free to move."""
        if isinstance(region, CellRegion):
            cells, means = region.membership, region.membership.means(point.losses)
            if cells.is_certain:
                mixture = cells.sums(point.weights)
            else:  # A row's weight does not say which of its cells it came from.
                mixture = region.between.respond(means, temperature=temperature).weights
            rates = stiffness(region.between, means, mixture, cells.sums(self.mass), temperature)
            gradients = self._gradients(point, cells.averager)
            return _scatter(self.comm.sum(gradients), rates, ALONE)
        rates = self._row_rates(point, region, temperature)
        sizes = rates * np.square(point.terms.slopes).sum(axis=1)
        rows, factors = self._sample(sizes, 4_000_000 // len(point.at))
        picks = np.ones(len(rows)), rows, np.arange(len(rows) + 1)
        gradients = self._gradients(point, sparse.csr_array(picks, (len(rows), len(self.mass))))
        return _scatter(gradients, rates[rows] * factors, self.comm)

    def _row_rates(self, point: Evaluation, region: Region, temperature: float) -> Floats:
        if not isinstance(region, LevelRegion):
            return stiffness(region, point.losses, point.weights, self.mass, temperature, self.comm)
        levels = region.levels(point.losses, temperature)
        rates = stiffness(
            levels.region, levels.losses, levels.worst.weights, levels.mass, temperature
        )
        return levels.spread(rates, self.mass)

    def _gradients(self, point: Evaluation, averager: Any) -> Floats:
        """The gradient of each mean of losses that a row of `averager` takes."""
        risk = self.risk
        averager = _scaled(averager, risk.costs)
        by_score = [
            risk.through_scores(_scaled(averager, slopes) @ self.columns.matrix, averager @ slopes)
            for slopes in point.terms.slopes.T
        ]
        gradients = np.stack(by_score, axis=-1)
        if point.pushes and isinstance(risk.perturbation, Adversarial):
            pressure = as_dense(averager @ point.terms.push_slopes)
            gradients += risk.through_pushes(point.pushes, pressure)
        return gradients.reshape(len(gradients), len(point.at))

    def _diagonal(self, point: Evaluation) -> Floats:
        risk = self.risk
        curvatures = risk.costs * point.weights * point.terms.curvatures.T
        by_score = [np.append(self.columns.squares(each, 0), each.sum()) for each in curvatures]
        diagonal = self.comm.sum(np.array(by_score).T)
        if pushes := point.pushes:
            own = point.pressure * pushes.curvature @ np.abs(risk.loss.contrasts)
            diagonal[:-1] += risk.reach[:, None] ** 2 * own
        return diagonal + self.penalty[:, None] + 1e-30

    def _sample(self, sizes: Floats, most: float = np.inf) -> tuple[Ints, Floats]:
        """Rows drawn by how much they add, and the factors that make sums over them fair."""
        wanted = max(min(ROWS_PER_COLUMN * self.shape[0], most), FEWEST_ROWS)
        if self.total_rows <= wanted:
            return np.arange(len(sizes)), np.ones(len(sizes))
        probabilities = sizes * self._leverage
        probabilities *= wanted / (self.comm.sum(probabilities.sum()) + 1e-300)
        rows = np.flatnonzero(self._draws < probabilities)
        return rows, 1 / np.minimum(probabilities[rows], 1)

    @cached_property
    def _draws(self) -> Floats:
        return np.random.default_rng(0).random(len(self.columns.mass))

    @cached
    def _leverage(self) -> Floats:
        """High for a row with a rare category or a far-out number, which a sample must not miss."""
        deviations = self.columns.deviations
        return 1 + self.columns.squares(1 / np.where(deviations > 0, deviations, np.inf) ** 2, 1)


def _scatter(gradients: Floats, rates: Floats, comm: Communicator) -> Floats:
    """The weighted sum of the products of the gradients' distances from their mean."""
    total, weight = comm.sum((rates @ gradients, rates.sum()))
    gradients -= total / (weight + 1e-300)
    gradients *= np.sqrt(rates)[:, None]
    return comm.sum(gradients.T @ gradients)


def _scaled(matrix: Any, factors: Floats) -> Any:
    """Each column times its factor. A product with a diagonal matrix is ten times slower."""
    entries = matrix.data * factors[matrix.indices], matrix.indices, matrix.indptr
    return sparse.csr_array(entries, matrix.shape)
