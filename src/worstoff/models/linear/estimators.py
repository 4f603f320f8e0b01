"""The two linear estimators."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin, clone

from worstoff import losses
from worstoff.arrays import Floats, as_dense
from worstoff.data.columns import check_aligned, finite_numbers
from worstoff.data.design import Design
from worstoff.data.features import Encoded, read_features
from worstoff.data.labels import read_labels, with_classes
from worstoff.errors import InputError, check_number, warn
from worstoff.game.certificate import Certificate
from worstoff.models.base import TableEstimator, choose_loss, with_parameters
from worstoff.models.collapse import even_odds
from worstoff.models.linear.objective import Columns, Objective
from worstoff.models.linear.row_losses import MarginLoss, ResidualLoss, RowLoss, SoftmaxLoss
from worstoff.models.linear.smoothing import dual_norm
from worstoff.models.linear.solver import Solver
from worstoff.models.rescaling import Rescaling, fit_calibration
from worstoff.models.task import Task, read_task
from worstoff.progress import progress_bars
from worstoff.sets import Empirical, UncertaintySet
from worstoff.sets.perturbations import Adversarial, Perturbation, Wasserstein, check_perturbation

USUAL_L2 = 1e-4

_PARAMETERS = """It minimises the set's risk of the loss, plus `l2 / 2` times the sum of the squared
    coefficients. The intercept is free. Numbers are used as they are, dates in years, and each
    category gets a column. A missing number takes the mean, and a column that marks it.

    Parameters
    ----------
    uncertainty : UncertaintySet or "auto", default "auto"
        Whom to protect. "auto" is `Empirical()` with a `Wasserstein` perturbation, else `Groups()`
        if `fit` gets groups, else a mild `ChiSquareBall`.
    perturbation : Adversarial or Wasserstein, optional
        How far numbers and dates may be moved. Categories stay.
    loss : str, default "auto"
    l2 : float or "auto", default "auto"
        "auto" is 1e-4, made smaller for a loss that grows only linearly in a widely spread target.
    standardize : bool, default False
        Measure the penalty and the perturbation as if each number had a standard deviation of 1.
        `coef_` stays in the features' own units.
    costs : dict, optional
        For classes: by true label, the factor on a row's loss. Other labels cost 1.
    huber_delta : float, default 1
        For the Huber loss: the residual at which it turns from a square into a line.
    tol : float, default 1e-6
        Stop when the duality gap is below this share of the objective.
    max_iter : int, default 5000
    verbose : bool, default False

    Attributes
    ----------
    coef_, intercept_ : array
        Shaped as in scikit-learn. `coef_names_` names the columns.
    certificate_ : Certificate
        `.upper` is the objective reached, and no coefficients get below `.lower`.
    uncertainty_, loss_, l2_
        What was used. `penalty_` is the penalty's part of the objective.
    n_iter_ : int
    feature_importances_ : array of shape (features,)
        Each feature's share of coefficient times standard deviation."""


