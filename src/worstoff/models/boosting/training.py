"""One whole fit: split the rows, grow the candidates, and keep the better."""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from worstoff.arrays import Floats
from worstoff.errors import warn
from worstoff.models import rescaling
from worstoff.models.boosting.adversaries import GroupAdversary, Reweighter, RowAdversary
from worstoff.models.boosting.binning import binned
from worstoff.models.boosting.growth import Grown, grow
from worstoff.models.boosting.holdout import BoostingHoldout, plan_holdout
from worstoff.models.boosting.options import BoosterSettings, lightgbm_parameters
from worstoff.models.boosting.problem import FEWEST_TO_STEER, BoostingProblem, Fold
from worstoff.models.boosting.rare import blended, cautious
from worstoff.models.collapse import even_odds, has_even_odds
from worstoff.models.selection import BASELINE, TUNED, Selection, select
from worstoff.models.thresholds import best_offsets
from worstoff.models.validation_risk import CellRisk
from worstoff.objectives.losses import decisions
from worstoff.progress import Progress
from worstoff.sets import Empirical

PLAIN, ROBUST = "Plain model", "Robust model"
EVIDENCE = {True: 1.0, False: 2.0}
"""The standard errors by which the robust model must win, under the error rate and otherwise. The
rows that validate it have also steered it, which flatters it."""


@dataclass(frozen=True)
class Fitted:
    """One score, and what turns it into log odds if it is not those already."""

    grown: Grown
    selection: Selection
    calibration: rescaling.Rescaling | None


Outcome = tuple[Fitted, Fitted | None]
"""The model and its baseline, unless it is its own baseline or no plain model was trained."""

_thread_pools = cache(ThreadpoolController)


def train(model: Any, problem: BoostingProblem, progress: Progress) -> Outcome:
    # Idle BLAS threads spin, and would take the cores from LightGBM's between trees.
    with _thread_pools().limit(limits=1, user_api="blas"):
        training = _Training(model, problem, progress)  # It bins before LightGBM joins a cluster.
        with problem.comm.lightgbm_network() as together:
            training.settings.parameters.update(together)
            return training.run()


