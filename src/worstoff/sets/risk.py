"""The worst case of losses that a user brings."""

from functools import cache, partial
from typing import Any

import numpy as np

from worstoff.data.columns import check_aligned, finite_numbers
from worstoff.data.features import read_features
from worstoff.data.labels import read_labels
from worstoff.data.sample import read_sample
from worstoff.errors import check_number
from worstoff.sets.base import Response, UncertaintySet, check_set


def worst_case(
    losses: Any,
    uncertainty: UncertaintySet,
    *,
    sensitive_features: Any = None,
    group_probabilities: Any = None,
    y: Any = None,
    X: Any = None,
    sample_weight: Any = None,
    temperature: float = 0.0,
) -> Response:
    """The largest mean of `losses` under any reweighting of the rows that the set allows.

    Parameters
    ----------
    losses : array of shape (rows,)
    uncertainty : UncertaintySet
    sensitive_features : column or table, optional
        Each row's group. Several columns give intersectional groups.
    group_probabilities : table, optional
        A column for each group, with each row's probability of being in it. Any
        `sensitive_features` are then the true groups, in the rows where they are known.
    y, X : optional
        Each row's class and features, for sets that use them.
    sample_weight : array of shape (rows,), optional
        The rows' weights, which are scaled to shares p. A row of weight zero counts as absent.
    temperature : float, default 0
        Smooths the result: the adversary maximises w . losses - temperature * KL(w || p).

    Returns
    -------
    Response
        `.risk`, the maximum, and `.weights`, the row weights that reach it.

    Examples
    --------
    >>> import worstoff as wo
    >>> wo.worst_case([1, 2, 3, 4], wo.CVaR(0.5)).weights
    array([0. , 0. , 0.5, 0.5])
    """
    check_number("temperature", temperature, 0)
    groups = {"sensitive_features": sensitive_features, "group_probabilities": group_probabilities}
    check_aligned(losses=losses, **groups, y=y, X=X, sample_weight=sample_weight)
    values = finite_numbers(losses, "losses")
    sample, kept = read_sample(
        len(values),
        sample_weight=sample_weight,
        **groups,
        labels=None if y is None else read_labels(y),
        table=None if X is None else cache(partial(read_features, X)),
    )
    response = check_set(uncertainty).bind(sample).respond(values[kept], temperature=temperature)
    weights = np.zeros(len(values))
    weights[kept] = response.weights
    return Response(response.risk, weights)