class RobustLinear(TableEstimator):
    __metadata_request__fit: ClassVar = {"sensitive_features": True}

    design_: Design
    coef_: Floats
    intercept_: Any
    column_means_: Floats
    column_units_: Floats
    feature_importances_: Floats
    certificate_: Certificate
    uncertainty_: UncertaintySet
    loss_: str
    l2_: float
    penalty_: float
    n_iter_: int

    def __init__(
        self,
        uncertainty: UncertaintySet | str = "auto",
        *,
        perturbation: Perturbation | None = None,
        loss: str = "auto",
        l2: float | str = "auto",
        standardize: bool = False,
        costs: Any = None,
        huber_delta: float = 1.0,
        tol: float = 1e-6,
        max_iter: int = 5000,
        verbose: bool = False,
    ) -> None:
        self.uncertainty = uncertainty
        self.perturbation = perturbation
        self.loss = loss
        self.l2 = l2
        self.standardize = standardize
        self.costs = costs
        self.huber_delta = huber_delta
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> Self:
        """Train the model.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        y : column
        sample_weight : column, optional
            Each row's share of the population. A row of weight zero counts as absent.
        sensitive_features : column or table, optional
            Each row's group. They are never used as features.
        """
        table = self.read_table(X)
        context = {"sample_weight": sample_weight, "sensitive_features": sensitive_features}
        task = read_task(self, X, y, lambda: table, **context)
        table = table.take(task.kept)
        design = Design.of(table, task.sample.mass)
        return self._fit(task, design, Columns(design.expand(table.matrix), task.sample.mass))

    def refitter(self, table: Encoded, targets: losses.Targets, mass: Floats) -> Callable[..., Any]:
        """Every copy has the same columns, units and penalty, whatever its weights."""
        task = read_task(self, table, targets, partial(read_features, table))
        design = Design.of(table, mass)
        columns = Columns(design.expand(table.matrix), mass)
        return partial(self._fit_copy, task, design, columns)

    def _fit_copy(
        self, task: Task, design: Design, columns: Columns, weights: Floats, **options: Any
    ) -> Any:
        weighted = replace(task, sample=replace(task.sample, mass=weights))
        return clone(self).set_params(**options)._fit(weighted, design, columns)

    def _fit(self, task: Task, design: Design, columns: Columns) -> Self:
        check_number("tol", self.tol, 1e-12, 1)
        check_number("max_iter", self.max_iter, 1, whole=True)
        check_number("huber_delta", self.huber_delta, 0, above=True)
        loss_name = choose_loss(self.loss, self._losses)
        loss, start, unit = self._row_loss(task, loss_name, columns.mass)
        uncertainty = self._set_for_perturbation(task, loss)
        units = np.ones(len(columns.means))
        if self.standardize:
            units = np.where(design.is_quantity & (columns.deviations > 0), columns.deviations, 1)
        moves = self.perturbation if self.perturbation and self.perturbation.radius else None
        reach = (moves.radius if moves else 0) * units * design.is_quantity
        if moves and not reach.any():
            raise InputError(f"{moves!r} moves numbers and dates, but X has only categories.")
        l2 = self._choose_l2(loss_name, unit)
        costs = None if task.costs is None else task.costs[task.targets]
        objective = Objective(columns, loss, start.size, costs, l2, units, moves, reach)
        at = np.append(np.zeros(len(units) * start.size), start)
        with progress_bars(self.verbose) as progress:
            solver = Solver(objective, uncertainty, task.sample, unit, self.tol, self.max_iter)
            at, certificate = solver.solve(at, progress)
        if uncertainty.is_convex and certificate.gap > 100 * solver.allowed:
            warn(
                f"Training stopped with a duality gap of {certificate.gap:.2g}, on an "
                f"objective of {certificate.upper:.4g}. Raise max_iter or l2, or set "
                f"standardize=True."
            )

        coef, intercept = objective.split(at)
        sizes = np.bincount(design.sources, np.abs(coef).sum(axis=1) * columns.deviations)
        self.feature_importances_ = sizes / (sizes.sum() or 1)
        self.design_, self.column_means_, self.n_iter_ = design, columns.means, solver.steps
        self.column_units_ = units
        self.uncertainty_, self.loss_, self.l2_ = uncertainty, loss_name, l2
        self.certificate_, self.penalty_ = certificate, objective.penalty(coef)
        self._adopt(task, coef, intercept, columns)
        self.schema_ = design.schema
        return self

    @property
    def coef_names_(self) -> list[str]:
        return self.design_.names

    def contributions(self, X: Any) -> Floats:
        """How much each feature moves each row's score from that of the mean training row.

        Returns
        -------
        array of shape (rows, features + 1), or (rows, classes, features + 1) beyond two classes
            In the order of the training columns, then the base value. They add up to
            `decision_function` for a classifier, and to `predict` for a regressor.
        """
        matrix = self._encode(X)
        columns, sources = self.design_.expand(matrix), self.design_.sources
        shape, shares = (len(sources), self.n_features_in_), []
        for coef, intercept in zip(
            np.atleast_2d(self.coef_), np.ravel(self.intercept_), strict=True
        ):
            by_feature = sparse.csr_array((coef, sources, np.arange(len(coef) + 1)), shape)
            usual = self.column_means_ @ by_feature
            own = as_dense(columns @ by_feature) - usual
            shares.append(np.column_stack([own, np.full(len(own), intercept + usual.sum())]))
        return shares[0] if len(shares) == 1 else np.stack(shares, axis=1)

    def _pushes(self, perturbation: Adversarial | None, contrasts: Floats) -> Floats:
        """How far an attack on one row can move each contrast of the scores."""
        moves = self.perturbation if perturbation is None else perturbation
        if not isinstance(moves, Adversarial):
            raise InputError(f"An attack needs perturbation=Adversarial(...), but got {moves!r}.")
        norm, reach = moves.checked_norm(), self.column_units_ * self.design_.is_quantity
        vectors = (contrasts @ np.atleast_2d(self.coef_) * reach).T
        return moves.radius * dual_norm(vectors, norm, 0)[0].value

    def _scores(self, X: Any) -> Floats:
        matrix = self._encode(X)
        return _squeezed(self.design_.expand(matrix) @ self.coef_.T + self.intercept_)

    def _set_for_perturbation(self, task: Task, loss: RowLoss) -> UncertaintySet:
        if (perturbation := check_perturbation(self.perturbation)) is not None:
            perturbation.checked_norm()
        if not isinstance(perturbation, Wasserstein):
            return task.uncertainty
        if loss.steepest == np.inf:
            raise InputError(
                "Under Wasserstein the worst squared error is infinite. Use loss='huber' or "
                "loss='absolute_error', or Adversarial."
            )
        is_auto = isinstance(self.uncertainty, str) and task.sample.groups is None
        if not (is_auto or isinstance(task.uncertainty, Empirical)):
            raise InputError(
                f"Wasserstein works only with Empirical(), not with {task.uncertainty!r}. Use "
                f"Adversarial, which works with every set."
            )
        return Empirical()

    def _choose_l2(self, loss_name: str, unit: float) -> float:
        if not (isinstance(self.l2, str) and self.l2 == "auto"):
            check_number("l2", self.l2, 0)
            return float(self.l2)
        bend = {"absolute_error": 1 / unit, "huber": min(self.huber_delta / unit, 1)}
        return USUAL_L2 * bend.get(loss_name, 1)

    def _row_loss(self, task: Task, name: str, mass: Floats) -> tuple[RowLoss, Floats, float]:
        """The loss, the constant scores to start from, and a typical size of a score."""
        raise NotImplementedError

    def _adopt(self, task: Task, coef: Floats, intercept: Floats, columns: Columns) -> None:
        raise NotImplementedError


