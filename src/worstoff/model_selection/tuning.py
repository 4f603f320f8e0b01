"""How much robustness to ask for, measured on held-out rows or held-out environments."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from sklearn.base import clone

from worstoff.data.columns import check_aligned, finite_numbers
from worstoff.data.features import read_features
from worstoff.data.frames import result_frame
from worstoff.data.partition import read_groups
from worstoff.data.sample import Sample
from worstoff.data.splits import assign_folds, splitting_rng
from worstoff.errors import InputError, check_number, listed, suggestion
from worstoff.model_selection.cross_validation import CrossValidation
from worstoff.model_selection.tradeoff_curve import Candidate, Curve
from worstoff.models.model import plain_twin
from worstoff.models.task import Task, read_task
from worstoff.progress import progress_bars
from worstoff.sets import Blend, ChiSquareBall, Empirical, Groups

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GROUPS = "sensitive_features", "group_probabilities"
CONTEXT = (*GROUPS, "sample_weight", "clusters")
SIZES = {
    "strength": (0.03, 0.06, 0.1, 0.15, 0.22, 0.3, 0.45, 0.65, 1.0),
    "radius": (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0),
    "alpha": (0.98, 0.95, 0.9, 0.8, 0.6, 0.4, 0.2),
}
"""What is tried by default, from mild to strong."""


class Tradeoff:
    """Average against worst-case loss on held-out rows, as robustness is turned up.

    Print it for a table. `candidates` has each one's `.size`, `.average`, `.error`, `.worst`, and
    the `.noise` of its gain over the first, which is plain training.
    """

    def __init__(self, curve: Curve, models: list[Any]) -> None:
        self.curve, self.candidates, self._models = curve, curve.candidates, models

    def choose(self, max_cost: float | None = None) -> Any:
        """The unfitted estimator with the best worst case, among those that cost little enough.

        That is the plain one unless the gain is above its standard error, and the average loss is
        still below a constant's.

        Parameters
        ----------
        max_cost : float, optional
            The most that the average error rate may rise above plain training's: 0.02 is two
            points. For a regression, it is in the units of the loss.
        """
        return clone(self._models[self.curve.best(max_cost)])

    def to_frame(self, backend: str | None = None) -> Any:
        """A row for each candidate. `backend` is "pandas", if that is installed, or "polars"."""
        names, rows = [each.name for each in fields(Candidate)], list(map(vars, self.candidates))
        return result_frame({name: [row[name] for row in rows] for name in names}, backend)

    def plot(self, max_cost: float | None = None) -> "Figure":
        """The curve, with the choice marked, as a matplotlib figure."""
        from worstoff.report.model_plots import curve_plot

        return curve_plot(self.curve, max_cost)

    def __repr__(self) -> str:
        from worstoff.report.tables import curve_table
        from worstoff.report.text import render_table

        return render_table(curve_table(self.curve))


def tradeoff(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    strengths: Sequence[float] | None = None,
    n_folds: int = 3,
    random_state: int = 0,
    **context: Any,
) -> Tradeoff:
    """Trace what the worst case gains and the average loses, from plain training to the full set.

    Each candidate is trained on `Blend(uncertainty, strength)`, and all are
    cross-validated under the same, whole uncertainty set.

    Parameters
    ----------
    estimator : a boosting, linear or game estimator
    X, y
        Training rows. Keep the test rows out.
    strengths : list of float, optional
    n_folds : int, default 3
    random_state : int, default 0
    **context
        `sensitive_features`, `group_probabilities`, `sample_weight` and `clusters`, as for `fit`.

    Examples
    --------
    The best worst class that costs at most two points of average error:

    >>> import worstoff as wo
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(3000, weights=[0.85], class_sep=0.5, random_state=0)
    >>> curve = wo.tradeoff(wo.RobustLinearClassifier(wo.Classes()), X, y)
    >>> 0 < curve.choose(max_cost=0.02).uncertainty.strength < 1
    True
    """
    check_number("n_folds", n_folds, 2, whole=True)
    check_number("random_state", random_state, 0, whole=True)
    task = _read(estimator, X, y, context)
    if getattr(estimator, "perturbation", None) is not None:
        raise InputError(
            "A trade-off varies the uncertainty set, and cannot weigh a perturbation against it. "
            "Leave the perturbation out, or choose its radius from environments."
        )
    uncertainty = task.objective.uncertainty
    blended = clone(estimator).set_params(uncertainty=Blend(uncertainty))
    folds = assign_folds(task.sample, n_folds, splitting_rng(random_state))
    validation = CrossValidation(X, y, context, task, folds, uncertainty, task.sample)
    return _try_sizes(
        validation, blended, "uncertainty__strength", strengths, f"under {uncertainty!r}"
    )


def choose_radius(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    environments: Any,
    sizes: Sequence[float] | None = None,
    parameter: str | None = None,
    n_folds: int = 5,
    random_state: int = 0,
    **context: Any,
) -> Tradeoff:
    """Find the size of set that best withstands the shifts already seen between environments.

    Whole environments are held out in turn, and each size is scored by its worst one. Call
    `.choose()` on the result for the estimator.

    Parameters
    ----------
    estimator : a boosting, linear or game estimator
        "auto" stands for `Groups()` if there are `sensitive_features`, else for a `ChiSquareBall`.
        A set without a size, such as `Groups()`, is blended;
        without `sensitive_features`, its groups are the environments.
    X, y
    environments : column or table
        Each row's site, state or period.
    sizes : list of float, optional
        The radii, or for `CVaR` the alphas, to try.
    parameter : str, optional
        Which size, if there are several: for example "perturbation__radius".
    n_folds : int, default 5
        With more environments than this, several are held out at once.
    random_state : int, default 0
    **context
        `sensitive_features`, `group_probabilities`, `sample_weight` and `clusters`, as for `fit`.

    Examples
    --------
    >>> import numpy as np, worstoff as wo
    >>> rng = np.random.default_rng(0)
    >>> X, site = rng.normal(size=(900, 1)), np.arange(900) % 3
    >>> y = X[:, 0] + rng.normal(size=900)
    >>> wo.choose_radius(wo.RobustLinearRegressor(), X, y, environments=site).choose().uncertainty
    Empirical()
    """
    check_number("n_folds", n_folds, 2, whole=True)
    check_number("random_state", random_state, 0, whole=True)
    check_aligned(X=X, environments=environments)
    has_groups = any(context.get(name) is not None for name in GROUPS)
    if not has_groups:
        context["sensitive_features"] = environments
    task, estimator = _read(estimator, X, y, context), clone(estimator)
    if isinstance(estimator.uncertainty, str):
        moves = getattr(estimator, "perturbation", None)
        usual = Groups() if has_groups else ChiSquareBall()
        estimator.set_params(uncertainty=usual if moves is None or has_groups else Empirical())
    found = [
        name
        for name in estimator.get_params()
        if name.startswith(("uncertainty__", "perturbation__")) and name.split("__")[-1] in SIZES
    ]
    if not found:
        estimator.set_params(uncertainty=Blend(estimator.uncertainty))
        found = ["uncertainty__strength"]
    if parameter not in found and (parameter is not None or len(found) > 1):
        raise InputError(f"Say which size to choose: parameter is one of {listed(found)}.")

    places = read_groups(environments, "environments").take(task.kept).without_empty()
    if len(places) < 2:
        raise InputError("There is only one environment, so none can be held out.")
    rng = splitting_rng(random_state)
    folds = assign_folds(Sample(task.sample.mass, clusters=places), n_folds, rng)
    scored_under = Groups(by_label=estimator.uncertainty.depends_on_label)
    by_place = replace(task.sample, groups=places, group_probabilities=None)
    validation = CrossValidation(X, y, context, task, folds, scored_under, by_place)
    return _try_sizes(
        validation, estimator, parameter or found[0], sizes, "in a held-out environment"
    )


def _read(estimator: Any, X: Any, y: Any, context: dict[str, Any]) -> Task:
    if not hasattr(estimator, "uncertainty"):
        raise InputError(f"estimator must be one with an uncertainty set, but got {estimator!r}.")
    if isinstance(X, Mapping):
        raise InputError("X must be a table with a row for each case, but got a dict.")
    for name in context.keys() - set(CONTEXT):
        raise InputError(f"There is no argument {name!r}. {suggestion(name, CONTEXT)}")
    if estimator.uncertainty == Empirical() and getattr(estimator, "perturbation", None) is None:
        raise InputError("Under Empirical() there is no robustness to choose. Name another set.")
    return read_task(estimator, X, y, cache(partial(read_features, X)), **context)


def _try_sizes(
    validation: CrossValidation, estimator: Any, parameter: str, sizes: Any, where: str
) -> Tradeoff:
    name = parameter.split("__")[-1]
    sizes = list(SIZES[name]) if sizes is None else finite_numbers(sizes, "The sizes").tolist()
    models = [plain_twin(estimator)]
    models += [clone(estimator).set_params(**{parameter: size}) for size in sizes]
    with progress_bars(estimator.verbose) as progress:
        return Tradeoff(validation.run(models, name, sizes, where, progress), models)
