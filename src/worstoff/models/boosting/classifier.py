"""Robust boosting for classes."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from worstoff import losses
from worstoff.arrays import Floats
from worstoff.data.labels import class_array, classes_of, has_fractions, read_labels
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample
from worstoff.errors import InputError
from worstoff.models.boosting.base import RobustBoosting, with_parameters
from worstoff.models.boosting.forest import Forest
from worstoff.models.boosting.options import thread_count
from worstoff.models.boosting.problem import Problem
from worstoff.sets import UncertaintySet

if TYPE_CHECKING:
    from worstoff.models.boosting.training import Trained

MOST_CLASSES = 1_000


@with_parameters
class RobustBoostingClassifier(ClassifierMixin, RobustBoosting):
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
    classes_: NDArray[Any]
    probability_forest_: Forest

    def predict(self, X: Any) -> NDArray[Any]:
        """The class decided for each row."""
        decided = losses.decisions(self._scores(X))
        return self.classes_[decided]

    def decision_function(self, X: Any) -> Floats:
        """The scores behind `predict`. For two classes, above 0 decides for `classes_[1]`."""
        return self._scores(X)

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, in the order of `classes_`."""
        features = self._encode(X)
        scores = self.probability_forest_.scores(features, thread_count(self.n_jobs))
        return losses.probabilities(scores)

    def _read_target(self, y: Any) -> Partition:
        labels = read_labels(y)
        if has_fractions(classes_of(labels)):
            raise InputError(
                "Unknown label type: y is continuous. Use RobustBoostingRegressor, or turn the "
                "labels into text."
            )
        if len(labels) > MOST_CLASSES:
            raise InputError(
                f"y has {len(labels):,} classes, and the limit is {MOST_CLASSES:,}. Check that it "
                f"is the right column, and not an identifier or a quantity."
            )
        return labels

    def _problem(
        self, sample: Sample, target: Any, kept: Any, uncertainty: UncertaintySet, loss_name: str
    ) -> Problem:
        present = classes_of(target.take(kept).without_empty())
        if len(present) < 2:
            raise InputError(f"y has only one class, {present[0]!r}. A classifier needs two.")
        # The narrow type keeps arithmetic with float32 scores in float32.
        codes = target.codes[kept].astype(np.int8 if len(target) == 2 else np.intp)
        loss = losses.log_loss(len(target))
        return Problem(sample, codes, uncertainty, loss, judges_errors=loss_name == "error")

    def _adopt(self, trained: "Trained", target: Partition) -> None:
        self.classes_ = class_array(classes_of(target))
        self.forest_, self.probability_forest_ = trained.decisions, trained.probabilities
