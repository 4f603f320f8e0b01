"""Estimators that train against a set."""

from worstoff.models.boosting.classifier import RobustBoostingClassifier
from worstoff.models.boosting.regressor import RobustBoostingRegressor

__all__ = ["RobustBoostingClassifier", "RobustBoostingRegressor"]
