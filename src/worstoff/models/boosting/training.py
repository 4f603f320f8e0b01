"""One whole fit: split the rows, grow the candidates, and keep the better."""

import math
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import lightgbm
import numpy as np
from threadpoolctl import ThreadpoolController

from worstoff.arrays import Floats
from worstoff.data.splits import assign_folds, validation_split
from worstoff.errors import InputError, warn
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
from worstoff.models.boosting.problem import Fold, Problem
from worstoff.models.collapse import even_odds
from worstoff.models.judge import CellJudge, judge_for
from worstoff.models.rescaling import fit_rescaling
from worstoff.models.selection import Selection, select
from worstoff.peers import ALONE, Peers
from worstoff.progress import Progress
from worstoff.sets import Empirical, UncertaintySet

FEWEST_HELD_OUT_ROWS = 10
BINNED_ROWS, BINNED_VALUES = 200_000, 20_000_000
"""The most that a cluster finds its bins from. The first is LightGBM's own number."""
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
        peers = problem.sample.peers
        dataset = _binned(features, plan, peers)
        with peers.lightgbm_network() as together:
            plan = replace(plan, parameters=plan.parameters | together)
            return _Training(problem, dataset, plan, progress).run()


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


class _Training:
    def __init__(
        self, problem: Problem, dataset: lightgbm.Dataset, plan: Plan, progress: Progress
    ) -> None:
        self.problem, self.plan, self.progress = problem, plan, progress
        self.rng = np.random.default_rng(plan.parameters["seed"])
        self.judge = judge_for(problem.uncertainty, problem.sample)
        self.dataset = dataset
        self.all_rows = Fold.of(np.zeros(len(problem.sample), dtype=bool))
        self.fold = self._split()

    def run(self) -> Trained:
        problem = self.problem
        if isinstance(problem.uncertainty, Empirical):
            selection = Selection("plain", "Empirical() asks for plain training.")
            return self._keep_plain(self._grow_plain(), selection)
        if self.fold is self.all_rows:
            robust = calibrated = self._grow_robust()
            if problem.judges_errors:
                # Only training rows are at hand, and they would ask for too bold a stretch.
                calibrated = _rescaled(robust, problem, Empirical(), largest_stretch=1)
            selection = Selection("robust", "No rows were held out, so no plain model competed.")
            return self._keep(robust, calibrated, selection)

        plain, robust = self._grow_plain(), self._grow_robust()
        selection = self._select(plain, robust)
        if selection.kept == "plain":
            return self._keep_plain(plain, selection)
        return self._keep(robust, plain if problem.judges_errors else robust, selection)

    def _split(self) -> Fold:
        sample, share = self.problem.sample, self.plan.held_out_share
        if share is None:
            return self.all_rows
        # The choice between the candidates needs a standard error, and so two held-out clusters.
        peers = sample.peers
        units = np.arange(len(sample)) if sample.clusters is None else sample.clusters.codes
        share = max(share, min(2.001 / peers.sum(np.count_nonzero(np.bincount(units))), 0.51))
        fold = Fold(
            *map(np.flatnonzero, validation_split(sample, self.problem.times, share, self.rng))
        )
        if peers.size > 1 and not len(fold.held):
            raise InputError(f"validation_fraction={share} leaves a worker no rows. Raise it.")
        is_enough = peers.sum(len(fold.held)) >= FEWEST_HELD_OUT_ROWS
        if is_enough and (peers.size > 1 or np.ptp(units[fold.held]) > 0):
            return fold
        warn(
            f"There are too few rows ({sample.total_rows}) or clusters to hold any out, so the "
            f"model was trained without early stopping or a plain rival."
        )
        return self.all_rows

    def _grow_plain(self) -> Grown:
        adversary = NoAdversary(self.problem, self.fold)
        return self._grow("Plain model", [self.fold], adversary, self._schedule(tolerance=0))

    def _grow_robust(self) -> Grown:
        problem, rate = self.problem, self.plan.parameters["learning_rate"]
        schedule = self._schedule(tolerance=1e-3)
        if not isinstance(self.judge, CellJudge):
            adversary = RowAdversary(problem, self.fold, rate)
            grown = self._grow("Robust model", [self.fold], adversary, schedule)
            if problem.judges_errors:
                if problem.uncertainty.treats_rows_alike and problem.costs is None:
                    warn(
                        f"Under {problem.uncertainty!r} the worst-case error only rises and falls "
                        f"with the overall error, so there is nothing to gain. Use loss='log_loss'."
                    )
                return grown
            # Trees step to and fro across a tail set's kinks. This settles them.
            stretch = 1 if self.fold is self.all_rows else 2
            return _rescaled(grown, problem, problem.uncertainty, largest_stretch=stretch)

        folds, parameters = [self.fold], dict(self.plan.parameters)
        if problem.judges_errors:
            folds = self._folds_for_small_cells(self.judge)
            # Weights that gather on small cells leave fewer rows in effect, so trees overfit.
            parameters.setdefault("lambda_l2", min(50, problem.sample.total_rows / 10))
        if len(folds) > 1:
            # A mean of varied boosters overfits later than each one, so it can take longer steps,
            # and near ties go to later rounds. Its risk is steadier, so a plateau shows sooner.
            six_features = min(6 / self.dataset.num_feature(), 1)
            parameters.setdefault("feature_fraction", max(0.6, six_features))
            parameters["learning_rate"] = rate = min(2 * rate, 1)
            schedule = replace(schedule, patience=math.ceil(0.75 * schedule.patience), slack=0.01)
        if not problem.judges_errors:
            # A contrary minority's loss rises at first, until the weights have swung to it.
            schedule = replace(schedule, opening=3)
        steered = CellAdversary(problem, self.judge, folds, rate)
        return self._grow("Robust model", folds, steered, schedule, parameters)

    def _folds_for_small_cells(self, judge: CellJudge) -> list[Fold]:
        """Cross-fit, so that every row of a small cell helps to measure its error."""
        smallest = judge.cells.take(judge.units(self.fold.held)).counts.min()
        # Folds would judge each booster on rows from the times that it has seen.
        is_timed = self.problem.times is not None
        if self.fold is self.all_rows or is_timed or smallest >= AMPLE_CELL_ROWS:
            return [self.fold]
        assigned = assign_folds(self.problem.sample, CROSS_FIT_FOLDS, self.rng)
        return [Fold.of(assigned == fold) for fold in np.unique(assigned)]

    def _schedule(self, tolerance: float) -> Schedule:
        rounds = self.plan.rounds or (100 if self.fold is self.all_rows else 1000)
        return Schedule(rounds, self.plan.patience, tolerance)

    def _grow(
        self,
        stage: str,
        folds: list[Fold],
        adversary: Adversary,
        schedule: Schedule,
        parameters: dict[str, Any] | None = None,
    ) -> Grown:
        parameters = parameters or self.plan.parameters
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
        margin = 0.5 if problem.judges_errors else 2.0
        return select(self.judge, problem.sample, rows, plain_losses, robust_losses, margin)

    def _keep_plain(self, plain: Grown, selection: Selection) -> Trained:
        """Train again on all rows, except under the error rate, where the time has been spent."""
        if self.fold is not self.all_rows and not self.problem.judges_errors:
            adversary = NoAdversary(self.problem, self.all_rows)
            schedule = Schedule(plain.rounds, patience=plain.rounds)
            plain = self._grow("Plain model, all rows", [self.all_rows], adversary, schedule)
        return self._keep(plain, plain, selection)

    def _keep(self, deciding: Grown, estimating: Grown, selection: Selection) -> Trained:
        if collapse := _collapse(self.problem, deciding, selection):
            warn(collapse)
        return Trained(deciding.forest, estimating.forest, selection, deciding.rounds)


