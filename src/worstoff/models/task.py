"""The arguments of `fit`, read once for any estimator."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import column_or_1d

from worstoff.arrays import Floats, Ints
from worstoff.communicator import ALONE, Communicator
from worstoff.data.ceilings import check_count
from worstoff.data.columns import check_aligned, finite_numbers
from worstoff.data.containers import as_array
from worstoff.data.features import Encoded
from worstoff.data.labels import (
    check_savable,
    class_array,
    classes_of,
    has_fractions,
    read_costs,
    read_labels,
)
from worstoff.data.partition import Partition
from worstoff.data.repeats import with_repeats
from worstoff.data.sample import Sample, read_sample, refuse_probabilities
from worstoff.data.times import read_times
from worstoff.errors import InputError, warn
from worstoff.objectives.losses import Targets
from worstoff.objectives.objective import Objective, choose_loss
from worstoff.progress import progress_bars
from worstoff.sets import ChiSquareBall, Empirical, Groups, UncertaintySet
from worstoff.sets.base import check_set
from worstoff.sets.groups import splits_rows

LARGEST_TARGET = 1e18  # Its square must fit a float32.
FIT_REQUESTS = {"sensitive_features": True, "group_probabilities": True, "clusters": True}
"""With scikit-learn's metadata routing on, these arrive without being asked for."""


class CommonFit:
    """The `fit` that every kind of model has. A kind implements `_fit_alone`."""

    __metadata_request__fit: ClassVar = FIT_REQUESTS
    _takes_group_probabilities: ClassVar[bool] = False
    _fit_alone: Callable[..., Self]

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        sensitive_features: Any = None,
        group_probabilities: Any = None,
        clusters: Any = None,
        times: Any = None,
    ) -> Self:
        """Train the model.

        Parameters
        ----------
        X : array or data frame
            Numbers, text, categories and dates. Any value may be missing. A game takes whatever
            its learner does, and a network also takes rows of any shape, such as images.
        y : column
        sample_weight : column, optional
            Each row's share of the population. A row of weight zero counts as absent.
        sensitive_features : column or table, optional
            Each row's group. Several columns give intersectional groups. They are not features.
        group_probabilities : table, optional
            For boosting, linear models and games: a column for each group, with each row's
            probability of being in it. Any `sensitive_features` are then the true groups, in the
            rows where they are known. They are not features, and prediction does not need them.
        clusters : column, optional
            Rows with the same value, such as one patient's visits, count as one person where rare
            categories are dropped. They are held out together; without it, so are repeated rows.
        times : column of dates or numbers, optional
            When each row happened. A model that holds out rows then holds out the latest.
        """
        context = {"sample_weight": sample_weight, "sensitive_features": sensitive_features}
        if self._takes_group_probabilities:
            context["group_probabilities"] = group_probabilities
        else:
            refuse_probabilities(group_probabilities, type(self).__name__)
        check_aligned(X=X, y=y, times=times, clusters=clusters, **context)
        return self._fit_alone(X, y, times, clusters=clusters, **context)


class DistributedFit(CommonFit):
    """A kind whose `fit_among` fits one worker's share of the rows. See `worstoff.dask.fit`."""

    verbose: bool
    fit_among: Callable[..., Self]

    def _fit_alone(self, X: Any, y: Any, times: Any, **context: Any) -> Self:
        with progress_bars(self.verbose) as progress:
            return self.fit_among(ALONE, progress, X, y, times, **context)


@dataclass(frozen=True)
class Task:
    """`kept` picks the rows with a positive weight, which are all that the other fields describe.

    For classes, the targets are positions in `classes`.
    """

    sample: Sample
    kept: Ints | slice
    targets: Targets
    classes: NDArray[Any] | None
    objective: Objective
    times: Floats | None = None

    def under(self, uncertainty: UncertaintySet) -> "Task":
        return replace(self, objective=replace(self.objective, uncertainty=uncertainty))

    def take(self, rows: Ints | slice, mass: Floats | None = None) -> "Task":
        """The `sample` and `targets` of some rows, with their own masses or new ones."""
        return replace(self, sample=self.sample.take(rows, mass), targets=self.targets[rows])

    def for_holding_out(self, table: Any, times: Any) -> "Task":
        """With what a fair hold-out must respect: rows that repeat, and the rows' `times`.

        Repeats are sought only if the `table` has been read.
        """
        check_aligned(X=table, times=times)
        sample = self.sample
        if sample.comm is ALONE and isinstance(table, Encoded):
            sample = with_repeats(sample, table.take(self.kept))
        moments = None if times is None else read_times(times)[self.kept]
        return replace(self, sample=sample, times=moments)


