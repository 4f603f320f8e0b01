"""`audit` on a cluster: each partition becomes a shard, and only summaries leave it."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import dask.array as da
from dask.base import compute, persist
from dask.delayed import Delayed, delayed

from worstoff import auditing
from worstoff.auditing import Audit
from worstoff.audits import first_pass
from worstoff.audits.arguments import split_arguments
from worstoff.audits.request import Request, read_controls, read_table
from worstoff.audits.risk.summary_rows import needs_every_row
from worstoff.audits.run import measure
from worstoff.audits.shards import Summarise, merged, run
from worstoff.dask.parts import count_rows, joined, on_each, split
from worstoff.dask.sharding import NumberedPart, PartSummary, ShardReader
from worstoff.data.features import Encoded, Schema
from worstoff.errors import InputError
from worstoff.sets.base import check_set

MERGED_AT_ONCE = 4


def audit(y_true: Any, y_score: Any = None, **options: Any) -> Audit:
    """`worstoff.audit`, for rows that are spread over a Dask cluster.

    It takes the same arguments. Those with a value for each row are Dask series, data frames or
    arrays, partitioned alike. The rows need not fit in the workers' memory.

    It refuses `metrics`, and an `uncertainty` that looks at features, such as `MMDBall`.

    Examples
    --------
    >>> import dask.array as da
    >>> import worstoff.dask
    >>> y_true, y_pred = da.arange(1000, chunks=250) % 2, da.zeros(1000, chunks=250, dtype=int)
    >>> round(worstoff.dask.audit(y_true, y_pred=y_pred).overall["error"].estimate, 2)
    0.5
    """
    bound = inspect.signature(auditing.audit).bind(y_true, y_score, **options)
    bound.apply_defaults()
    columns, named, options = split_arguments(bound.arguments)
    _refuse(options["metrics"], options["uncertainty"])

    parts = _numbered(columns)
    summary: PartSummary = _total(on_each(partial(PartSummary.of, named), parts))
    truth = summary.read_truth(named)
    request = Request(truth, **options)
    schemas = {
        name: _learn_schema(parts, summary.n_rows, name, read)
        for name, read in (("X", read_table), ("controls", read_controls))
        if columns[name] is not None
    }
    total_weight = sum(summary.weights.values())
    reader = ShardReader(truth, summary.read_groups(), schemas, total_weight, request.cutoff)

    shards = persist(*on_each(reader.read, parts))
    del parts  # The cluster may now forget them.
    n_weightless = summary.n_rows - summary.n_kept
    steps = measure(reader.outline(summary.no_rows), summary.n_kept, request, n_weightless)
    return Audit(run(steps, partial(_pass_over, shards)))


def _refuse(metrics: Any, uncertainty: Any) -> None:
    remedy = "or draw a sample that fits on one machine and pass it to worstoff.audit."
    if metrics is not None:
        raise InputError(
            f"metrics cannot be measured on a cluster: a function of your own needs all of a "
            f"group's rows at once. Leave metrics out, {remedy}"
        )
    if uncertainty is not None and needs_every_row(check_set(uncertainty)):
        raise InputError(
            f"The risk under {uncertainty!r} cannot be measured on a cluster: it may depend on "
            f"more than each row's loss, group and class. Choose a set such as CVaR, {remedy}"
        )


def _numbered(columns: dict[str, Any]) -> list[Delayed]:
    """The `NumberedPart` of each partition that has any. The arguments are persisted."""
    if is_shuffled := columns["clusters"] is not None:
        counts = _count(split(rows=columns["y_score" if columns["y_pred"] is None else "y_pred"]))
        columns = columns | {"positions": da.arange(sum(counts), chunks=(counts,))}
    parts = persist(*split(**columns))
    counts = _count(parts)
    return [
        delayed(NumberedPart)(part, None if is_shuffled else end - count)
        for part, count, end in zip(parts, counts, accumulate(counts), strict=True)
        if count
    ]


def _count(parts: Sequence[Delayed]) -> tuple[int, ...]:
    counts = compute(*map(delayed(count_rows), parts))
    if not any(counts):
        raise InputError("There are no rows. Pass at least one.")
    return counts


def _learn_schema(
    parts: list[Delayed], n_rows: int, argument: str, read: Callable[[Any], Encoded]
) -> Schema:
    """From a bounded number of the rows. A category that is rare in them is never named."""
    share = first_pass.MOST_DRAWN_ROWS / n_rows
    drawn = compute(*(delayed(NumberedPart.draw)(part, argument, share) for part in parts))
    return read(joined(drawn)).schema


def _pass_over(shards: Sequence[Delayed], summarise: Summarise) -> Any:
    # What a shard caches must go with its copy: Dask could not count or spill it.
    return _total(on_each(lambda shard: summarise(replace(shard)) if shard else None, shards))


def _total(summaries: list[Delayed]) -> Any:
    while len(summaries) > 1:
        starts = range(0, len(summaries), MERGED_AT_ONCE)
        summaries = [delayed(reduce)(merged, summaries[at : at + MERGED_AT_ONCE]) for at in starts]
    with warnings.catch_warnings():
        # Tables by group travel in the graph. Scattered, they would be lost with a worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        return summaries[0].compute()
