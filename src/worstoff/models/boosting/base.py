"""What the two boosting estimators share: their options, `fit`, and their explanations."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted, column_or_1d

from worstoff.arrays import Floats
from worstoff.data.columns import check_aligned
from worstoff.data.features import Schema, read_features
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample, read_sample
from worstoff.errors import InputError, suggestion
from worstoff.models.boosting.forest import Forest
from worstoff.models.boosting.options import check_options, plan_for, thread_count
from worstoff.models.boosting.problem import Problem
from worstoff.models.selection import Selection
from worstoff.progress import progress_bars
from worstoff.sets import ChiSquareBall, Groups, UncertaintySet
from worstoff.sets.base import check_set

if TYPE_CHECKING:
    from worstoff.models.boosting.training import Trained

MIN_CATEGORY_ROWS = 5

_PARAMETERS = """Parameters
    ----------
    uncertainty : UncertaintySet or "auto", default "auto"
        Whom to protect. "auto" is `Groups()` if `fit` gets groups, else a mild `ChiSquareBall`.
    loss : str, default "auto"
        The loss whose worst case is minimised; see above.
    early_stopping : bool, default True
        Hold out rows, stop on their worst-case loss, and keep a plain model unless the robust one
        is clearly better. False trains exactly one robust booster on all rows.
    validation_fraction : float, default 0.2
        The share of the rows to hold out.
    n_iter_no_change : int, default 20
        Stop after this many rounds without a gain.
    n_estimators : int, optional
        The most rounds: by default 1,000 with early stopping, and 100 without.
    learning_rate, num_leaves, max_depth, min_child_samples, max_bin, subsample, n_jobs
        As in LightGBM, with its defaults. `subsample` draws rows anew for each tree.
    reg_lambda, colsample_bytree : float, optional
        As in LightGBM. By default a booster that evens out error rates is regularised more than a
        plain one; a number applies to both.
    monotone_constraints : dict or list, optional
        1 if the score may only rise with a feature, -1 if it may only fall. A dict by column
        name, or a list with 0 for each free column. For two classes the score is the log odds of
        `classes_[1]`. Not for categories, or for more than two classes.
    random_state : int, RandomState or None, default 0
    verbose : bool, default False
        Draw progress bars on standard error.

    Attributes
    ----------
    uncertainty_ : UncertaintySet
    loss_ : str
        The set and the loss that were used.
    selection_ : Selection
        `.kept` is "plain" or "robust", and `.reason` says why.
    n_iter_ : int
        The rounds in the kept model.
    feature_importances_ : array of shape (features,)
        Each feature's share of the gain in the trees behind `predict`.
    feature_names_in_, n_features_in_
        As in scikit-learn."""


def _mild_ball(sample: Sample) -> ChiSquareBall:
    """Within it no class's share moves by more than a tenth of itself, nor the mean of a loss by
    more than a tenth of its standard deviation. So probabilities stay close to calibrated."""
    shares = np.ones(1) if sample.labels is None else sample.labels.sums(sample.mass)
    return ChiSquareBall(float(f"{0.1**2 * shares[shares > 0].min():.2g}"))


def with_parameters(cls: Any) -> Any:
    cls.__doc__ = cls.__doc__ and cls.__doc__.replace("{parameters}", _PARAMETERS)
    return cls


class RobustBoosting(BaseEstimator, ABC):
    # With scikit-learn's metadata routing on, these arrive without being asked for.
    __metadata_request__fit: ClassVar = {"sensitive_features": True, "clusters": True}

    _losses: ClassVar[tuple[str, ...]]
    schema_: Schema
    forest_: Forest
    selection_: Selection
    uncertainty_: UncertaintySet
    loss_: str
    n_iter_: int

    def __init__(
        self,
        uncertainty: UncertaintySet | str = "auto",
        *,
        loss: str = "auto",
        early_stopping: bool = True,
        validation_fraction: float = 0.2,
        n_iter_no_change: int = 20,
        n_estimators: int | None = None,
        learning_rate: float = 0.1,
        num_leaves: int = 31,
        max_depth: int = -1,
        min_child_samples: int = 20,
        max_bin: int = 255,
        subsample: float = 1.0,
        reg_lambda: float | None = None,
        colsample_bytree: float | None = None,
        monotone_constraints: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.uncertainty = uncertainty
        self.loss = loss
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.num_leaves = num_leaves
        self.max_depth = max_depth
        self.min_child_samples = min_child_samples
        self.max_bin = max_bin
        self.subsample = subsample
        self.reg_lambda = reg_lambda
        self.colsample_bytree = colsample_bytree
        self.monotone_constraints = monotone_constraints
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        sensitive_features: Any = None,
        clusters: Any = None,
    ) -> Self:
        """Train the model.

        Parameters
        ----------
        X : array or data frame
            Numbers, text, categories and dates. Any value may be missing.
        y : column
        sample_weight : column, optional
            Each row's share of the population. A row of weight zero counts as absent.
        sensitive_features : column or table, optional
            Each row's group. Several columns are crossed. They are never used as features.
        clusters : column, optional
            Rows with the same value, such as one patient's visits, are held out together.
        """
        # Imported here, so that LightGBM loads only when it is needed.
        from worstoff.models.boosting.training import train

        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        check_aligned(
            X=X,
            y=y,
            sample_weight=sample_weight,
            sensitive_features=sensitive_features,
            clusters=clusters,
        )
        check_options(self)
        schema, features = read_features(X, min(MIN_CATEGORY_ROWS, self.min_child_samples))
        if isinstance(y, np.ndarray) and y.ndim == 2 and y.shape[1] == 1:
            y = column_or_1d(y, warn=True)
        target = self._read_target(y)
        sample, kept = read_sample(
            len(features),
            sample_weight=sample_weight,
            sensitive_features=sensitive_features,
            clusters=clusters,
            labels=target if isinstance(target, Partition) else None,
        )
        uncertainty = self._choose_set(sample)
        loss_name = self._choose_loss(uncertainty)
        problem = self._problem(sample, target, kept, uncertainty, loss_name)
        plan = plan_for(self, schema, problem)
        with progress_bars(self.verbose) as progress:
            trained = train(problem, features[kept], plan, progress)

        self.schema_, self.uncertainty_, self.loss_ = schema, uncertainty, loss_name
        self.selection_, self.n_iter_ = trained.selection, trained.rounds
        self._adopt(trained, target)
        return self

    def contributions(self, X: Any) -> Floats:
        """How much each feature moves each row's score: the reasons behind a prediction.

        Returns
        -------
        array of shape (rows, features + 1), or (rows, classes, features + 1) beyond two classes
            SHAP values in the order of the training columns, then the base value. They add up to
            `decision_function` for a classifier, and to `predict` for a regressor.
        """
        features = self._encode(X)
        return self.forest_.contributions(features, thread_count(self.n_jobs))

    @property
    def feature_importances_(self) -> Floats:
        check_is_fitted(self)
        return self.forest_.importances()

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.features)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        if not self.schema_.named:
            raise AttributeError("The model was fitted on an array, which has no column names.")
        return np.array(self.schema_.names, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "forest_")

    def _encode(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.schema_.encode(X, type(self).__name__)

    def _scores(self, X: Any) -> Floats:
        features = self._encode(X)
        return self.forest_.scores(features, thread_count(self.n_jobs))

    def _choose_set(self, sample: Sample) -> UncertaintySet:
        if isinstance(self.uncertainty, str) and self.uncertainty == "auto":
            return _mild_ball(sample) if sample.groups is None else Groups()
        return clone(check_set(self.uncertainty))

    def _choose_loss(self, uncertainty: UncertaintySet) -> str:
        if self.loss == "auto":
            wants_errors = uncertainty.depends_on_label and "error" in self._losses
            return "error" if wants_errors else self._losses[0]
        if self.loss not in self._losses:
            hint = suggestion(self.loss, ["auto", *self._losses])
            raise InputError(f"loss cannot be {self.loss!r}. {hint}")
        return self.loss

    @abstractmethod
    def _read_target(self, y: Any) -> Any: ...

    @abstractmethod
    def _problem(
        self, sample: Sample, target: Any, kept: Any, uncertainty: UncertaintySet, loss_name: str
    ) -> Problem: ...

    @abstractmethod
    def _adopt(self, trained: "Trained", target: Any) -> None: ...
