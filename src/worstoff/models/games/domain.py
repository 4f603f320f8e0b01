"""The online game of domain generalisation."""

import copy
import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import r2_score
from sklearn.utils import ClassifierTags, RegressorTags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from worstoff.arrays import Floats
from worstoff.data.columns import check_aligned, column_names, finite_numbers, is_frame
from worstoff.data.labels import accuracy
from worstoff.data.sample import public_key, refuse_probabilities
from worstoff.data.splits import draw_seed
from worstoff.errors import InputError, ModelFileError, check_number, suggestion
from worstoff.models.base import TableEstimator
from worstoff.models.fingerprints import foreign_fingerprint
from worstoff.models.games.learner import Learner, chosen_learner, learners_rows, learners_table
from worstoff.models.games.summary import CONVERGENCE
from worstoff.models.kinds import build_estimator
from worstoff.models.task import read_task
from worstoff.models.wrapper import Wrapper
from worstoff.progress import progress_bars
from worstoff.report.model import Summary, later_plot
from worstoff.sets import Empirical
from worstoff.storage.archive import State, Writer

HINDSIGHT_L2 = 1e-9
"""The best model in hindsight has next to no penalty."""


class DomainGame(Wrapper):
    """Each round the player commits a model, and then meets a mixture of the environments.

    The player follows the regularised leader: it refits on the mean of the mixtures so far, with a
    penalty of `l2 / sqrt(round)`. For a convex learner, the regret per round falls to zero. For
    others nothing is promised. See Rosenfeld, Ravikumar and Risteski (2022), An Online Learning
    Approach to Interpolation and Extrapolation in Domain Generalization.

    To play on, a fitted game **holds its training rows**, and so does its pickle. Ship
    `current_model()`, which does not.

    Parameters
    ----------
    estimator : estimator or pipeline, optional
        A classifier, measured by log loss or else its error rate, or a regressor, by squared
        error. By default a linear classifier. The penalty is set on our linear models,
        `LogisticRegression` and `Ridge`.
    max_rounds : int, default 30
        How long `fit` plays against the adversary, who picks the model's worst environment.
    l2 : float > 0, default 0.01
    random_state : int, RandomState or None, default 0
    verbose : bool, default False

    Attributes
    ----------
    estimator_ : estimator
        The model for the next round. It predicts positions in `classes_`.
    environments_ : list
    regret_ : float
        The losses met so far, less those of the best single model in hindsight.
    history_ : list of dict
        Each round's "round", "mixture", "loss" and "regret".

    Examples
    --------
    >>> import worstoff as wo
    >>> X, y, site = [[1], [-1]] * 4, [1, -1] * 3 + [3, -3], ["a"] * 6 + ["b"] * 2
    >>> game = wo.DomainGame(wo.RobustLinearRegressor(wo.Empirical()), l2=1e-6)
    >>> game = game.fit(X, y, sensitive_features=site, mixtures=[{"b": 1}])
    >>> round(game.regret_, 2), round(game.play({"b": 1})["loss"], 2)
    (2.25, 0.0)
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        max_rounds: int = 30,
        l2: float = 0.01,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.max_rounds = max_rounds
        self.l2 = l2
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        sensitive_features: Any = None,
        group_probabilities: Any = None,
        clusters: Any = None,
        times: Any = None,
        mixtures: Any = None,
    ) -> Self:
        """Start from the pooled rows, and play. The other arguments are as for any estimator.

        Parameters
        ----------
        sensitive_features : column or table, optional
            Each row's environment. Without it there is only one.
        group_probabilities
            Refused: each row must be in one environment.
        mixtures : list or table, optional
            One for each round, as `play` takes it; or a table with a column for each environment.
            By default the adversary chooses.
        """
        refuse_probabilities(group_probabilities, "DomainGame")
        check_number("max_rounds", self.max_rounds, 0, whole=True)
        check_number("l2", self.l2, 0, above=True)
        context = {"sample_weight": sample_weight, "sensitive_features": sensitive_features}
        check_aligned(X=X, y=y, times=times, clusters=clusters, **context)
        estimator = chosen_learner(self)
        columns, given, (X, table) = column_names(X), X, learners_table(estimator, X)
        needs_errors = not hasattr(estimator, "predict_proba")
        task = read_task(self, X, y, table, needs_errors=needs_errors, clusters=clusters, **context)
        mass, groups = task.sample.mass, task.sample.groups_or_whole
        if task.classes is not None:
            self.classes_ = task.classes
        X = learners_rows(estimator, given, X, task)
        self._fingerprint = foreign_fingerprint(X, task)
        self._learner = Learner(estimator, X, task, draw_seed(self.random_state))
        self.columns_ = columns
        self._averager = groups.averager(mass)
        self.environments_ = [public_key(key) for key in groups.keys]
        self.loss_, self.regret_, self.history_ = task.objective.loss, 0.0, list[dict[str, Any]]()
        self.estimator_ = self._leader(groups.sums(mass), self.l2)

        if is_frame(mixtures):
            names = column_names(mixtures) or []
            rows = np.transpose([finite_numbers(mixtures[name], "mixtures") for name in names])
            mixtures = [dict(zip(names, row, strict=True)) for row in rows]
        mixtures = [None] * self.max_rounds if mixtures is None else list(mixtures)
        with progress_bars(self.verbose) as progress:
            for done, mixture in enumerate(mixtures, 1):
                self.play(mixture)
                progress("Rounds", done, len(mixtures))
        return self

    def play(self, mixture: Any = None) -> dict[str, Any]:
        """Meet one more mixture, refit, and return the round's record.

        A mixture is a dict or series from environment to share, or a list of shares in the order
        of `environments_`. None lets the adversary choose.
        """
        check_is_fitted(self)
        losses = self._losses_of(self.estimator_)
        worst = np.arange(len(losses)) == losses.argmax()
        shares = worst if mixture is None else self._read_mixture(mixture)
        record = {"round": len(self.history_) + 1, "mixture": shares / shares.sum()}
        record["loss"] = float(record["mixture"] @ losses)
        played = [*self.history_, record]
        summed = np.sum([each["mixture"] for each in played], axis=0)
        in_hindsight = summed @ self._losses_of(self._leader(summed, HINDSIGHT_L2))
        self.regret_ = record["regret"] = float(sum(each["loss"] for each in played) - in_hindsight)
        self.estimator_ = self._leader(summed, self.l2 / math.sqrt(len(played) + 1))
        self.history_ = played
        return record

    def current_model(self) -> Any:
        """The model for the next round, as an ordinary estimator that predicts the real labels."""
        check_is_fitted(self)
        model = copy.deepcopy(self.estimator_)
        if is_classifier(self):
            if not isinstance(model, TableEstimator):
                raise InputError(
                    f"A {type(model).__name__} predicts class positions. Use estimator_, and map "
                    f"its predictions through classes_."
                )
            model.classes_ = self.classes_[model.classes_]
        if hasattr(model, "certificate_"):
            note = "This is the domain game's last fit, to its mean mixture, and not a worst case."
            model.certificate_ = replace(model.certificate_, note=note)
        return model

    def predict(self, X: Any) -> Any:
        """What the current model decides."""
        table = self._read(X)
        outputs = self._learner.scoring.outputs(self.estimator_, table)
        return self.classes_[outputs.argmax(axis=1)] if is_classifier(self) else outputs

    @available_if(lambda game: game.estimator is None or hasattr(game.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> Floats:
        """The current model's probabilities, in the order of `classes_`."""
        table = self._read(X)
        return self._learner.scoring.probabilities(self.estimator_, table)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, or for a regressor R squared."""
        if is_classifier(self):
            return accuracy(y, self.predict(X), sample_weight)
        return float(r2_score(y, self.predict(X), sample_weight=sample_weight))

    @classmethod
    def from_options(cls, rounds: int = 30, **options: Any) -> Self:
        plain = build_estimator("linear", options["is_regression"], uncertainty=Empirical())
        return super().from_options(estimator=plain, max_rounds=rounds, **options)

    def summary(self) -> Summary:
        if not (rounds := len(self.history_)):
            return super().summary()
        text = (
            f"The model is the fit after {rounds:,} rounds of the domain game. Its "
            f"regret was {self.regret_:.3g} in all, or {self.regret_ / rounds:.2g} per round."
        )
        plots = {CONVERGENCE: later_plot("regret_plot", self.history_)}
        return super().summary().plus(findings=[("The domain game", text)], plots=plots)

    def write_state(self, writer: Writer) -> State:
        raise ModelFileError("A DomainGame holds its training rows. Save its current_model().")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if hasattr(self.estimator, "__sklearn_tags__") and get_tags(self.estimator).regressor_tags:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        else:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags

    def _any_member(self) -> Any:
        return self.estimator_

    def _leader(self, mixture: Floats, l2: float) -> Any:
        return self._learner.fit(mixture @ self._averager, **self._learner.penalty_options(l2))

    def _losses_of(self, member: Any) -> Floats:
        return self._averager @ self._learner.losses(member)

    def _read_mixture(self, mixture: Any) -> Floats:
        if hasattr(mixture, "items"):
            mixture = dict(mixture.items())
            for name in mixture.keys() - set(self.environments_):
                hint = suggestion(name, self.environments_)
                raise InputError(f"The mixture names {name!r}, not an environment. {hint}")
            mixture = [mixture.get(name, 0) for name in self.environments_]
        shares = finite_numbers(mixture, "The mixture")
        if len(shares) != len(self.environments_) or shares.min() < 0 or not shares.any():
            raise InputError(
                f"A mixture needs a share for each of the {len(self.environments_)} environments, "
                f"none negative and not all zero, but got {mixture!r}."
            )
        return shares