def read_task(
    model: Any,
    X: Any,
    y: Any,
    table: Callable[[], Encoded],
    comm: Communicator = ALONE,
    needs_errors: bool = False,
    **context: Any,
) -> Task:
    """`context` is the weights, groups and clusters, as `fit` names them. `table` encodes X.

    With `needs_errors`, loss="auto" is the error rate under any set.
    """
    if y is None:
        raise InputError(
            f"{type(model).__name__} requires y to be passed, but the target y is None."
        )
    check_aligned(X=X, y=y, **context)
    if isinstance(y, np.ndarray) and y.ndim == 2 and y.shape[1] == 1:
        y = column_or_1d(as_array(y), warn=True)
    costs = getattr(model, "costs", None)
    if not is_classifier(model):
        if costs is not None:
            raise InputError("costs apply only to classification.")
        values = _read_quantity(y)
        sample, kept = read_sample(len(values), table=table, comm=comm, **context)
        return Task(sample, kept, values[kept], None, _objective(model, sample, None, False))

    labels = _read_classes(y, comm)
    sample, kept = read_sample(len(labels.codes), labels=labels, table=table, comm=comm, **context)
    present, classes = classes_of(labels.take(kept).without_empty()), classes_of(labels)
    if len(present) < 2:
        raise InputError(f"y has only one class, {present[0]!r}. A classifier needs two.")
    # The narrow type keeps arithmetic with float32 scores in float32.
    codes = labels.codes[kept].astype(np.int8 if len(labels) == 2 else np.intp)
    costs = None if costs is None else read_costs(costs, classes)
    objective = _objective(model, sample, costs, needs_errors)
    return Task(sample, kept, codes, class_array(classes), objective)


def _read_classes(y: Any, comm: Communicator) -> Partition:
    labels = read_labels(y, comm=comm)
    if has_fractions(classes_of(labels)):
        raise InputError(
            "Unknown label type: y is continuous. Use a regressor, or turn the labels into text."
        )
    check_count("y", len(labels), "classes")
    check_savable(classes_of(labels), "y")
    return labels


def _read_quantity(y: Any) -> Floats:
    values = finite_numbers(y, "y")
    if np.abs(values).max(initial=0) > LARGEST_TARGET:
        raise InputError(f"y has values beyond {LARGEST_TARGET:g}. Use a larger unit.")
    return values


def _objective(model: Any, sample: Sample, costs: Floats | None, needs_errors: bool) -> Objective:
    uncertainty: Any = getattr(model, "uncertainty", Empirical())
    if isinstance(uncertainty, str) and uncertainty == "auto":
        uncertainty = Groups() if sample.has_groups else _mild_ball(sample)
    uncertainty = clone(check_set(uncertainty))
    if splits_rows(uncertainty, sample) and not np.ptp(sample.probable_groups()[0], axis=0).any():
        warn("The group probabilities are the same in every row, so no group can be protected.")
    usual = ("log_loss", "error") if is_classifier(model) else ("squared_error",)
    asked, choices = getattr(model, "loss", "auto"), getattr(model, "_losses", usual)
    return Objective(choose_loss(asked, choices, uncertainty, needs_errors), costs, uncertainty)


def _mild_ball(sample: Sample) -> ChiSquareBall:
    """Within it no class's share moves by more than a tenth of itself, nor the mean of a loss by
    more than a tenth of its standard deviation. So probabilities stay close to calibrated."""
    shares = np.ones(1) if sample.labels is None else sample.labels.sums(sample.mass)
    return ChiSquareBall(float(f"{0.1**2 * shares[shares > 0].min():.2g}"))
