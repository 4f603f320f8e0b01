"""What the two linear estimators share: their options, `fit`, and their explanations."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone

from worstoff.arrays import Floats, as_dense
from worstoff.communicator import Communicator
from worstoff.data.design import Design
from worstoff.data.features import Encoded, read_features
from worstoff.errors import InputError, check_number, silenced, warn
from worstoff.game.certificate import Certificate
from worstoff.models.base import TableEstimator, WithBaseline
from worstoff.models.linear import state
from worstoff.models.linear.penalized_risk import Columns, PenalizedRisk
from worstoff.models.linear.row_losses import RowLoss, row_loss_for
from worstoff.models.linear.smoothing import dual_norm
from worstoff.models.linear.solver import SmoothingSolver
from worstoff.models.task import DistributedFit, Task, read_task
from worstoff.objectives import losses
from worstoff.objectives.objective import WithObjective
from worstoff.progress import Progress, progress_bars
from worstoff.report.model import Summary, certificate_facts, certificate_finding
from worstoff.sets import Empirical, UncertaintySet
from worstoff.sets.perturbations import Adversarial, Perturbation, Wasserstein, check_perturbation

USUAL_L2 = 1e-4

PARAMETERS = """It minimises the worst-case mean loss, plus `l2 / 2` times the sum of the squared
    coefficients. The intercept is free. Numbers are used as they are, dates in years, and each
    category gets a column. A missing number takes the mean, and a column that marks it.

    Parameters
    ----------
    uncertainty : UncertaintySet or "auto", default "auto"
        The uncertainty set, which says whom to protect. "auto" is `Empirical()` with a
        `Wasserstein` perturbation, else `Groups()` given groups, else a mild `ChiSquareBall`.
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
        What was used; `objective_` adds the costs. `penalty_` is the penalty's value.
    baseline_ : estimator
        The plain model. Under a set that depends on the label, it is at its best threshold.
    n_iter_ : int
    feature_importances_ : array of shape (features,)
        Each feature's share of coefficient times standard deviation."""


