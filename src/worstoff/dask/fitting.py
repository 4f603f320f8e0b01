"""Training on a cluster."""

from functools import partial
from itertools import compress
from typing import Any, TypeVar

import numpy as np
from distributed import Client, get_client, get_worker
from sklearn.base import clone

from worstoff.communicator import Communicator
from worstoff.dask.collective import run_in_step, wait_for_a_worker, workers_of
from worstoff.dask.parts import Part, count_rows, counted_from, joined, split
from worstoff.data.columns import as_column, as_numbers
from worstoff.data.partition import read_groups
from worstoff.data.sample import Sample, refuse_probabilities
from worstoff.data.splits import take_rows
from worstoff.errors import InputError
from worstoff.progress import Progress, progress_bars
from worstoff.sets.base import check_set
from worstoff.sets.shared import bind_shared

Model = TypeVar("Model")

FEWEST_UNITS = 100
"""A worker takes part only with this many rows or clusters, so that it has some in every fold."""


def fit(
    estimator: Model,
    X: Any,
    y: Any,
    *,
    sensitive_features: Any = None,
    group_probabilities: Any = None,
    sample_weight: Any = None,
    clusters: Any = None,
) -> Model:
    """Train robust boosting or a linear model on the current Dask cluster.

    Each worker holds a share of the rows in memory and runs the estimator's own `fit`. The
    adversary weighs all rows together, from small summaries.

    Parameters
    ----------
    estimator : RobustBoostingClassifier, RobustBoostingRegressor or a robust linear model
        Its set may be made of groups, classes, `CVaR` and divergence balls. It is left unfitted.
    X, y, sensitive_features, sample_weight, clusters : Dask data frames, series or arrays
        As for the estimator's `fit`, and partitioned alike.
    group_probabilities
        Refused: they need the rows on one machine.

    Returns
    -------
    estimator
        An ordinary fitted copy, which needs no cluster.

    Raises
    ------
    ClusterError
        If a worker is lost. No model is ever trained on part of the rows.

    Examples
    --------
    >>> import dask.dataframe as dd, worstoff as wo
    >>> from distributed import Client
    >>> loans = dd.read_parquet("loans/")  # doctest: +SKIP
    >>> with Client("tcp://scheduler:8786"):  # doctest: +SKIP
    ...     model = wo.dask.fit(
    ...         wo.RobustBoostingClassifier(),
    ...         loans[["income", "debt"]],
    ...         loans["repaid"],
    ...         sensitive_features=loans["region"],
    ...     )
    """
    refuse_probabilities(group_probabilities, "A fit on a cluster")
    _check_estimator(estimator)
    context = {"sensitive_features": sensitive_features, "sample_weight": sample_weight}
    wait_for_a_worker(client := _current_client())
    parts = client.compute(split(X=X, y=y, clusters=clusters, **context))
    rows, units = np.array(client.gather(client.map(_size, parts)), dtype=np.int64).T
    if not rows.sum():
        raise InputError("There are no rows. Pass at least one.")

    workers = sorted(workers_of(client))
    ranks = _ranks(rows, units, len(workers))
    shares = {
        worker: client.submit(joined, list(compress(parts, ranks == rank)), workers=[worker])
        for rank, worker in enumerate(workers[: ranks[-1] + 1])
    }
    del parts
    with progress_bars(getattr(estimator, "verbose", False)) as progress:
        return run_in_step(client, partial(_fit_share, estimator), shares, progress)


def _current_client() -> Client:
    try:
        return get_client()
    except ValueError:
        raise InputError(
            "There is no Dask cluster to work on. Start or join one with distributed.Client."
        ) from None


def _check_estimator(estimator: Any) -> None:
    """Refuse what cannot work before any row is read."""
    name = type(estimator).__name__
    if not hasattr(estimator, "fit_among"):
        raise InputError(
            f"{name} cannot be fitted on a cluster. Use robust boosting or a linear model."
        )
    if not isinstance(estimator.uncertainty, str):
        comm = Communicator()
        parts = read_groups(np.arange(2), comm=comm)
        sample = Sample(np.full(2, 0.5), parts, parts, comm=comm)
        bind_shared(check_set(estimator.uncertainty), sample).respond(np.arange(2.0))


def _size(part: Part) -> tuple[int, int]:
    """The rows, and the rows or clusters that have weight."""
    rows, weights = count_rows(part), part["sample_weight"]
    kept = np.arange(rows)
    if weights is not None:
        kept = np.flatnonzero(as_numbers(as_column(weights, "sample_weight"), "sample_weight"))
    if part["clusters"] is None:
        return rows, len(kept)
    return rows, len(read_groups(take_rows(part["clusters"], kept), "clusters"))


def _ranks(rows: np.ndarray, units: np.ndarray, n_workers: int) -> np.ndarray:
    """Each partition's worker: runs of about equal size, so that a fit can be repeated exactly."""
    middles = (np.cumsum(rows) - rows / 2) / (rows.sum() + 1)
    for count in range(n_workers, 1, -1):
        ranks = np.unique((middles * count).astype(int), return_inverse=True)[1]
        if np.bincount(ranks, units).min() >= FEWEST_UNITS:
            return ranks
    return np.zeros(len(rows), int)


def _fit_share(estimator: Any, comm: Communicator, progress: Progress, share: Part) -> Any:
    model, own = clone(estimator), estimator.get_params()
    threads = {"n_jobs": get_worker().state.nthreads} if own.get("n_jobs", 1) is None else {}
    before = comm.rows_before(count_rows(share))
    with counted_from(before if share["clusters"] is None else None):
        model.set_params(**threads).fit_among(comm, progress, **share)
    return model.set_params(**dict.fromkeys(threads))
