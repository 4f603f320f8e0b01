"""Rows that lie in pieces on a cluster, to split, train on and audit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl
from dask.base import compute
from dask.delayed import Delayed, delayed
from dask.sizeof import sizeof
from sklearn.utils.validation import has_fit_parameter

import worstoff as wo
from worstoff.cli.rows import Rows, check_any_held
from worstoff.dask.parts import on_each
from worstoff.data.splits import splitting_rng
from worstoff.errors import InputError, collected_warnings, listed

T = TypeVar("T")

sizeof.register((pl.DataFrame, pl.Series), lambda rows: rows.estimated_size())
sizeof.register(Rows, lambda rows: sizeof(vars(rows)))


@dataclass(frozen=True)
class ClusterRows:
    """It stands in for `Rows`. Each of the `pieces` gives some, and `sample` has a few of them."""

    sample: Rows
    pieces: list[Delayed]

    def split(self, is_regression: bool, share: float, seed: int) -> list["ClusterRows"]:
        def side(rows: Rows, index: int, is_held: bool) -> Rows:
            draws = splitting_rng(seed, index).random(len(rows.target))
            if rows.clusters is not None:
                # A cluster may be in several pieces, so its name decides where it goes.
                by_name = rows.clusters.hash(seed).to_numpy() / 2**64
                draws = np.where(rows.clusters.is_null().to_numpy(), draws, by_name)
            return rows.filter((draws < share) == is_held)

        def some_labels(rows: Rows) -> set[Any]:
            return set(rows.target.head(1) if is_regression else rows.target.unique())

        sides = [
            ClusterRows(
                side(self.sample, 0, is_held),
                [delayed(side)(each, index, is_held) for index, each in enumerate(self.pieces)],
            )
            for is_held in (False, True)
        ]
        found = compute(*([delayed(some_labels)(piece) for piece in each.pieces] for each in sides))
        trained, tested = (set[Any]().union(*each) for each in found)
        check_any_held(len(tested))
        if not is_regression and (lost := tested - trained):
            raise InputError(
                f"The label {listed(lost)} is so rare that all its rows fell among those to audit "
                f"on. Leave them out, or choose another --seed."
            )
        return sides

    def fit(self, estimator: Any) -> Any:
        def arguments(rows: Rows) -> dict[str, Any]:
            return {"X": rows.features, "y": rows.target, **rows.context}

        given = self._by_piece(arguments)
        taken = {name: each for name, each in given.items() if has_fit_parameter(estimator, name)}
        return wo.dask.fit(estimator, **taken)

    def audit(self, outputs: Callable[[Rows], dict[str, Any]], **options: Any) -> "wo.Audit":
        def arguments(rows: Rows) -> dict[str, Any]:
            return {"y_true": rows.target, **rows.context, **outputs(rows)}

        return wo.dask.audit(**self._by_piece(arguments), **options)

    def _by_piece(self, arguments: Callable[[Rows], dict[str, Any]]) -> dict[str, Any]:
        found: list[Any] = on_each(partial(_quietly, arguments), self.pieces)
        given = (name for name, each in arguments(self.sample).items() if each is not None)
        return {name: [each[name] for each in found] for name in given}


def _quietly(function: Callable[[Rows], T], rows: Rows) -> T:
    with collected_warnings():
        return function(rows)
