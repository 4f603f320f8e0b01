"""The processes that each hold a share of the rows, and run the same fit in step.

Wherever training adds up over rows, it asks its peers for their sums too. Every process then has
the same totals and takes the same decisions, so all must make the same calls in the same order.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


class Peers:
    """One process that holds every row. A cluster's subclass overrides `combine`."""

    rank, size = 0, 1

    def combine(self, own: Any, merge: Callable[[list[Any]], T]) -> T:
        """`merge` of every process's value, in the order of their ranks."""
        return merge([own])

    def gather(self, own: T) -> list[T]:
        return self.combine(own, list)

    def sum(self, own: T) -> T:
        """Of a number or an array, or of each in a tuple."""
        return self.combine(own, _add)

    def max(self, own: T) -> T:
        return self.combine(own, _greatest)

    def span(self, values: Any) -> tuple[float, float]:
        """The least and the greatest of every process's values."""
        fall, rise = self.max(np.array([-float(values.min()), float(values.max())]))
        return -fall, rise

    def some(self, most: int, *columns: Any) -> list[Any]:
        """Up to `most` evenly spaced rows of all, the same on every process."""
        sizes = self.gather(len(columns[0]))
        stride = (sum(sizes) - 1) // most + 1
        first = -sum(sizes[: self.rank]) % stride
        return self.combine([each[first::stride] for each in columns], _stack)


ALONE = Peers()


def _add(values: list[Any]) -> Any:
    if len(values) > 1 and isinstance(values[0], tuple):
        return tuple(map(_add, map(list, zip(*values, strict=True))))
    return reduce(np.add, values)


def _greatest(values: list[Any]) -> Any:
    return reduce(np.maximum, values)


def _stack(shares: list[list[Any]]) -> list[Any]:
    return shares[0] if len(shares) == 1 else [*map(np.concatenate, zip(*shares, strict=True))]
