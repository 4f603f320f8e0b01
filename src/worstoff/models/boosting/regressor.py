"""Robust boosting for a quantity."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import RegressorMixin

from worstoff import losses
from worstoff.arrays import Floats
from worstoff.data.columns import finite_numbers
from worstoff.data.sample import Sample
from worstoff.errors import InputError
from worstoff.models.boosting.base import RobustBoosting, with_parameters
from worstoff.models.boosting.problem import Problem
from worstoff.sets import UncertaintySet

if TYPE_CHECKING:
    from worstoff.models.boosting.training import Trained

LARGEST_TARGET = 1e18  # Its square must fit a float32.


@with_parameters
class RobustBoostingRegressor(RegressorMixin, RobustBoosting):
    """Gradient-boosted trees for a quantity, trained for whoever is worst off.

    `loss` is "squared_error" (which "auto" means) or "absolute_error".

    {parameters}

    Examples
    --------
    A tenth of the rows follow the opposite trend. Plain training would give up on them.

    >>> import numpy as np, worstoff as wo
    >>> X = np.random.default_rng(0).normal(size=(3000, 1))
    >>> minority = np.arange(3000) < 300
    >>> y = np.where(minority, -1, 1) * X[:, 0]
    >>> wo.RobustBoostingRegressor().fit(X, y, sensitive_features=minority).selection_.kept
    'robust'
    """

    _losses = ("squared_error", "absolute_error")

    def predict(self, X: Any) -> Floats:
        """The value predicted for each row."""
        return self._scores(X)

    def _read_target(self, y: Any) -> Floats:
        values = finite_numbers(y, "y")
        if np.abs(values).max(initial=0) > LARGEST_TARGET:
            raise InputError(f"y has values beyond {LARGEST_TARGET:g}. Use a larger unit.")
        return values

    def _problem(
        self, sample: Sample, target: Any, kept: Any, uncertainty: UncertaintySet, loss_name: str
    ) -> Problem:
        loss = losses.SquaredError() if loss_name == "squared_error" else losses.AbsoluteError()
        # Training is in float32, which would lose small differences between large targets.
        origin = float(np.median(target[kept]))
        centred = (target[kept] - origin).astype(np.float32)
        return Problem(sample, centred, uncertainty, loss, origin=origin)

    def _adopt(self, trained: "Trained", target: Floats) -> None:
        self.forest_ = trained.decisions
