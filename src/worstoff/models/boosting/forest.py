"""Fitted trees, and the raw scores that they give."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from worstoff.arrays import Floats

if TYPE_CHECKING:
    from lightgbm import Booster


@dataclass(frozen=True)
class Forest:
    """score = offset + scale * (the sum of the boosters' raw outputs).

    `offset` is a single number, or one per class where there are more than two classes.
    """

    boosters: tuple["Booster", ...]
    offset: Floats
    scale: float

    def scores(self, features: Floats, threads: int) -> Floats:
        if len(features) == 0:
            return np.empty((0, *self.offset.shape))
        return self.offset + self._scaled_sum(features, raw_score=True, num_threads=threads)

    def contributions(self, features: Floats, threads: int) -> Floats:
        """SHAP values for each feature, then the base value, along the last axis."""
        shape = (len(features), *self.offset.shape, features.shape[1] + 1)
        if len(features) == 0:
            return np.empty(shape)
        shares = self._scaled_sum(features, pred_contrib=True, num_threads=threads).reshape(shape)
        shares[..., -1] += self.offset
        return shares

    def importances(self) -> Floats:
        """Each feature's share of the gain from all splits."""
        gains = np.sum([booster.feature_importance("gain") for booster in self.boosters], axis=0)
        return gains / (gains.sum() or 1)

    def _scaled_sum(self, features: Floats, **options: Any) -> Floats:
        outputs = (np.asarray(booster.predict(features, **options)) for booster in self.boosters)
        return self.scale * np.asarray(sum(outputs))