class _Training:
    def __init__(self, model: Any, problem: BoostingProblem, progress: Progress) -> None:
        self.problem, self.objective, self.progress = problem, problem.objective, progress
        parameters = lightgbm_parameters(model, problem)
        self.dataset = binned(problem, parameters)
        self.all_rows = Fold(np.arange(len(problem.sample)), np.arange(0))
        rng, share = np.random.default_rng(parameters["seed"]), model.validation_fraction
        found = plan_holdout(problem, share, rng) if model.early_stopping else None
        self.holds_out = found is not None
        self.holdout = found or BoostingHoldout(self.all_rows, [self.all_rows])
        rounds = model.n_estimators or (1000 if self.holds_out else 100)
        patience = model.n_iter_no_change
        self.settings = BoosterSettings(self.holdout.folds, parameters, rounds, patience)

    def run(self) -> Outcome:
        if isinstance(self.objective.uncertainty, Empirical):
            selection = Selection("plain", "Empirical() asks for plain training.")
            return self._kept(self._on_all_rows(self._grow_plain()), selection), None
        if not self.holds_out:
            selection = Selection("robust", "No rows were held out, so no plain model competed.")
            return self._kept(self._grow_robust(), selection), None

        plain = self._grow_plain()
        offsets = self._best_offsets(plain)
        # Under log loss the threshold serves only the baseline's own decisions.
        own_offsets = offsets * self.objective.counts_errors
        robust, selection = self._challenge(plain.shifted(own_offsets))
        plain = self._on_all_rows(plain)
        calibration = rescaling.undoing(offsets, self.objective.costs)
        baseline = Fitted(plain.shifted(offsets), Selection("plain", BASELINE), calibration)
        if selection.kept == "robust":
            return self._kept(robust, selection), baseline
        model = self._kept(plain.shifted(own_offsets), selection, own_offsets)
        return model, None if np.array_equal(offsets, own_offsets) else baseline

    def _grow_plain(self) -> Grown:
        if self.holdout.blends:
            settings = cautious(self.settings, self.problem.rarity)
            return blended(self._grow(PLAIN, Reweighter, settings), self.problem, settings)
        settings = replace(self.settings, tolerance=0)
        if len(settings.folds) > 1:
            settings = settings.for_averaging(patience_share=0.5)
        return self._grow(PLAIN, Reweighter, settings)

    def _on_all_rows(self, plain: Grown) -> Grown:
        """Train again, unless the threshold or the blend was set for these very trees."""
        if not self.holds_out or self.holdout.blends or self.objective.tunes_threshold:
            return plain
        settings = replace(self.settings, folds=[self.all_rows], rounds=plain.rounds)
        return self._grow(f"{PLAIN}, all rows", Reweighter, settings)

    def _best_offsets(self, grown: Grown) -> Floats:
        if not self.objective.tunes_baseline:
            return np.zeros_like(grown.forest.offset)
        targets, validation = self.problem.targets[grown.rows], self.problem.validation
        return best_offsets(grown.scores, targets, self.objective, validation, grown.rows)

    def _challenge(self, plain: Grown) -> tuple[Grown, Selection]:
        """The robust model, and whether it is better."""
        rarity = self.problem.rarity
        if not self.holdout.blends or self._has_enough_to_steer():
            robust = self._grow_robust()
        elif self.objective.counts_errors:
            reason = f"The rarer class's {rarity.rows} rows are too few to improve on {TUNED}."
            return plain, Selection("plain", reason)
        else:
            robust = _rescaled(plain, self.problem, largest_stretch=1)
        selection = self._select(plain, robust)
        if selection.kept == "robust" and self._is_blind(robust) and not self._is_blind(plain):
            reason = (
                f"Under {self.objective.uncertainty!r} the worst-case loss is lowest for a model "
                f"which gives all rows nearly the same score, because the worst-case rows cannot "
                f"be predicted. So the plain model was kept. Choose a milder uncertainty set."
            )
            warn(reason)
            selection = replace(selection, kept="plain", reason=reason)
        return robust, selection

    def _has_enough_to_steer(self) -> bool:
        problem, rarity = self.problem, self.problem.rarity
        held = problem.comm.sum((problem.targets[self.holdout.split.held] == rarity.label).sum())
        return rarity.rows >= FEWEST_TO_STEER and held >= FEWEST_TO_STEER / 10

    def _grow_robust(self) -> Grown:
        on_split = replace(self.settings, folds=[self.holdout.split])
        if not isinstance(self.problem.validation, CellRisk):
            return self._grow_against_rows(on_split)
        if self.objective.counts_errors:
            return self._grow(ROBUST, GroupAdversary, self._for_error_rates())
        # A contrary minority's loss rises at first, until the weights have swung to it.
        return self._grow(ROBUST, GroupAdversary, replace(on_split, opening=3))

    def _for_error_rates(self) -> BoosterSettings:
        """Weights that gather on small cells leave fewer rows in effect, so trees would overfit."""
        penalty = min(50, self.problem.sample.total_rows / 10)
        settings = self.settings.regularized(lambda_l2=penalty)
        if len(settings.folds) == 1:
            return settings
        # The risk of a mean of varied boosters is steadier, so a plateau shows sooner.
        six_features = min(6 / len(self.problem.order), 1)
        varied = settings.regularized(feature_fraction=max(0.6, six_features))
        return varied.for_averaging(patience_share=0.75, slack=0.01)

    def _grow_against_rows(self, settings: BoosterSettings) -> Grown:
        objective, grown = self.objective, self._grow(ROBUST, RowAdversary, settings)
        if not objective.counts_errors:
            # Trees step to and fro across a tail set's kinks. This settles them.
            return _rescaled(grown, self.problem, largest_stretch=2 if self.holds_out else 1)
        if objective.uncertainty.treats_rows_alike and objective.costs is None:
            warn(
                f"Under {objective.uncertainty!r} the worst-case error depends only on "
                f"the overall error, so there is nothing to gain. Use loss='log_loss'."
            )
        return grown

    def _grow(self, stage: str, kind: type[Reweighter], settings: BoosterSettings) -> Grown:
        adversary, report = kind(self.problem, settings), partial(self.progress, stage)
        return grow(self.problem, self.dataset, adversary, settings, report)

    def _select(self, plain: Grown, robust: Grown) -> Selection:
        problem, rows = self.problem, robust.rows
        scores = np.empty((len(problem.sample), *plain.scores.shape[1:]))
        scores[plain.rows] = plain.scores
        before, after = (
            problem.objective_losses(each, problem.targets[rows]).astype(np.float64)
            for each in (scores[rows], robust.scores)
        )
        rival = TUNED if self.objective.counts_errors else "the plain model"
        margin = EVIDENCE[self.objective.counts_errors]
        return select(problem.validation, rows, before, after, margin, rival)

    def _is_blind(self, grown: Grown) -> bool:
        """Whether it has given up telling rows apart."""
        problem = self.problem
        if not grown.forest.importances().any() or grown.forest.scale <= rescaling.LEAST_STRETCH:
            return True
        is_likelihood = problem.sample.labels is not None and not self.objective.counts_errors
        return is_likelihood and has_even_odds(grown.scores, problem.comm)

    def _kept(self, grown: Grown, selection: Selection, offsets: Floats | float = 0.0) -> Fitted:
        """`offsets` have moved a plain model's threshold."""
        problem, rows = self.problem, grown.rows
        if collapse := _collapse(problem, grown, selection):
            warn(collapse)
        calibration = rescaling.undoing(offsets, self.objective.costs)
        if selection.kept == "robust" and self.objective.counts_errors:
            seen = grown.scores, problem.targets[rows], problem.sample.take(rows)
            if self.holds_out:
                calibration = rescaling.fit_calibration_curve(*seen)
            else:  # Training rows would ask for too bold a stretch.
                calibration = rescaling.fit_calibration(*seen, 1)
        return Fitted(grown, selection, calibration)


