"""Who weights the rows before each tree, and measures the held-out risk after it.

Trees fit their own training rows too well for those rows' losses to show who is worst off. So a
set of whole cells is steered by held-out losses. A set that weights single rows cannot be.
"""

from itertools import count

import numpy as np

from worstoff.arrays import Floats
from worstoff.models.boosting.options import BoosterSettings
from worstoff.models.boosting.problem import BoostingProblem
from worstoff.models.validation_risk import SMALL_CELL, CellMeans, CellRisk
from worstoff.sets.shared import bind_shared


class Reweighter:
    """On its own it is plain training: rows keep their weights, and the risk is the mean loss."""

    def __init__(self, problem: BoostingProblem, settings: BoosterSettings) -> None:
        folds, mass = settings.folds, problem.sample.mass
        self.problem, self.comm, self.holds_out = problem, problem.comm, len(folds[0].held) > 0
        # The rows whose losses say how training is going.
        watched = np.concatenate([fold.held if self.holds_out else fold.train for fold in folds])
        self.watched, self.watched_targets = watched, problem.targets[watched]
        self.watched_mass = mass[watched] / self.comm.sum(mass[watched].sum())
        self.own_weights = [self._mean_one(mass[fold.train]) for fold in folds]

    def weights(self, fold: int, scores: Floats) -> Floats:
        """Weights with a mean near 1 for a fold's training rows, which have these scores."""
        return self.own_weights[fold]

    def review(self, scores: Floats) -> float:
        """Learn from the watched rows' scores, one fold after another, and give their risk."""
        losses = self.problem.loss.values(scores, self.watched_targets)
        return float(self.comm.sum(self.watched_mass @ losses))

    def _mean_one(self, weights: Floats) -> Floats:
        """LightGBM's limits and penalties count rows, so weights must average 1."""
        return (weights / self.comm.mean(weights)).astype(np.float32)


class RowAdversary(Reweighter):
    """Moves the weights part of the way to the worst case, every few trees.

    A full move would make them jump back and forth: a tail set gives a row all or nothing.
    """

    STEP = 0.5
    LEARNING_PER_MOVE = 0.4
    FEWEST_ROWS, MOST_WARMINGS = 100, 8
    PRECISION = 1e-4

    def __init__(self, problem: BoostingProblem, settings: BoosterSettings) -> None:
        super().__init__(problem, settings)
        [fold], uncertainty = settings.folds, problem.objective.uncertainty
        self.train_targets, training = problem.targets[fold.train], problem.sample.take(fold.train)
        self.region = bind_shared(uncertainty, training, self.PRECISION)
        if self.holds_out:
            held = problem.sample.take(fold.held)
            self.held_region = bind_shared(uncertainty, held, self.PRECISION)
        self.current = self._mean_one(training.mass)
        self.least_square = self.comm.sum(training.mass @ training.mass)
        self.fewest = min(self.FEWEST_ROWS, 0.01 * training.total_rows) + 1
        self.trees_per_move = _trees_to_learn(self.LEARNING_PER_MOVE, settings.learning_rate)
        self.trees = count()
        self.temperature = 0.0

    def weights(self, fold: int, scores: Floats) -> Floats:
        if next(self.trees) % self.trees_per_move == 0:
            losses = self.problem.smooth_losses(scores, self.train_targets)
            worst = self._mean_one(self._worst_weights(losses.astype(np.float64)))
            self.current += self.STEP * (worst - self.current)
        return self.current

    def review(self, scores: Floats) -> float:
        losses = self.problem.smooth_losses(scores, self.watched_targets).astype(np.float64)
        return self.held_region.respond(losses, temperature=self.temperature).risk

    def _worst_weights(self, losses: Floats) -> Floats:
        """A tree learns nothing from a handful of rows, so the temperature then rises for good."""
        fewest, comm = self.fewest, self.comm
        for _ in range(self.MOST_WARMINGS):
            weights = self.region.respond(losses, temperature=self.temperature).weights
            if fewest * comm.sum(weights @ weights) <= max(1, 4 * fewest * self.least_square):
                break
            deviation = comm.mean(np.square(losses - comm.mean(losses))) ** 0.5
            self.temperature = 2 * self.temperature or 0.25 * deviation
        return weights


