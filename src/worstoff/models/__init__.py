"""Estimators that train against a set."""

from worstoff.models.boosting.estimators import RobustBoostingClassifier, RobustBoostingRegressor

__all__ = ["RobustBoostingClassifier", "RobustBoostingRegressor"]