@with_parameters(_PARAMETERS)
class RobustLinearClassifier(ClassifierMixin, RobustLinear):
    """Logistic regression or a linear support vector machine, for whoever is worst off.

    `loss` is "log_loss" (which "auto" means; multinomial beyond two classes) or "hinge". Beyond two
    classes, a perturbation is met through an upper bound on the worst loss.

    {parameters}
    classes_ : array
    calibration_ : Rescaling or None
        With the hinge, `costs`, or a set that depends on the label, the scores are not log odds.
        `predict_proba` then shifts and stretches them to fit the population given.

    Examples
    --------
    >>> import worstoff as wo
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = wo.RobustLinearClassifier(wo.CVaR(0.2), l2=0.01, standardize=True).fit(X, y)
    >>> round(model.certificate_.upper, 3), model.certificate_.gap < 1e-6
    (0.327, True)
    """

    _losses = ("log_loss", "hinge")
    classes_: NDArray[Any]
    calibration_: Rescaling | None

    def predict(self, X: Any) -> NDArray[Any]:
        """The class decided for each row."""
        decided = losses.decisions(self._scores(X))
        return self.classes_[decided]

    def decision_function(self, X: Any) -> Floats:
        """The scores behind `predict`. For two classes, above 0 decides for `classes_[1]`."""
        return self._scores(X)

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, in the order of `classes_`."""
        scores = self._scores(X)
        return losses.probabilities(self.calibration_(scores) if self.calibration_ else scores)

    def predict_attacked(
        self, X: Any, y: Any, perturbation: Adversarial | None = None
    ) -> NDArray[Any]:
        """The class decided once each row is moved to do most harm. The attack is exact.

        By default the perturbation is the one that the model was trained on.
        """
        check_aligned(X=X, y=y)
        scores, n_classes = self._scores(X), len(self.classes_)
        truth = with_classes(read_labels(y), self.classes_.tolist(), "y").codes
        if n_classes == 2:
            pushes: Floats = (1 - 2 * truth) * self._pushes(perturbation, np.ones((1, 1)))
        else:
            rivals = (np.eye(n_classes) - own for own in np.eye(n_classes))
            pushes = np.array([self._pushes(perturbation, each) for each in rivals])[truth]
        return self.classes_[losses.decisions(scores + pushes)]

    def _row_loss(self, task: Task, name: str, mass: Floats) -> tuple[RowLoss, Floats, float]:
        assert task.classes is not None
        n_classes = len(task.classes)
        start = np.atleast_1d(
            losses.log_loss(n_classes).best_constant(task.targets, task.sample.mass)
        )
        if n_classes == 2:
            return MarginLoss(name, task.targets), start, 1.0
        if name == "hinge":
            raise InputError(f"The hinge loss is for two classes, but y has {n_classes}.")
        return SoftmaxLoss(task.targets, n_classes), start - start.mean(), 1.0

    def _adopt(self, task: Task, coef: Floats, intercept: Floats, columns: Columns) -> None:
        assert task.classes is not None
        self.classes_, self.coef_, self.intercept_ = task.classes, coef.T.copy(), intercept
        if self.perturbation is not None and len(intercept) > 1:
            note = "Beyond two classes, the objective is an upper bound on the worst-case loss."
            self.certificate_ = replace(self.certificate_, note=note)
        scores = _squeezed(columns.matrix @ coef + intercept)
        is_skewed = task.costs is not None or self.uncertainty_.depends_on_label
        self.calibration_ = None
        if is_skewed or self.loss_ == "hinge":
            self.calibration_ = fit_calibration(scores, task.targets, task.sample)
        is_robust = self.perturbation is not None or not isinstance(self.uncertainty_, Empirical)
        if is_robust and (message := even_odds(scores, self.uncertainty_, self.perturbation)):
            warn(message)


@with_parameters(_PARAMETERS)
class RobustLinearRegressor(RegressorMixin, RobustLinear):
    """Linear regression for whoever is worst off.

    `loss` is "squared_error" (which "auto" means), "absolute_error" or "huber".

    {parameters}

    Examples
    --------
    >>> import worstoff as wo
    >>> X, y = [[1], [-1]] * 10, [1, -1] * 9 + [3, -3]
    >>> model = wo.RobustLinearRegressor().fit(X, y, sensitive_features=[0] * 18 + [1, 1])
    >>> model.coef_.round(2)
    array([2.])
    """

    _losses = ("squared_error", "absolute_error", "huber")

    def predict(self, X: Any) -> Floats:
        """The value predicted for each row."""
        return self._scores(X)

    def predict_attacked(self, X: Any, y: Any, perturbation: Adversarial | None = None) -> Floats:
        """The value predicted once each row is moved to do most harm. The attack is exact.

        By default the perturbation is the one that the model was trained on.
        """
        check_aligned(X=X, y=y)
        values, push = self._scores(X), self._pushes(perturbation, np.ones((1, 1)))
        return values + np.copysign(push, values - finite_numbers(y, "y"))

    def _row_loss(self, task: Task, name: str, mass: Floats) -> tuple[RowLoss, Floats, float]:
        simple = losses.SquaredError() if name == "squared_error" else losses.AbsoluteError()
        start = np.atleast_1d(simple.best_constant(task.targets, mass))
        unit = float(mass @ np.abs(task.targets - start)) or 1.0
        return ResidualLoss(name, task.targets, self.huber_delta), start, unit

    def _adopt(self, task: Task, coef: Floats, intercept: Floats, columns: Columns) -> None:
        self.coef_, self.intercept_ = coef[:, 0].copy(), float(intercept[0])


def _squeezed(scores: Floats) -> Floats:
    return scores[:, 0] if scores.shape[1:] == (1,) else scores