class GroupAdversary(Reweighter):
    """Optimistic exponentiated gradient over the cells.

    A cell's log weight grows with the sum of its excess losses so far. The latest excess counts
    several times over, which damps the swings that come from the trees' lag behind the weights.
    See Rakhlin and Sridharan (2013), Optimization, Learning, and Games with Predictable Sequences.
    """

    GAIN = 8.0  # The step on the sum, per unit of learning rate.
    OPTIMISM = 6.0
    # Times the trees' movement between two reviews, the step and the optimism must stay below
    # these, or the swings grow.
    STABLE_STEP, STABLE_OPTIMISM = 0.45, 0.6
    LEARNING_PER_REVIEW = 0.3  # Where it must read the training rows, which are many.
    SMOOTH_LOSS_UNIT = 0.3  # The excess of a cell that has twice the mean loss.
    OPENING_SHARE = 0.1  # Never moves, so that easy cells still teach the trees.
    SOFTNESS = 0.07  # The temperature of the stopping rule, as a share of the mean loss.

    def __init__(self, problem: BoostingProblem, settings: BoosterSettings) -> None:
        super().__init__(problem, settings)
        assert isinstance(problem.validation, CellRisk)
        self.validation = validation = problem.validation
        self.cell_means = CellMeans(validation, self.watched)
        self.memberships = [validation.membership.take(fold.train) for fold in settings.folds]
        self.trees = count()
        seldom = _trees_to_learn(self.LEARNING_PER_REVIEW, settings.learning_rate)
        self.trees_per_review = 1 if self.holds_out else seldom
        movement = settings.learning_rate * self.trees_per_review
        self.step = min(self.GAIN * movement, self.STABLE_STEP / movement)
        self.optimism = min(self.OPTIMISM, self.STABLE_OPTIMISM / movement)
        self.pressure = self._opening_pressure()
        self.opening = validation.region.respond(self.pressure, temperature=1.0).weights
        self.boosts = self._boosts(self.pressure)

    def weights(self, fold: int, scores: Floats) -> Floats:
        if not self.holds_out and next(self.trees) % self.trees_per_review == 0:
            self.review(scores)
        return self.memberships[fold].at_rows(self.boosts) * self.own_weights[fold]

    def review(self, scores: Floats) -> float:
        losses = self.cell_means(self.problem.smooth_losses(scores, self.watched_targets))
        # In these units, a change of 1 in a log weight undoes an excess of about the same size
        # on any table: it shifts the log odds by 1, which matters less the wider they spread.
        relative = self.SMOOTH_LOSS_UNIT / (losses.mean() + 1e-30)
        unit = self.problem.spread(scores) if self.problem.objective.counts_errors else relative
        excess = unit * (losses - losses.mean())
        self.pressure += self.step * excess
        self.boosts = self._boosts(self.pressure + self.optimism * excess)
        # A soft maximum is not fooled by a passing dip.
        return self.validation.soft_risk(losses, self.SOFTNESS * float(losses.mean()))

    def _opening_pressure(self) -> Floats:
        """Start from the population, or, where classes compete, from balanced cells and classes."""
        if not self.problem.objective.uncertainty.depends_on_label:
            return np.zeros(len(self.validation.cells))
        counts, classes = self.validation.membership.counts, self.validation.families
        shares = counts / (counts + SMALL_CELL)
        return np.log(shares / classes.sums(shares)[classes.codes] / self.validation.collapsed.mass)

    def _boosts(self, pressure: Floats) -> Floats:
        """The factor on the weights of each cell's rows."""
        mixture = self.validation.region.respond(pressure, temperature=1.0).weights
        mixture = mixture + self.OPENING_SHARE * (self.opening - mixture)
        return (mixture / self.validation.collapsed.mass).astype(np.float32)


def _trees_to_learn(amount: float, learning_rate: float) -> int:
    """How many trees' learning rates add up to `amount`."""
    return min(max(round(amount / learning_rate), 1), 10)