def _rescaled(grown: Grown, problem: BoostingProblem, largest_stretch: float) -> Grown:
    """Shift and stretch the trees for the least risk on the rows that `grown` has scores for."""
    forest, rows = grown.forest, grown.rows
    offset = np.asarray(forest.offset - problem.origin)
    trees, held = grown.scores - offset, (problem.targets[rows], problem.sample.take(rows))
    loss, uncertainty = problem.loss, problem.objective.uncertainty
    best = rescaling.fit_rescaling(trees, offset, *held, loss, uncertainty, largest_stretch)
    shift = np.asarray(best.shift + problem.origin)
    forest = replace(forest, offset=shift, scale=best.stretch * forest.scale)
    return replace(grown, forest=forest, scores=best(trees))


def _collapse(problem: BoostingProblem, grown: Grown, selection: Selection) -> str | None:
    """How and why the kept model has given up telling rows apart, if it has."""
    if not grown.forest.importances().any():
        return (
            "The model is a constant: no feature gave a useful split. There may be too few rows "
            "to fill two leaves, or the features may not vary."
        )
    if problem.sample.labels is None:
        return None
    comm, uncertainty = problem.comm, problem.objective.uncertainty
    is_robust = selection.kept == "robust" and not problem.objective.counts_errors
    if is_robust and (message := even_odds(grown.scores, uncertainty, comm=comm)):
        return message
    if np.ptp(comm.span(decisions(grown.scores))) == 0:
        same = "The model predicts the same class for every row"
        if uncertainty.depends_on_label:
            return f"{same}: the others are too rare to learn."
        return (
            f"{same}, because no row is likelier to be in another. Its probabilities may still "
            f"rank rows well. For decisions that weigh the classes alike, train under Classes()."
        )
    return None
