"""One whole fit: split the rows, grow the candidates, and keep the better."""

import warnings
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import lightgbm
import numpy as np
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

from worstoff.arrays import Floats
from worstoff.data.splits import assign_folds, hold_out
from worstoff.errors import WorstoffWarning
from worstoff.losses import decisions
from worstoff.models.boosting.adversaries import (
    Adversary,
    CellAdversary,
    NoAdversary,
    RowAdversary,
)
from worstoff.models.boosting.forest import Forest
from worstoff.models.boosting.growth import Grown, Schedule, grow
from worstoff.models.boosting.options import Plan
from worstoff.models.boosting.problem import Fold, Problem, spread
from worstoff.models.judge import CellJudge, judge_for
from worstoff.models.selection import Selection, select
from worstoff.progress import Progress
from worstoff.sets import Empirical

FEWEST_HELD_OUT_ROWS = 10
CROSS_FIT_FOLDS = 3
AMPLE_CELL_ROWS = 5_000
"""With this many held-out rows in every cell, cross-fitting is not worth its cost."""


@dataclass(frozen=True)
class Trained:
    """`decisions` gives `predict`. `probabilities` differs from it only under the error rate."""

    decisions: Forest
    probabilities: Forest
    selection: Selection
    rounds: int


def train(problem: Problem, features: Floats, plan: Plan, progress: Progress) -> Trained:
    # Idle BLAS threads spin, and would take the cores from LightGBM's between trees.
    with _thread_pools().limit(limits=1, user_api="blas"):
        return _Training(problem, features, plan, progress).run()


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


