"""What the two boosting estimators share: their options, `fit`, and their explanations."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Self

from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from worstoff.arrays import Floats
from worstoff.communicator import Communicator
from worstoff.data.features import Schema
from worstoff.data.people import FEWEST_PEOPLE
from worstoff.models.base import TableEstimator, WithBaseline
from worstoff.models.boosting import state
from worstoff.models.boosting.forest import Forest
from worstoff.models.boosting.options import check_options, thread_count
from worstoff.models.boosting.problem import BoostingProblem
from worstoff.models.selection import Selection
from worstoff.models.task import DistributedFit, Task, read_task
from worstoff.objectives.objective import WithObjective
from worstoff.progress import Progress
from worstoff.report.model import Summary
from worstoff.report.wording import counted
from worstoff.sets import Empirical, UncertaintySet

if TYPE_CHECKING:
    from worstoff.models.boosting.training import Fitted

PARAMETERS = """Parameters
    ----------
    uncertainty : UncertaintySet or "auto", default "auto"
        The uncertainty set, which says whom to protect. "auto" is `Groups()` (group DRO) if `fit`
        gets groups, else a mild `ChiSquareBall`.
    loss : str, default "auto"
        The loss whose worst case is minimised; see above.
    costs : dict, optional
        For classes: by true label, the factor on a row's loss. Other labels cost 1. They shape
        the decisions, and leave the probabilities calibrated.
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
        plain one, and so is any for a rare class; a number applies to all.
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
        The uncertainty set and the loss that were used. `objective_` holds both, and the costs.
    selection_ : Selection
        `.kept` is "plain" or "robust", and `.reason` says why.
    baseline_ : estimator or None
        The plain model, at its best threshold if the fit was about error rates. It may be the
        model itself, and is None if no rows were held out.
    n_iter_ : int
        The rounds in the kept model.
    feature_importances_ : array of shape (features,)
        Each feature's share of the gain in the trees behind `predict`.
    feature_names_in_, n_features_in_
        As in scikit-learn."""


class RobustBoosting(DistributedFit, WithObjective, WithBaseline, TableEstimator):
    _takes_sparse, _takes_group_probabilities = False, True
    _title, _baseline_name = "Gradient-boosted trees", "plain LightGBM"
    write_state, read_state = state.write_state, state.read_state
    _upgrade_attributes = state.from_format_1

    forest_: Forest
    selection_: Selection
    n_iter_: int

    def __init__(
        self,
        uncertainty: UncertaintySet | str = "auto",
        *,
        loss: str = "auto",
        costs: Any = None,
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
        self.costs = costs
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

    def fit_among(
        self, comm: Communicator, progress: Progress, X: Any, y: Any, times: Any = None, **rest: Any
    ) -> Self:
        """`fit`, on this process's share of the rows. See `worstoff.dask.fit`."""
        # Imported here, so that LightGBM loads only when it is needed.
        from worstoff.models.boosting.training import train

        check_options(self)
        table = self._read_share(X, comm)
        task = read_task(self, X, y, lambda: table, comm, **rest)
        if self.early_stopping:
            task = task.for_holding_out(table, times)
        table = self._training_rows(X, table, task)
        model, baseline = train(self, BoostingProblem(task, table), progress)

        self._baseline = None
        if baseline is not None:
            self._baseline = clone(self).set_params(uncertainty=Empirical(), verbose=False)
            self._baseline._adopt(baseline, task.under(Empirical()), table.schema)
        self._adopt(model, task, table.schema)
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

    @classmethod
    def from_options(cls, rounds: int | None = None, **options: Any) -> Self:
        return super().from_options(n_estimators=rounds, **options)

    def summary(self) -> Summary:
        kept = f"The {self.selection_.kept} model was kept"
        text = f"{kept}, after {counted(self.n_iter_, 'round')}."
        facts: dict[str, Any] = {"rounds": self.n_iter_, **asdict(self.selection_)}
        return super().summary().plus(text, [(kept, self.selection_.reason)], **facts)

    def _min_category_rows(self) -> int:
        return min(FEWEST_PEOPLE, self.min_child_samples)

    def _scores(self, X: Any) -> Floats:
        features = self._encode(X)
        return self.forest_.scores(features, thread_count(self.n_jobs))

    def _adopt(self, fitted: "Fitted", task: Task, schema: Schema) -> None:
        self.uncertainty_, self.loss_ = task.objective.uncertainty, task.objective.loss
        self.selection_, self.n_iter_ = fitted.selection, fitted.grown.rounds
        self.schema_, self.forest_ = schema, fitted.grown.forest
        if task.classes is not None:
            self.classes_, self.calibration_ = task.classes, fitted.calibration
            self.probability_model_ = None

    @property
    def _is_plain(self) -> bool:
        return self.selection_.kept == "plain"