class RobustLinear(DistributedFit, WithObjective, WithBaseline, TableEstimator):
    _title, _takes_group_probabilities = "A linear model", True
    write_state, read_state = state.write_state, state.read_state

    design_: Design
    coef_: Floats
    intercept_: Any
    column_means_: Floats
    column_units_: Floats
    feature_importances_: Floats
    certificate_: Certificate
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

    def fit_among(
        self, comm: Communicator, progress: Progress, X: Any, y: Any, times: Any = None, **rest: Any
    ) -> Self:
        """`fit`, on this process's share of the rows. See `worstoff.dask.fit`."""
        table = self._read_share(X, comm)
        task = read_task(self, X, y, lambda: table, comm, **rest)
        columns = Columns(self._training_rows(X, table, task), task.sample.mass, comm)
        self._fit(task, columns, progress)
        self._baseline = None
        if not self._is_plain:
            off = {"uncertainty": Empirical(), "perturbation": None, "verbose": False}
            plain = clone(self).set_params(**off)
            with silenced():
                plain._fit(task.under(Empirical()), columns, progress)
            if task.objective.tunes_baseline:
                plain._move_threshold(task, columns)
            self._baseline = plain
        return self

    @property
    def _is_plain(self) -> bool:
        return self.uncertainty_ == Empirical() and self.perturbation is None

    def refitter(self, table: Encoded, targets: losses.Targets, mass: Floats) -> Callable[..., Any]:
        """Every copy has the same columns, units and penalty, whatever its weights."""
        task = read_task(self, table, targets, partial(read_features, table))
        return partial(self._fit_copy, task, Columns(table, mass))

    def _fit_copy(self, task: Task, columns: Columns, weights: Floats, **options: Any) -> Self:
        weighted = replace(task, sample=replace(task.sample, mass=weights))
        copy = clone(self).set_params(**options)
        with progress_bars(copy.verbose) as progress:
            return copy._fit(weighted, columns, progress)

    def _fit(self, task: Task, columns: Columns, progress: Progress) -> Self:
        check_number("tol", self.tol, 1e-12, 1)
        check_number("max_iter", self.max_iter, 1, whole=True)
        check_number("huber_delta", self.huber_delta, 0, above=True)
        design, loss_name = columns.design, task.objective.loss
        loss = row_loss_for(task, columns.mass, self.huber_delta)
        uncertainty = self._set_for_perturbation(task, loss)
        units = np.ones(len(columns.means))
        if self.standardize:
            units = np.where(design.is_quantity & (columns.deviations > 0), columns.deviations, 1)
        moves = self.perturbation if self.perturbation and self.perturbation.radius else None
        reach = (moves.radius if moves else 0) * units * design.is_quantity
        if moves and not reach.any():
            raise InputError(f"{moves!r} moves numbers and dates, but X has only categories.")
        l2 = self._choose_l2(loss_name, loss.unit)
        costs = losses.with_costs(np.ones(len(task.targets)), task.targets, task.objective.costs)
        risk = PenalizedRisk(columns, loss, costs, l2, units, moves, reach)
        solver = SmoothingSolver(risk, task.under(uncertainty), self.tol, self.max_iter)
        at, certificate = solver.solve(progress)
        if uncertainty.is_convex and certificate.gap > 100 * solver.allowed:
            remedies = {
                "raise max_iter": solver.steps >= self.max_iter,
                "set standardize=True": not self.standardize,
                "raise l2": True,
            }
            warn(
                f"Training stopped with a duality gap of {certificate.gap:.2g}, on an objective of "
                f"{certificate.upper:.4g}. To close it, "
                f"{' or '.join(text for text, helps in remedies.items() if helps)}."
            )

        coef, intercept = risk.split(at)
        sizes = np.bincount(design.sources, np.abs(coef).sum(axis=1) * columns.deviations)
        self.feature_importances_ = sizes / (sizes.sum() or 1)
        self.design_, self.column_means_, self.n_iter_ = design, columns.means, solver.steps
        self.column_units_ = units
        self.uncertainty_, self.loss_, self.l2_ = uncertainty, loss_name, l2
        self.certificate_, self.penalty_ = certificate, risk.penalty(coef)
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
        intercepts = np.ravel(self.intercept_)
        for coef, intercept in zip(np.atleast_2d(self.coef_), intercepts, strict=True):
            by_feature = sparse.csr_array((coef, sources, np.arange(len(coef) + 1)), shape)
            usual = self.column_means_ @ by_feature
            own = as_dense(columns @ by_feature) - usual
            shares.append(np.column_stack([own, np.full(len(own), intercept + usual.sum())]))
        return shares[0] if len(shares) == 1 else np.stack(shares, axis=1)

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        return super().from_options(standardize=True, **options)

    def summary(self) -> Summary:
        text = f"The penalty is l2={self.l2_:.3g}."
        if self.perturbation is not None:
            unit = "standard deviations" if self.standardize else "their own units"
            text += f" It also withstands {self.perturbation!r} on the numbers, in {unit}."
        facts: dict[str, Any] = {"rounds": self.n_iter_, "perturbation": self.perturbation}
        facts |= {"l2": self.l2_, "certificate": certificate_facts(self.certificate_)}
        facts["coefficients"] = dict(zip(self.coef_names_, self.coef_.T, strict=True))
        findings = [certificate_finding(self.certificate_, "linear model")]
        return super().summary().plus(text, findings, intercept=self.intercept_, **facts)

    def _pushes(self, perturbation: Adversarial | None, contrasts: Floats) -> Floats:
        """How far an attack on one row can move each contrast of the scores."""
        moves = self.perturbation if perturbation is None else perturbation
        if not isinstance(moves, Adversarial):
            raise InputError(f"An attack needs perturbation=Adversarial(...), but got {moves!r}.")
        norm, reach = moves.checked_norm(), self.column_units_ * self.design_.is_quantity
        vectors = (contrasts @ np.atleast_2d(self.coef_) * reach).T
        return moves.radius * dual_norm(vectors, norm, 0).value

    def _scores(self, X: Any) -> Floats:
        matrix = self._encode(X)
        return squeezed(self.design_.expand(matrix) @ self.coef_.T + self.intercept_)

    def _set_for_perturbation(self, task: Task, loss: RowLoss) -> UncertaintySet:
        uncertainty = task.objective.uncertainty
        if (perturbation := check_perturbation(self.perturbation)) is not None:
            perturbation.checked_norm()
        if not isinstance(perturbation, Wasserstein):
            return uncertainty
        if loss.steepest == np.inf:
            raise InputError(
                "Under Wasserstein the worst squared error is infinite. Use loss='huber' or "
                "loss='absolute_error', or Adversarial."
            )
        is_auto = isinstance(self.uncertainty, str) and not task.sample.has_groups
        if not (is_auto or isinstance(uncertainty, Empirical)):
            raise InputError(
                f"Wasserstein works only with Empirical(), not with {uncertainty!r}. Use "
                f"Adversarial, which works with every uncertainty set."
            )
        return Empirical()

    def _choose_l2(self, loss_name: str, unit: float) -> float:
        if not (isinstance(self.l2, str) and self.l2 == "auto"):
            check_number("l2", self.l2, 0)
            return float(self.l2)
        curvature = {"absolute_error": 1 / unit, "huber": min(self.huber_delta / unit, 1)}
        return USUAL_L2 * curvature.get(loss_name, 1)

    def _adopt(self, task: Task, coef: Floats, intercept: Floats, columns: Columns) -> None:
        raise NotImplementedError


def squeezed(scores: Floats) -> Floats:
    """One score per row needs no second axis."""
    return scores[:, 0] if scores.shape[1:] == (1,) else scores
