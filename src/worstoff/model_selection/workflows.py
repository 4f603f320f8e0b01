"""The steps of `worstoff fit`, for Python. Each imports its code late, since that loads Polars."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from worstoff.arrays import Ints
from worstoff.data.columns import column_names
from worstoff.data.decisions import unnamed_favorable
from worstoff.errors import InputError, listed
from worstoff.models.group_aware import GroupAwareClassifier
from worstoff.models.refitting import outputs_of, split_pipeline
from worstoff.postprocessing.base import unwrapped

if TYPE_CHECKING:
    from worstoff.auditing import Audit
    from worstoff.model_selection.leakage import FeatureFindings


def audit_model(
    model: Any,
    X: Any,
    y: Any,
    *,
    sensitive_features: Any = None,
    group_probabilities: Any = None,
    sample_weight: Any = None,
    clusters: Any = None,
    model_groups: Any = None,
    baseline: Any = "auto",
    pos_label: Any = None,
    independent_rows: bool = False,
    **options: Any,
) -> "Audit":
    """Audit a fitted model on rows that it was not trained on, as `worstoff fit` does.

    A worstoff model is measured by what it was trained for: its uncertainty set, loss and costs.
    If it recognises its training rows, the audit opens with a caution, and any limit is refused.

    Parameters
    ----------
    model : fitted estimator
        Of any library, or a `Pipeline` or search that ends in one.
    X, y
        Held-out rows. Weak slices are looked for in X. With a `favorable_label`, y may be None or
        partly missing.
    sensitive_features, group_probabilities, sample_weight, clusters, pos_label : optional
        As for `audit`.
    model_groups : column or table, optional
        For a model that predicts with groups: those, if they are not the `sensitive_features`.
    baseline : "auto", a fitted model or None
        What to compare with. "auto" is the model's `baseline_`, if it has one. The audit has a
        caution if the baseline recognises its training rows.
    independent_rows : bool, default False
        Rows that repeat beyond chance count as one cluster, unless this is True.
    **options
        Other arguments of `audit`, such as `limits`, but not `threshold`. A `focus` or an
        `uncertainty` replaces both of the model's own.
    """
    from worstoff.model_selection.dataset import read_dataset
    from worstoff.model_selection.model_audit import audit_new_rows
    from worstoff.model_selection.new_rows import check_baseline_rows

    steps, model = split_pipeline(model)
    classes = list(getattr(model, "classes_", []))
    if fixed := options.keys() & {"threshold", "y_score", "y_pred", *["labels"] * bool(classes)}:
        raise InputError(
            f"audit_model measures the model's own outputs, so it takes no {listed(fixed)}. Use "
            f"audit, or for a threshold wrap the model in scikit-learn's FixedThresholdClassifier."
        )
    if y is None:
        if options.get("favorable_label") is None and options.get("preset") is None:
            raise unnamed_favorable(classes)
        y = np.full(X.shape[0] if hasattr(X, "shape") else len(X), np.nan)
    rows = read_dataset(
        X, y, sensitive_features, sample_weight, clusters, None, group_probabilities
    )
    if model_groups is not None:
        rows = replace(rows, own_groups=model_groups)
    elif _could_mistake(model, sensitive_features):
        raise InputError(
            "This model predicts with each row's group, and the column names do not show that "
            "sensitive_features are those groups. Pass them as model_groups."
        )
    own = getattr(split_pipeline(unwrapped(model))[1], "baseline_", None)
    notes: list[str] = []
    cautions: list[str] = []
    if isinstance(baseline, str) and baseline == "auto":
        baseline = None if options.keys() & {"baseline_pred", "baseline_score"} else own
    elif baseline is not None and baseline is not own:
        other = split_pipeline(baseline, "baseline")[1]
        decided, scores, _ = outputs_of(baseline, X, rows.own_groups)
        if classes != (theirs := list(getattr(other, "classes_", classes))):
            raise InputError(f"baseline must have the model's classes, and has {listed(theirs)}.")
        outputs = {"baseline_pred": decided, "baseline_score": scores}
        if len(classes) == 2:  # A fitted model's scores cannot be the wrong way round.
            outputs["score_label"] = classes[1] if pos_label is None else pos_label
        notes, cautions = check_baseline_rows(baseline, rows)
        baseline, options = None, {"baseline_name": type(other).__name__} | options | outputs
    options |= {"baseline": baseline, "pos_label": pos_label}
    result = audit_new_rows(model, steps, rows, independent_rows, **options)
    result.results.notes.extend(notes)
    result.results.cautions.extend(cautions)
    return result


def _could_mistake(model: Any, groups: Any) -> bool:
    """Only their names show that these are the groups that the model predicts with."""
    if groups is None or not isinstance(model, GroupAwareClassifier) or model.group_columns_:
        return False
    names = column_names(groups) or [getattr(groups, "name", None)]
    return not {each.name for each in model.known_groups_.columns} <= set(map(str, names))


class Holdout(NamedTuple):
    """Row positions, and each side's `clusters` (given, or found as repeats) if there are any."""

    train: Ints
    test: Ints
    train_clusters: Any
    test_clusters: Any


def holdout_split(
    X: Any,
    y: Any,
    *,
    sensitive_features: Any = None,
    group_probabilities: Any = None,
    clusters: Any = None,
    times: Any = None,
    test_size: float = 0.25,
    split: str = "auto",
    independent_rows: bool = False,
    task: str = "auto",
    random_state: int = 0,
) -> Holdout:
    """Choose the rows to train on and those to test on, as `worstoff fit` does.

    Parameters
    ----------
    X, y, sensitive_features, group_probabilities
        A random split is stratified by class and group, or likeliest group.
    clusters : column, optional
        Rows with the same value stay on one side. In a split by time, some are then on neither.
    times : column, optional
        Dates or numbers. The latest rows are held out.
    test_size : float, default 0.25
    split : {"auto", "random"}
        "auto" holds out the latest rows if a feature says when each one happened.
    independent_rows : bool, default False
        Rows that repeat beyond chance stay on one side, unless this is True.
    task : {"auto", "classification", "regression"}
    random_state : int, default 0
    """
    from worstoff.model_selection.dataset import read_dataset
    from worstoff.model_selection.splitting import check_split, prepare_split

    check_split(test_size, random_state)
    rows = read_dataset(X, y, sensitive_features, None, clusters, times, group_probabilities)
    is_regression = rows.is_regression(task)
    rows = prepare_split(rows, is_regression, split, independent_rows).rows
    sides = list(map(np.flatnonzero, rows.splits(is_regression, test_size, [random_state])[0]))
    found = [None if rows.clusters is None else rows.clusters[each] for each in sides]
    return Holdout(*sides, *found)


def check_features(X: Any, y: Any, *, task: str = "auto") -> "FeatureFindings":
    """Look for target leakage and identifier columns, as the commands do before they train.

    A feature leaks if it alone predicts `y` almost perfectly. `task` is as for `audit`.

    Examples
    --------
    >>> import numpy as np, worstoff as wo
    >>> y = np.arange(200) % 2
    >>> X = np.column_stack([np.random.default_rng(0).normal(size=200), 3 * y])
    >>> [(each.feature, each.kind, each.score) for each in wo.check_features(X, y)]
    [('x1', 'leakage', 1.0)]
    """
    from worstoff.model_selection.dataset import read_dataset
    from worstoff.model_selection.leakage import find_problems

    rows = read_dataset(X, y)
    if not rows.features.width:
        raise InputError("X must be a data frame or a dense array, with a column for each feature.")
    return find_problems(rows, rows.is_regression(task))[0]
