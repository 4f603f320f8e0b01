"""The worst-case risk over an uncertainty set, as a scikit-learn scorer."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.metadata_routing import MetadataRequest

from worstoff.arrays import Floats
from worstoff.audits.metrics.definitions import metrics_for
from worstoff.data.columns import check_aligned, is_frame, select_columns
from worstoff.data.labels import label_array
from worstoff.data.outcomes import Cutoff, read_outcomes, read_truth
from worstoff.errors import InputError, check_choice
from worstoff.models.refitting import outputs_of
from worstoff.objectives.objective import choose_loss
from worstoff.sets import Groups, UncertaintySet, worst_case
from worstoff.sets.base import check_set

LOSSES = ("error", "log_loss", "brier_score", "squared_error", "absolute_error")


class RobustScorer:
    def __init__(
        self, uncertainty: UncertaintySet, loss: str, group_columns: list[str] | None
    ) -> None:
        self.uncertainty, self.loss, self.group_columns = uncertainty, loss, group_columns

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        group_probabilities: Any = None,
        sample_weight: Any = None,
    ) -> float:
        if self.group_columns is not None:
            if not is_frame(X):
                raise InputError("group_columns needs X to be a data frame.")
            sensitive_features = select_columns(X, self.group_columns)
        lacks_groups = sensitive_features is None and group_probabilities is None
        if lacks_groups and self.uncertainty.needs_groups:
            raise InputError(
                f"The scorer got no groups for {self.uncertainty!r}. Turn on "
                f"sklearn.set_config(enable_metadata_routing=True) and pass sensitive_features or "
                f"group_probabilities, or name columns of X in group_columns."
            )
        context = {"sensitive_features": sensitive_features, "sample_weight": sample_weight, "X": X}
        context["group_probabilities"] = group_probabilities
        check_aligned(y=y, **context)
        has_classes, loss = is_classifier(estimator), self.loss
        if loss == "auto":
            choices = ("log_loss", "error") if has_classes else ("squared_error",)
            needs_errors = not hasattr(estimator, "predict_proba")
            loss = choose_loss(loss, choices, self.uncertainty, needs_errors)
        losses = row_losses(estimator, X, y, loss, sensitive_features)
        return -worst_case(losses, self.uncertainty, y=y if has_classes else None, **context).risk

    def get_metadata_routing(self) -> Any:
        request = MetadataRequest(owner=type(self).__name__)
        for name in "sensitive_features", "group_probabilities", "sample_weight":
            request.score.add_request(param=name, alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """With routing off, a grid search asks this before it passes the weights on."""
        return True

    def __repr__(self) -> str:
        return f"robust_scorer({self.uncertainty!r}, loss={self.loss!r})"


def row_losses(estimator: Any, X: Any, y: Any, loss: str, sensitive_features: Any) -> Floats:
    """The estimator gets the groups only if it predicts with them."""
    has_classes = is_classifier(estimator)
    predicted, scores, _ = outputs_of(estimator, X, sensitive_features)
    # The rows may hold a class that the training fold lacked.
    classes: Any = getattr(estimator, "classes_", None)
    has_scores = has_classes and scores is not None
    if has_scores and len(unseen := np.setdiff1d(label_array(y), classes)):
        classes, scores = [*classes, *unseen], np.pad(scores, ((0, 0), (0, len(unseen))))
    task = "classification" if has_classes else "regression"
    truth = read_truth(y, scores, predicted, task, None if scores is None else classes, None)
    outcomes = read_outcomes(truth, scores, predicted, Cutoff(), "y", slice(None))
    metrics = metrics_for(truth, None)
    if loss not in metrics or metrics[loss].obstacle(outcomes):
        raise InputError(f"A {type(estimator).__name__} cannot be scored by {loss!r}.")
    return metrics[loss].losses(outcomes)


def robust_scorer(
    uncertainty: UncertaintySet | None = None, loss: str = "auto", *, group_columns: Any = None
) -> RobustScorer:
    """A scorer for `GridSearchCV` and `cross_validate`: minus the loss in a set's worst case.

    It scores every candidate under this one uncertainty set, whatever it was trained for.

    Parameters
    ----------
    uncertainty : UncertaintySet, default Groups()
        With many small groups the worst is mostly noise: prefer `Groups() & CVaR(0.2)`.
    loss : str, default "auto"
        "error", "log_loss", "brier_score", "squared_error" or "absolute_error". "auto" is the error
        rate if the set depends on the label or there are no probabilities, else log loss, and for a
        regressor squared error.
    group_columns : str or list of str, optional
        Columns of X that hold the groups. Otherwise they must arrive as `sensitive_features` or
        `group_probabilities`, which scikit-learn passes to a scorer only with metadata routing on.

    Examples
    --------
    >>> import worstoff as wo
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import cross_val_score
    >>> scorer = wo.robust_scorer(wo.Classes())
    >>> cross_val_score(wo.DecisionStump(), *load_iris(return_X_y=True), scoring=scorer, cv=2)
    array([-1., -1.])
    """
    check_choice("loss", loss, ("auto", *LOSSES))
    columns = [group_columns] if isinstance(group_columns, str) else group_columns
    chosen = Groups() if uncertainty is None else check_set(uncertainty)
    return RobustScorer(chosen, loss, None if columns is None else list(columns))