def _rescaled(
    grown: Grown, problem: Problem, uncertainty: UncertaintySet, largest_stretch: float
) -> Grown:
    """Shift and stretch the trees to fit the rows that `grown` has scores for."""
    forest, rows = grown.forest, grown.rows
    offset = np.asarray(forest.offset - problem.origin)
    trees, sample = grown.scores - offset, problem.sample.take(rows)
    best = fit_rescaling(
        trees, offset, problem.targets[rows], sample, problem.loss, uncertainty, largest_stretch
    )
    shift = np.asarray(best.shift + problem.origin)
    return Grown(
        Forest(forest.boosters, shift, best.stretch * forest.scale), grown.rounds, rows, best(trees)
    )


def _binned(features: Floats, plan: Plan, peers: Peers) -> lightgbm.Dataset:
    """Left to itself, LightGBM on a cluster would bin each feature from one worker's rows."""
    options: dict[str, Any] = {"categorical_feature": plan.categorical, "params": plan.parameters}
    if peers is not ALONE:
        most = int(np.clip(BINNED_VALUES // features.shape[1], BINNED_ROWS // 10, BINNED_ROWS))
        options["reference"] = lightgbm.Dataset(*peers.some(most, features), **options).construct()
    dataset = lightgbm.Dataset(features, free_raw_data=False, **options).construct()
    if any(dataset.feature_num_bin(column) for column in range(features.shape[1])):
        return dataset
    # LightGBM drops columns of zeros and then fails. Ones are as useless, but it keeps them.
    ones = np.ones_like(features)
    return lightgbm.Dataset(ones, params=plan.parameters, free_raw_data=False).construct()


def _collapse(problem: Problem, grown: Grown, selection: Selection) -> str | None:
    """How and why the kept model has given up telling rows apart, if it has."""
    if not grown.forest.importances().any():
        return (
            "The model is a constant: no feature gave a useful split. There may be too few rows "
            "to fill two leaves, or the features may not vary."
        )
    if problem.sample.labels is None:
        return None
    peers = problem.sample.peers
    is_robust = selection.kept == "robust" and not problem.judges_errors
    if is_robust and (message := even_odds(grown.scores, problem.uncertainty, peers=peers)):
        return message
    if np.ptp(peers.span(decisions(grown.scores))) == 0:
        if problem.uncertainty.depends_on_label:
            return (
                "The model predicts the same class for every row: the others are too rare to learn."
            )
        return (
            "The model predicts the same class for every row, because no row is likelier to be in "
            "another. Its probabilities may still rank rows well. For decisions that weigh the "
            "classes alike, protect the classes."
        )
    return None
