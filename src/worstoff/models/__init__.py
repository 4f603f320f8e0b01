"""Estimators that train against a set."""

from worstoff.models.boosting.classifier import RobustBoostingClassifier
from worstoff.models.boosting.regressor import RobustBoostingRegressor
from worstoff.models.linear.estimators import RobustLinearClassifier, RobustLinearRegressor

__all__ = [
    "RobustLinearClassifier",
    "RobustLinearRegressor",
    "RobustBoostingClassifier",
    "RobustBoostingRegressor",
]
