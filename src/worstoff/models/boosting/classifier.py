"""Robust boosting for classes."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from worstoff import losses
from worstoff.arrays import Floats
from worstoff.models.base import ScoringClassifier, with_parameters
from worstoff.models.boosting.base import PARAMETERS, RobustBoosting
from worstoff.models.boosting.forest import Forest
from worstoff.models.boosting.options import thread_count
from worstoff.models.boosting.problem import Problem
from worstoff.models.task import Task

if TYPE_CHECKING:
    from worstoff.models.boosting.training import Trained


@with_parameters(PARAMETERS)
class RobustBoostingClassifier(ScoringClassifier, RobustBoosting):
    """Gradient-boosted trees for two or more classes, trained for whoever is worst off.

    `loss` is "log_loss" or "error". "auto" is the error rate for sets that depend on the label
    (`Groups(by_label=True)`, `Classes()`), and log loss otherwise. Under the error rate the set
    shapes `predict` and `decision_function`, while `predict_proba` stays calibrated for the
    population given, so the class predicted need not be the likeliest one.

    {parameters}
    classes_ : array
        The labels, in the order of `predict_proba`'s columns.

    Examples
    --------
    >>> import worstoff as wo
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(4000, weights=[0.9], flip_y=0.1, random_state=0)
    >>> model = wo.RobustBoostingClassifier(wo.Classes()).fit(X, y)
    >>> model.selection_.kept, model.loss_
    ('robust', 'error')
    """

    _losses = ("log_loss", "error")
    probability_forest_: Forest

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, in the order of `classes_`."""
        features = self._encode(X)
        scores = self.probability_forest_.scores(features, thread_count(self.n_jobs))
        return losses.probabilities(scores)

    def _outputs(self, X: Any) -> tuple[Any, Floats]:
        """`predict` and `predict_proba`. Where they share their trees, those are walked once."""
        features, threads = self._encode(X), thread_count(self.n_jobs)
        deciding = estimating = self.forest_.scores(features, threads)
        if self.probability_forest_ is not self.forest_:
            estimating = self.probability_forest_.scores(features, threads)
        return self.classes_[losses.decisions(deciding)], losses.probabilities(estimating)

    def _problem(self, task: Task, loss_name: str) -> Problem:
        assert task.classes is not None
        loss = losses.log_loss(len(task.classes))
        if task.costs is not None:
            usual = task.sample.peers.sum(task.sample.mass @ task.costs[task.targets])
            loss = losses.Priced(loss, (task.costs / usual).astype(np.float32))
        judges_errors = loss_name == "error"
        return Problem(task.sample, task.targets, task.uncertainty, loss, judges_errors, task.costs)

    def _adopt(self, trained: "Trained", task: Task) -> None:
        assert task.classes is not None
        self.classes_ = task.classes
        self.forest_, self.probability_forest_ = trained.decisions, trained.probabilities
        if task.costs is not None:  # Costs multiply the odds, so they are divided out again.
            bias = np.log(task.costs[1] / task.costs[0] if len(task.costs) == 2 else task.costs)
            offset = np.asarray(trained.probabilities.offset - bias)
            self.probability_forest_ = replace(trained.probabilities, offset=offset)
