"""Any scikit-learn estimator as the player who answers a set of weights."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.utils import get_tags, indexable
from sklearn.utils.validation import has_fit_parameter

from worstoff.arrays import Floats, Ints
from worstoff.data.features import Encoded, read_features
from worstoff.data.splits import resample, take_rows
from worstoff.errors import InputError, silenced
from worstoff.game.play import Move
from worstoff.models.base import TableEstimator
from worstoff.models.fingerprints import inner_fits
from worstoff.models.games.members import Scoring
from worstoff.models.games.stump import DecisionStump
from worstoff.models.linear.base import RobustLinear
from worstoff.models.linear.classifier import RobustLinearClassifier
from worstoff.models.linear.regressor import RobustLinearRegressor
from worstoff.models.refitting import final_step, fit_on_rows
from worstoff.models.task import Task
from worstoff.objectives.losses import with_costs
from worstoff.objectives.objective import choose_loss
from worstoff.sets import Empirical

LEAST_WEIGHT = 1e-10
"""Every row keeps this share of its mass, so that no class vanishes."""


def chosen_learner(model: Any) -> Any:
    """The model's `estimator`, or the default, which is linear."""
    if model.estimator is None:
        kind = RobustLinearClassifier if is_classifier(model) else RobustLinearRegressor
        return kind(Empirical(), standardize=True)
    given, wanted = model.estimator, get_tags(model).estimator_type
    is_estimator = hasattr(given, "__sklearn_tags__") and not isinstance(given, type)
    if not (is_estimator and get_tags(given).estimator_type == wanted):
        raise InputError(
            f"estimator must be a scikit-learn {wanted}, but got {given!r}. An uncertainty set "
            f"goes in uncertainty=."
        )
    return given


def learners_table(estimator: Any, X: Any) -> tuple[Any, Callable[[], Encoded]]:
    """X as the learner should get it, and its encoding for sets. Ours read a table only once."""
    if isinstance(estimator, TableEstimator):
        table = estimator.read_table(X)
        return table, lambda: table
    return indexable(X)[0], cache(partial(read_features, X))


def learners_rows(estimator: Any, given: Any, X: Any, task: Task) -> Any:
    """The task's rows of the X that `learners_table` made from the one `given`."""
    if isinstance(estimator, TableEstimator):
        return estimator._training_rows(given, X, task)
    return take_rows(X, task.kept)


class Learner:
    def __init__(self, estimator: Any, X: Any, task: Task, seed: int) -> None:
        self.estimator, self.X, self.targets = estimator, X, task.targets
        self.mass, self.scoring = task.sample.mass, Scoring.of(task)
        self.rng = np.random.default_rng(seed)
        self.refit, self.lost_rank = self._fit_anew, False
        if isinstance(estimator, TableEstimator):
            self.refit = estimator.refitter(X, self.targets, self.mass)

    def fit(self, weights: Floats, **options: Any) -> Any:
        weights = with_costs(weights + LEAST_WEIGHT * self.mass, self.targets, self.scoring.costs)
        with silenced(), inner_fits():
            # A member that is poor alone may be just what the mixture needs.
            return self.refit(weights / weights.sum(), **options)

    def losses(self, member: Any) -> Floats:
        return self.scoring.losses(self.scoring.outputs(member, self.X), self.targets)

    def answer(self, weights: Floats) -> Move:
        member = self.fit(weights)
        losses = self.losses(member)
        if not self.minimises_the_loss:
            return Move(member, losses)
        if isinstance(member, RobustLinear):
            return Move(member, losses + member.penalty_, member.certificate_.gap)
        # Least squares drops directions that it finds too faint, and so may miss the best fit.
        self.lost_rank |= getattr(member, "rank_", np.inf) < member.n_features_in_
        # In scikit-learn's terms the penalty is weighed against the sum of the losses.
        strength = getattr(member, "alpha", 0.5 / getattr(member, "C", np.inf)) / len(losses)
        return Move(member, losses + strength * np.square(member.coef_).sum())

    @property
    def minimises_the_loss(self) -> bool:
        """Whether it is a convex model of the game's own loss, with a known penalty."""
        estimator, loss = self.estimator, self.scoring.loss
        if self.scoring.costs is not None:
            return False
        if isinstance(estimator, RobustLinear):
            is_plain = estimator.perturbation is None and estimator.costs is None
            own_loss = choose_loss(estimator.loss, estimator._losses, Empirical())
            return is_plain and estimator.uncertainty == Empirical() and own_loss == loss
        if type(estimator) is LogisticRegression:
            options = estimator.get_params()
            is_l2 = options.get("penalty") in ("l2", "deprecated") and not options["l1_ratio"]
            return loss == "log_loss" and is_l2 and options["class_weight"] is None
        return loss == "squared_error" and type(estimator) in (Ridge, LinearRegression)

    @property
    def is_exact(self) -> bool:
        """Whether its answer is provably the best. An iterative solver's need not be."""
        estimator = self.estimator
        if type(estimator) is DecisionStump:
            return self.scoring.loss == "error"
        if self.lost_rank:
            return False
        is_direct = getattr(estimator, "solver", "auto") in ("auto", "cholesky", "svd")
        is_direct &= not (hasattr(self.X, "tocsr") or getattr(estimator, "positive", False))
        return self.minimises_the_loss and (isinstance(estimator, RobustLinear) or is_direct)

    @property
    def merges_categories(self) -> bool:
        table = self.X
        return isinstance(table, Encoded) and any(
            np.isnan(table.matrix[:, column]).any()
            for column, feature in enumerate(table.schema.features)
            if feature.kind == "category"
        )

    def penalty_options(self, l2: float) -> dict[str, float]:
        """The options that add `l2 / 2` times the squared coefficients to the mean loss."""
        path, final = final_step(self.estimator)
        if isinstance(final, RobustLinear):
            return {f"{path}l2": l2}
        if isinstance(final, LogisticRegression):
            return {f"{path}C": 1 / (l2 * len(self.mass))}
        return {f"{path}alpha": l2 * len(self.mass) / 2} if isinstance(final, Ridge) else {}

    def _fit_anew(self, weights: Floats, **options: Any) -> Any:
        member = clone(self.estimator).set_params(**options)
        for name, value in member.get_params().items():
            if name.endswith("random_state") and value is None:
                member.set_params(**{name: int(self.rng.integers(2**31))})
        if not has_fit_parameter(final_step(member)[1], "sample_weight"):
            return fit_on_rows(member, self.X, self.targets, self._resampled(weights), {})
        # Penalties and limits count rows, so the weights must average 1.
        context = {"sample_weight": weights * len(weights)}
        return fit_on_rows(member, self.X, self.targets, slice(None), context)

    def _resampled(self, weights: Floats) -> Ints:
        rows = resample(weights, len(weights), self.rng)
        if self.scoring.n_classes is None:
            return np.sort(rows)
        classes, firsts = np.unique(self.targets, return_index=True)
        return np.sort(np.append(rows, firsts[~np.isin(classes, self.targets[rows])]))
