"""What classifiers that take each row's group to predict have in common."""

from collections.abc import Callable
from typing import Any, ClassVar

from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score


class GroupAwareClassifier(ClassifierMixin):
    __metadata_request__predict: ClassVar = {"sensitive_features": True}
    __metadata_request__predict_proba: ClassVar = {"sensitive_features": True}
    __metadata_request__score: ClassVar = {"sensitive_features": True}

    predict: Callable[..., Any]

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> float:
        """The share of rows that `predict` gets right."""
        decided = self.predict(X, sensitive_features=sensitive_features)
        return float(accuracy_score(y, decided, sample_weight=sample_weight))