class _Training:
    def __init__(self, problem: Problem, features: Floats, plan: Plan, progress: Progress) -> None:
        self.problem, self.plan, self.progress = problem, plan, progress
        self.rng = np.random.default_rng(plan.parameters["seed"])
        self.judge = judge_for(problem.uncertainty, problem.sample)
        self.n_features = features.shape[1]
        self.dataset = _binned(features, plan)
        self.fold = self._split()

    def run(self) -> Trained:
        if isinstance(self.problem.uncertainty, Empirical):
            plain = self._grow_plain()
            return self._keep(plain, plain.forest, Selection("plain", "No set was asked for."))
        if len(self.fold.held) == 0:
            robust = self._grow_robust()
            selection = Selection("robust", "No rows were held out, so no plain model competed.")
            errors = self.problem.judges_errors
            return self._keep(
                robust, self._calibrated(robust) if errors else robust.forest, selection
            )

        plain, robust = self._grow_plain(), self._grow_robust()
        selection = self._select(plain, robust)
        if selection.kept == "plain":
            return self._keep(plain, plain.forest, selection)
        estimator = plain if self.problem.judges_errors else robust
        return self._keep(robust, estimator.forest, selection)

    def _split(self) -> Fold:
        sample, share = self.problem.sample, self.plan.held_out_share
        if share is not None:
            fold = Fold.of(hold_out(sample, share, self.rng))
            if len(fold.held) >= FEWEST_HELD_OUT_ROWS and len(fold.train):
                return fold
            warnings.warn(
                f"Too few rows ({len(sample)}) or clusters to hold any out, so the model was "
                f"trained as with early_stopping=False.",
                WorstoffWarning,
                stacklevel=2,
            )
        return Fold.of(np.zeros(len(sample), dtype=bool))

    def _grow_plain(self) -> Grown:
        adversary = NoAdversary(self.problem, self.fold)
        return self._grow("Plain model", [self.fold], adversary, {}, tolerance=0.0)

    def _grow_robust(self) -> Grown:
        problem, rate = self.problem, self.plan.parameters["learning_rate"]
        folds, defaults = [self.fold], {}
        adversary: Adversary
        if isinstance(self.judge, CellJudge):
            # Weights that gather on small cells leave fewer rows in effect, so trees need curbing.
            defaults["lambda_l2"] = min(50, len(problem.sample) / 10)
            if problem.judges_errors:
                defaults["feature_fraction"] = min(max(0.6, 6 / self.n_features), 1)
                folds = self._folds_for_small_cells(self.judge)
            adversary = CellAdversary(problem, self.judge, folds, rate)
        else:
            adversary = RowAdversary(problem, self.fold, rate)
        return self._grow("Robust model", folds, adversary, defaults, tolerance=1e-3)

    def _folds_for_small_cells(self, judge: CellJudge) -> list[Fold]:
        """Cross-fit, so that every row of a small cell helps to measure its error."""
        if (
            len(self.fold.held) == 0
            or judge.cells.take(self.fold.held).counts.min() >= AMPLE_CELL_ROWS
        ):
            return [self.fold]
        assigned = assign_folds(self.problem.sample, CROSS_FIT_FOLDS, self.rng)
        return [Fold.of(assigned == fold) for fold in np.unique(assigned)]

    def _grow(
        self,
        stage: str,
        folds: list[Fold],
        adversary: Adversary,
        defaults: dict[str, Any],
        tolerance: float,
    ) -> Grown:
        rounds = self.plan.rounds or (1000 if len(self.fold.held) else 100)
        schedule = Schedule(rounds, self.plan.patience, tolerance)
        parameters = defaults | self.plan.parameters
        report = partial(self.progress, stage)
        return grow(self.problem, self.dataset, folds, adversary, parameters, schedule, report)

    def _select(self, plain: Grown, robust: Grown) -> Selection:
        problem, rows = self.problem, plain.rows
        position = np.empty(len(problem.sample), dtype=np.intp)
        position[robust.rows] = np.arange(len(robust.rows))
        plain_losses, robust_losses = (
            problem.judged_losses(scores, problem.targets[rows]).astype(np.float64)
            for scores in (plain.scores, robust.scores[position[rows]])
        )
        # The robust model was steered by these rows, which flatters it. Under the error rate
        # the plain model does not aim at the set's risk at all, so less evidence is needed.
        margin = 1.0 if problem.judges_errors else 2.0
        return select(self.judge, problem.sample, rows, plain_losses, robust_losses, margin)

    def _calibrated(self, grown: Grown) -> Forest:
        """The same trees, shifted and scaled to give the population's probabilities.

        The scale is at most 1: only training rows are at hand, and they would ask for more.
        """
        problem, forest = self.problem, grown.forest
        trees, mass = grown.scores - forest.offset, problem.sample.mass

        def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
            scores = point[0] * trees + point[1:]
            gradient = problem.loss.derivatives(scores, problem.targets)[0]
            slopes = np.append(np.sum(mass @ (gradient * trees)), mass @ gradient)
            return float(mass @ problem.loss.values(scores, problem.targets)), slopes

        start = np.append(1.0, problem.loss.best_constant(problem.targets, mass))
        bounds = [(0, 1)] + [(None, None)] * (len(start) - 1)
        best = minimize(loss_and_gradient, start, jac=True, bounds=bounds, method="L-BFGS-B").x
        return Forest(
            forest.boosters, best[1:].reshape(forest.offset.shape), best[0] * forest.scale
        )

    def _keep(self, grown: Grown, probabilities: Forest, selection: Selection) -> Trained:
        if complaint := self._collapse(grown, selection):
            warnings.warn(complaint, WorstoffWarning, stacklevel=2)
        return Trained(grown.forest, probabilities, selection, grown.rounds)

    def _collapse(self, grown: Grown, selection: Selection) -> str | None:
        """Say so if the kept model has given up telling rows apart."""
        problem = self.problem
        if not grown.forest.importances().any():
            return (
                "The model is a constant: no feature gave a useful split. There may be too few "
                "rows for min_child_samples, or the features may not vary."
            )
        if problem.sample.labels is None:
            return None
        if selection.kept == "robust" and not problem.judges_errors:
            mean = np.abs(
                grown.scores - grown.scores.mean(axis=-1, keepdims=True) * (grown.scores.ndim - 1)
            )
            if spread(grown.scores) < 0.1 and mean.mean() < 0.1:
                return (
                    f"The model gives every row nearly even odds. That does minimise log loss "
                    f"under {problem.uncertainty!r}, because the worst-case rows cannot be "
                    f"predicted. Choose a milder set."
                )
        if np.ptp(decisions(grown.scores)) == 0:
            return (
                "The model predicts the same class for every row, because no row is likelier to "
                "be in another. Its probabilities may still rank rows well. To have the decisions "
                "weigh the classes alike, protect the classes (Classes())."
            )
        return None


def _binned(features: Floats, plan: Plan) -> lightgbm.Dataset:
    dataset = lightgbm.Dataset(
        features, categorical_feature=plan.categorical, params=plan.parameters
    )
    return dataset.construct()
