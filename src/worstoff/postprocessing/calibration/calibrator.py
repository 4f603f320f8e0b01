"""The calibrator for scores that exist already."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from worstoff.arrays import Floats, Ints
from worstoff.data.columns import check_aligned
from worstoff.data.known_groups import KnownGroups
from worstoff.data.labels import check_savable, class_array, classes_of
from worstoff.data.outcomes import read_probabilities, read_truth
from worstoff.data.people import FEWEST_PEOPLE
from worstoff.data.sample import Sample, read_sample, refuse_probabilities
from worstoff.models.group_aware import UsesGroups
from worstoff.models.model import Model
from worstoff.objectives.losses import Targets, probabilities
from worstoff.postprocessing.calibration import state
from worstoff.postprocessing.calibration.adjustment import Adjustment, fit_adjustment, log_odds


class GroupCalibrator(UsesGroups, Model):
    """Make existing probabilities mean the same in every group, by partial pooling.

    Each group's log odds get a shift, a tilt and a bend, as far as its own rows and the spread
    among all groups warrant. Where nothing helps, the scores come back exactly as they were. With
    several group columns, each has its own effects, and so have their combinations. Within a group,
    a higher score stays higher.

    Fit it on scores for rows that the model was **not trained on**. `GroupCalibratedClassifier`
    sees to that.

    Parameters
    ----------
    min_group_rows : int, default 5
        A smaller group gets the shared curve, and its name is not kept. A cluster counts once.
    without_groups : {"error", "warn", "shared"}, default "error"
        If it was fitted with groups and gets none: refuse, or use the shared curve.

    Attributes
    ----------
    classes_ : array
    changes_scores_ : bool
    groups_ : KnownGroups

    Examples
    --------
    A score of one half is too low in group "a":

    >>> import worstoff as wo
    >>> y, group = [1] * 80 + [0] * 20 + [1] * 50 + [0] * 50, ["a"] * 100 + ["b"] * 100
    >>> calibrator = wo.GroupCalibrator().fit([0.5] * 200, y, sensitive_features=group)
    >>> calibrator.transform([0.5, 0.5], sensitive_features=["a", "b"]).round(1)
    array([0.8, 0.5])
    """

    write_state, read_state = state.write_state, state.read_state

    classes_: NDArray[Any]
    groups_: KnownGroups
    adjustments_: list[Adjustment]

    def __init__(
        self, *, min_group_rows: int = FEWEST_PEOPLE, without_groups: str = "error"
    ) -> None:
        self.min_group_rows = min_group_rows
        self.without_groups = without_groups

    def fit(
        self,
        y_score: Any,
        y_true: Any,
        sample_weight: Any = None,
        *,
        sensitive_features: Any = None,
        group_probabilities: Any = None,
        clusters: Any = None,
        labels: Any = None,
    ) -> Self:
        """Learn the corrections.

        Parameters
        ----------
        y_score : column or table
            The probability of the later of two labels, or a column for each class in sorted order.
        y_true, sample_weight, sensitive_features, clusters, labels
            As for `audit`. Without groups, only the curve that all rows share is learnt.
        group_probabilities
            Refused: a correction needs each row's group.
        """
        refuse_probabilities(group_probabilities, "GroupCalibrator")
        context = {
            "sample_weight": sample_weight,
            "sensitive_features": sensitive_features,
            "clusters": clusters,
        }
        check_aligned(y_score=y_score, y_true=y_true, **context)
        truth = read_truth(y_true, y_score, None, "classification", labels, None)
        assert truth.labels is not None
        classes = classes_of(truth.labels)
        check_savable(classes, "y_true")
        sample, kept = read_sample(len(truth.values), **context)
        scores = read_probabilities(y_score, classes)[kept]
        return self.fit_arrays(scores, truth.values[kept], class_array(classes), sample)

    def fit_arrays(
        self, scores: Floats, targets: Targets, classes: NDArray[Any], sample: Sample
    ) -> Self:
        """The same for checked arrays. `targets` are positions in `classes`."""
        self._check_group_options()
        known, divisions = KnownGroups.of(sample.groups)
        # Small groups help to tell how far groups differ, and are then forgotten.
        adjustments = [
            fit_adjustment(log_odds(chances), (targets == label).astype(np.int8), divisions, sample)
            for label, chances in _by_class(scores)
        ]
        large = self._large_groups(divisions, sample)
        if len(known.crossed):  # Under very uneven weights a part may count more than its whole.
            for own, values in zip(large, known.crossed.T, strict=False):
                large[-1] &= own[values]
        known = known.only(large).with_shares(sample, self.min_group_rows)
        self.adjustments_ = [each.only(large[: len(known.sizes)]) for each in adjustments]
        width = len(known.columns)
        idle = [at for at in range(width) if all(a.is_idle(at, width) for a in self.adjustments_)]
        self.groups_, self.classes_ = replace(known, idle=tuple(idle)), classes
        return self

    @property
    def changes_scores_(self) -> bool:
        return not all(each.changes_nothing for each in self.adjustments_)

    def transform(self, y_score: Any, *, sensitive_features: Any = None) -> Floats:
        """The calibrated scores, in the shape given. A new or small group gets the shared curve."""
        check_is_fitted(self)
        check_aligned(y_score=y_score, sensitive_features=sensitive_features)
        scores = read_probabilities(y_score, self.classes_.tolist())
        codes = self._group_codes(self.groups_, sensitive_features, len(scores))
        return self.transform_arrays(scores, codes)

    def transform_arrays(self, scores: Floats, codes: list[Ints]) -> Floats:
        """The same for checked scores, and the `codes` that `groups_` gives."""
        if not self.changes_scores_:
            return scores
        moved = [
            probabilities(adjustment(log_odds(chances), codes))
            for adjustment, (_, chances) in zip(self.adjustments_, _by_class(scores), strict=True)
        ]
        if len(moved) == 1:
            return moved[0][:, 1] if scores.ndim == 1 else moved[0]
        each_alone = np.column_stack([each[:, 1] for each in moved])
        return each_alone / each_alone.sum(axis=1, keepdims=True)

    def predict_proba(self, y_score: Any, *, sensitive_features: Any = None) -> Floats:
        """The same, always with a column for each class."""
        scores = self.transform(y_score, sensitive_features=sensitive_features)
        return np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores


def _by_class(scores: Floats) -> list[tuple[int, Floats]]:
    """Each class is calibrated against the rest. Of two, the second will do."""
    if scores.ndim == 1:
        return [(1, scores)]
    return list(enumerate(scores.T))[1 if scores.shape[1] == 2 else 0 :]
